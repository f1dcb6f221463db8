//! NFS and GlusterFS: the servers, the nodes' mounts, and volumes for claims.

mod arrangement;
mod claims;
mod disks;
mod gluster;
pub mod mounts;
mod nfs;
#[cfg(test)]
mod tests;
mod volume;

pub use claims::{ending as ending_classes, objects, unlimited as unlimited_claims};
pub use gluster::{PART as GLUSTERD, holds_copies, is_needed_server, others_hold_all};
pub use nfs::{PART as NFS_SERVER, registry_export};

use crate::intent::Intent;
use crate::plan::Planner;
use crate::site::{Machine, Site};
use std::net::Ipv4Addr;
use std::ops::RangeInclusive;
use upshift_cluster::{Cluster, Host, Remote};
use upshift_findings::Finding;
use upshift_protocol::services::{Fence, Opening};
use upshift_protocol::{Condition, Questions, paths};

pub const NFS_PORT: u16 = 2049;
pub const GLUSTER_PORT: u16 = 24007;
/// glusterd gives each brick one of these.
const BRICK_PORTS: RangeInclusive<u16> = 49152..=60999;

pub fn plan(planner: &mut Planner) -> Result<(), Finding> {
    nfs::plan(planner);
    gluster::plan(planner);
    mounts::plan(planner);
    claims::plan(planner)
}

pub fn add_questions(cluster: &Cluster, host: &Host, questions: &mut Questions) {
    if let Some(bricks) = &host.bricks {
        questions.devices.clone_from(&bricks.devices);
        questions.paths.extend(gluster::STATE.map(str::to_owned));
        questions.units.push(GLUSTERD.to_owned());
    }
    if host.nfs {
        questions.paths.extend(nfs::paths_to_survey(cluster));
        questions.units.push(NFS_SERVER.to_owned());
        questions.claims = cluster.storage.nfs.as_ref().map(nfs::volumes);
    }
    questions.units.extend(mounts::of(cluster, host).iter().map(mounts::Mount::service));
    questions.units.extend(claims::kept_by(cluster, host).map(claims::Class::service));
}

/// Only of what has been set up on the host.
pub fn health(site: &Site, machine: &Machine) -> Vec<(&'static str, Condition)> {
    let (cluster, host) = (site.cluster, machine.host);
    let mut parts = Vec::from_iter(host.nfs.then(|| (NFS_SERVER, is_active(NFS_SERVER))));
    parts.extend(host.bricks.as_ref().map(|_| (GLUSTERD, agent_says(["gluster", "serves"]))));
    parts.extend(mounts::of(cluster, host).iter().map(|mount| (mount.part, mount.answers())));
    parts.extend(claims::kept_by(cluster, host).map(|class| (class.part, is_active(&class.service()))));
    parts.retain(|(part, _)| machine.facts.installed.stamps.contains_key(*part));
    parts
}

pub fn findings(site: &Site) -> Vec<Finding> {
    match site.intent {
        Intent::Converge | Intent::Upgrade => {
            let refusals = gluster::findings(site).into_iter().chain(mounts::changed_volume(site));
            refusals.chain(claims::unlimited(site)).collect()
        }
        _ => Vec::new(),
    }
}

fn gluster_ports() -> [RangeInclusive<u16>; 2] {
    [GLUSTER_PORT..=GLUSTER_PORT, BRICK_PORTS]
}

pub fn ports(host: &Host) -> impl Iterator<Item = RangeInclusive<u16>> {
    let gluster = gluster_ports().into_iter().filter(|_| host.bricks.is_some());
    gluster.chain(host.nfs.then_some(NFS_PORT..=NFS_PORT))
}

/// Someone else's servers are fenced only where the inventory gives their addresses.
pub fn fence(site: &Site, machine: &Machine) -> Option<Fence> {
    let mut servers = Vec::new();
    for (host, addresses) in site.storage_servers() {
        servers.extend(addresses.iter().flat_map(|address| ports(host).map(|ports| (*address, ports))));
    }
    let addresses =
        |names: &[String]| Vec::from_iter(names.iter().filter_map(|name| name.parse::<Ipv4Addr>().ok()));
    for remote in mounts::remotes(site.cluster) {
        let (addresses, ports) = match remote {
            Remote::Gluster { servers, .. } => (addresses(servers), gluster_ports().to_vec()),
            Remote::Nfs { server, .. } => {
                (addresses(std::slice::from_ref(server)), vec![NFS_PORT..=NFS_PORT])
            }
            Remote::OwnGluster | Remote::OwnNfs { .. } => continue,
        };
        servers
            .extend(addresses.iter().flat_map(|address| ports.iter().map(|ports| (*address, ports.clone()))));
    }
    let glusterd =
        |_| Opening { udp: false, first: GLUSTER_PORT, last: GLUSTER_PORT, from: site.host_networks.clone() };
    (!servers.is_empty())
        .then(|| Fence { servers, guarded: machine.host.bricks.iter().map(glusterd).collect() })
}

fn agent_says<'w>(words: impl IntoIterator<Item = &'w str>) -> Condition {
    Condition::succeeds([paths::AGENT].into_iter().chain(words))
}

fn is_active(unit: &str) -> Condition {
    Condition::succeeds(["systemctl", "is-active", unit])
}
