//! Refuses a plan that would end a service, shut users out or erase data, unless the operator says so.
//!
//! Each is judged against the cluster as it is: a host that is unlisted, limited away or silent still exists.

use crate::components::applications::{self, login, pod, registry, router};
use crate::components::storage;
use crate::intent::Intent;
use crate::site::{Machine, Site};
use crate::survey::Live;
use crate::upkeep;
use std::collections::BTreeSet;
use upshift_findings::{Finding, Severity, id};

pub fn refusals(site: &Site, live: &Live, limit: Option<&BTreeSet<String>>) -> Vec<Finding> {
    let is_selected = |machine: &Machine| upkeep::is_selected(site, live, limit, machine);
    let mut findings = Vec::new();
    if site.intent.converges() {
        findings.extend(lone_master(site, live));
        findings
            .extend(services(site).iter().filter_map(|service| service.after_apply(site, live, is_selected)));
        findings.extend([logins(site), classes(site, live)].into_iter().flatten());
        findings.extend(second_registry(site, live, is_selected));
    } else if matches!(site.intent, Intent::Remove(_)) {
        findings.extend(services(site).iter().filter_map(|service| service.after_removal(site, live)));
        findings.extend(site.leaving.iter().filter_map(|machine| images(site, machine)));
    }
    findings
}

/// An error, or a warning where `upshift_accept` names it.
pub fn unless_accepted(site: &Site, mut harm: Finding) -> Finding {
    if site.cluster.accepts(&harm.id) {
        return Finding { severity: Severity::Warning, message: harm.message + " (accepted)", ..harm };
    }
    // `-e` replaces the inventory's value, so the line repeats what that accepts.
    let all = Vec::from_iter(site.cluster.upkeep.accepted.iter().chain([&harm.id]).cloned()).join(",");
    harm.fix += &format!("; to go ahead all the same, add -e upshift_accept={all}");
    harm
}

struct Service {
    ended: upshift_findings::Id,
    name: &'static str,
    turned_off: bool,
    has_node: bool,
    runs_on: fn(&Site, &Machine) -> bool,
    has_objects: fn(&Site, &Live) -> bool,
}

fn services(site: &Site) -> [Service; 2] {
    let (cluster, wishes) = (site.cluster, &site.cluster.applications);
    [
        Service {
            name: router::NAME,
            ended: id::ROUTER_ENDED,
            turned_off: wishes.router.turned_off,
            has_node: cluster.has_router(),
            runs_on: router::runs_on,
            has_objects: |_, live| router::objects().iter().any(|object| live.has_own(object)),
        },
        Service {
            name: registry::NAME,
            ended: id::REGISTRY_ENDED,
            turned_off: wishes.registry.turned_off,
            has_node: cluster.has_registry(),
            runs_on: registry::runs_on,
            has_objects: |site, live| {
                let mut objects =
                    site.survey.authority().into_iter().flat_map(|held| registry::objects(site, held));
                objects.any(|object| live.has_own(&object))
            },
        },
    ]
}

/// The nodes that run a service, by what the API says, and that this run has not surveyed.
fn unseen_with<'l>(site: &Site, live: &'l Live, service: &str) -> Vec<&'l str> {
    let is_seen = |node: &str| site.machines.iter().chain(&site.leaving).any(|machine| machine.name == node);
    let pods = live.service_pods.iter().filter(|(name, node)| name == service && !is_seen(node));
    pods.map(|(_, node)| node.as_str()).collect()
}

impl Service {
    fn is_served_unseen(&self, site: &Site, live: &Live) -> bool {
        unseen_with(site, live, self.name)
            .iter()
            .any(|node| live.is_ready(node) && !site.intent.removes(node))
    }

    fn after_apply(
        &self,
        site: &Site,
        live: &Live,
        is_selected: impl Fn(&Machine) -> bool,
    ) -> Option<Finding> {
        let placed = Vec::from_iter(site.nodes().filter(|node| pod::is_placed(node, self.name)));
        let unseen = unseen_with(site, live, self.name);
        let runs_afterwards = |node: &Machine| match is_selected(node) {
            true => (self.runs_on)(site, node),
            false => pod::is_placed(node, self.name),
        };
        let (why, fix) = if self.turned_off {
            return None;
        } else if !self.has_node
            && (!placed.is_empty() || !unseen.is_empty() || (self.has_objects)(site, live))
        {
            let fix = format!(
                "check the inventory's [nodes] and their labels, or set openshift_hosted_manage_{}=false",
                self.name
            );
            ("no node of the inventory has its labels", fix)
        } else if !placed.is_empty()
            && !site.nodes().any(runs_afterwards)
            && !self.is_served_unseen(site, live)
        {
            (
                "the nodes that are to take it over are not in this run",
                "widen --limit, or bring those nodes back".to_owned(),
            )
        } else {
            return None;
        };
        let finding = Finding::error(self.ended, format!("this would end the {}, since {why}", self.name));
        let hosts = placed.iter().map(|node| node.host.name.as_str()).chain(unseen);
        Some(unless_accepted(site, finding.on_all(hosts).fix(fix)))
    }

    fn after_removal(&self, site: &Site, live: &Live) -> Option<Finding> {
        let has_it = |node: &&Machine| pod::is_placed(node, self.name);
        let going = Vec::from_iter(site.leaving.iter().filter(has_it).map(|node| &node.host.name));
        let stays = site.nodes().any(|node| has_it(&node)) || self.is_served_unseen(site, live);
        (!self.turned_off && !going.is_empty() && !stays).then(|| {
            let message = format!("this would end the {}, which runs on no other host", self.name);
            let finding = Finding::error(self.ended, message).on_all(going);
            unless_accepted(site, finding.fix("first give another node its labels, and run `upshift apply`"))
        })
    }
}

/// An inventory of one node means a cluster of one, and that master runs everything.
fn lone_master(site: &Site, live: &Live) -> Option<Finding> {
    let master = site.masters().find(|master| master.host.node.as_ref().is_some_and(|node| node.alone))?;
    let labels = &live.nodes.get(&master.name)?["metadata"]["labels"];
    let unlisted = live.unlisted_nodes(site).join(", ");
    (labels["node-role.kubernetes.io/compute"].is_null() && !unlisted.is_empty()).then(|| {
        let message = format!(
            "this would open the master to applications as the only node, yet the cluster also has {unlisted}"
        );
        let fix = "check the inventory's [nodes], or `upshift remove` the nodes that are gone";
        unless_accepted(site, Finding::error(id::MASTER_OPENED, message).on(&master.host.name).fix(fix))
    })
}

/// Each would answer for the same Service, with images of its own.
fn second_registry(site: &Site, live: &Live, is_selected: impl Fn(&Machine) -> bool) -> Option<Finding> {
    let path = registry::host_path(site.cluster)?;
    let is_new = |node: &&Machine| !pod::is_placed(node, registry::NAME) && is_selected(node);
    let new = site.nodes().filter(is_new).find(|node| registry::runs_on(site, node))?;
    let left_running = site.nodes().filter(|node| pod::is_placed(node, registry::NAME) && !is_selected(node));
    let old =
        left_running.map(|node| node.name.as_str()).chain(unseen_with(site, live, registry::NAME)).next()?;
    let message = format!(
        "a second registry would start on {}, beside the one on {old} that has the images",
        new.host.name
    );
    let fix = format!(
        "list {old} and take it into this run; if it is gone for good, and {path} with it, `upshift remove {old}` first"
    );
    Some(Finding::error(id::REGISTRY_WOULD_MOVE, message).on(old).fix(fix))
}

fn images(site: &Site, machine: &Machine) -> Option<Finding> {
    let is_in_use = pod::is_placed(machine, registry::NAME) && !site.cluster.applications.registry.turned_off;
    (is_in_use && applications::images_go_with_host(site, machine)).then(|| {
        let finding =
            Finding::error(id::IMAGES_LOST, "this would erase the registry's images").on(&machine.host.name);
        unless_accepted(
            site,
            finding.fix("first move the registry with its images, as docs/storage.md describes"),
        )
    })
}

fn logins(site: &Site) -> Option<Finding> {
    let ways = login::ending(site).join(" or ");
    let (variable, fix) = match site.cluster.login.is_listed {
        true => (
            "openshift_master_htpasswd_file",
            "put the accounts back, or take their provider out of openshift_master_identity_providers",
        ),
        false => (
            "openshift_master_identity_providers",
            "set openshift_master_identity_providers again, if only to []",
        ),
    };
    (!ways.is_empty() && !site.cluster.login.lacks_file).then(|| {
        let finding =
            Finding::error(id::LOGIN_ENDED, format!("this would shut out everyone who logs in with {ways}"));
        unless_accepted(site, finding.at(site.cluster.source_of(variable)).fix(fix))
    })
}

fn classes(site: &Site, live: &Live) -> Option<Finding> {
    let classes = storage::ending_classes(site, live).join(" and ");
    (!classes.is_empty()).then(|| {
        let finding = Finding::error(
            id::STORAGE_ENDED,
            format!("this would end {classes}, since the inventory has no servers for it"),
        );
        unless_accepted(site, finding.fix("check the inventory's [nfs] and [glusterfs]"))
    })
}
