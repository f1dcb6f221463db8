//! Once a day, deletes the registry's images that no tag and no workload has named for a long time.
//!
//! Distribution's own collector needs the registry stopped, and knows nothing of workloads. This one works
//! beside pushes: it sets aside what is to go, waits, and puts back whatever a push has come to need.

mod store;
#[cfg(test)]
mod tests;

use crate::api::{Api, PAGE};
use anyhow::{Context, Result, ensure};
use kube::api::{ApiResource, DynamicObject, ListParams};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use store::{Item, Kind, Store, digests_in};
use upshift_host::{files, log};
use upshift_protocol::registry::{COLLECTOR_SETTINGS, CollectorSettings, WORKLOADS};

const DAY: u64 = 24 * 3600;
const RETRY_SECONDS: u64 = 600;
const RECORD_FORMAT: u32 = 1;

/// When each manifest, by its path, was first seen with nothing naming it.
#[derive(Default, Serialize, Deserialize)]
struct Record {
    version: u32,
    unnamed_since: BTreeMap<String, u64>,
}

pub fn run() -> Result<()> {
    let settings: CollectorSettings = upshift_host::settings(COLLECTOR_SETTINGS)?;
    let api = Api::new(&settings.server)?;
    loop {
        let outcome = round(&settings, &api).inspect_err(|error| log(format!("{error:#}")));
        sleep(Duration::from_secs(if outcome.is_ok() { DAY } else { RETRY_SECONDS }));
    }
}

fn round(settings: &CollectorSettings, api: &Api) -> Result<()> {
    let directory = Path::new(&settings.directory);
    if !fs::exists(directory.join("registry"))? {
        return Ok(());
    }
    // Several registries can share an NFS export.
    let turn = File::options().append(true).create(true).open(directory.join(".upshift-collector.lock"))?;
    turn.lock()?;
    // Before anything else can fail: a round that was cut short may have set aside what a push needs.
    let store = Store::open(directory)?;
    let now = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs();
    let settle = || sleep(Duration::from_secs(settings.settle_seconds));
    let gone = collect(&store, || named_by_workloads(api), now, settings.keep_days * DAY, settle)?;
    for manifest in gone.iter().filter(|item| item.kind == Kind::Manifest) {
        log(format!("deleted {}@sha256:{}", manifest.repository, manifest.digest));
    }
    log(format!("deleted {} blobs", gone.iter().filter(|item| item.kind == Kind::Blob).count()));
    Ok(())
}

/// Anywhere in the object, since operators pass images in variables and a pod's status has what it runs.
fn named_by_workloads(api: &Api) -> Result<BTreeSet<String>> {
    let mut named = BTreeSet::new();
    for (group, resources) in WORKLOADS {
        for plural in resources {
            let [group, version, plural] = [group, "v1", plural].map(str::to_owned);
            // A listing needs only the parts of its path.
            let api_version = [group.as_str(), &version].join("/").trim_start_matches('/').to_owned();
            let resource = ApiResource { group, version, api_version, plural, kind: String::new() };
            let objects = kube::Api::<DynamicObject>::all_with(api.client.clone(), &resource);
            let mut next = ListParams::default().limit(PAGE);
            loop {
                let page = api.wait(objects.list(&next))?;
                named.extend(digests_in(&serde_json::to_string(&page.items)?));
                next.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
                if next.continue_token.is_none() {
                    break;
                }
            }
        }
    }
    Ok(named)
}

/// Returns what it deleted.
fn collect(
    store: &Store,
    in_use: impl Fn() -> Result<BTreeSet<String>>,
    now: u64,
    keep_seconds: u64,
    settle: impl FnOnce(),
) -> Result<Vec<Item>> {
    let items = store.items()?;
    let since = note_unnamed(store, &items, &in_use()?, now)?;
    let has_expired = |item: &Item| since.get(&item.path).is_some_and(|since| since + keep_seconds <= now);
    let kept = store.needs(&items, |manifest| !has_expired(manifest))?;
    // A push sends its layers before the manifest that names them.
    let may_go = |item: &Item| !kept.has(item) && item.written + DAY <= now;
    let (mut going, staying): (Vec<_>, Vec<_>) = items.into_iter().partition(may_go);
    let linked = linked_blobs(&staying);
    going.retain(|item| item.kind != Kind::Blob || !linked.contains(&item.digest));
    if going.is_empty() {
        return Ok(going);
    }

    going.iter().try_for_each(|item| store.set_aside(item))?;
    settle();
    let still_unneeded = || -> Result<Vec<Item>> {
        let in_use = in_use()?;
        let is_revived = |item: &Item| item.kind == Kind::Manifest && in_use.contains(&item.digest);
        ensure!(!going.iter().any(is_revived), "a workload has just come to name an old image, so it stays");
        let items = store.items()?;
        let (needed, linked) = (store.needs(&items, |_| true)?, linked_blobs(&items));
        let (back, gone): (Vec<_>, Vec<_>) = going
            .into_iter()
            .partition(|item| needed.has(item) || (item.kind == Kind::Blob && linked.contains(&item.digest)));
        back.iter().try_for_each(|item| store.put_back(&item.path))?;
        Ok(gone)
    };
    let gone = still_unneeded().or_else(|error| store.put_all_back().and(Err(error)))?;
    store.delete_what_is_aside()?;
    Ok(gone)
}

fn linked_blobs(items: &[Item]) -> BTreeSet<String> {
    let links = items.iter().filter(|item| matches!(item.kind, Kind::Layer | Kind::Manifest));
    links.map(|link| link.digest.clone()).collect()
}

/// Brings the record up to date. A manifest that is named or pushed again starts afresh.
fn note_unnamed(
    store: &Store,
    items: &[Item],
    in_use: &BTreeSet<String>,
    now: u64,
) -> Result<BTreeMap<String, u64>> {
    // OpenShift's registry kept its tags elsewhere, so nothing says which of its images are wanted.
    let is_wanted = |manifest: &Item| in_use.contains(&manifest.digest) || !store.has_had_tags(manifest);
    let named = store.needs(items, is_wanted)?;
    let path = store.directory.join(".upshift-unnamed.json");
    let path = path.to_str().context("the registry's path is not text")?;
    let earlier = files::read_if_present(path)?.map(|text| files::versioned(path, &text, RECORD_FORMAT));
    let earlier: Record = earlier.transpose()?.unwrap_or_default();
    let unnamed = items.iter().filter(|item| item.kind == Kind::Manifest && !named.has(item));
    let since =
        |item: &Item| earlier.unnamed_since.get(&item.path).map_or(now, |seen| item.written.max(*seen));
    let unnamed_since = unnamed.map(|item| (item.path.clone(), since(item))).collect();
    let record = Record { version: RECORD_FORMAT, unnamed_since };
    files::write(path, 0o644, None, serde_json::to_vec(&record)?)?;
    Ok(record.unnamed_since)
}
