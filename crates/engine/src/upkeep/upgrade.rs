//! Moves a cluster to the bundle's release. The components upgrade etcd and the control plane as they would
//! make any change; each node's own programs wait here until it is drained.

use crate::intent::Job;
use crate::live::Live;
use crate::part;
use crate::plan::{Phase, Planner, Task};
use crate::platform::{node, runtime};
use crate::record::numbers;
use crate::release::{self, Release};
use crate::site::{Machine, Site};

use serde_json::json;
use std::collections::BTreeSet;
use upshift_findings::{Finding, id};
use upshift_protocol::{Change, paths};

/// How many minor versions a kubelet may be behind its API server.
const KUBELET_SKEW: u32 = 3;
/// Earlier releases store a promoted learner wrongly, and 3.6 then does not start.
const ETCD_FIT_FOR_3_6: [u32; 3] = [3, 5, 26];

pub fn move_hosts(planner: &mut Planner) -> Result<(), Finding> {
    let site = planner.site;
    super::take_turns(planner, |machine| site.is_behind(machine), turn)
}

fn turn<'a>(planner: &mut Planner<'a>, machine: &'a Machine<'a>) -> Result<(), Finding> {
    let target = planner.site.target();
    if machine.host.node.is_some() {
        // A new etcd alone disturbs no pod.
        if machine.release().is_some_and(|old| Release { etcd: target.etcd.clone(), ..old } != target) {
            node::drain(planner, machine);
        }
        planner.add(runtime::containerd(planner, machine));
        planner.add(node::kubelet::install(planner, machine)?);
        planner.add(node::network(planner, machine)?);
    }
    let mut step = planner.desire(machine, Phase::Nodes, part::RELEASE, "Finish the upgrade");
    let Release { kubernetes, etcd, containerd } = &target;
    step.must_change(format!("record Kubernetes {kubernetes}, etcd {etcd} and containerd {containerd}"));
    if machine.host.node.is_some() {
        node::give_back(
            planner,
            &mut step,
            json!({"status": {"nodeInfo": {"kubeletVersion": planner.site.release().kubelet_version()}}}),
        );
    }
    let stamp = Change::Stamp { step: part::RELEASE.to_string(), fingerprint: target.to_string() };
    step.then(Task::Change(unpin_superseded(planner.site, machine).chain([stamp]).collect()));
    planner.add(step);
    Ok(())
}

/// Leaves the old release's images to the kubelet's garbage collection.
fn unpin_superseded(site: &Site, machine: &Machine) -> impl Iterator<Item = Change> {
    let repository =
        |reference: &str| reference.rsplit_once(':').map(|(repository, _)| repository.to_owned());
    let superseded = move |held: &&String| {
        site.release()
            .images
            .iter()
            .any(|new| new.reference != **held && repository(&new.reference) == repository(held))
    };
    let unpin = |held: &String| {
        Change::run([paths::CTR, "-n", "k8s.io", "images", "label", held, "io.cri-containerd.pinned="])
    };
    machine.facts.installed.images.keys().filter(superseded).map(unpin)
}

/// For any other run than an upgrade.
pub fn unfinished(site: &Site) -> Vec<Finding> {
    // Another bundle than the cluster's is refused as such.
    if !site.has_release() || site.survey.settings().all(|settings| settings.release() != site.target()) {
        return Vec::new();
    }
    let fix = format!("`upshift upgrade --to {}` carries on", site.release().kubernetes);
    let finding = |machine: &Machine| {
        match machine.host.is_vital() {
            true => Finding::error(
                id::UPGRADE_UNFINISHED,
                "an upgrade of the control plane was begun and not finished",
            ),
            false => Finding::warning(
                id::UPGRADE_UNFINISHED,
                "these nodes have yet to be upgraded, and are left as they are",
            ),
        }
        .on(&machine.host.name)
        .fix(&fix)
    };
    site.machines.iter().filter(|machine| site.is_behind(machine)).map(finding).collect()
}

pub fn refusals(job: Job) -> Vec<Finding> {
    let Job { site, live, .. } = job;
    let mut findings = versions(site, live);
    let (moved, left): (Vec<_>, Vec<_>) = (site.machines.iter().filter(|machine| site.is_behind(machine)))
        .partition(|machine| job.is_selected(machine));
    for machine in left {
        let finding = match machine.host.is_vital() {
            true => Finding::error(
                id::LIMIT_EXCLUDES_CONTROL_PLANE,
                "masters and etcd are upgraded first, and --limit leaves some out",
            )
            .fix("widen --limit to take in masters and etcd"),
            false => Finding::warning(
                id::UPGRADE_UNFINISHED,
                "these nodes lack the labels of openshift_upgrade_nodes_label, and are left as they are",
            )
            .fix("upgrade them in a later run"),
        };
        findings.push(finding.on(&machine.host.name));
    }
    // A run that was cut short leaves parts down, which the next one repairs first.
    if !site.begins_upgrade() {
        return findings;
    }
    findings.extend((!live.api_answers).then(|| super::api_down("an upgrade")));
    for machine in moved.into_iter().filter(|_| live.api_answers) {
        let not_ready = (machine.host.node.is_some() && !live.is_ready(&machine.name)).then_some("the node");
        findings.extend(live.ailments(&machine.host.name).into_iter().map(part::Part::name).chain(not_ready).map(|part| {
            Finding::error(id::CLUSTER_UNHEALTHY, format!("{part} is not healthy, and an upgrade begins only on hosts that are"))
                .on(&machine.host.name)
                .fix("`upshift diagnose` names the cause and `upshift apply` repairs; --limit can leave a worker out")
        }));
    }
    findings
}

fn versions(site: &Site, live: &Live) -> Vec<Finding> {
    let (target, mut findings) = (site.target(), Vec::new());
    let mut refuse =
        |message: String, fix: String| findings.push(Finding::error(id::VERSION_SKEW, message).fix(fix));
    let new = numbers(&target.kubernetes);

    let finished: Vec<_> = site.masters().filter_map(|master| Some(master.release()?.kubernetes)).collect();
    let begun = site.masters().filter_map(|master| master.facts.installed.stamps.get(release::API_STAMP));
    if let Some(newest) = finished
        .iter()
        .chain(begun)
        .max_by_key(|version| numbers(version))
        .filter(|version| numbers(version) > new)
    {
        refuse(
            format!("the cluster runs Kubernetes {newest}, and cannot go back to {}", target.kubernetes),
            format!("choose {newest} or later; to go back, restore a backup from before the upgrade"),
        );
    }
    if let Some(oldest) = finished
        .iter()
        .min_by_key(|version| numbers(version))
        .filter(|version| numbers(version)[1] + 1 < new[1])
    {
        refuse(
            format!(
                "Kubernetes moves one minor version at a time, and {oldest} to {} is more",
                target.kubernetes
            ),
            format!("upgrade to 1.{} first", numbers(oldest)[1] + 1),
        );
    }
    for (name, node) in &live.nodes {
        let kubelet = node["status"]["nodeInfo"]["kubeletVersion"].as_str().unwrap_or(&target.kubernetes);
        if numbers(kubelet)[1] + KUBELET_SKEW < new[1] {
            refuse(
                format!(
                    "the kubelet of {name} is {kubelet}, more than {KUBELET_SKEW} minor versions behind {}",
                    target.kubernetes
                ),
                "upgrade that node to the cluster's release, or remove it".to_owned(),
            );
        }
    }

    let recorded = site.survey.settings().map(|settings| settings.etcd.clone());
    let running: BTreeSet<_> =
        site.etcd_hosts().filter_map(|machine| Some(machine.release()?.etcd)).chain(recorded).collect();
    for old in running {
        if let Some(reason) = etcd_obstacle(numbers(&old), numbers(&target.etcd)) {
            refuse(
                format!("etcd cannot move from {old} to {}: {reason}", target.etcd),
                "use a bundle with a nearer etcd".to_owned(),
            );
        }
    }
    findings
}

fn etcd_obstacle(old: [u32; 3], new: [u32; 3]) -> Option<&'static str> {
    if new[..2] < old[..2] {
        Some("it does not go back a minor version")
    } else if new[0] != old[0] || new[1] > old[1] + 1 {
        Some("it moves one minor version at a time")
    } else {
        (new[1] > old[1] && old < ETCD_FIT_FOR_3_6).then_some("it must be 3.5.26 or later first")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn etcd_moves_only_where_its_data_can_follow() {
        let allowed = |old, new| etcd_obstacle(numbers(old), numbers(new)).is_none();
        assert!(allowed("3.5.16", "3.5.31") && allowed("3.5.31", "3.5.16") && allowed("3.5.26", "3.6.4"));
        assert!(!allowed("3.5.25", "3.6.4") && !allowed("3.6.4", "3.5.31") && !allowed("3.5.31", "3.7.0"));
    }
}
