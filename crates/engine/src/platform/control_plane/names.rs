//! The names in the API servers' certificates. None is dropped unasked: a kubeconfig, or a node that this
//! run does not reach, may still use it.

use crate::plan::Mode;
use crate::site::{FixedService, Machine, Site};
use std::collections::BTreeSet;
use std::net::IpAddr;
use upshift_findings::{Finding, id};
use upshift_protocol::paths;

pub const CREDENTIAL: &str = "apiserver";

pub fn of(site: &Site, mode: Mode, master: &Machine) -> BTreeSet<String> {
    wanted(site, master).into_iter().chain(former(site, mode)).collect()
}

pub fn notice(site: &Site, mode: Mode) -> Option<Finding> {
    let former = Vec::from_iter(former(site, mode)).join(", ");
    (!former.is_empty()).then(|| {
        Finding::info(
            id::API_NAMES_KEPT,
            format!("the API's certificates keep names that the inventory no longer gives: {former}"),
        )
        .fix("once nothing uses them, `upshift certs renew --drop-old-names` drops them")
    })
}

fn former(site: &Site, mode: Mode) -> BTreeSet<String> {
    let of_master = |master: &Machine| {
        let held = master.facts.installed.certificates.get(&paths::certificate(CREDENTIAL));
        &held.map(|held| upshift_pki::names_in(held)).unwrap_or_default() - &wanted(site, master)
    };
    site.masters().filter(|_| !mode.drops_old_names).flat_map(of_master).collect()
}

/// Every name and address under which the inventory has this master's API dialled.
fn wanted(site: &Site, master: &Machine) -> BTreeSet<String> {
    let api = &site.cluster.api;
    let mut names = vec![
        site.service_address(FixedService::Api).to_string(),
        site.endpoint.clone(),
        site.public_name().to_owned(),
    ];
    names.extend(
        ["localhost", "127.0.0.1", "kubernetes", "kubernetes.default", "kubernetes.default.svc"]
            .map(str::to_owned),
    );
    names.push(format!("kubernetes.default.svc.{}", site.cluster.network.dns_domain));
    names.extend(
        api.extra_names.iter().cloned().chain(api.virtual_address.map(|address| address.to_string())),
    );
    for machine in site.balancers().chain([master]) {
        names
            .extend([&machine.name, &machine.host.name, &machine.host.connection.address].map(String::clone));
        names.extend(machine.host.public_names.iter().cloned().chain([machine.address.to_string()]));
    }
    let legal = |name: &str| {
        !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.*".contains(&byte))
    };
    let canonical = |name: String| {
        name.parse::<IpAddr>()
            .map(|address| address.to_string())
            .ok()
            .or(legal(&name).then(|| name.to_lowercase()))
    };
    names.into_iter().filter_map(canonical).collect()
}
