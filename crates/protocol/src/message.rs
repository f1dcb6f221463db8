use crate::probe::Probe;
use crate::{Change, Condition, HttpCall, Questions, Upload};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;

/// How often each side shows that it is alive.
pub const HEARTBEAT: Duration = Duration::from_secs(1);
/// After this much silence an agent gives up its lock and exits, and upshift gives up on a host.
pub const SILENCE_LIMIT: Duration = Duration::from_secs(20);

#[derive(Debug, Serialize, Deserialize)]
pub enum ToAgent {
    /// Calls run side by side, and each gets one reply.
    Call {
        id: u64,
        request: Request,
    },
    /// The frame's body continues the [`Request::Upload`] with this id; an empty one ends it.
    Chunk {
        id: u64,
    },
    Heartbeat,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum FromAgent {
    Reply { id: u64, result: Result<serde_json::Value, String> },
    Heartbeat,
}

/// Each variant's comment names the type of its reply.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// `Option<String>`: the other run that holds the host, or `None` once this one does.
    Lock { holder: String },
    /// [`crate::Facts`].
    Survey(Box<Questions>),
    /// `u64`: milliseconds since 1970.
    Clock,
    /// `Option<Secret>`: the text of [`crate::paths::AUTHORITY`].
    Authority,
    /// `BTreeMap<String, Secret>`: the text of those of upshift's own files that are short enough to show.
    Read(Vec<String>),
    /// `BTreeMap<String, String>`: the records of earlier runs, by name.
    History,
    /// `()`: stores records of runs, by name. Needs the lock.
    Remember(BTreeMap<String, String>),
    /// `Option<ChangeFailure>`. Needs the lock.
    Change(Vec<Change>),
    /// `()`. Needs the lock.
    Upload(Upload),
    /// `()`: serves the files until the run ends.
    Share(crate::share::Offer),
    /// `()`. Needs the lock.
    Fetch(crate::share::Fetch),
    /// `Vec<HttpReply>`, made in order. Needs the lock unless every call only reads.
    Http(Vec<HttpCall>),
    /// `Option<String>`: why the first unmet condition is unmet when the time is up.
    Await { conditions: Vec<Condition>, millis: u64 },
    /// [`crate::Evidence`] of this age at most, or with `None` from this boot.
    Evidence { within: Option<Duration> },
    /// [`crate::snapshot::Piece`].
    ReadSnapshot { path: String, offset: u64 },
    /// See each [`Probe`].
    Probe(Probe),
}
