//! Takes upshift's work off hosts. Each host's own ledger says what that is.

use crate::components::registry::store;
use crate::components::storage;
use crate::driver::unless_accepted;
use crate::live::Live;
use crate::part;
use crate::plan::{Desired, Phase, Planner, Step};
use crate::platform::etcd;
use crate::site::{ETCD_DATA, Machine, Site};
use std::collections::BTreeSet;
use upshift_cluster::Host;
use upshift_findings::{Finding, id};
use upshift_protocol::{Change, paths, snapshot};

/// The masters go after the others, so that a run that is cut short leaves a cluster its keys. Only an NFS
/// server outlasts them, since a client whose server has gone hangs as it lets go.
pub fn plan(planner: &mut Planner) {
    let turn = |host: &Host| match host {
        Host { nfs: true, .. } => 3,
        Host { master: true, .. } => 2,
        Host { bricks: Some(_), .. } => 1,
        _ => 0,
    };
    for now in 0..=3 {
        planner.barrier();
        for machine in planner.site.machines.iter().filter(|machine| turn(machine.host) == now) {
            planner.add(wipe(planner, machine));
        }
    }
}

pub fn wipe<'a>(planner: &Planner<'a>, machine: &'a Machine<'a>) -> Desired<'a> {
    let mut step = planner.desire(machine, Phase::Removal, part::UNINSTALL, "Uninstall");
    if machine.has(paths::STATE) {
        step.must_change("remove upshift's programs, services, files, packages and firewall rules");
        step.harms(machine.host.node.is_some(), "ERASE its containers, images and emptyDir volumes");
        step.harms(
            machine.host.etcd && machine.has(ETCD_DATA),
            "ERASE its etcd data, and any that was set aside",
        );
        step.harms(machine.host.master, "ERASE its copy of the cluster's CAs and keys");
        step.harms(store::images_go_with_host(planner.site.cluster, machine), "ERASE the registry's images");
        step.harms(machine.host.serves_storage(), "END its storage service");
        kept(planner.site, machine).iter().for_each(|what| step.must_change(format!("leave {what}")));
        step.act(Change::Uninstall);
    }
    step
}

/// The cluster's data that outlives a wipe.
fn kept(site: &Site, machine: &Machine) -> Vec<String> {
    let (cluster, host) = (site.cluster, machine.host);
    let has_images = store::holds_images(cluster, machine) && !store::images_go_with_host(cluster, machine);
    let has_snapshots = !machine.facts.installed.snapshots.is_empty();
    let places = [
        has_snapshots.then(|| format!("etcd's snapshots, each a whole database, in {}", snapshot::ROOT)),
        store::host_path(cluster)
            .filter(|_| has_images)
            .map(|path| format!("the registry's images in {path}")),
        cluster
            .storage
            .nfs
            .as_ref()
            .filter(|_| host.nfs)
            .map(|nfs| format!("the NFS volumes in {}", nfs.directory)),
        host.bricks.as_ref().map(|_| "the volumes on its GlusterFS disks".to_owned()),
    ];
    places.into_iter().flatten().collect()
}

/// What the hosts that a plan wipes still hold afterwards, each with its host.
pub fn left_behind<'s>(site: &'s Site, steps: &[Step]) -> Vec<(&'s str, String)> {
    let wiped: BTreeSet<_> =
        steps.iter().filter(|step| step.part == part::UNINSTALL).map(|step| &step.host).collect();
    let machines =
        site.machines.iter().chain(&site.leaving).filter(|machine| wiped.contains(&machine.host.name));
    machines
        .flat_map(|machine| kept(site, machine).into_iter().map(|what| (machine.host.name.as_str(), what)))
        .collect()
}

pub fn refusals(site: &Site, live: &Live, limit: Option<&BTreeSet<String>>) -> Vec<Finding> {
    let chosen = |name: &String| limit.is_none_or(|limit| limit.contains(name));
    let holders = || {
        site.survey.hosts.iter().filter(|(name, host)| chosen(name) && host.cluster_ids().next().is_some())
    };
    let ids: BTreeSet<_> = holders().flat_map(|(_, host)| host.cluster_ids()).collect();
    if ids.len() > 1 {
        let finding = Finding::error(
            id::CLUSTER_ID_MIXED,
            format!("the hosts belong to {} different clusters", ids.len()),
        );
        return vec![
            finding.on_all(holders().map(|(name, _)| name)).fix("choose one cluster's hosts with --limit"),
        ];
    }
    let is_of_it = |name: &String| {
        site.survey.hosts.get(name).is_none_or(|host| host.cluster_ids().any(|id| ids.contains(id)))
    };
    let going =
        || site.machines.iter().filter(|machine| chosen(&machine.host.name) && machine.record.is_some());
    let left_out = site.cluster.hosts.iter().filter(|host| !chosen(&host.name) && is_of_it(&host.name));
    let left_out_master = left_out.clone().any(|host| host.master);
    if left_out_master || has_unlisted_control_plane(site, live) {
        let refusal = |machine: &Machine| {
            Finding::error(id::HOST_IN_SERVICE, "the host is part of a cluster that is to go on without it")
                .on(&machine.host.name)
                .fix("use `upshift remove`, which drains it and takes it out of etcd first; to end the cluster, list all of its hosts and give no --limit")
        };
        return going().filter(|machine| may_serve(live, machine)).map(refusal).collect();
    }
    let is_installed = |host: &&Host| site.survey.hosts.contains_key(&host.name);
    let is_going = |node: &str| {
        going().any(|machine| machine.name == node)
            || (limit.is_none() && !live.unlisted_nodes(site).contains(&node))
    };
    let nodes = live.nodes.keys().map(String::as_str).filter(|node| live.is_ready(node) && !is_going(node));
    let stranded =
        BTreeSet::from_iter(nodes.chain(left_out.filter(is_installed).map(|host| host.name.as_str())));
    let ends_cluster = going().any(|machine| machine.host.master);
    Vec::from_iter((ends_cluster && !stranded.is_empty()).then(|| {
        let finding = Finding::error(
            id::HOSTS_STRANDED,
            "this would erase the cluster, and leave these hosts of it running",
        );
        unless_accepted(
            site.cluster,
            finding.on_all(stranded).fix("list all of its hosts, and give no --limit"),
        )
    }))
}

fn has_unlisted_control_plane(site: &Site, live: &Live) -> bool {
    let is_master =
        |name: &&str| !live.nodes[*name]["metadata"]["labels"][crate::roles::CONTROL_PLANE].is_null();
    let is_listed = |(name, address): (&String, _)| {
        site.cluster.hosts.iter().any(|host| host.name == *name)
            || site.machines.iter().any(|machine| machine.etcd_address == address)
    };
    let mut members = site.survey.settings().flat_map(|settings| &settings.etcd_hosts);
    // Masters' records are believed only where etcd itself cannot be asked.
    live.unlisted_nodes(site).iter().any(is_master)
        || (live.members.is_none() && members.any(|(name, address)| !is_listed((name, *address))))
}

/// A cluster that does not answer cannot say that it has done with a host.
fn may_serve(live: &Live, machine: &Machine) -> bool {
    let host = machine.host;
    host.balancer
        || host.nfs
        || storage::is_needed_server(machine)
        || (host.node.is_some() && (!live.api_answers || live.nodes.contains_key(&machine.name)))
        || (host.etcd && (live.members.is_none() || etcd::member_of(live, machine).is_some()))
}
