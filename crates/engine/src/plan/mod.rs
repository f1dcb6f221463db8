//! The steps that lead from what is on the hosts to the cluster described. Planning touches no host.

mod desired;
mod difference;
mod task;

pub(crate) use crate::pki::Signer;
pub(crate) use desired::{Desired, Need};
pub use difference::Difference;
pub(crate) use task::{Goal, Next, Task, Undo, Wait};

use crate::components::restore::Restore;
use crate::intent::Intent;
use crate::link::AgentProgram;
use crate::pki::census::Census;
use crate::pki::{Authority, Stage};
use crate::site::{Machine, Site};
use crate::survey::Live;
use crate::{components, upkeep};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet, HashMap};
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

    /// How far a rotation of the CAs has come once this has run.
    pub fn stage(&self) -> Option<Stage> {
        self.authority.stage()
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
        Intent::RotateCa { keep_old, repeats } => {
            components::rotation::next_plan(site, &authority, (keep_old, repeats), |authority| {
                plan_with(site, live, limit, agent, authority)
            })
        }
        // Whatever the old etcd says of its members is about to be untrue.
        _ if site.intent.backup().is_some() => plan_with(site, &Live::default(), limit, agent, authority),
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
    let mut planner = Planner {
        site,
        live,
        authority: &authority,
        agent_sha256: &agent.sha256,
        limit,
        steps: Vec::new(),
        done_after: HashMap::new(),
        last_disruptive: None,
        floor: Vec::new(),
        batch: None,
        fingerprints: BTreeSet::new(),
    };
    match &site.intent {
        Intent::Converge | Intent::Upgrade | Intent::RenewCertificates => components::plan(&mut planner)?,
        Intent::Restart { reboot, command } => {
            upkeep::restart::plan(&mut planner, *reboot, command.as_deref())?
        }
        Intent::Remove(hosts) => upkeep::remove::plan(&mut planner, hosts)?,
        Intent::Uninstall => upkeep::uninstall::plan(&mut planner),
        Intent::RotateCa { .. } => components::rotation::plan(&mut planner)?,
        Intent::Restore(restore) => components::restore::plan(&mut planner, restore)?,
    }
    Ok(Plan {
        steps: planner.steps,
        founds: site.survey.authority().is_none() && matches!(site.intent, Intent::Converge),
        heading: site.intent.restore().map(Restore::heading),
        sequel: site.intent.restore().and_then(Restore::sequel),
        mends: site.intent.restore().is_some() || Census::take(site, None).has_outage(),
        cluster_id: authority.cluster_id.clone(),
        authority,
    })
}

pub(crate) struct Planner<'a> {
    pub site: &'a Site<'a>,
    pub live: &'a Live,
    pub authority: &'a Authority,
    pub agent_sha256: &'a str,
    limit: Option<&'a BTreeSet<String>>,
    steps: Vec<Step>,
    /// By part and host, the steps after which it is in order: its own, or else those beneath it.
    done_after: HashMap<&'static str, BTreeMap<&'a str, Vec<usize>>>,
    last_disruptive: Option<usize>,
    /// What every further step needs.
    floor: Vec<usize>,
    batch: Option<Batch>,
    fingerprints: BTreeSet<String>,
}

impl<'a> Planner<'a> {
    pub fn desire(
        &self,
        machine: &'a Machine<'a>,
        phase: Phase,
        part: &'static str,
        title: &str,
    ) -> Desired<'a> {
        Desired::new(self.site, self.authority, machine, phase, part, title)
    }

    /// A step on the cluster's objects, which `--limit` does not narrow.
    pub fn desire_in_cluster(&self, phase: Phase, part: &'static str, title: &str) -> Desired<'a> {
        let mut desired = self.desire(self.speaker(), phase, part, title);
        desired.cluster_wide = true;
        desired
    }

    /// The master whose agent makes the calls to the API: one that works now, if any does.
    pub fn speaker(&self) -> &'a Machine<'a> {
        let sick = |master: &&Machine| !self.live.is_healthy(&master.host.name, "kube-apiserver");
        self.site.masters().min_by_key(sick).expect("the refusals ensure that every master was surveyed")
    }

    /// Hosts on which `part` is unhealthy come first, so that it is repaired before it is restarted elsewhere.
    pub fn sick_first(
        &self,
        machines: impl Iterator<Item = &'a Machine<'a>>,
        part: &'static str,
    ) -> Vec<&'a Machine<'a>> {
        let mut machines: Vec<_> = machines.collect();
        machines.sort_by_key(|machine| self.live.is_healthy(&machine.host.name, part));
        machines
    }

    pub fn is_selected(&self, machine: &Machine) -> bool {
        upkeep::is_selected(self.site, self.live, self.limit, machine)
    }

    /// Nothing that is planned from here on starts before all that has been planned is done.
    pub fn barrier(&mut self) {
        let needed: BTreeSet<_> = self.steps.iter().flat_map(|step| &step.needs).collect();
        self.floor = (0..self.steps.len()).filter(|position| !needed.contains(position)).collect();
    }

    /// Gives each host a turn, `at_once` of them at a time. A turn's steps run one after another.
    pub fn in_turns(
        &mut self,
        machines: &[&'a Machine<'a>],
        at_once: usize,
        failing_percent: usize,
        turn: impl Fn(&mut Self, &'a Machine<'a>) -> Result<(), Finding>,
    ) -> Result<(), Finding> {
        if !machines.is_empty() {
            self.barrier();
        }
        for batch in machines.chunks(at_once) {
            let (start, size, mut ends) = (self.floor.clone(), batch.len(), BTreeSet::new());
            self.batch =
                Some(Batch { first: self.steps.len(), size, tolerated: size * failing_percent / 100 });
            for machine in batch {
                self.floor.clone_from(&start);
                turn(self, machine)?;
                ends.extend(self.floor.drain(..));
            }
            (self.floor, self.batch) = (ends.into_iter().collect(), None);
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    /// Stands for all that has been desired so far.
    pub fn fingerprint(&self) -> String {
        crate::sha256(String::from_iter(self.fingerprints.iter().map(String::as_str)))
    }

    /// Adds the step that `desired` calls for, if it calls for one.
    pub fn add(&mut self, desired: Desired<'a>) {
        let (machine, part) = (desired.machine, desired.part);
        let mut after: BTreeSet<usize> =
            desired.needs.iter().flat_map(|need| self.resolve(*need, machine)).collect();
        self.fingerprints.insert(desired.fingerprint());
        let selected = desired.cluster_wide || self.is_selected(machine);
        if let Some(mut step) = desired.into_step().filter(|_| selected) {
            after.extend(&self.floor);
            if let Some(batch) = self.batch {
                (step.batch, step.at_once, self.floor) = (Some(batch), batch.size, vec![self.steps.len()]);
            } else if step.disruptive {
                // The last restart came after the earlier steps of its own part, so those are covered.
                let earlier = self.steps.iter().enumerate().rev();
                let since_last = earlier.take_while(|(_, other)| !(other.disruptive && other.part == part));
                after
                    .extend(since_last.filter(|(_, other)| other.part == part).map(|(position, _)| position));
                after.extend(self.last_disruptive.replace(self.steps.len()));
            }
            step.needs = std::mem::replace(&mut after, [self.steps.len()].into()).into_iter().collect();
            self.steps.push(step);
        }
        self.done_after.entry(part).or_default().insert(&machine.host.name, Vec::from_iter(after));
    }

    fn resolve(&self, need: Need, machine: &Machine) -> Vec<usize> {
        let (Need::Here(part) | Need::On(_, part) | Need::Everywhere(part)) = need;
        let Some(by_host) = self.done_after.get(part) else { return Vec::new() };
        let of = |machine: &Machine| {
            by_host.get(machine.host.name.as_str()).into_iter().flatten().copied().collect()
        };
        match need {
            Need::Here(_) => of(machine),
            Need::On(other, _) => of(other),
            Need::Everywhere(_) => by_host.values().flatten().copied().collect(),
        }
    }
}
