//! The GlusterFS pool and its one volume.

use super::arrangement::Arrangement;
use super::servers::{holds_copies, servers};
use super::{GLUSTERD, VOLUME_PART, agent_says};
use crate::driver::{Steps, View};
use crate::part::Part;
use crate::plan::{Desired, Need, Phase, Task, Wait};
use crate::site::Machine;
use ipnet::Ipv4Net;
use std::collections::{BTreeMap, BTreeSet};
use upshift_findings::{Finding, id};
use upshift_protocol::storage::VOLUME;
use upshift_protocol::{Change, paths};

const EMPTY_BRICKS: Part = Part::new("glusterfs bricks");
/// An option of the volume: the disks that replaced others, and have not been seen to hold a whole copy.
const FILLING: &str = "user.upshift-filling";
const NONE: &str = "none";

pub fn filling(volume: &BTreeMap<String, String>) -> Vec<&str> {
    volume.get(FILLING).into_iter().flat_map(|disks| disks.split(',')).filter(|disk| *disk != NONE).collect()
}

fn gluster(words: &str) -> Change {
    Change::run(["gluster", "--mode=script"].into_iter().chain(words.split(' ')))
}

/// GlusterFS 11 masks addresses in the wrong byte order, which comes out right only for whole bytes.
pub fn in_whole_bytes(network: &Ipv4Net) -> Vec<String> {
    let parts = network.subnets(network.prefix_len().next_multiple_of(8)).into_iter().flatten();
    parts.map(|part| part.to_string().trim_end_matches("/32").to_owned()).collect()
}

fn options(view: View) -> BTreeMap<&'static str, String> {
    let networks = Vec::from_iter(view.host_networks().iter().flat_map(in_whole_bytes));
    // Every write waits this long for a server that has just died. The default is 42 seconds.
    BTreeMap::from([("auth.allow", networks.join(",")), ("network.ping-timeout", "10".to_owned())])
}

pub fn plan<'a>(steps: &mut Steps<'_, 'a>, leader: &'a Machine<'a>, arrangement: Arrangement) {
    let (view, held) = (steps.view, &leader.facts.storage.volume);
    servers(view).for_each(|server| empty_bricks(steps, server, &arrangement));
    let mut step = steps.desire(leader, Phase::Storage, VOLUME_PART, "Arrange the GlusterFS volume");
    step.needs([GLUSTERD, EMPTY_BRICKS].map(Need::Everywhere));
    join_pool(view, &mut step);
    replace(view, &mut step, &arrangement);

    let Arrangement { replacements, additions, lost, .. } = arrangement;
    let bricks = Vec::from_iter(additions.iter().map(ToString::to_string)).join(" ");
    if held.is_empty() {
        step.must_change(format!("create it, with three copies, on {bricks}"));
        step.act(gluster(&format!("volume create {VOLUME} replica 3 {bricks}")));
    } else if !additions.is_empty() {
        step.must_change(format!("add {bricks}"));
        step.act(gluster(&format!("volume add-brick {VOLUME} {bricks}")));
    }
    // Always set, since replacing a brick leaves each server with an `auth.allow` of its own.
    for (name, value) in options(view) {
        step.must_change_unless(held.get(name) == Some(&value), format!("set {name} to {value}"));
        step.act(gluster(&format!("volume set {VOLUME} {name} {value}")));
    }
    let is_down =
        |server: &Machine| holds_copies(server) && !steps.live.is_healthy(&server.host.name, GLUSTERD);
    if held.get("status").is_none_or(|status| status != "1") || servers(view).any(is_down) {
        step.must_change("start its bricks");
        // Forced, it starts those that are down and leaves the others.
        step.act(gluster(&format!("volume start {VOLUME} force")));
    }
    if !held.is_empty() && !additions.is_empty() {
        // Otherwise only new directories would use the new bricks.
        step.act(gluster(&format!("volume rebalance {VOLUME} fix-layout start")));
    }
    steps.add(step);
    if lost.is_empty() && !(replacements.is_empty() && filling(held).is_empty()) {
        await_copies(steps, leader);
    }
}

/// A disk that was once a brick has old files that would pass for current ones, and a command that
/// failed halfway leaves a mark that refuses the next.
fn empty_bricks<'a>(steps: &mut Steps<'_, 'a>, server: &'a Machine<'a>, arrangement: &Arrangement) {
    let mut step = steps.desire(server, Phase::Storage, EMPTY_BRICKS, "See that the new bricks are empty");
    step.needs([Need::Here(GLUSTERD)]);
    let new = arrangement.replacements.iter().map(|(_, new)| new).chain(&arrangement.additions);
    for brick in new.filter(|brick| brick.server == server.storage_address().to_string()) {
        step.must_verify(format!("{brick} is about to be used"));
        step.then(Task::Change(vec![Change::run([paths::AGENT, "gluster", "unused", &brick.disk])]));
    }
    steps.add(step);
}

fn join_pool(view: View, step: &mut Desired) {
    let others = Vec::from_iter(servers(view).filter(|server| server.host.name != step.machine.host.name));
    for server in others.iter().filter(|server| server.facts.storage.volume.is_empty()) {
        step.must_change(format!("take {} into the pool", server.host.name));
    }
    let addresses = Vec::from_iter(others.iter().map(|server| server.storage_address().to_string()));
    step.first(Task::Change(
        addresses.iter().map(|address| gluster(&format!("peer probe {address}"))).collect(),
    ));
    let peers = ["gluster", "peers"].into_iter().chain(addresses.iter().map(String::as_str));
    step.only_when(agent_says(peers), Wait::new("the GlusterFS servers to know each other"));
}

fn replace(view: View, step: &mut Desired, Arrangement { replacements, lost, .. }: &Arrangement) {
    let mut disks = filling(&step.machine.facts.storage.volume);
    for (old, new) in replacements {
        step.must_change(format!("replace {old}, which is gone, with {new}"));
        disks.push(&new.disk);
        step.act(gluster(&format!("volume set {VOLUME} {FILLING} {}", disks.join(","))));
        step.act(gluster(&format!("volume replace-brick {VOLUME} {old} {new} commit force")));
    }
    let is_idle = |address: &&String| {
        !servers(view).any(|server| server.storage_address().to_string() == **address)
            && !lost.iter().any(|brick| brick.server == **address)
    };
    for address in BTreeSet::from_iter(replacements.iter().map(|(old, _)| &old.server).filter(is_idle)) {
        step.act(gluster(&format!("peer detach {address} force")));
    }
}

/// Nothing else waits for this step.
fn await_copies<'a>(steps: &mut Steps<'_, 'a>, leader: &'a Machine<'a>) {
    let mut step =
        steps.desire(leader, Phase::Storage, Part::new("glusterfs copies"), "See the new bricks filled");
    step.needs([Need::Here(VOLUME_PART)]);
    step.must_verify("until then, no other brick of their sets is replaced");
    let verdict = Finding::error(id::GLUSTER_FILLING, "the new bricks do not hold a whole copy yet")
        .fix("GlusterFS goes on copying; run the same command again later");
    step.until(
        [agent_says(["gluster", "whole"])],
        Wait::new("GlusterFS to copy the data").or_after(1500, verdict),
    );
    step.then(Task::Change(vec![gluster(&format!("volume set {VOLUME} {FILLING} {NONE}"))]));
    steps.add(step);
}
