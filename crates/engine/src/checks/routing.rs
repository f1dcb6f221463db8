//! A host's address, its routes against the cluster's ranges, and its resolver.

use super::{is_settled, listed};
use crate::platform::node::kubelet;
use crate::site::{FixedService, Machine, Site, VXLAN_OVERHEAD};
use ipnet::Ipv4Net;
use std::net::{IpAddr, Ipv4Addr};
use upshift_findings::{Finding, id};
use upshift_protocol::{Route, paths};

pub fn judge(site: &Site, machine: &Machine) -> Vec<Finding> {
    let network = &site.cluster.network;
    let ranges = [("osm_cluster_network_cidr", network.pods), ("openshift_portal_net", network.services)];
    let mut findings = Vec::from_iter(address(site, machine));
    findings
        .extend(ranges.into_iter().filter_map(|(variable, range)| overlap(site, machine, variable, range)));
    if machine.host.node.is_some() {
        findings.extend(
            [service_route(site, machine), pod_mtu(site, machine), resolver(machine)].into_iter().flatten(),
        );
    }
    findings
}

pub fn addresses(machine: &Machine) -> Vec<Ipv4Addr> {
    machine
        .facts
        .network
        .interfaces
        .iter()
        .flat_map(|interface| &interface.addresses)
        .map(Ipv4Net::addr)
        .collect()
}

fn address(site: &Site, machine: &Machine) -> Option<Finding> {
    let (own, chosen) = (addresses(machine), machine.address);
    if own.is_empty() {
        let finding = Finding::error(id::ADDRESS_NOT_LOCAL, "the host has no IPv4 address but its loopback");
        return Some(finding.fix("give it one: upshift's clusters use IPv4"));
    }
    let etcd_reason =
        if machine.host.etcd_address.is_some() { "etcd_ip names it" } else { "etcd started with it" };
    for (address, reason, variable) in
        [(chosen, machine.address_reason, "openshift_ip"), (machine.etcd_address, etcd_reason, "etcd_ip")]
    {
        if !own.contains(&address) {
            let message =
                format!("the host is to use {address}, because {reason}, but it has only {}", listed(&own));
            let fix = format!(
                "give the host that address, or set {variable} to one of its own; one that is translated to it goes in openshift_public_ip"
            );
            return Some(
                Finding::error(id::ADDRESS_NOT_LOCAL, message).at(site.cluster.source_of(variable)).fix(fix),
            );
        }
    }
    // Bridges for containers have the same address on every host, and are no candidates.
    let is_candidate = |address: &&Ipv4Addr| {
        let name = machine.facts.network.find(**address).map_or("", |(interface, _)| &interface.name);
        **address != chosen
            && !["docker", "br-", "virbr", "podman", "cni"].iter().any(|own| name.starts_with(own))
    };
    let others = Some(listed(own.iter().filter(is_candidate))).filter(|others| !others.is_empty())?;
    (machine.host.address.is_none() && machine.record.is_none()).then(|| {
        let message =
            format!("the cluster will use {chosen}, because {}, and not {others}", machine.address_reason);
        Finding::info(id::ADDRESS_AMBIGUOUS, message)
            .fix("to use another, set openshift_ip before the host joins")
    })
}

fn overlap(site: &Site, machine: &Machine, variable: &str, range: Ipv4Net) -> Option<Finding> {
    let network = &machine.facts.network;
    let is_clusters = |name: &str, within: &Ipv4Net| {
        let ours = [paths::POD_BRIDGE, paths::VXLAN_DEVICE].contains(&name) || is_settled(machine);
        ours && range.contains(within)
    };
    let overlaps = |other: &Ipv4Net| range.contains(other) || other.contains(&range);
    // A host that runs no pods only has to be reachable from them.
    let matters = |own: &Ipv4Net| machine.host.node.is_some() || own.addr() == machine.address;
    let links = network
        .interfaces
        .iter()
        .flat_map(|interface| interface.addresses.iter().map(move |own| (&interface.name, own)));
    let mut links = links
        .filter(|(name, own)| matters(own) && overlaps(&own.trunc()) && !is_clusters(name, &own.trunc()));
    // VPNs replace the default route with a few very wide ones.
    let mut routes = network.routes.iter().filter(|Route { destination, interface }| {
        machine.host.node.is_some()
            && destination.prefix_len() >= 8
            && overlaps(destination)
            && !is_clusters(interface, destination)
    });
    let servers = network.resolvers.iter().flat_map(|file| &file.servers);
    let mut servers = servers.filter(|server| matches!(server, IpAddr::V4(server) if range.contains(server)));

    let ours = format!("{variable} ({range})");
    let finding = if let Some((name, own)) = links.next() {
        Finding::error(
            id::NETWORK_RANGE_OVERLAP,
            format!("{ours} overlaps {}, the network of {name}", own.trunc()),
        )
    } else if let Some(server) =
        servers.next().filter(|_| machine.host.node.is_some() && !is_settled(machine))
    {
        Finding::error(id::NETWORK_RANGE_OVERLAP, format!("{ours} holds the host's name server, {server}"))
    } else if let Some(Route { destination, interface }) =
        routes.clone().find(|route| range.contains(&route.destination))
    {
        Finding::error(
            id::NETWORK_RANGE_OVERLAP,
            format!("{ours} overlaps the route to {destination} through {interface}"),
        )
    } else {
        let Route { destination, interface } = routes.next().filter(|_| !is_settled(machine))?;
        let message = format!("{ours} will hide part of {destination}, which is routed through {interface}");
        Finding::warning(id::NETWORK_RANGE_OVERLAP, message)
    };
    let fix = format!(
        "set {variable} to a range that your site does not use, or remove that network from the host"
    );
    Some(finding.at(site.cluster.source_of(variable)).fix(fix))
}

/// The kernel looks for a route before kube-proxy's rules can change the destination.
fn service_route(site: &Site, machine: &Machine) -> Option<Finding> {
    let routed = machine
        .facts
        .network
        .routes
        .iter()
        .any(|route| route.destination.contains(&site.service_address(FixedService::Api)));
    (!routed).then(|| {
        let services = site.cluster.network.services;
        Finding::error(id::NO_DEFAULT_ROUTE, format!("the host has no default route, so it cannot call Services in {services}"))
            .fix(format!("add a default route, or one for {services} on the cluster's interface, and keep it across reboots"))
    })
}

fn pod_mtu(site: &Site, machine: &Machine) -> Option<Finding> {
    let own = machine.mtu().filter(|own| site.pod_mtu + VXLAN_OVERHEAD > *own)?;
    let message = format!(
        "the pods' MTU is {}, VXLAN adds {VXLAN_OVERHEAD}, and the host's link carries only {own}",
        site.pod_mtu
    );
    let fix =
        format!("raise the link's MTU, or set openshift_node_sdn_mtu={}", own.saturating_sub(VXLAN_OVERHEAD));
    Some(Finding::warning(id::POD_MTU, message).at(site.cluster.source_of("openshift_node_sdn_mtu")).fix(fix))
}

fn resolver(machine: &Machine) -> Option<Finding> {
    let chosen_by_operator = machine.host.node.as_ref()?.kubelet_config.contains_key("resolvConf");
    (kubelet::resolver(machine).is_none() && !chosen_by_operator).then(|| {
        let servers = machine.facts.network.resolvers.first().map(|file| listed(&file.servers)).unwrap_or_default();
        let message = match servers.as_str() {
            "" => "/etc/resolv.conf names no server, and CoreDNS does not start without one".to_owned(),
            _ => format!("/etc/resolv.conf names a loopback server ({servers}), and no file names those behind it: CoreDNS would forward to itself"),
        };
        let fix = "name the real servers in /etc/resolv.conf, or give the kubelet a file that does with its resolv-conf argument";
        Finding::error(id::DNS_NO_UPSTREAM, message).fix(fix)
    })
}
