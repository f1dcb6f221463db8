//! `etcd restore`, in three plans, since what the restored cluster holds is known only once it runs.

mod refusals;

pub use refusals::refusals;

use super::rotation::EXTENSION_TRUST;
use super::{etcd, identity, node, static_pod};
use crate::backup::Backup;
use crate::intent::Intent;
use crate::link::Fleet;
use crate::plan::{Need, Phase, Planner, Task, Wait};
use crate::record::FOUNDED;
use crate::site::{ETCD_DATA, Machine, Site};
use crate::survey::Survey;
use std::collections::BTreeSet;
use std::sync::Arc;
use upshift_cluster::Cluster;
use upshift_findings::Finding;
use upshift_protocol::Change;
use upshift_protocol::snapshot::{ETCDUTL, RESTORE_STAMP as UNFINISHED, Seed};

const PODS: [&str; 4] = ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "etcd"];
pub const NODE_LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";
/// The restored revision follows the clock at a rate that etcd cannot write at for long. So it is above
/// any that a watcher has seen, even when one backup is restored twice.
const REVISIONS_PER_SECOND: u64 = 10_000;

#[derive(Debug, Clone)]
pub struct Restore {
    pub(crate) backup: Arc<Backup>,
    /// The hosts that the operator says will never run again as they were.
    pub(crate) dead: BTreeSet<String>,
    pub(crate) stage: Stage,
    /// Where each member's old data goes.
    aside: String,
    /// Known from the second stage on.
    has_old_data: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Stage {
    Replace,
    Start,
    Rejoin,
    /// These two follow a [`Self::Start`] that fails.
    PutBack,
    Resume,
}

impl Restore {
    pub fn new(backup: Backup, dead: impl IntoIterator<Item = String>) -> Self {
        Self {
            backup: Arc::new(backup),
            dead: dead.into_iter().collect(),
            stage: Stage::Replace,
            aside: etcd::aside_path(time::OffsetDateTime::now_utc()),
            has_old_data: false,
        }
    }

    /// Takes the dead out of the cluster and of `failures`, and lets the backup stand in for lost masters.
    pub fn prepare(
        &self,
        cluster: &mut Cluster,
        fleet: &Fleet,
        survey: &mut Survey,
        failures: &mut Vec<Finding>,
    ) {
        let is_gone = |host: &String| self.dead.contains(host) && !fleet.reaches(host);
        cluster.hosts.retain(|host| !is_gone(&host.name));
        failures.retain(|failure| !failure.hosts.iter().any(is_gone));
        survey.backup = Some(self.backup.clone());
    }

    pub(crate) fn heading(&self) -> &'static str {
        match self.stage {
            Stage::Replace => "Stage 1 of 3: stop the control plane and replace etcd's data",
            Stage::Start => "Stage 2 of 3: start the control plane",
            Stage::Rejoin => "Stage 3 of 3: bring the nodes back",
            Stage::PutBack => "The restored control plane did not come up: put etcd's old data back",
            Stage::Resume => "Start the control plane with its old data",
        }
    }

    pub(crate) fn sequel(&self, site: &Site) -> Option<Intent> {
        let stage = match self.stage {
            Stage::Replace => Stage::Start,
            Stage::Start => Stage::Rejoin,
            Stage::PutBack => Stage::Resume,
            Stage::Rejoin | Stage::Resume => return None,
        };
        let has_old_data = site.etcd_hosts().any(|machine| machine.has(ETCD_DATA));
        Some(Intent::Restore(Self { stage, has_old_data, ..self.clone() }))
    }

    pub(crate) fn fallback(&self) -> Option<Intent> {
        let undoing = || Intent::Restore(Self { stage: Stage::PutBack, ..self.clone() });
        (self.stage == Stage::Start && self.has_old_data).then(undoing)
    }
}

pub fn plan(planner: &mut Planner, restore: &Restore) -> Result<(), Finding> {
    match restore.stage {
        Stage::Replace => {
            stage_data(planner, restore);
            stop(planner);
            identity::plan(planner)?;
            swap(planner, &restore.aside);
            release(planner);
        }
        Stage::Start => {
            super::plan_control_plane(planner)?;
            forget(planner, restore);
        }
        Stage::Rejoin => super::plan(planner)?,
        Stage::PutBack => {
            stop(planner);
            unswap(planner, &restore.aside);
            release(planner);
        }
        Stage::Resume => super::plan_control_plane(planner)?,
    }
    Ok(())
}

fn control_plane<'a>(site: &'a Site) -> impl Iterator<Item = &'a Machine<'a>> {
    site.machines.iter().filter(|machine| machine.host.master || machine.host.etcd)
}

fn stamp(step: &str, fingerprint: &str) -> Change {
    Change::Stamp { step: step.to_owned(), fingerprint: fingerprint.to_owned() }
}

/// Comes first, so that a snapshot that etcd cannot use, or a full disk, stops nothing that runs.
fn stage_data(planner: &mut Planner, restore: &Restore) {
    let site = planner.site;
    // With a token of its own, the restored etcd is a stranger to any old member that comes back.
    let token = format!("{}-{}", planner.authority.cluster_id, hex::encode(crate::random::<6>()));
    let revision = site.survey.now.unix_timestamp().unsigned_abs() * REVISIONS_PER_SECOND;
    let tool = site.release().binaries.iter().filter(|binary| binary.name == "etcdutl");
    for machine in site.etcd_hosts() {
        let mut step =
            planner.desire(machine, Phase::Hosts, "restored data", "Build etcd's data from the backup");
        step.unless(
            false,
            format!("unpack the snapshot of {}, beside any data in use", restore.backup.manifest.taken),
        );
        step.first(Task::Change(etcd::make_home(machine)));
        tool.clone().for_each(|binary| {
            step.first(Task::Program { path: ETCDUTL.to_owned(), binary: binary.clone() })
        });
        let seed = Seed {
            name: machine.name.clone(),
            peer_url: machine.etcd_peer_url(),
            members: etcd::founders(site),
            token: token.clone(),
            revision,
        };
        step.first(Task::Restore(restore.backup.clone(), seed));
        step.act(Change::Remove { path: ETCDUTL.to_owned() });
        planner.add(step);
    }
}

fn stop(planner: &mut Planner) {
    for machine in control_plane(planner.site) {
        let mut step = planner.desire(machine, Phase::Hosts, identity::PRELUDE, "Stop the old control plane");
        step.needs([Need::Everywhere("restored data")]);
        step.unless(false, "stop any API server, controllers and etcd member; applications keep running");
        step.act(stamp(UNFINISHED, "yes"));
        if !machine.host.master {
            etcd::stop(&mut step);
        } else if machine.facts.units.contains_key("kubelet") {
            // Cut off from the API, a kubelet may restart a pod whose manifest has gone.
            step.run(["systemctl", "stop", "kubelet"]);
            for name in PODS {
                step.act(Change::Remove { path: static_pod::manifest_path(name) });
                step.act(Change::Kill { program: name.to_owned() });
            }
        }
        planner.add(step);
    }
}

fn swap(planner: &mut Planner, aside: &str) {
    for machine in planner.site.etcd_hosts() {
        let mut step = planner.desire(machine, Phase::Etcd, "etcd data", "Put the restored data in place");
        step.needs([Need::Everywhere(identity::PRELUDE), Need::Here("identity")]);
        step.harms(
            machine.has(ETCD_DATA),
            format!("REPLACE the cluster's data, and set {ETCD_DATA} aside as {aside}"),
        );
        step.unless(false, format!("write {ETCD_DATA}"));
        step.act(Change::SwapEtcdData { aside: aside.to_owned() });
        planner.add(step);
    }
}

fn unswap(planner: &mut Planner, aside: &str) {
    for machine in planner.site.etcd_hosts() {
        let mut step = planner.desire(machine, Phase::Etcd, "etcd data", "Put the old data back");
        step.needs([Need::Everywhere(identity::PRELUDE)]);
        step.unless(false, format!("erase the restored data, and move {aside} to {ETCD_DATA}"));
        step.act(Change::UnswapEtcdData { aside: aside.to_owned() });
        planner.add(step);
    }
}

fn release(planner: &mut Planner) {
    for machine in control_plane(planner.site) {
        let mut step = planner.desire(machine, Phase::Etcd, "restored", "Let the control plane start");
        step.needs(["etcd data", "identity"].map(Need::Everywhere));
        step.unless(false, "note that no member has other data than the rest");
        step.act(stamp(FOUNDED, "yes"));
        // The restored Secrets may be under a key that is on its way out.
        step.act(stamp(super::remake::SECRETS, ""));
        step.act(stamp(UNFINISHED, ""));
        planner.add(step);
    }
}

/// Takes out of the restored data what would pass for the present.
fn forget(planner: &mut Planner, restore: &Restore) {
    let site = planner.site;
    let mut step =
        planner.desire_in_cluster(Phase::ControlPlane, "forget", "Forget what has gone since the backup");
    step.needs([Need::Here("kube-apiserver")]);
    step.unless(false, "delete the nodes' leases, so that each must report again");
    let mut stale = vec![NODE_LEASES.to_owned(), EXTENSION_TRUST.to_owned()];
    let node_name = |host: &String| {
        let former = restore.backup.manifest.control_plane.iter().find(|former| former.host == *host);
        former.map_or(host.to_lowercase(), |former| former.name.clone())
    };
    let is_legal = |name: &String| {
        name.split('.')
            .all(|part| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'))
    };
    for name in restore
        .dead
        .iter()
        .map(node_name)
        .filter(|name| is_legal(name) && site.nodes().all(|node| node.name != *name))
    {
        step.unless(false, format!("delete the node {name}"));
        stale.extend(node::object_paths(&name));
        // DNS would otherwise wait a minute for the garbage collector.
        stale.push(format!(
            "/api/v1/namespaces/kube-system/pods?gracePeriodSeconds=0&fieldSelector=spec.nodeName%3D{name}"
        ));
    }
    let api = site.api(step.machine);
    let deletions = stale.into_iter().map(|path| api.delete(path));
    step.then(Task::Call(deletions.collect(), Wait::new("the API")));
    planner.add(step);
}
