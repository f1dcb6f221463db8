//! Carries out one task.

use super::delivery::Parcel;
use super::{Progress, Runner, Stop};
use crate::link::Link;
use crate::plan::{Goal, Next, Task};
use std::thread;
use std::time::Duration;
use upshift_findings::{Finding, id};
use upshift_protocol::ChangeFailure;
use upshift_protocol::{HttpCall, HttpReply, Method, Request};

/// How long the agent watches a condition before the logs get their turn.
pub(super) const WATCH_MILLIS: u64 = 1500;
const RESEND_PAUSE: Duration = Duration::from_millis(500);
const RETRY_PAUSE: Duration = Duration::from_millis(200);

impl Runner<'_> {
    pub(super) fn task(&self, progress: Progress, task: &Task) -> Result<(), Stop> {
        let link = self.fleet.link(&self.plan.steps[progress.position].host);
        match task {
            Task::Change(changes) => {
                let failure = self.in_turn(|| {
                    let reply = link.try_change(changes.clone());
                    self.restarts.tried(&link.host, task);
                    reply
                })?;
                failure.map_or(Ok(()), |ChangeFailure { message, program, .. }| {
                    // When a service will not start, systemctl says only where to look.
                    let is_in_logs = program.as_deref() == Some("systemctl");
                    let causes = if is_in_logs { self.causes(&[&link.host]) } else { Vec::new() };
                    Err(Stop::Failed([causes, vec![link.failed(&message)]].concat()))
                })
            }
            Task::Controllers(program) => self.deliver(link, Parcel::Controllers(program)),
            Task::Program { path, binary } => self.deliver(link, Parcel::Program(path, binary)),
            Task::Image(image) => self.deliver(link, Parcel::Image(image)),
            Task::Restore(backup, seed) => self.in_turn(|| backup.send_snapshot(link, seed)),
            Task::Until(conditions, wait) => self.persist(progress, wait, |link| {
                let rest = self.crowd.pause();
                let millis = if rest.is_zero() { WATCH_MILLIS } else { 0 };
                link.call(Request::Await { conditions: conditions.clone(), millis }).map(pause(rest))
            }),
            Task::Reboot => self.reboot(progress.position),
            Task::Call(calls, wait) => {
                self.persist(progress, wait, |link| call_all(link, calls).map(pause(self.retry_pause())))
            }
            Task::Reach(goal, wait) => {
                self.persist(progress, wait, |link| pursue(link, &**goal).map(pause(self.retry_pause())))
            }
        }
    }

    fn retry_pause(&self) -> Duration {
        self.crowd.pause().max(RETRY_PAUSE)
    }
}

fn pause(length: Duration) -> impl Fn(Option<String>) -> Option<String> {
    move |not_yet| not_yet.inspect(|_| thread::sleep(length))
}

fn call_all(link: &Link, calls: &[HttpCall]) -> Result<Option<String>, Finding> {
    let replies: Vec<HttpReply> = link.call(Request::Http(calls.to_vec()))?;
    let done = |(call, reply): &(&HttpCall, &HttpReply)| {
        reply.is_success() || (call.method == Method::Delete && reply.status == 404)
    };
    calls
        .iter()
        .zip(&replies)
        .find(|pair| !done(pair))
        .map(|(call, reply)| worth_repeating(link, call, reply))
        .transpose()
}

fn pursue(link: &Link, goal: &dyn Goal) -> Result<Option<String>, Finding> {
    match goal.next(&link.http(goal.read())?) {
        Next::TurnTo(other) => pursue(link, &*other),
        Next::Done => Ok(None),
        Next::NotYet(reason) => Ok(Some(reason)),
        Next::SendAndRecheck(calls, reason) => {
            let replies: Vec<HttpReply> = link.call(Request::Http(calls))?;
            let refusal = replies.iter().find(|reply| !reply.is_success() && reply.status != 404);
            thread::sleep(RESEND_PAUSE);
            Ok(Some(refusal.map_or(reason.clone(), |refusal| format!("{reason}: {}", refusal.complaint()))))
        }
        Next::Send(call) => match link.http(call.clone())? {
            reply if reply.is_success() => Ok(None),
            reply => worth_repeating(link, &call, &reply).map(Some),
        },
    }
}

/// Why a call failed, if the same call may yet succeed.
fn worth_repeating(link: &Link, call: &HttpCall, reply: &HttpReply) -> Result<String, Finding> {
    // etcd answers 400 while a learner catches up.
    let invalid = reply.status == 422 || (reply.status == 400 && !call.path.starts_with("/v3/"));
    if !invalid {
        return Ok(reply.complaint());
    }
    let object = call.path.split('?').next().unwrap_or_default();
    let message =
        format!("the API server rejects {object}: {}", upshift_diagnosis::redact(&reply.complaint()));
    Err(Finding::error(id::OBJECT_REJECTED, message)
        .on(&link.host)
        .fix("if it was changed by hand, delete it and run again"))
}
