//! A wait watches for success and for the ways it can never come, and ends at whichever is first.

use super::{Event, Progress, Runner, Stop};
use crate::link::Link;
use crate::plan::Wait;
use std::collections::HashSet;
use std::time::{Duration, Instant};
use upshift_findings::{Finding, id};
use upshift_protocol::Evidence;

/// Reading logs takes CPU from what is awaited, so a healthy start is mostly over before it begins.
const LOOK_EVERY: Duration = Duration::from_secs(3);
/// Where reading them is slow, the host is short of CPU. So it gets this many times as long for its own work,
const REST_PER_LOOK: u32 = 12;
/// but no more than this.
const LONGEST_REST: Duration = Duration::from_secs(30);
/// The cause is usually on the step's own host. After this long, those that it depends on are read too.
const LOOK_FURTHER_AFTER: Duration = Duration::from_secs(12);
/// Ends a wait in which something new keeps happening to no purpose.
const LONGEST_WAIT: Duration = Duration::from_secs(1800);

fn borrowed<'e>(evidence: &'e [(&'e str, Evidence)]) -> Vec<(&'e str, &'e Evidence)> {
    evidence.iter().map(|(host, evidence)| (*host, evidence)).collect()
}

impl Runner<'_> {
    /// Repeats `attempt`, which says why it must be repeated, for as long as that may help.
    pub(super) fn persist(
        &self,
        progress: Progress,
        wait: &Wait,
        attempt: impl Fn(&Link) -> Result<Option<String>, Finding>,
    ) -> Result<(), Stop> {
        self.crowd.counting(|| self.repeat(progress, wait, attempt))
    }

    fn repeat(
        &self,
        progress: Progress,
        wait: &Wait,
        attempt: impl Fn(&Link) -> Result<Option<String>, Finding>,
    ) -> Result<(), Stop> {
        let host = self.plan.steps[progress.position].host.as_str();
        let link = self.fleet.link(wait.via.as_deref().unwrap_or(host));
        let watched: Vec<_> = [host].into_iter().chain(wait.watch.iter().map(String::as_str)).collect();
        let began = Instant::now();
        let (mut next_look, mut progressed, mut signs) = (began + LOOK_EVERY, began, HashSet::new());
        loop {
            self.go_on()?;
            let Some(reason) = attempt(link)?.map(|reason| upshift_diagnosis::redact(&reason)) else {
                return Ok(());
            };
            // Another host may be the one that asks, and would go on asking.
            self.fleet.loss(host).map_or(Ok(()), Err)?;
            (self.report)(Event::Waiting(progress.position, &wait.what, &reason));
            let known = signs.len();
            signs.insert(reason.replace(|c: char| c.is_ascii_digit(), ""));
            let (now, stalled) = (Instant::now(), progressed.elapsed() > wait.patience);
            if now >= next_look || stalled {
                self.go_on()?;
                let mut unread = vec![host];
                for other in watched[1..].iter().filter(|_| began.elapsed() >= LOOK_FURTHER_AFTER) {
                    match self.crowd.recent_signs(other, now).filter(|_| !stalled) {
                        Some(seen) => signs.extend(seen),
                        None => unread.push(other),
                    }
                }
                signs.extend(self.look(progress, &unread, &watched)?);
                next_look = Instant::now() + (now.elapsed() * REST_PER_LOOK).clamp(LOOK_EVERY, LONGEST_REST);
            }
            if signs.len() > known {
                progressed = Instant::now();
            } else if stalled || began.elapsed() > LONGEST_WAIT {
                return Err(Stop::Failed(self.give_up(host, wait, &watched, &reason)));
            }
        }
    }

    /// The signs of progress in these hosts' logs, unless they show that the wait can never end.
    fn look(
        &self,
        Progress { position, since }: Progress,
        hosts: &[&str],
        watched: &[&str],
    ) -> Result<Vec<String>, Stop> {
        let evidence = self.settled(hosts, since);
        if let Some(causes) =
            upshift_diagnosis::certain(&borrowed(&evidence)).filter(|_| !self.plan.expects_outage)
        {
            // The same fault is likely on the host's peers, and its root may be too.
            let peers = self.plan.steps.iter().filter(|step| step.part == self.plan.steps[position].part);
            let wider: Vec<_> =
                watched.iter().copied().chain(peers.take(50).map(|step| step.host.as_str())).collect();
            return Err(Stop::Failed(
                upshift_diagnosis::certain(&borrowed(&self.settled(&wider, since))).unwrap_or(causes),
            ));
        }
        let mut signs = Vec::new();
        for (host, evidence) in &evidence {
            let own = signs_of_progress(host, evidence);
            self.crowd.found_sound(host, Instant::now(), own.clone());
            signs.extend(own);
        }
        Ok(signs)
    }

    fn give_up(&self, host: &str, wait: &Wait, watched: &[&str], reason: &str) -> Vec<Finding> {
        let own = wait.verdict.as_deref().cloned().unwrap_or_else(|| {
            let message = format!("nothing moved for {} s while waiting for {}", wait.patience.as_secs(), wait.what);
            Finding::error(id::WAIT_STALLED, message).fix("`upshift diagnose` reads all hosts' logs; once the cause is put right, run the same command again")
        });
        let own = if own.hosts.is_empty() { own.on(host) } else { own }.evidence([reason]);
        let (unknown, known): (Vec<_>, Vec<_>) =
            self.causes(watched).into_iter().partition(|cause| cause.id == id::CAUSE_UNKNOWN);
        if wait.verdict.is_some() {
            [vec![own], known].concat()
        } else {
            [known, unknown, vec![own]].concat()
        }
    }

    fn evidence(&self, hosts: &[&str], since: Instant) -> Vec<(&str, Evidence)> {
        self.fleet.evidence(|host| hosts.contains(&host), Some(since.elapsed()))
    }

    fn settled(&self, hosts: &[&str], since: Instant) -> Vec<(&str, Evidence)> {
        self.restarts.leave_out(|| self.evidence(hosts, since))
    }

    pub(super) fn causes(&self, hosts: &[&str]) -> Vec<Finding> {
        upshift_diagnosis::diagnose(&borrowed(&self.evidence(hosts, self.began)))
    }
}

/// A container's first start is progress, and so is more of an image. A restart is not.
fn signs_of_progress(host: &str, evidence: &Evidence) -> Vec<String> {
    let containers = evidence.containers.iter().map(|log| format!("{host} {} {}", log.pod, log.container));
    containers.chain([format!("{host} {}", evidence.downloaded_bytes)]).collect()
}
