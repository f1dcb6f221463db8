//! The steps that lead from what is on the hosts to the cluster described. Planning touches no host.

mod desired;
mod difference;
mod planner;
mod task;

pub(crate) use crate::pki::Signer;
pub(crate) use desired::{Desired, Need};
pub use difference::Difference;
pub(crate) use planner::Planner;
pub(crate) use task::{Goal, Next, Task, Undo, Wait};

use crate::components::restore::Restore;
use crate::intent::{Intent, Rotated};
use crate::link::AgentProgram;
use crate::pki::Authority;
use crate::pki::census::Census;
use crate::site::Site;
use crate::survey::Live;
use crate::{components, upkeep};
use serde::Serialize;
use std::collections::BTreeSet;
use upshift_findings::{Finding, Secret};

/// How steps are shown. Phases are not barriers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    Drain,
    Hosts,
    Runtime,
    Etcd,
    Balancer,
    ControlPlane,
    Nodes,
    Network,
    Restart,
    Removal,
    Proof,
    Storage,
    Applications,
}

impl Phase {
    pub fn title(self) -> &'static str {
        match self {
            Self::Drain => "Drain",
            Self::Restart => "Restart",
            Self::Removal => "Removal",
            Self::Hosts => "Host preparation",
            Self::Runtime => "Container runtime",
            Self::Etcd => "etcd",
            Self::Balancer => "Load balancer",
            Self::ControlPlane => "Control plane",
            Self::Nodes => "Nodes",
            Self::Network => "Pod network and DNS",
            Self::Proof => "Proof",
            Self::Storage => "Storage",
            Self::Applications => "Applications",
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Step {
    /// Where it runs. A step on the cluster's objects runs on a master.
    pub host: String,
    pub phase: Phase,
    pub part: &'static str,
    pub title: String,
    /// How the host differs from the inventory.
    pub reasons: Vec<String>,
    /// Those of them that end a service or erase data.
    pub harms: Vec<String>,
    pub differences: Vec<Difference>,
    /// False for a step that only waits or verifies.
    pub changes: bool,
    /// It restarts something that is running, so it happens on `at_once` hosts at a time.
    pub disruptive: bool,
    pub at_once: usize,
    /// The positions of the steps that must be done first. All are earlier than its own.
    pub needs: Vec<usize>,
    #[serde(skip)]
    pub(crate) tasks: Vec<Task>,
    #[serde(skip)]
    pub(crate) undo: Option<Box<Undo>>,
    #[serde(skip)]
    pub(crate) batch: Option<Batch>,
}

/// Hosts that take their turns side by side.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Batch {
    /// The position of its first step.
    pub first: usize,
    pub size: usize,
    /// How many of its hosts may fail without ending the run.
    pub tolerated: usize,
}

#[derive(Debug, Serialize)]
pub struct Plan {
    pub cluster_id: String,
    /// No host holds a cluster yet.
    pub founds: bool,
    pub steps: Vec<Step>,
    /// Which stage of its command it is, where there are several.
    pub heading: Option<&'static str>,
    /// What to plan next, from a new survey, once this has run.
    #[serde(skip)]
    pub sequel: Option<Intent>,
    /// What to plan if this fails.
    #[serde(skip)]
    pub fallback: Option<Intent>,
    /// The cluster is known to be down, so the errors in its logs do not end a wait early.
    #[serde(skip)]
    pub(crate) mends: bool,
    #[serde(skip)]
    authority: Authority,
}

impl Plan {
    /// A kubeconfig for the cluster that the plan leads to, which the survey may not have seen.
    pub fn kubeconfig(&self, site: &Site, user: &str, hours: u32) -> Result<Secret, Finding> {
        crate::kubeconfig::issue(site, &self.authority, user, hours)
    }

    /// Whether what is being replaced is still accepted once this has run.
    pub fn is_midway(&self, rotated: Rotated) -> bool {
        components::rotation::heading(&self.authority, rotated).is_some()
    }

    pub fn changes(&self) -> usize {
        self.steps.iter().filter(|step| step.changes).count()
    }
}

/// Plans for a site that [`crate::refusals`] has passed. `limit` holds the hosts that may be changed.
pub fn plan(
    site: &Site,
    live: &Live,
    limit: Option<&BTreeSet<String>>,
    agent: &AgentProgram,
) -> Result<Plan, Finding> {
    let authority = match site.survey.authority() {
        Some(held) => held.clone(),
        None => Authority::found(&site.cluster.certificates, site.survey.now)?,
    };
    match site.intent {
        Intent::Rotate(rotation) => {
            components::rotation::next_plan(site, &authority, rotation, |authority| {
                plan_with(site, live, limit, agent, authority)
            })
        }
        // Whatever the old etcd says of its members is about to be untrue.
        _ if site.intent.backup().is_some() => {
            plan_with(site, &Live::default(), limit, agent, authority.for_restored_data())
        }
        _ => plan_with(site, live, limit, agent, authority),
    }
}

fn plan_with(
    site: &Site,
    live: &Live,
    limit: Option<&BTreeSet<String>>,
    agent: &AgentProgram,
    authority: Authority,
) -> Result<Plan, Finding> {
    let mut planner = Planner::new(site, live, &authority, agent, limit);
    match &site.intent {
        Intent::Converge | Intent::Upgrade | Intent::RenewCertificates { .. } => {
            components::plan(&mut planner)?
        }
        Intent::Restart { reboot, command } => {
            upkeep::restart::plan(&mut planner, *reboot, command.as_deref())?
        }
        Intent::Remove(hosts) => upkeep::remove::plan(&mut planner, hosts)?,
        Intent::Uninstall => upkeep::uninstall::plan(&mut planner),
        Intent::Rotate(rotation) => components::rotation::plan(&mut planner, rotation.of)?,
        Intent::Restore(restore) => components::restore::plan(&mut planner, restore)?,
        Intent::Defragment => components::etcd::space::shrink(&mut planner),
    }
    Ok(Plan {
        steps: planner.into_steps(),
        founds: site.survey.authority().is_none() && matches!(site.intent, Intent::Converge),
        heading: site.intent.restore().map(Restore::heading),
        sequel: site.intent.restore().and_then(|restore| restore.sequel(site)),
        fallback: site.intent.restore().and_then(Restore::fallback),
        mends: site.intent.restore().is_some()
            || live.is_full()
            || !live.unfit_data.is_empty()
            || Census::take(site, None).has_outage(),
        cluster_id: authority.cluster_id.clone(),
        authority,
    })
}
