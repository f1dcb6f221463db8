//! Carries out a plan. Each step starts as soon as those that it needs are done.

mod crowd;
mod delivery;
mod reboot;
mod restarts;
pub mod schedule;
mod sources;
mod tasks;
mod undo;
mod wait;

use crate::link::{Fleet, in_parallel};
use crate::plan::Task;
use crate::planning::Plan;
use crate::site::Site;
use schedule::Schedule;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::channel;
use std::sync::{Condvar, Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};
use upshift_bundle::Bundle;
use upshift_cluster::Cluster;
use upshift_findings::{Finding, id};

/// A step sends its programs side by side, so that they do not cost a round trip each.
const PROGRAMS_AT_ONCE: usize = 4;

/// Steps are named by their position in the plan.
#[derive(Debug)]
pub enum Event<'a> {
    Started(usize),
    /// What the step waits for, and why that is not so yet.
    Waiting(usize, &'a str, &'a str),
    Finished(usize, &'a StepResult),
}

#[derive(Debug, Clone, PartialEq)]
pub enum StepResult {
    /// When it began and ended, from the start of the run.
    Done(Duration, Duration),
    Failed(Duration, Duration),
    /// Not begun, or given up, because another step failed.
    Skipped,
}

impl StepResult {
    pub fn times(&self) -> Option<(Duration, Duration)> {
        match *self {
            Self::Done(from, to) | Self::Failed(from, to) => Some((from, to)),
            Self::Skipped => None,
        }
    }
}

pub struct Outcome {
    pub steps: Vec<StepResult>,
    /// The causes of failure, the first found first.
    pub findings: Vec<Finding>,
}

enum Stop {
    Failed(Vec<Finding>),
    Cancelled,
}

impl From<Finding> for Stop {
    fn from(finding: Finding) -> Self {
        Self::Failed(vec![finding])
    }
}

/// Where a task is in the run.
#[derive(Clone, Copy)]
struct Progress {
    position: usize,
    /// When its step last changed something. What was logged before then may have been put right.
    since: Instant,
}

struct Runner<'a> {
    plan: &'a Plan,
    fleet: &'a Fleet,
    bundle: Option<&'a Bundle>,
    delivery: delivery::Delivery<'a>,
    report: &'a (dyn Fn(Event) + Sync),
    began: Instant,
    cluster: &'a Cluster,
    interrupted: &'a AtomicBool,
    restarts: restarts::Restarts<'a>,
    crowd: crowd::Crowd,
    cancelled: AtomicBool,
    /// How many changes and uploads are in progress, which `--forks` bounds. Waits do not count,
    /// since one may depend on a change elsewhere.
    busy: (Mutex<usize>, Condvar),
}

/// Once `interrupted` is set, no further task starts.
pub fn run(
    plan: &Plan,
    site: &Site,
    fleet: &Fleet,
    bundle: Option<&Bundle>,
    interrupted: &AtomicBool,
    report: &(dyn Fn(Event) + Sync),
) -> Outcome {
    let runner = Runner {
        plan,
        cluster: site.cluster,
        fleet,
        bundle,
        delivery: delivery::Delivery::new(plan, site, bundle),
        report,
        began: Instant::now(),
        interrupted,
        restarts: restarts::Restarts::of(&plan.steps),
        crowd: crowd::Crowd::default(),
        cancelled: AtomicBool::new(false),
        busy: Default::default(),
    };
    let mut outcome = Outcome { steps: vec![StepResult::Skipped; plan.steps.len()], findings: Vec::new() };
    let mut schedule = Schedule::new(plan, site.cluster);
    let (finish, finished) = channel();
    thread::scope(|scope| {
        let mut running = 0;
        loop {
            while let Some(position) = schedule.next().filter(|_| runner.go_on().is_ok()) {
                let (runner, finish) = (&runner, finish.clone());
                scope.spawn(move || finish.send((position, runner.step(position))));
                running += 1;
            }
            let Some((position, (result, findings))) = (running > 0).then(|| finished.recv().ok()).flatten()
            else {
                break;
            };
            running -= 1;
            match result {
                StepResult::Done(..) => schedule.done(position),
                StepResult::Failed(..) => schedule.failed(position),
                StepResult::Skipped => {}
            }
            runner.cancelled.store(schedule.is_over(), Ordering::Relaxed);
            outcome.findings.extend(findings);
            outcome.steps[position] = result;
        }
    });
    if !outcome.findings.is_empty() {
        // A host that was lost with no step in progress may be why another's step failed.
        let losses = site.cluster.hosts.iter().filter_map(|host| fleet.loss(&host.name));
        let unnamed: Vec<_> = losses.filter(|loss| !outcome.findings.contains(loss)).collect();
        outcome.findings.extend(unnamed);
    }
    if interrupted.load(Ordering::Relaxed) && outcome.steps.contains(&StepResult::Skipped) {
        let finding = Finding::error(id::INTERRUPTED, "the run was interrupted, and stopped between changes");
        outcome.findings.push(finding.fix("run the same command again to carry on"));
    }
    outcome
}

impl Runner<'_> {
    fn step(&self, position: usize) -> (StepResult, Vec<Finding>) {
        (self.report)(Event::Started(position));
        let (step, from) = (&self.plan.steps[position], self.began.elapsed());
        let mut progress = Progress { position, since: Instant::now() };
        let numbered = Vec::from_iter(step.tasks.iter().enumerate());
        let mut groups =
            numbered.chunk_by(|a, b| matches!((a.1, b.1), (Task::Program { .. }, Task::Program { .. })));
        let stop = groups.find_map(|group| {
            if matches!(group, [(_, Task::Change(_))]) {
                progress.since = Instant::now();
            }
            // The first to stop is the cause, and no other starts after it.
            let stop = OnceLock::new();
            in_parallel(group, PROGRAMS_AT_ONCE, |&(number, task)| {
                if let Some(Err(why)) = stop.get().is_none().then(|| self.task(progress, task)) {
                    stop.get_or_init(|| (number, why));
                }
            });
            stop.into_inner()
        });
        let (result, findings) = match stop {
            None => (StepResult::Done(from, self.began.elapsed()), Vec::new()),
            Some((_, Stop::Cancelled)) => (StepResult::Skipped, Vec::new()),
            Some((number, Stop::Failed(mut findings))) => {
                findings.extend(
                    step.undo.iter().filter(|undo| number >= undo.from).map(|undo| self.undo(position, undo)),
                );
                (StepResult::Failed(from, self.began.elapsed()), findings)
            }
        };
        (self.report)(Event::Finished(position, &result));
        (result, findings)
    }

    fn go_on(&self) -> Result<(), Stop> {
        let stopped = self.cancelled.load(Ordering::Relaxed) || self.interrupted.load(Ordering::Relaxed);
        if stopped { Err(Stop::Cancelled) } else { Ok(()) }
    }

    fn in_turn<T>(&self, work: impl FnOnce() -> Result<T, Finding>) -> Result<T, Stop> {
        let (busy, freed) = &self.busy;
        let waited = freed.wait_while(crate::guard(busy), |busy| *busy >= self.fleet.forks);
        *waited.unwrap_or_else(std::sync::PoisonError::into_inner) += 1;
        let result = self.go_on().and_then(|()| Ok(work()?));
        *crate::guard(busy) -= 1;
        freed.notify_one();
        result
    }
}
