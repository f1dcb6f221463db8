//! Gathers the components' steps, and puts each after those that it needs.

use super::Mode;
use super::desired::{Compared, Holdings};
use super::{Batch, Desired, Need, Phase, Step};
use crate::link::Program;
use crate::link::{HostPrograms, in_parallel};
use crate::live::Live;
use crate::part::{self, Part};
use crate::pki::Authority;
use crate::site::{Machine, Site};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::convert::Infallible;
use upshift_findings::Finding;

/// Enough hosts to be worth a thread.
const HOSTS_PER_SHARE: usize = 64;

/// Whether the run may change a host.
pub(crate) type Selection<'a> = &'a (dyn Fn(&Machine) -> bool + Sync);

pub(crate) struct Planner<'a> {
    pub site: &'a Site<'a>,
    pub live: &'a Live,
    pub authority: &'a Authority,
    pub mode: Mode,
    programs: &'a HostPrograms,
    selection: Selection<'a>,
    steps: Vec<Step>,
    /// By part and host, the steps after which it is in order: its own, or else those beneath it.
    done_after: HashMap<Part, BTreeMap<&'a str, Vec<usize>>>,
    last_disruptive: Option<usize>,
    /// What every further step needs.
    floor: Vec<usize>,
    batch: Option<Batch>,
    fingerprints: BTreeSet<String>,
    holdings: HashMap<&'a str, Holdings>,
}

impl<'a> Planner<'a> {
    pub fn new(
        site: &'a Site<'a>,
        live: &'a Live,
        authority: &'a Authority,
        programs: &'a HostPrograms,
        mode: Mode,
        selection: Selection<'a>,
    ) -> Self {
        Self {
            site,
            live,
            authority,
            mode,
            programs,
            selection,
            steps: Vec::new(),
            done_after: HashMap::new(),
            last_disruptive: None,
            floor: Vec::new(),
            batch: None,
            fingerprints: BTreeSet::new(),
            holdings: HashMap::new(),
        }
    }

    pub fn agent_sha256(&self, machine: &Machine) -> &'a str {
        &self.programs.for_host(&machine.facts.system.arch).agent.sha256
    }

    pub fn controllers(&self, machine: &Machine) -> &'a Program {
        &self.programs.for_host(&machine.facts.system.arch).controllers
    }

    pub fn into_steps(self) -> Vec<Step> {
        self.steps
    }

    pub fn desire(&self, machine: &'a Machine<'a>, phase: Phase, part: Part, title: &str) -> Desired<'a> {
        Desired::new(self.site, self.authority, self.mode, machine, phase, part, title)
    }

    /// A step on the cluster's objects, which `--limit` does not narrow.
    pub fn desire_in_cluster(&self, phase: Phase, part: Part, title: &str) -> Desired<'a> {
        let mut desired = self.desire(self.api_master(), phase, part, title);
        desired.cluster_wide = true;
        desired
    }

    /// The master whose agent makes the calls to the API: one that works now, if any does.
    pub fn api_master(&self) -> &'a Machine<'a> {
        let sick = |master: &&Machine| !self.live.is_healthy(&master.host.name, part::API_SERVER);
        self.site.masters().min_by_key(sick).expect("the refusals ensure that every master was surveyed")
    }

    /// Hosts on which `part` is unhealthy come first, so that it is repaired before it is restarted elsewhere.
    pub fn sick_first(
        &self,
        machines: impl Iterator<Item = &'a Machine<'a>>,
        part: Part,
    ) -> Vec<&'a Machine<'a>> {
        let mut machines: Vec<_> = machines.collect();
        machines.sort_by_key(|machine| self.live.is_healthy(&machine.host.name, part));
        machines
    }

    pub fn is_selected(&self, machine: &Machine) -> bool {
        (self.selection)(machine)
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

    pub fn has_step_for(&self, part: Part) -> bool {
        self.steps.iter().any(|step| step.part == part)
    }

    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    /// Of all that has been desired so far.
    pub fn holdings(&self, machine: &Machine) -> Option<&Holdings> {
        self.holdings.get(machine.host.name.as_str())
    }

    /// Stands for all that has been desired so far.
    pub fn fingerprint(&self) -> String {
        crate::sha256(String::from_iter(self.fingerprints.iter().map(String::as_str)))
    }

    /// Adds the step that `desired` calls for, if it calls for one.
    pub fn add(&mut self, desired: Desired<'a>) {
        self.place(desired.compare());
    }

    /// As [`Self::add`] for each machine in turn, with the work spread over the cores.
    pub fn add_each(
        &mut self,
        machines: impl IntoIterator<Item = &'a Machine<'a>>,
        desire: impl Fn(&Self, &'a Machine<'a>) -> Desired<'a> + Sync,
    ) {
        let Ok(()) =
            self.try_add_each(machines, |planner, machine| Ok::<_, Infallible>(desire(planner, machine)));
    }

    pub fn try_add_each<E: Send>(
        &mut self,
        machines: impl IntoIterator<Item = &'a Machine<'a>>,
        desire: impl Fn(&Self, &'a Machine<'a>) -> Result<Desired<'a>, E> + Sync,
    ) -> Result<(), E> {
        let (machines, cores) =
            (Vec::from_iter(machines), std::thread::available_parallelism().map_or(1, usize::from));
        let shares = in_parallel(machines.chunks(HOSTS_PER_SHARE), cores, |share| {
            Vec::from_iter(share.iter().map(|machine| desire(self, machine).map(Desired::compare)))
        });
        shares.into_iter().flatten().try_for_each(|compared| compared.map(|compared| self.place(compared)))
    }

    fn place(&mut self, compared: Compared<'a>) {
        let Compared { machine, part, needs, cluster_wide, fingerprint, step, grants, reader } = compared;
        if !grants.is_empty() {
            let holdings = self.holdings.entry(&machine.host.name).or_default();
            holdings.certificates.extend(grants);
            holdings.readers.extend(reader);
        }
        let mut after: BTreeSet<usize> = needs.iter().flat_map(|need| self.resolve(*need, machine)).collect();
        self.fingerprints.insert(fingerprint);
        if let Some(mut step) = step.filter(|_| cluster_wide || self.is_selected(machine)) {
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
        let Some(by_host) = self.done_after.get(&part) else { return Vec::new() };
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
