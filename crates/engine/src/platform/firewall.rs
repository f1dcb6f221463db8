//! The ports that each role needs. The agent puts them in whichever firewall the host has.

use super::node::kubelet;
use super::system::wants_firewalld;
use super::virtual_address;
use crate::components::{ALL, storage};
use crate::driver::{Callers, View};
use crate::part;
use crate::plan::{Need, Phase, Planner};
use crate::site::{ETCD_CLIENT_PORT, ETCD_PEER_PORT, KUBELET_PORT, Machine, Site};
use ipnet::Ipv4Net;
use serde_json::json;
use std::ops::RangeInclusive;
use upshift_protocol::services::{FIREWALL_SETTINGS, FirewallSettings, Opening, Overlay, SETTINGS_VERSION};
use upshift_protocol::share::SHARE_PORT;

/// It is applied again whenever the site's firewall is started or reloaded, which may flush it.
/// The service stays, to notice a flush that systemd does not hear of.
const UNIT: &str = "\
[Unit]
Description=The cluster's firewall rules
After=nftables.service iptables.service netfilter-persistent.service ufw.service firewalld.service
Before=kubelet.service etcd.service upshift-network.service
PartOf=nftables.service iptables.service netfilter-persistent.service ufw.service firewalld.service
ReloadPropagatedFrom=nftables.service iptables.service netfilter-persistent.service ufw.service

[Service]
Type=exec
ExecStartPre=/usr/local/bin/upshift-agent firewall
ExecStart=/usr/local/bin/upshift-agent firewall keep
Restart=on-failure
RestartSec=5
TimeoutStartSec=10min
ExecReload=/usr/local/bin/upshift-agent firewall

[Install]
WantedBy=multi-user.target nftables.service iptables.service netfilter-persistent.service ufw.service firewalld.service
";

pub fn openings(site: &Site, machine: &Machine) -> Vec<Opening> {
    let (host, api, network) = (machine.host, &site.cluster.api, &site.cluster.network);
    let hosts = &site.host_networks[..];
    let hosts_and_pods = [hosts, &[network.pods]].concat();
    let mut openings = Vec::new();
    let mut open = |wanted: bool, udp, ports: RangeInclusive<u16>, from: &[Ipv4Net]| {
        openings.extend(wanted.then(|| Opening {
            udp,
            first: *ports.start(),
            last: *ports.end(),
            from: from.to_vec(),
        }));
    };
    let node = host.node.is_some();
    open(host.master, false, api.port..=api.port, &[]);
    open(host.balancer, false, api.endpoint_port..=api.endpoint_port, &[]);
    open(host.etcd, false, ETCD_CLIENT_PORT..=ETCD_PEER_PORT, hosts);
    open(node, false, KUBELET_PORT..=KUBELET_PORT, &hosts_and_pods);

    open(node, false, SHARE_PORT..=SHARE_PORT, hosts);
    open(node, true, network.vxlan_port..=network.vxlan_port, hosts);
    if let Some(range) = &network.node_ports {
        [false, true].into_iter().for_each(|udp| open(node, udp, range.clone(), &[]));
    }
    for port in ALL.ports(View::of(site), machine) {
        let from = if port.callers == Callers::Hosts { hosts } else { &[] };
        open(port.callers != Callers::Loopback, false, port.range.clone(), from);
    }
    host.firewall.extra_ports.iter().for_each(|ports| open(true, ports.udp, ports.range.clone(), &[]));
    openings
}

pub fn plan(planner: &mut Planner) {
    let (site, network) = (planner.site, &planner.site.cluster.network);
    planner.add_each(&site.machines, |planner, machine| {
        let mut step = planner.desire(machine, Phase::Hosts, part::FIREWALL, "Open the cluster's ports");
        step.needs([part::PACKAGES, part::API_PROXY].map(Need::Here));
        let overlay = Overlay {
            pods: network.pods,
            port: network.vxlan_port,
            node_networks: site.host_networks.clone(),
        };
        let settings = FirewallSettings {
            version: SETTINGS_VERSION,
            managed: machine.host.firewall.managed,
            openings: openings(site, machine),
            overlay: machine.host.node.is_some().then_some(overlay),
            fence: storage::fence(View::of(site), machine),
            vrrp_from: virtual_address::peers_networks(View::of(site), machine),
        };
        step.file(FIREWALL_SETTINGS, 0o644, format!("{:#}\n", json!(settings)));
        step.must_change_unless(machine.facts.network.rules_loaded, "load the firewall rules");
        if wants_firewalld(machine) && !machine.runs("firewalld") {
            // firewalld starts out open to port 22 alone, and the next run must get in too.
            if let Some(port) = machine.host.connection.port.filter(|port| *port != 22) {
                step.run(["firewall-offline-cmd", &format!("--add-port={port}/tcp")]);
            }
            step.keep_running("firewalld", "start");
        }
        step.depends_on("agent", planner.agent_sha256(machine));
        step.reload_follows = kubelet::is_to_come(machine);
        step.service("upshift-firewall", UNIT);
        // The rules are replaced in one transaction, so no traffic is interrupted.
        step.running = false;
        step
    });
}
