//! What a step is made of.

use crate::backup::Backup;
use crate::link::Program;
use crate::site::Machine;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;
use upshift_bundle::{Binary, Image};
use upshift_findings::Finding;
use upshift_protocol::snapshot::Seed;
use upshift_protocol::{Change, Condition, HttpCall, HttpReply};

#[derive(Debug)]
pub enum Task {
    Change(Vec<Change>),
    Program {
        path: String,
        binary: Binary,
    },
    Image(Image),
    /// Uploads the controllers, which upshift itself carries.
    Controllers(Program),
    /// Uploads the backup's snapshot.
    Restore(Arc<Backup>, Seed),
    Until(Vec<Condition>, Wait),
    /// Each call must succeed, and is tried again while its server is unavailable.
    Call(Vec<HttpCall>, Wait),
    Reach(Box<dyn Goal>, Wait),
    /// Reboots the host, and takes hold of it again.
    Reboot,
}

impl Task {
    pub fn reach(goal: impl Goal + 'static, wait: Wait) -> Self {
        Self::Reach(Box::new(goal), wait)
    }
}

/// How to take back a change that does not come up.
#[derive(Debug)]
pub struct Undo {
    /// The position of the task that makes the change. A failure before it needs no undoing.
    pub from: usize,
    pub changes: Vec<Change>,
    pub works: Condition,
}

/// How a task that may take a while is watched.
#[derive(Debug, Clone)]
pub struct Wait {
    /// What is awaited, as it reads after "waiting for".
    pub what: String,
    /// The host whose agent asks, where that is not the step's own.
    pub via: Option<String>,
    /// Further hosts whose logs may hold the reason for a delay.
    pub watch: Vec<String>,
    /// How long it may go with no sign of progress.
    pub patience: Duration,
    /// What to report then, if this wait knows better than the logs.
    pub verdict: Option<Box<Finding>>,
}

impl Wait {
    pub fn new(what: impl Into<String>) -> Self {
        Self {
            what: what.into(),
            via: None,
            watch: Vec::new(),
            patience: Duration::from_secs(180),
            verdict: None,
        }
    }

    pub fn via(mut self, machine: &Machine) -> Self {
        self.via = Some(machine.host.name.clone());
        self
    }

    pub fn watching<'m>(mut self, machines: impl IntoIterator<Item = &'m Machine<'m>>) -> Self {
        self.watch.extend(machines.into_iter().map(|machine| machine.host.name.clone()));
        self
    }

    pub fn or_after(mut self, seconds: u64, verdict: Finding) -> Self {
        (self.patience, self.verdict) = (Duration::from_secs(seconds), Some(Box::new(verdict)));
        self
    }
}

/// A change that depends on what is there at that moment: read, decide, write, and read again.
pub trait Goal: Debug + Send + Sync {
    fn read(&self) -> HttpCall;

    fn next(&self, read: &HttpReply) -> Next;
}

#[derive(Debug)]
pub enum Next {
    Done,
    /// The goal is reached once this has succeeded.
    Send(HttpCall),
    /// Sends these for what good they do, and reads again. The text says why it is not reached yet.
    SendAndRecheck(Vec<HttpCall>, String),
    /// It depends on something else, which this reads.
    TurnTo(Box<dyn Goal>),
    NotYet(String),
}
