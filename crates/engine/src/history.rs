//! The history of runs, which every master keeps.

use crate::link::Fleet;
use crate::site::Site;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;
use upshift_protocol::Request;

const FORMAT: u32 = 1;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    pub version: u32,
    pub began: String,
    /// `None` while it goes on, and for ever if it was killed.
    pub ended: Option<String>,
    pub who: String,
    pub command: String,
    pub upshift: String,
    pub inventory: Vec<Input>,
    pub bundle: Option<Input>,
    /// The ids of the losses that were accepted.
    pub accepted: Vec<String>,
    pub changed: usize,
    /// The ids of the errors that it ended with.
    pub errors: Vec<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Input {
    pub name: String,
    pub sha256: Option<String>,
}

impl Input {
    /// A folder or a list of hosts has no digest.
    pub fn of_source(source: &str) -> Self {
        let path = std::fs::canonicalize(source).ok().filter(|path| path.is_file() || path.is_dir());
        let sha256 = path.as_ref().and_then(|path| std::fs::read(path).ok()).map(crate::sha256);
        Self { name: path.map_or(source.to_owned(), |path| path.display().to_string()), sha256 }
    }
}

fn now() -> String {
    OffsetDateTime::now_utc().truncate_to_second().format(&Rfc3339).unwrap_or_default()
}

type Texts = BTreeMap<String, String>;

fn held<'f>(site: &Site, fleet: &'f Fleet) -> BTreeMap<&'f str, Texts> {
    let replies = fleet
        .ask_all(|host| site.masters().any(|master| master.host.name == host).then_some(Request::History));
    replies.into_iter().filter_map(|(host, texts)| Some((host, texts.ok()?))).collect()
}

/// Every run that any master remembers, the oldest first.
pub fn read(site: &Site, fleet: &Fleet) -> Vec<Run> {
    let mut runs = BTreeMap::<String, Run>::new();
    for (name, text) in held(site, fleet).into_values().flatten() {
        if let Ok(run) = serde_json::from_str(&text)
            && runs.get(&name).is_none_or(|known| known.ended.is_none())
        {
            runs.insert(name, run);
        }
    }
    runs.into_values().collect()
}

/// A run that has been entered in the history. A master that cannot store it fails its own steps too.
pub struct Entered {
    name: String,
    run: Run,
}

impl Entered {
    /// Also gives each master the earlier runs that it lacks, so that the history outlives any of them.
    pub fn begin(site: &Site, fleet: &Fleet, run: Run) -> Self {
        let bundle = site.has_release().then(|| site.release()).map(|bundle| Input {
            name: format!(
                "Kubernetes {}, etcd {}, containerd {}",
                bundle.kubernetes, bundle.etcd, bundle.containerd
            ),
            sha256: Some(crate::sha256(serde_json::json!(bundle).to_string())),
        });
        let run = Run {
            version: FORMAT,
            began: now(),
            bundle,
            accepted: site.cluster.upkeep.accepted.clone(),
            ..run
        };
        let name = format!("{}.json", OffsetDateTime::now_utc().unix_timestamp_nanos());
        let entered = Self { name, run };
        let held = held(site, fleet);
        let all: Texts = held
            .values()
            .flatten()
            .map(|(name, text)| (name.clone(), text.clone()))
            .chain(entered.text())
            .collect();
        fleet.ask_all::<()>(|host| {
            let mut lacking = all.clone();
            let own = held.get(host)?;
            lacking.retain(|name, _| !own.contains_key(name));
            Some(Request::Remember(lacking))
        });
        entered
    }

    pub fn end(mut self, site: &Site, fleet: &Fleet, changed: usize, errors: Vec<String>) {
        (self.run.ended, self.run.changed, self.run.errors) = (Some(now()), changed, errors);
        fleet.ask_all::<()>(|host| {
            site.masters().any(|master| master.host.name == host).then(|| Request::Remember(self.text()))
        });
    }

    fn text(&self) -> Texts {
        [(self.name.clone(), serde_json::json!(self.run).to_string())].into()
    }
}
