//! Which paths to try: every kind that the cluster needs, between a number of pairs that grows as the hosts do.

use crate::checks::{endpoint, is_settled, is_worker, waivers};
use crate::components::storage;
use crate::part;
use crate::part::Part;
use crate::site::{ETCD_CLIENT_PORT, ETCD_PEER_PORT, KUBELET_PORT, Machine, Site};
use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, SocketAddrV4};

/// Up to this many nodes, every pair is tried.
const ALL_PAIRS: usize = 16;
const NEIGHBOURS: usize = 3;
const OTHER_NETWORKS: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Purpose {
    EtcdPeer,
    EtcdClient,
    Api,
    Balancer,
    Kubelet,
    Nfs,
    Gluster,
    Vxlan,
    /// Datagrams that need not arrive, but show the path's MTU if some do.
    Size,
    /// To the API's name where that is no service of upshift's. `to` is a host behind it.
    Front,
}

#[derive(Clone, Copy)]
pub struct Path<'s> {
    pub purpose: Purpose,
    pub from: &'s Machine<'s>,
    pub to: &'s Machine<'s>,
    /// The address that the packets should come from.
    pub source: Ipv4Addr,
    pub address: SocketAddrV4,
}

impl Path<'_> {
    pub fn is_udp(&self) -> bool {
        matches!(self.purpose, Purpose::Vxlan | Purpose::Size)
    }

    /// The part of `to` that will listen.
    pub fn part(&self) -> Part {
        match self.purpose {
            Purpose::EtcdPeer | Purpose::EtcdClient => part::ETCD,
            Purpose::Balancer | Purpose::Front if self.to.host.balancer => part::HAPROXY,
            Purpose::Api | Purpose::Balancer | Purpose::Front => part::API_SERVER,
            Purpose::Kubelet => part::KUBELET,
            Purpose::Nfs => storage::NFS_SERVER,
            Purpose::Gluster => storage::GLUSTERD,
            Purpose::Vxlan | Purpose::Size => part::NETWORK,
        }
    }

    pub fn served_port(&self, site: &Site) -> u16 {
        if self.part() == part::API_SERVER { site.cluster.api.port } else { self.address.port() }
    }

    pub fn link_mtus(&self) -> [u32; 2] {
        let mtu = |machine: &Machine, address| {
            machine.facts.network.find(address).map_or(1500, |(link, _)| link.mtu)
        };
        [mtu(self.from, self.source), mtu(self.to, *self.address.ip())]
    }

    /// The largest packet that TCP between the two will send, up to a jumbo frame.
    pub fn mtu(&self) -> u32 {
        self.link_mtus().into_iter().fold(9216, u32::min)
    }
}

pub fn paths<'s>(site: &'s Site) -> Vec<Path<'s>> {
    let (api, vxlan_port) = (&site.cluster.api, site.cluster.network.vxlan_port);
    let mut paths = Vec::new();
    let mut add = |purpose, from: &'s Machine, to: &'s Machine, port| {
        let source = if purpose == Purpose::EtcdPeer { from.etcd_address } else { from.address };
        let address = match purpose {
            Purpose::EtcdPeer | Purpose::EtcdClient => to.etcd_address,
            Purpose::Nfs | Purpose::Gluster => to.storage_address(),
            _ => to.address,
        };
        // Storage may have a network of its own, which a caller then uses too.
        let mut own = from.facts.network.interfaces.iter().flat_map(|interface| &interface.addresses);
        let beside =
            own.find(|own| address != to.address && purpose > Purpose::Kubelet && own.contains(&address));
        let source = beside.map_or(source, |own| own.addr());
        paths.push(Path { purpose, from, to, source, address: SocketAddrV4::new(address, port) });
    };
    for member in site.etcd_hosts() {
        site.etcd_hosts().for_each(|peer| add(Purpose::EtcdPeer, peer, member, ETCD_PEER_PORT));
        let clients = site.machines.iter().filter(|machine| machine.host.master || machine.host.etcd);
        clients.for_each(|client| add(Purpose::EtcdClient, client, member, ETCD_CLIENT_PORT));
    }
    for master in site.masters() {
        // Pods reach the API servers by their own addresses, past any balancer.
        let clients =
            site.machines.iter().filter(|machine| machine.host.node.is_some() || machine.host.balancer);
        clients.for_each(|client| add(Purpose::Api, client, master, api.port));
        site.nodes().for_each(|node| add(Purpose::Kubelet, master, node, KUBELET_PORT));
    }
    for server in site.machines.iter().filter(|machine| machine.host.serves_storage()) {
        for client in &site.machines {
            if server.host.nfs && storage::mounts::uses_nfs(site.cluster, client.host) {
                add(Purpose::Nfs, client, server, storage::NFS_PORT);
            }
            if server.host.bricks.is_some() && storage::mounts::uses_gluster(site.cluster, client.host) {
                add(Purpose::Gluster, client, server, storage::GLUSTER_PORT);
            }
        }
    }
    for (one, other) in node_pairs(site) {
        add(Purpose::Vxlan, one, other, vxlan_port);
        add(Purpose::Vxlan, other, one, vxlan_port);
    }
    paths.extend(to_endpoint(site));

    let sized = paths.iter().filter(|path| path.purpose < Purpose::Kubelet).flat_map(|path| {
        let (source, address) = (*path.address.ip(), SocketAddrV4::new(path.source, vxlan_port));
        let there = Path { purpose: Purpose::Size, address: SocketAddrV4::new(source, vxlan_port), ..*path };
        [there, Path { purpose: Purpose::Size, from: path.to, to: path.from, source, address }]
    });
    paths.extend(sized.collect::<Vec<_>>());

    let (usable, mut seen) = (usable(site), BTreeSet::new());
    paths.retain(|path| {
        let ends = [path.from, path.to];
        let between_hosts =
            path.from.host.name != path.to.host.name && !ends.iter().all(|end| is_settled(end));
        (between_hosts || path.purpose == Purpose::Front)
            && ends.iter().all(|end| usable.contains(end.host.name.as_str()))
            && seen.insert((path.is_udp(), path.source, path.address))
    });
    paths
}

/// A host whose address is not its own alone has been refused for that.
fn usable<'s>(site: &'s Site) -> BTreeSet<&'s str> {
    let mut claims: BTreeMap<_, usize> = BTreeMap::new();
    site.machines.iter().for_each(|machine| *claims.entry(machine.address).or_default() += 1);
    let usable = site.machines.iter().filter(|machine| {
        let holds = [machine.address, machine.etcd_address]
            .iter()
            .all(|own| machine.facts.network.find(*own).is_some());
        holds && claims[&machine.address] == 1 && waivers::wants_any(machine.host, waivers::PATHS)
    });
    usable.map(|machine| machine.host.name.as_str()).collect()
}

/// Each node with its next few in its own network, and with one in each of some others.
fn node_pairs<'s>(site: &'s Site) -> Vec<(&'s Machine<'s>, &'s Machine<'s>)> {
    let nodes: Vec<_> = site.nodes().collect();
    if nodes.len() <= ALL_PAIRS {
        return nodes.iter().flat_map(|one| nodes.iter().map(|other| (*one, *other))).collect();
    }
    let mut networks: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for node in nodes {
        networks
            .entry(node.facts.network.find(node.address).map(|(_, network)| network))
            .or_default()
            .push(node);
    }
    let (networks, mut pairs): (Vec<_>, _) = (networks.into_values().collect(), Vec::new());
    for (which, own) in networks.iter().enumerate() {
        for (position, node) in own.iter().enumerate() {
            pairs.extend((1..=NEIGHBOURS).map(|step| (*node, own[(position + step) % own.len()])));
            let others = networks.iter().cycle().skip(which + 1).take(OTHER_NETWORKS.min(networks.len() - 1));
            pairs.extend(others.map(|other| (*node, other[position % other.len()])));
        }
    }
    pairs
}

/// A master is not asked to reach upshift's balancer: it never will.
fn to_endpoint<'s>(site: &'s Site) -> Vec<Path<'s>> {
    let callers: BTreeSet<_> = endpoint::callers(site).iter().map(|machine| &machine.host.name).collect();
    let mut paths = Vec::new();
    for from in site.nodes() {
        for address in endpoint::addresses(site, from)
            .into_iter()
            .flatten()
            .filter(|address| !address.is_loopback())
            .take(8)
        {
            let behind =
                site.balancers().chain(site.masters()).next().filter(|_| callers.contains(&from.host.name));
            let target = match endpoint::holder(site, address).filter(|holder| endpoint::serves(site, holder))
            {
                Some(holder) => is_worker(from).then_some((Purpose::Balancer, holder)),
                None => behind.map(|behind| (Purpose::Front, behind)),
            };
            let address = SocketAddrV4::new(address, site.cluster.api.endpoint_port);
            paths.extend(target.map(|(purpose, to)| Path {
                purpose,
                from,
                to,
                source: from.address,
                address,
            }));
        }
    }
    paths
}
