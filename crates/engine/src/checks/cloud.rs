//! Whether AWS will serve the cloud controller, asked from each master as the controller will ask.

use super::{is_settled, is_upgrade, waivers};
use crate::host::proxy;
use crate::link::{Fleet, in_parallel};
use crate::live::Live;
use crate::site::{Machine, Site};
use crate::survey::instances::fetch;
use std::collections::BTreeMap;
use upshift_cloud::provider::check_aws;
use upshift_findings::{Finding, Severity};

pub fn probe(site: &Site, live: &Live, fleet: &Fleet) -> Vec<Finding> {
    let Some(provider) = &site.cluster.provider else { return Vec::new() };
    let nodes: BTreeMap<_, _> =
        site.nodes().filter_map(|node| Some((node.host.name.as_str(), node.instance?))).collect();
    // A fault of the masters' is an error for as long as any node is yet to be given to the cloud.
    let is_given =
        |node: &Machine| live.nodes.get(&node.name).is_none_or(|node| node["spec"]["providerID"].is_string());
    let is_repair = !is_upgrade(site) && site.nodes().all(|node| is_settled(node) && is_given(node));
    let check = |master: &Machine| {
        let name = &master.host.name;
        let send = |request: &upshift_cloud::Request| {
            let is_metadata = request.url.starts_with(&format!("{}/latest/", provider.metadata_url));
            fetch(
                fleet,
                name,
                request,
                if is_metadata { Vec::new() } else { proxy::environment(site, master) },
            )
        };
        let mut finding = check_aws(provider, master.instance?, &nodes, &send).err()?;
        if is_repair {
            finding.severity = Severity::Warning;
        }
        let finding = finding.at(site.cluster.source_of("openshift_cloudprovider_kind"));
        Some(if finding.hosts.is_empty() { finding.on(name) } else { finding })
    };
    let masters = site.masters().filter(|master| waivers::wants_any(master.host, waivers::CLOUD));
    in_parallel(masters, site.machines.len(), check).into_iter().flatten().collect()
}
