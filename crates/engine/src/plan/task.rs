//! What a step is made of.

use crate::backup::Backup;
use crate::components::addons::ProxyPod;
use crate::components::addons::restart::Restart;
use crate::components::cloud;
use crate::components::etcd::space::{Disarm, Room};
use crate::components::etcd::{Leadership, Membership};
use crate::components::node::{Cordon, Drain, Shape, Token};
use crate::site::Machine;
use std::sync::Arc;
use std::time::Duration;
use time::OffsetDateTime;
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
    /// Uploads the backup's snapshot.
    Restore(Arc<Backup>, Seed),
    Until(Vec<Condition>, Wait),
    /// Each call must succeed, and is tried again while its server is unavailable.
    Call(Vec<HttpCall>, Wait),
    Reach(Goal, Wait),
    /// Reboots the host, and takes hold of it again.
    Reboot,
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
#[derive(Debug)]
pub enum Goal {
    Membership(Membership),
    Restart(Restart),
    Shape(Shape),
    Token(Token),
    Cordon(Cordon),
    Drain(Drain),
    Leadership(Leadership),
    Room(Room),
    Disarm(Disarm),
    ProxyPod(ProxyPod),
    /// The cloud's controller has been to the node that this reads.
    Initialised(HttpCall),
}

#[derive(Debug, PartialEq)]
pub enum Next {
    Done,
    Send(HttpCall),
    /// Sends these for what good they do, and looks again.
    Press(Vec<HttpCall>, String),
    NotYet(String),
}

impl Goal {
    pub fn read(&self) -> HttpCall {
        match self {
            Self::Membership(membership) => membership.read(),
            Self::Restart(restart) => restart.read(),
            Self::Shape(shape) => shape.read(),
            Self::Token(token) => token.read(),
            Self::Cordon(cordon) => cordon.read(),
            Self::Drain(drain) => drain.read(),
            Self::Leadership(leadership) => leadership.read(),
            Self::Room(room) => room.read(),
            Self::Disarm(alarms) => alarms.read(),
            Self::ProxyPod(pod) => pod.read(),
            Self::Initialised(node) => node.clone(),
        }
    }

    pub fn next(&self, read: &HttpReply, now: OffsetDateTime) -> Next {
        match self {
            Self::Membership(membership) => membership.next(read),
            Self::Restart(restart) => restart.next(read),
            Self::Shape(shape) => shape.next(read),
            Self::Token(token) => token.next(read, now),
            Self::Cordon(cordon) => cordon.next(read),
            Self::Drain(drain) => drain.next(read),
            Self::Leadership(leadership) => leadership.next(read),
            Self::Room(room) => room.next(read),
            Self::Disarm(alarms) => alarms.next(read),
            Self::ProxyPod(pod) => pod.next(read),
            Self::Initialised(node) => cloud::await_initialisation(node, read),
        }
    }
}
