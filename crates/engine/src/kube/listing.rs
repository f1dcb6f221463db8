//! The cluster's own list of the objects that upshift has applied, so that one which a later release no
//! longer knows can still be found. It is one ConfigMap, with a key for each set.

use super::Object;
use super::build::config_map;
use crate::live::Live;
use crate::plan::{Goal, Next};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};
use upshift_protocol::{HttpCall, HttpReply, Service};

/// In kube-system, which is there before any set is.
pub const PATH: &str = "/api/v1/namespaces/kube-system/configmaps/upshift-objects";
const FORMAT: u32 = 1;

pub type Paths = BTreeSet<String>;

#[derive(Serialize, Deserialize)]
struct Entry {
    version: u32,
    paths: Paths,
}

fn read(listing: &Value) -> BTreeMap<String, Paths> {
    let entry = |(key, text): (&String, &Value)| {
        let mut paths = serde_json::from_str::<Entry>(text.as_str()?).ok()?.paths;
        paths.retain(|path| {
            path.starts_with("/api") && path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'?')
        });
        Some((key.clone(), paths))
    };
    listing["data"].as_object().into_iter().flatten().filter_map(entry).collect()
}

pub fn sets(live: &Live) -> BTreeMap<String, Paths> {
    live.objects.get(PATH).map(read).unwrap_or_default()
}

/// Changes one set's entry from what it is at that moment, since the API may have been down for the plan.
#[derive(Debug)]
pub struct Amend {
    pub api: Service,
    pub key: String,
    pub add: Paths,
    pub drop: Paths,
}

impl Goal for Amend {
    fn read(&self) -> HttpCall {
        self.api.get(PATH)
    }

    fn next(&self, reply: &HttpReply) -> Next {
        if !reply.is_success() && reply.status != 404 {
            return Next::NotYet(reply.complaint());
        }
        let held = read(&reply.json()).remove(&self.key).unwrap_or_default();
        let paths = &(&held | &self.add) - &self.drop;
        if paths == held {
            return Next::Done;
        }
        let entry = (!paths.is_empty())
            .then(|| (self.key.as_str(), json!(Entry { version: FORMAT, paths }).to_string()));
        let listing: Object = config_map("kube-system", "upshift-objects", entry);
        // With a manager for each key, sets that are applied side by side leave each other's alone.
        Next::Send(listing.apply_as(&self.api, &format!("upshift-{}", self.key)))
    }
}
