//! The API's name: where it leads, and who answers there already.

use super::{Answer, ask, is_settled, is_worker, listed, waivers};
use crate::link::Fleet;
use crate::platform::api_proxy;
use crate::site::{Machine, Site};
use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr};
use upshift_findings::{Finding, id};
use upshift_protocol::probe::{Presented, Probe};
use upshift_protocol::services::API_PROXY_SETTINGS;

const VARIABLE: &str = "openshift_master_cluster_hostname";
const PUBLIC_VARIABLE: &str = "openshift_master_cluster_public_hostname";
const MOST_CALLERS: usize = 4;

/// Where the API's name leads from this host. `None` if the survey did not ask.
pub fn addresses(site: &Site, machine: &Machine) -> Option<Vec<Ipv4Addr>> {
    let v4 = |address: &IpAddr| if let IpAddr::V4(address) = address { Some(*address) } else { None };
    let resolved =
        || Some(machine.facts.network.resolved.get(&site.endpoint)?.iter().filter_map(v4).collect());
    site.endpoint
        .parse()
        .ok()
        .map(|address| vec![address])
        .or_else(|| site.cluster.api.internal_name.as_ref().and_then(|_| resolved()))
}

pub fn holder<'s>(site: &'s Site, address: Ipv4Addr) -> Option<&'s Machine<'s>> {
    site.machines.iter().find(|machine| machine.facts.network.find(address).is_some())
}

/// Whether upshift puts something on the endpoint's port there.
pub fn serves(site: &Site, machine: &Machine) -> bool {
    machine.host.balancer || machine.host.master && site.cluster.api.port == site.cluster.api.endpoint_port
}

/// Whether this run is to give the host an endpoint that it has not used before.
fn is_newly_pointed(site: &Site, machine: &Machine) -> bool {
    let held = machine.facts.installed.files.get(API_PROXY_SETTINGS).filter(|file| file.as_written);
    !is_settled(machine)
        || held.is_some_and(|file| file.sha256 != crate::sha256(api_proxy::settings(site, machine)))
}

/// The hosts from which the name is tried: a few workers, else a master in their stead.
pub fn callers<'s>(site: &'s Site) -> Vec<&'s Machine<'s>> {
    let new = || site.nodes().filter(|machine| is_newly_pointed(site, machine));
    let workers: Vec<_> = new().filter(|machine| is_worker(machine)).collect();
    match workers.len() {
        0 => new().take(1).collect(),
        count => workers.into_iter().step_by(count.div_ceil(MOST_CALLERS)).collect(),
    }
}

/// Masters use their own API server, so only a worker is doomed by the name.
pub fn of_names(site: &Site) -> Vec<Finding> {
    let name = &site.endpoint;
    let judge = |machine: &Machine| {
        let addresses = addresses(site, machine)?;
        let port = site.cluster.api.endpoint_port;
        let astray = |address: &Ipv4Addr| match holder(site, *address) {
            _ if address.is_loopback() => {
                is_worker(machine) && !serves(site, machine) && !machine.listens_on(port)
            }
            Some(holder) => !serves(site, holder) && !holder.listens_on(port),
            None => false,
        };
        let fatal = is_worker(machine) && is_newly_pointed(site, machine);
        let finding = if fatal { Finding::error } else { Finding::warning };
        let expected = listed(site.balancers().chain(site.masters()).take(1).map(|front| front.address));
        let finding = if addresses.is_empty() {
            finding(id::NAME_UNRESOLVED, format!("the API's name, {name}, does not resolve"))
                .fix(format!("add it to DNS or /etc/hosts with the balancer's address, such as {expected}, or see that the host's name servers answer"))
        } else {
            let address = addresses.into_iter().find(astray)?;
            let there = holder(site, address).map_or("the host's own loopback", |holder| &holder.host.name);
            finding(id::API_NAME_MISDIRECTED, format!("the API's name, {name}, leads to {address} ({there}), where nothing will serve port {port}"))
                .fix(format!("correct its line in /etc/hosts, or its DNS record, to the balancer's address, such as {expected}"))
        };
        Some(finding.on(&machine.host.name).at(site.cluster.source_of(VARIABLE)))
    };
    site.nodes().filter_map(judge).collect()
}

pub type Shown<'s> = (&'s str, Answer<'s, Option<Presented>>);

/// Who answers to each of the API's names. Once the cluster exists, only the nodes' name is asked.
pub fn identify<'s>(site: &'s Site, fleet: &Fleet) -> Vec<Shown<'s>> {
    let public = Some(site.public_name()).filter(|name| *name != site.endpoint && !site.survey.is_founded());
    let mut callers = callers(site);
    callers
        .retain(|machine| waivers::wants_any(machine.host, &[id::API_NAME_TAKEN, id::BALANCER_UNVERIFIED]));
    let resolves = |name: &str, machine: &Machine| {
        machine.facts.network.resolved.get(name).is_none_or(|found| !found.is_empty())
    };
    let asked: Vec<_> = ([site.endpoint.as_str()].into_iter().chain(public))
        .flat_map(|name| callers.iter().map(move |machine| (name, *machine)))
        .filter(|(name, machine)| resolves(name, machine))
        .collect();
    let port = site.cluster.api.endpoint_port;
    let probes =
        asked.iter().map(|(name, machine)| (*machine, Probe::Identify { host: (*name).to_owned(), port }));
    asked.iter().map(|(name, _)| *name).zip(ask(fleet, probes)).collect()
}

/// `led_through` holds the hosts whose call to the name reached a listener behind it.
pub fn of_answers(site: &Site, shown: &[Shown], led_through: &BTreeSet<String>) -> Vec<Finding> {
    let judge = |(name, (machine, answer)): &Shown| {
        let finding = match answer {
            Err(finding) => return Some(finding.clone()),
            Ok(Some(certificate)) if is_ours(site, certificate) => return None,
            Ok(Some(certificate)) => taken(site, name, certificate),
            Ok(None) if *name != site.endpoint => return None,
            Ok(None) => balancer(site, machine, led_through.contains(&machine.host.name))?,
        };
        Some(finding.on(&machine.host.name))
    };
    shown.iter().filter_map(judge).collect()
}

/// Nothing is trusted on the strength of this, so the issuer's name is enough.
fn is_ours(site: &Site, shown: &Presented) -> bool {
    let issuer = site.survey.authority().and_then(|authority| authority.cluster.subject());
    site.survey.is_founded() && issuer.as_ref() == Some(&shown.issuer)
}

fn taken(site: &Site, name: &str, shown: &Presented) -> Finding {
    let variable = if name == site.endpoint { VARIABLE } else { PUBLIC_VARIABLE };
    let port = site.cluster.api.endpoint_port;
    let message =
        format!("{name}:{port} already answers, with a certificate from another CA ({:.200})", shown.issuer);
    let fix = format!(
        "if that is another cluster, set {variable} to a new name or retire that cluster first; if it is a balancer that ends TLS, have it pass TCP through"
    );
    Finding::error(id::API_NAME_TAKEN, message)
        .evidence([format!("subject: {:.200}", shown.subject)])
        .at(site.cluster.source_of(variable))
        .fix(fix)
}

fn balancer(site: &Site, machine: &Machine, led_through: bool) -> Option<Finding> {
    let (api, name) = (&site.cluster.api, &site.endpoint);
    let addresses = addresses(site, machine)?;
    if api.virtual_address.is_some_and(|shared| addresses == [shared]) {
        return None;
    }
    let holders: Vec<_> = addresses
        .into_iter()
        .filter(|address| !address.is_loopback())
        .map(|address| holder(site, address))
        .collect();
    let finding = if !holders.iter().all(|holder| holder.is_some_and(|holder| serves(site, holder))) {
        let message = format!(
            "the way through {name}:{} is unverified: a balancer keeps its members down until an API answers",
            api.endpoint_port
        );
        (!led_through).then(|| {
            Finding::warning(id::BALANCER_UNVERIFIED, message)
                .fix("see that the balancer is set up like this")
        })?
    } else if !holders.is_empty()
        && site.masters().count() > 1
        && site.cluster.balancers().next().is_none()
        && !site.survey.is_founded()
    {
        Finding::info(
            id::BALANCER_ABSENT,
            format!("{name} leads straight to masters, so a client may call one that is down"),
        )
        .fix("set upshift_api_vip, list a host under [lb], or point the name at a balancer that is set up like this")
    } else {
        return None;
    };
    let pool = site.masters().map(|master| format!("{}:{} ({})", master.address, api.port, master.host.name));
    let needs = [
        format!("listener: TCP port {}, with TLS passed through", api.endpoint_port),
        format!("pool: {}", listed(pool)),
        format!("monitor: HTTPS GET /readyz on port {}, expecting 200", api.port),
    ];
    Some(finding.evidence(needs).at(site.cluster.source_of(VARIABLE)))
}
