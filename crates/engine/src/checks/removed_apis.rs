//! APIs that clients still call, and that the release of an upgrade no longer serves.

use super::{ask, numbers, waivers};
use crate::link::Fleet;
use crate::live::Live;
use crate::part;
use crate::site::{Machine, Site};
use std::collections::BTreeMap;
use upshift_findings::{Finding, Id, id};
use upshift_protocol::probe::Probe;

/// An API server has a sample for each deprecated resource that it has been asked for since it started.
const METRIC: &str = "apiserver_requested_deprecated_apis{";
const ID: Id = id::REMOVED_API_IN_USE;

pub fn probe(site: &Site, live: &Live, fleet: &Fleet) -> Vec<Finding> {
    let asks = |master: &&Machine| {
        site.begins_upgrade()
            && live.is_healthy(&master.host.name, part::API_SERVER)
            && !waivers::waives(master.host, ID)
    };
    let probe = |master| (master, Probe::Metric { service: site.api(master), name: METRIC.to_owned() });
    let answers = ask::<Vec<String>>(fleet, site.masters().filter(asks).map(probe)).into_iter();
    let judged = answers.map(|(master, samples)| match samples {
        Ok(samples) => Vec::from_iter(samples.iter().filter_map(|sample| judge(site, master, sample))),
        Err(unasked) => vec![unasked],
    });
    judged.flatten().collect()
}

pub fn judge(site: &Site, master: &Machine, sample: &str) -> Option<Finding> {
    let pairs =
        sample.strip_prefix(METRIC)?.split_once('}')?.0.split(',').filter_map(|pair| pair.split_once('='));
    let labels: BTreeMap<_, _> = pairs.map(|(name, value)| (name, value.trim_matches('"'))).collect();
    let removed_in = labels.get("removed_release").filter(|release| !release.is_empty())?;
    let running = numbers(&master.release()?.kubernetes);
    // One that is overdue and still served is no worse off under a later patch release.
    let target = numbers(&site.release().kubernetes);
    if numbers(removed_in) > target || running.get(..2) == target.get(..2) {
        return None;
    }
    let api = [labels.get("group")?, labels.get("version")?].map(|part| part.to_string()).join("/");
    let (api, resource) = (api.trim_start_matches('/'), labels.get("resource")?);
    let message = format!("clients still call {resource} in {api}, which Kubernetes {removed_in} removes");
    Some(Finding::error(ID, message).on(&master.host.name).fix(
        "move them to a later version of that API (the audit log marks their calls with k8s.io/removed-release), \
         and then run `upshift restart --limit masters`, since an API server remembers a call until it restarts",
    ))
}
