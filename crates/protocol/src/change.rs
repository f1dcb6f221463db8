use serde::{Deserialize, Serialize};
use upshift_findings::Secret;

/// One thing done to a host. Doing it twice is harmless, so that an interrupted step can be repeated.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Change {
    /// Replaces a file atomically. One that upshift did not write is set aside first.
    Write {
        path: String,
        content: Secret,
        mode: u32,
        owner: Option<String>,
    },
    /// Writes a private file that is the operator's from then on, unless it exists.
    Seed {
        path: String,
        content: String,
    },
    Remove {
        path: String,
    },
    Directory {
        path: String,
        mode: u32,
        owner: Option<String>,
    },
    /// A program and its arguments, which no shell sees.
    Run(Vec<String>),
    /// Distribution packages, through apt or dnf.
    Install {
        packages: Vec<String>,
        environment: Vec<(String, Secret)>,
    },
    /// Enables a unit, which also has systemd read its unit files again.
    Enable {
        unit: String,
    },
    /// Enables a unit that systemd has never read, and so reads unasked when it is started.
    EnableUnread {
        unit: String,
    },
    /// Makes a system account, unless it exists.
    Account {
        name: String,
        home: String,
    },
    /// Notes that whatever appears in these directories from now on is the cluster's.
    Own(Vec<String>),
    /// Asks a static pod's process to end, and waits until it has.
    Terminate {
        program: String,
    },
    /// Has the kubelet take a static pod down, so that the manifest written next starts with no delay.
    Retire {
        manifest: String,
        program: String,
    },
    /// Holds on to these files and the step's stamps as they are, for as long as the run lasts.
    Keep {
        step: String,
        paths: Vec<String>,
    },
    /// Puts back what [`Self::Keep`] held.
    Revert {
        step: String,
    },
    /// Removes all that upshift has added to the host, data included.
    Uninstall,
    /// Copies the running agent to [`crate::paths::AGENT`].
    KeepAgent,
    /// Saves a verified snapshot of the host's etcd member, and keeps the newest `keep` with its label.
    Snapshot {
        path: String,
        keep: usize,
    },
    /// Moves etcd's data, if any, to `aside`, and puts that of [`Upload::Snapshot`] in its place. Only once.
    SwapEtcdData {
        aside: String,
    },
    /// Erases the restored data, and puts back what [`Self::SwapEtcdData`] moved to `aside`, if anything.
    UnswapEtcdData {
        aside: String,
    },
    /// Moves etcd's data, if any, to `aside`.
    SetEtcdDataAside {
        aside: String,
    },
    /// Drops etcd's history, and gives the space back on the host's member, which serves nobody meanwhile.
    ShrinkEtcd,
    /// Ends a static pod's process at once, where there is nothing left for it to finish.
    Kill {
        program: String,
    },
    Format(crate::storage::Format),
    /// Has the API store every Secret again with its present key, and issue the tokens among them again.
    RewriteSecrets(crate::Service),
    /// Notes that a step has finished with these inputs. An empty fingerprint notes that it has begun.
    Stamp {
        step: String,
        fingerprint: String,
    },
}

impl Change {
    pub fn run<'a>(words: impl IntoIterator<Item = &'a str>) -> Self {
        Self::Run(words.into_iter().map(str::to_owned).collect())
    }
}

/// Why a batch of changes stopped.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ChangeFailure {
    pub message: String,
    /// The program that failed, if one did.
    pub program: Option<String>,
    /// A signal ended it.
    pub killed: bool,
}

/// What to do with the chunks that follow.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Upload {
    /// Becomes an executable at `path`, if its digest is right.
    Program { path: String, sha256: String },
    /// An OCI archive, whose images containerd imports and pins against garbage collection.
    Images { references: Vec<String> },
    /// A snapshot of etcd, which becomes a member's data beside any that is in use.
    Snapshot(crate::snapshot::Seed),
}
