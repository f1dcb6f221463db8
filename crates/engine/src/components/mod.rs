//! What a cluster is made of. Each component says how its part of a host should be.

pub mod addons;
pub mod api_proxy;
pub mod applications;
pub mod balancer;
pub mod cloud;
pub mod control_plane;
pub mod etcd;
pub mod firewall;
pub mod identity;
pub mod node;
mod proof;
pub mod proxy;
mod remake;
pub mod restore;
pub mod rotation;
pub mod runtime;
mod runtime_config;
pub mod self_upkeep;
mod static_pod;
pub mod storage;
pub mod system;
mod systemd;
#[cfg(test)]
mod tests;
pub mod virtual_address;

use crate::plan::Planner;
use crate::site::{Machine, Site};
use crate::upkeep::upgrade;
use upshift_findings::Finding;
use upshift_protocol::{Condition, Questions, paths};
use virtual_address::Purpose;

/// The whole install, from the bottom up. Steps run as soon as what they need is done.
pub fn plan(planner: &mut Planner) -> Result<(), Finding> {
    if upgrade::is_beginning(planner.site) {
        etcd::snapshot::plan_now(planner, "upgrade");
        planner.barrier();
    }
    plan_control_plane(planner)?;
    addons::plan_foundations(planner);
    applications::plan_cni(planner);
    upgrade::move_hosts(planner)?;
    node::plan(planner)?;
    cloud::plan_controller(planner);
    addons::plan_dns(planner);
    addons::restart::plan(planner);
    proof::plan(planner);
    storage::plan(planner)?;
    applications::plan(planner)?;
    virtual_address::plan(planner, Purpose::Router);
    cloud::plan_storage(planner);
    self_upkeep::plan(planner);
    Ok(())
}

/// As far as an API that answers.
fn plan_control_plane(planner: &mut Planner) -> Result<(), Finding> {
    identity::plan(planner)?;
    system::plan(planner);
    api_proxy::plan(planner);
    firewall::plan(planner);
    runtime::plan(planner);
    node::kubelet::plan(planner)?;
    etcd::plan(planner)?;
    etcd::snapshot::plan_timers(planner);
    control_plane::plan(planner)?;
    balancer::plan(planner);
    virtual_address::plan(planner, Purpose::Api);
    Ok(())
}

/// What the components need to know of a host.
pub fn questions() -> Questions {
    let owned = |words: &[&str]| words.iter().map(|word| (*word).to_owned()).collect::<Vec<_>>();
    Questions {
        paths: owned(
            &[
                &[node::BOOTSTRAP_KUBECONFIG, system::CONTAINER_POLICY][..],
                &balancer::SELINUX_SWITCHES,
                &control_plane::TRUST_STORES,
            ]
            .concat(),
        ),
        programs: owned(
            &[&["apt-get", "dnf"][..], &system::PACKAGES.map(|package| package.program)].concat(),
        ),
        units: owned(
            &[
                &paths::UNITS[..],
                &["firewalld", system::NETWORK_MANAGER, etcd::snapshot::TIMER, etcd::snapshot::SERVICE],
                &[self_upkeep::TIMER, self_upkeep::SERVICE, applications::COLLECTOR],
                &system::TIME_SERVICES,
            ]
            .concat(),
        ),
        modules: owned(&system::MODULES),
        sysctls: owned(&system::SYSCTLS),
        ..Questions::default()
    }
}

/// How to tell that each part of a host works.
pub fn health(site: &Site, machine: &Machine) -> Vec<(&'static str, Condition)> {
    let mut health = Vec::new();
    health.extend(machine.host.etcd.then(|| ("etcd", etcd::health(site, machine).succeeds())));
    health.extend(machine.host.master.then(|| control_plane::health(site)).into_iter().flatten());
    health.extend(machine.host.balancer.then(|| ("haproxy", balancer::health(site))));
    let has_proxy = api_proxy::runs_on(machine.host) && machine.facts.units.contains_key(api_proxy::NAME);
    health.extend(has_proxy.then(|| (api_proxy::NAME, api_proxy::health())));
    let is_set_up = |(part, _): &(&str, _)| machine.facts.units.contains_key(*part);
    health.extend(virtual_address::health(site, machine).filter(is_set_up));
    health.extend(storage::health(site, machine));
    health.extend(applications::health(site, machine));
    health
}
