//! Plans for a cluster that exists, beyond bringing it in line with its inventory, and the refusals of each.

pub mod remove;
pub mod restart;
pub mod uninstall;
pub mod upgrade;

use crate::components::etcd::space;
use crate::intent::Intent;
use crate::plan::Planner;
use crate::site::{ETCD_PEER_PORT, Machine, Site};
use crate::survey::Live;
use serde_json::Value;
use std::collections::BTreeSet;
use upshift_findings::{Finding, id};

/// Whether a run may change this host. One that is behind is changed only by an upgrade that is meant for it.
pub fn is_selected(site: &Site, live: &Live, limit: Option<&BTreeSet<String>>, machine: &Machine) -> bool {
    let is_labelled = || {
        let labels = live.nodes.get(&machine.name).map(|node| &node["metadata"]["labels"]);
        site.cluster
            .upkeep
            .labels
            .iter()
            .all(|(name, value)| labels.is_some_and(|labels| labels[name] == *value))
    };
    match site.intent {
        Intent::Remove(_) => true,
        _ if site.intent.backup().is_some() && machine.host.is_vital() => true,
        _ if limit.is_some_and(|limit| !limit.contains(&machine.host.name)) => false,
        _ => {
            !site.is_behind(machine)
                || (site.intent.is_upgrade() && (machine.host.is_vital() || is_labelled()))
        }
    }
}

/// etcd hosts, masters, balancers and storage servers one at a time, the sick first; then the workers in batches.
fn take_turns<'a>(
    planner: &mut Planner<'a>,
    wanted: impl Fn(&Machine) -> bool,
    turn: impl Fn(&mut Planner<'a>, &'a Machine<'a>) -> Result<(), Finding>,
) -> Result<(), Finding> {
    let (live, upkeep) = (planner.live, &planner.site.cluster.upkeep);
    let chosen =
        planner.site.machines.iter().filter(|machine| wanted(machine) && planner.is_selected(machine));
    let (mut vital, mut workers): (Vec<_>, Vec<_>) =
        chosen.partition(|machine| machine.host.is_vital() || machine.host.serves_storage());
    // A node that an earlier run left cordoned goes first, or the pods of the next would have less room.
    let in_service = |machine: &Machine| {
        live.is_ready(&machine.name) && live.nodes[&machine.name]["spec"]["unschedulable"] != true
    };
    vital.sort_by_cached_key(|machine| {
        let host = machine.host;
        (
            // With no quorum every member ails, and only one that is down can bring it back.
            !host.etcd || machine.listens_on(ETCD_PEER_PORT),
            live.ailments(&host.name).is_empty(),
            host.node.is_none() || in_service(machine),
            !host.is_vital(),
            host.balancer,
            host.master,
        )
    });
    workers.sort_by_key(|machine| in_service(machine));
    planner.in_turns(&vital, 1, 0, &turn)?;
    planner.in_turns(&workers, upkeep.at_once.of(workers.len()), upkeep.failing_percent, &turn)
}

/// CoreDNS's own budget is spent only while a node is out, and mends itself.
pub fn spent_budgets(listing: &Value) -> Vec<String> {
    let spent = |budget: &&Value| {
        budget["status"]["disruptionsAllowed"] == 0 && budget["status"]["currentHealthy"] != 0
    };
    let name = |budget: &Value| {
        Some(format!(
            "{}/{}",
            budget["metadata"]["namespace"].as_str()?,
            budget["metadata"]["name"].as_str()?
        ))
    };
    let budgets = listing["items"].as_array().into_iter().flatten();
    budgets.filter(spent).filter_map(name).filter(|name| name != "kube-system/coredns").collect()
}

/// What stands in the way of the site's intent, beyond the guards of every run.
pub fn refusals(site: &Site, live: &Live, limit: Option<&BTreeSet<String>>) -> Vec<Finding> {
    let defragments = matches!(site.intent, Intent::Defragment);
    // A dead member keeps `apply` from mending a full etcd, so its removal does that.
    let removes_only_the_dead = matches!(site.intent, Intent::Remove(_)) && site.leaving.is_empty();
    if !site.intent.drains() && !defragments {
        return upgrade::unfinished(site);
    } else if !site.survey.is_founded() {
        return vec![crate::status::not_installed()];
    } else if defragments {
        return Vec::from_iter(space::refusals(site, live));
    } else if live.is_full()
        && !removes_only_the_dead
        && upgrade::unfinished(site).iter().all(|finding| !finding.is_error())
    {
        return vec![space::full(site)];
    }
    let mut findings = match &site.intent {
        Intent::Upgrade => upgrade::refusals(site, live, limit),
        Intent::Remove(hosts) => remove::refusals(site, live, hosts),
        _ => Vec::new(),
    };
    if !live.spent_budgets.is_empty() {
        let message = format!(
            "a drain may never finish, since these disruption budgets allow no eviction: {}",
            live.spent_budgets.join(", ")
        );
        let finding = if upgrade::is_beginning(site) { Finding::error } else { Finding::warning };
        findings.push(
            finding(id::DRAIN_WOULD_BLOCK, message)
                .fix("add replicas, or loosen the budgets for the time being"),
        );
    }
    findings
}

fn api_down(what: &str) -> Finding {
    Finding::error(id::CLUSTER_UNHEALTHY, format!("{what} needs an API server and an etcd quorum, and the cluster lacks one"))
        .fix("`upshift diagnose` names the cause and `upshift apply` repairs; with most etcd members gone, use `upshift etcd restore`")
}
