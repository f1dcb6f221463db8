//! Takes upshift's work off hosts. Each host's own ledger says what that is.

use crate::components::{applications, etcd, storage};
use crate::plan::{Desired, Phase, Planner};
use crate::site::{ETCD_DATA, Machine, Site};
use crate::survey::Live;
use std::collections::BTreeSet;
use upshift_cluster::Host;
use upshift_findings::Finding;
use upshift_protocol::{Change, paths};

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
    let mut step = planner.desire(machine, Phase::Removal, "uninstall", "Uninstall");
    if machine.has(paths::STATE) {
        step.unless(false, "remove upshift's programs, services, files, packages and firewall rules");
        step.unless(machine.host.node.is_none(), "ERASE its containers, images and emptyDir volumes");
        step.unless(!(machine.host.etcd && machine.has(ETCD_DATA)), "ERASE its etcd data");
        step.unless(!machine.host.master, "ERASE its copy of the cluster's CAs and keys");
        step.unless(!applications::images_go_with_host(planner.site, machine), "ERASE the registry's images");
        step.unless(
            !machine.host.serves_storage(),
            "stop serving its storage, and leave the data on its disks",
        );
        step.act(Change::Uninstall);
    }
    step
}

pub fn refusals(site: &Site, live: &Live, limit: Option<&BTreeSet<String>>) -> Vec<Finding> {
    let chosen = |name: &String| limit.is_none_or(|limit| limit.contains(name));
    let holders = || {
        site.survey.hosts.iter().filter(|(name, host)| chosen(name) && host.cluster_ids().next().is_some())
    };
    let ids: BTreeSet<_> = holders().flat_map(|(_, host)| host.cluster_ids()).collect();
    if ids.len() > 1 {
        let finding = Finding::error(
            "cluster-id-mixed",
            format!("the hosts belong to {} different clusters", ids.len()),
        );
        return vec![
            finding.on_all(holders().map(|(name, _)| name)).fix("choose one cluster's hosts with --limit"),
        ];
    }
    let a_master_stays = site.masters().any(|master| !chosen(&master.host.name));
    let serves = |machine: &&Machine| {
        let is_member = live.nodes.contains_key(&machine.name)
            || etcd::member_of(live, machine).is_some()
            || storage::is_needed_server(machine);
        a_master_stays && chosen(&machine.host.name) && machine.record.is_some() && is_member
    };
    let refusal = |machine: &Machine| {
        Finding::error("host-in-service", "the host is part of a cluster that is to go on without it")
            .on(&machine.host.name)
            .fix("use `upshift remove`, which drains it and takes it out of etcd first")
    };
    site.machines.iter().filter(serves).map(refusal).collect()
}
