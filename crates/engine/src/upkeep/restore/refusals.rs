//! What must hold before a restore, and what an unfinished one forbids.

use super::{UNFINISHED, control_plane};
use crate::intent::{Intent, Job, Restore, Stage};
use crate::live::Live;
use crate::site::Site;
use upshift_findings::{Finding, id};

pub fn refusals(Job { site, live, intent, limit }: Job) -> Vec<Finding> {
    let limited = limit.is_some();
    match intent {
        Intent::Restore(restore) if restore.stage == Stage::Replace => {
            let message = format!(
                "all that the cluster has stored since {} will be lost, and the API is down until the control plane has started again",
                restore.backup.manifest.taken
            );
            let loss = Finding::warning(id::RESTORE_LOSES_WRITES, message)
                .fix("if any etcd member still answers, `upshift etcd backup` saves its present state first");
            let limit =
                Finding::error(id::RESTORE_NEEDS_ALL_HOSTS, "a restore cannot be narrowed with --limit")
                    .fix("leave --limit out, and name lost hosts with --dead");
            [fitness(site, restore), limited.then_some(limit), Some(loss)]
                .into_iter()
                .flatten()
                .chain(old_hosts(site, live, restore))
                .collect()
        }
        intent if intent.needs_bundle() => {
            let unfinished = site.machines.iter().filter(|machine| {
                machine.facts.installed.stamps.get(UNFINISHED).is_some_and(|stamp| !stamp.is_empty())
            });
            let refusal = Finding::error(
                id::RESTORE_UNFINISHED,
                "a restore was cut short, so etcd's members may hold different data",
            )
            .fix("run `upshift etcd restore` again");
            unfinished.map(|machine| refusal.clone().on(&machine.host.name)).collect()
        }
        _ => Vec::new(),
    }
}

fn fitness(site: &Site, restore: &Restore) -> Option<Finding> {
    let manifest = &restore.backup.manifest;
    let others =
        site.survey.hosts.iter().filter(|(_, host)| host.cluster_ids().any(|id| id != manifest.cluster_id));
    let others: Vec<_> = others.map(|(name, _)| name).collect();
    if !others.is_empty() {
        let message =
            format!("the backup is of cluster {}, and these hosts belong to another", manifest.cluster_id);
        return Some(
            Finding::error(id::BACKUP_FOREIGN, message)
                .on_all(others)
                .fix("use a backup of their cluster, or hosts that belong to none"),
        );
    }
    let minor = |version: &str| crate::record::numbers(version)[1];
    let (written_by, running) = (&manifest.settings.kubernetes, &site.release().kubernetes);
    (minor(written_by) > minor(running)).then(|| {
        let message = format!(
            "Kubernetes {written_by} wrote the backup's data, which {running} may not be able to read"
        );
        Finding::error(id::BACKUP_TOO_NEW, message)
            .fix("restore onto new masters, which get the backup's version")
    })
}

/// Every host that may run an old member or API server must be stopped by this run, or declared dead.
fn old_hosts(site: &Site, live: &Live, restore: &Restore) -> Vec<Finding> {
    let former = &restore.backup.manifest.control_plane;
    let gone = former.iter().filter(|former| {
        !control_plane(site)
            .any(|machine| machine.host.name == former.host || Some(machine.address) == former.address)
    });
    let members = live.members.iter().flatten().filter(|member| !member.name.is_empty());
    let unlisted = members.filter(|member| {
        site.etcd_hosts().all(|machine| !member.peer_urls.contains(&machine.etcd_peer_url()))
            && former.iter().all(|former| former.name != member.name)
    });
    let silent = site
        .cluster
        .hosts
        .iter()
        .filter(|host| (host.master || host.etcd) && !site.survey.hosts.contains_key(&host.name));
    let recorded = site.survey.settings().flat_map(|settings| &settings.etcd_hosts);
    let dropped = recorded.filter(|(host, address)| {
        control_plane(site).all(|machine| machine.host.name != **host && machine.etcd_address != **address)
    });
    let mut undeclared: Vec<_> = gone
        .map(|former| &former.host)
        .chain(unlisted.map(|member| &member.name))
        .chain(silent.map(|host| &host.name))
        .collect();
    undeclared.extend(dropped.map(|(host, _)| host));
    undeclared.retain(|host| !restore.dead.contains(*host));
    undeclared.sort();
    undeclared.dedup();

    let mut findings = Vec::new();
    if !undeclared.is_empty() {
        let message = "these masters or etcd hosts cannot be stopped, being out of reach or out of the inventory, and could go on serving the old data";
        let fix = format!(
            "make sure that they are off for good, then add --dead {}",
            Vec::from_iter(undeclared.iter().map(|host| host.as_str())).join(",")
        );
        findings.push(Finding::error(id::RESTORE_NEEDS_ALL_HOSTS, message).on_all(undeclared).fix(fix));
    }
    for host in site.cluster.hosts.iter().filter(|host| restore.dead.contains(&host.name)) {
        findings.push(
            Finding::error(id::NOT_DEAD, "the host is declared dead, but answers")
                .on(&host.name)
                .fix("take it out of --dead: the restore stops what it runs"),
        );
    }
    if site.cluster.masters().next().is_none() || site.cluster.etcd_hosts().next().is_none() {
        findings.push(
            Finding::error(id::RESTORE_NEEDS_ALL_HOSTS, "no master or no etcd host is left to restore onto")
                .fix("put new hosts in [masters] and [etcd]"),
        );
    }
    findings
}
