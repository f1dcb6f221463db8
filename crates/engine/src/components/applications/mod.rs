//! What applications and their owners get: a router, a registry, logins and the operator's manifests.

mod collector;
pub mod login;
mod manifests;
pub mod pod;
mod refusals;
pub mod registry;
pub mod router;

pub use collector::NAME as COLLECTOR;
pub use login::authenticators;
pub use manifests::plan_cni;
pub use refusals::refusals;
pub use registry::{HOSTS as REGISTRY_HOSTS, images_go_with_host, paths_to_survey};
pub use router::runs_on as runs_router;

use super::addons::{self, Object};
use crate::plan::{Desired, Planner, Task, Wait};
use crate::site::{Machine, Site};
use crate::survey::Live;
use serde::Serialize;
use upshift_bundle::{REGISTRY_IMAGE, ROUTER_IMAGE};
use upshift_cluster::Node;
use upshift_findings::Finding;
use upshift_protocol::{Change, Condition};

pub fn plan(planner: &mut Planner) -> Result<(), Finding> {
    login::plan(planner)?;
    registry::plan(planner)?;
    router::plan(planner)?;
    manifests::plan_own(planner);
    Ok(())
}

pub fn images(node: &Node) -> impl Iterator<Item = &'static str> {
    node.router.then_some(ROUTER_IMAGE).into_iter().chain(node.registry.then_some(REGISTRY_IMAGE))
}

pub fn terminate(machine: &Machine) -> impl Iterator<Item = Change> {
    let pods = [(router::NAME, ROUTER_IMAGE), (registry::NAME, REGISTRY_IMAGE)].into_iter();
    pods.filter(|(name, _)| pod::is_placed(machine, name))
        .map(|(_, program)| Change::Terminate { program: program.to_owned() })
}

/// Wanted or not, since those of a service that has been turned off are deleted.
pub fn objects(site: &Site) -> Vec<Object> {
    let Some(authority) = site.survey.authority() else { return Vec::new() };
    [router::objects(), registry::objects(site, authority), login::objects(authority)]
        .into_iter()
        .flatten()
        .collect()
}

pub fn health(site: &Site, machine: &Machine) -> impl Iterator<Item = (&'static str, Condition)> {
    let parts = [
        router::runs_on(site, machine).then(|| (router::NAME, router::health())),
        registry::runs_on(site, machine).then(|| (registry::NAME, registry::health(site))),
        login::runs_on(site, machine).then(|| (login::NAME, login::health())),
    ];
    parts.into_iter().flatten()
}

/// Each service in a line.
#[derive(Debug, Serialize)]
pub struct Summary {
    pub router: String,
    pub registry: String,
    pub login: String,
}

pub fn summary(site: &Site, live: &Live) -> Summary {
    let line = |wanted: bool, part, what: String| {
        let healthy = site.machines.iter().filter(|machine| live.is_healthy(&machine.host.name, part));
        match Vec::from_iter(healthy.map(|machine| machine.host.name.as_str())).join(", ").as_str() {
            _ if !wanted => "none: it is turned off, or no node has its labels".to_owned(),
            "" => format!("{what}; healthy on no host"),
            hosts => format!("{what}; healthy on {hosts}"),
        }
    };
    let cluster = site.cluster;
    Summary {
        router: line(
            cluster.has_router(),
            router::NAME,
            format!("*.{}", cluster.applications.router.subdomain),
        ),
        registry: line(cluster.has_registry(), registry::NAME, registry::describe(site)),
        login: login::describe(site),
    }
}

/// Applies a service's objects or, if it is not wanted, deletes those that upshift made.
pub fn keep_objects<'a>(planner: &mut Planner<'a>, mut step: Desired<'a>, wanted: bool, objects: &[Object]) {
    if wanted {
        return addons::converge(planner, step, objects);
    }
    let api = planner.site.api(step.machine);
    let is_ours = |object: &&Object| planner.live.has_own(object);
    let mut calls = Vec::new();
    for object in objects.iter().rev().filter(is_ours) {
        step.harms(true, format!("DELETE {}", object.path));
        calls.push(api.delete(&object.path));
    }
    step.then(Task::Call(calls, Wait::new("the API")));
    planner.add(step);
}
