//! Steps, and how they come from what each part of a host should be. Nothing here knows a part by name.

mod desired;
mod difference;
mod planner;
mod task;

pub(crate) use desired::{Desired, Need};
pub use difference::Difference;
pub(crate) use difference::add_to as add_differences;
pub(crate) use planner::{Planner, Selection};
pub(crate) use task::{Goal, Next, Task, Undo, Wait};

use crate::part::Part;
use serde::Serialize;

/// How a plan differs from that of a plain `apply`. It is all that the platform knows of the command.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Mode {
    pub renews_certificates: bool,
    /// The API's certificates lose the names that the inventory no longer gives.
    pub drops_old_names: bool,
    /// What the API says of nodes and pods comes from a backup.
    pub restores: bool,
    pub starts_restored_data: bool,
}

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
    pub part: Part,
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
