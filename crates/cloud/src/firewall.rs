//! Who may reach which port. Each cloud turns these rules into its security groups.

use ipnet::Ipv4Net;
use std::ops::RangeInclusive;
use upshift_cluster::Ports;
use upshift_cluster::provisioning::{Common, Role};
use upshift_protocol::share::SHARE_PORT;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Peer {
    Range(Ipv4Net),
    Group(&'static str),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Rule {
    pub group: &'static str,
    /// `None` is ICMP.
    pub ports: Option<Ports>,
    pub from: Peer,
}

/// Who is let in from outside the cluster.
pub struct Outside<'a> {
    pub ssh: Ipv4Net,
    pub api: Ipv4Net,
    pub balancer: Ipv4Net,
    pub node_ports: Ipv4Net,
    /// The servers' own networks, from which balancers call.
    pub local: &'a [Ipv4Net],
}

pub fn groups_of(role: Role, etcd_on_masters: bool) -> &'static [&'static str] {
    match role {
        Role::Master if etcd_on_masters => &["common", "master", "node", "etcd"],
        Role::Master => &["common", "master", "node"],
        Role::Etcd => &["common", "etcd"],
        Role::Infra => &["common", "node", "infra"],
        Role::App => &["common", "node"],
        Role::Storage => &["common", "node", "cns"],
        Role::Balancer => &["common", "lb"],
    }
}

/// The group that sets a role's servers apart from the others.
fn own_group(role: Role) -> &'static str {
    match role {
        Role::Master => "master",
        Role::Etcd => "etcd",
        Role::Infra => "infra",
        Role::App => "node",
        Role::Storage => "cns",
        Role::Balancer => "lb",
    }
}

pub fn rules(common: &Common, outside: &Outside) -> Vec<Rule> {
    use Peer::{Group, Range};
    let range = |range: RangeInclusive<u16>| Some(Ports { range, udp: false });
    let tcp = |port| range(port..=port);
    let mut rules = Vec::new();
    let mut allow = |group, ports: Option<Ports>, peers: &[Peer]| {
        for &from in peers {
            let rule = Rule { group, ports: ports.clone(), from };
            if !rules.contains(&rule) {
                rules.push(rule);
            }
        }
    };
    let and_local = |from: Ipv4Net| -> Vec<Peer> {
        let local = outside.local.iter().copied().filter(|local| !from.contains(local));
        local.chain([from]).map(|range| Range(range.trunc())).collect()
    };
    allow("common", tcp(22), &[Range(outside.ssh.trunc())]);
    allow("common", None, &[Range(outside.ssh.trunc()), Group("common")]);
    allow("master", tcp(common.api_port), &and_local(outside.api));
    allow("etcd", tcp(2379), &[Group("master"), Group("etcd")]);
    allow("etcd", tcp(2380), &[Group("etcd")]);
    allow("node", tcp(10250), &[Group("node")]);
    // Nodes pass the bundle's files on to each other here.
    allow("node", tcp(SHARE_PORT), &[Group("node")]);
    allow("node", Some(Ports { range: common.vxlan_port..=common.vxlan_port, udp: true }), &[Group("node")]);
    allow("lb", tcp(common.endpoint_port), &and_local(outside.balancer));
    for ports in &common.service_ports {
        let from = if ports.public { and_local(outside.balancer) } else { vec![Group("node")] };
        allow(own_group(ports.role), range(ports.tcp.clone()), &from);
    }
    let node_ports = common
        .node_ports
        .iter()
        .flat_map(|range| [false, true].map(|udp| Ports { range: range.clone(), udp }));
    for ports in node_ports.chain(common.node_extra_ports.iter().cloned()) {
        allow("node", Some(ports), &and_local(outside.node_ports));
    }
    for ports in &common.master_extra_ports {
        allow("master", Some(ports.clone()), &and_local(outside.api));
    }
    rules
}

impl Rule {
    pub fn protocol(&self) -> &'static str {
        self.ports.as_ref().map_or("icmp", |ports| if ports.udp { "udp" } else { "tcp" })
    }
}

impl std::fmt::Display for Rule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.group, self.protocol())?;
        match self.ports.as_ref().map(|ports| (ports.range.start(), ports.range.end())) {
            Some((first, last)) if first == last => write!(f, " {first}")?,
            Some((first, last)) => write!(f, " {first}-{last}")?,
            None => {}
        }
        match self.from {
            Peer::Range(range) => write!(f, " from {range}"),
            Peer::Group(group) => write!(f, " from {group}"),
        }
    }
}
