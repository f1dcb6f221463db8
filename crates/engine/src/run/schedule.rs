//! Which steps may start, given how the others have ended.
//!
//! A failure on a worker stops only what depends on it. One on a vital host ends the run, since the waits
//! elsewhere could then never end. Neither may be followed by a restart of something that works, unless
//! the failed host's batch tolerates it.

use crate::planning::Plan;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use upshift_cluster::Cluster;

pub struct Schedule<'a> {
    plan: &'a Plan,
    vital: BTreeSet<&'a str>,
    unmet: Vec<usize>,
    followers: Vec<Vec<usize>>,
    ready: VecDeque<usize>,
    /// By batch, the hosts that failed in it and that the run goes on without.
    abandoned: BTreeMap<usize, BTreeSet<&'a str>>,
    troubled: bool,
    over: bool,
}

impl<'a> Schedule<'a> {
    pub fn new(plan: &'a Plan, cluster: &'a Cluster) -> Self {
        let vital = cluster.hosts.iter().filter(|host| host.is_vital()).map(|host| host.name.as_str());
        let unmet: Vec<_> = plan.steps.iter().map(|step| step.needs.len()).collect();
        let mut followers = vec![Vec::new(); plan.steps.len()];
        for (position, step) in plan.steps.iter().enumerate() {
            step.needs.iter().for_each(|need| followers[*need].push(position));
        }
        let ready = (0..unmet.len()).filter(|position| unmet[*position] == 0).collect();
        Self {
            plan,
            vital: vital.collect(),
            unmet,
            followers,
            ready,
            abandoned: BTreeMap::new(),
            troubled: false,
            over: false,
        }
    }

    pub fn next(&mut self) -> Option<usize> {
        while let Some(position) = self.ready.pop_front().filter(|_| !self.over) {
            let step = &self.plan.steps[position];
            if self.abandoned.values().any(|hosts| hosts.contains(step.host.as_str())) {
                self.done(position);
            // A turn that has begun is seen through, so that its node is not left drained.
            } else if !(self.troubled && step.disruptive && step.batch.is_none()) {
                return Some(position);
            }
        }
        None
    }

    pub fn done(&mut self, position: usize) {
        for &follower in &self.followers[position] {
            self.unmet[follower] -= 1;
            self.ready.extend((self.unmet[follower] == 0).then_some(follower));
        }
    }

    pub fn failed(&mut self, position: usize) {
        let step = &self.plan.steps[position];
        match step.batch.map(|batch| (batch.tolerated, self.abandoned.entry(batch.first).or_default())) {
            Some((tolerated, abandoned)) if abandoned.len() < tolerated => {
                abandoned.insert(&step.host);
                self.done(position);
            }
            _ => (self.troubled, self.over) = (true, self.over || self.vital.contains(step.host.as_str())),
        }
    }

    pub fn is_over(&self) -> bool {
        self.over
    }
}
