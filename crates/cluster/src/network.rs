//! The pod and Service ranges, and whether they can hold the cluster.

use crate::model::Network;
use crate::reader::Reader;
use crate::setting::Setting;
use crate::syntax;
use ipnet::Ipv4Net;
use std::net::Ipv4Addr;
use upshift_findings::id;

/// The API server's allocator takes nothing larger; DNS takes the tenth address.
const SERVICE_PREFIXES: std::ops::RangeInclusive<u8> = 12..=28;
/// The controller manager splits the pod range into at most 2^16 shares.
const MOST_SHARE_BITS: u8 = 16;
const RESERVED: [Ipv4Net; 4] = [
    Ipv4Net::new_assert(Ipv4Addr::UNSPECIFIED, 8),
    Ipv4Net::new_assert(Ipv4Addr::new(127, 0, 0, 0), 8),
    Ipv4Net::new_assert(Ipv4Addr::new(169, 254, 0, 0), 16),
    Ipv4Net::new_assert(Ipv4Addr::new(224, 0, 0, 0), 4),
];

pub fn read(reader: &Reader) -> Network {
    let pod_setting = reader.shared("osm_cluster_network_cidr");
    let service_setting = reader.shared("openshift_portal_net");
    let bits_setting = reader.shared("osm_host_subnet_length");
    let (pods, services) = (range(reader, &pod_setting), range(reader, &service_setting));
    let node_prefix = 32 - bits_setting.parsed::<u8>().unwrap_or_default();

    if overlap(pods, services) && !pod_setting.faulty && !service_setting.faulty {
        let (pods, services) = (pod_setting.show(pods), service_setting.show(services));
        let blamed = if service_setting.is_set() { &service_setting } else { &pod_setting };
        reader.report(
            (blamed.error(
                id::NETWORK_OVERLAP,
                format!("The pod range {pods} overlaps the Service range {services}"),
            ))
            .fix("Change osm_cluster_network_cidr or openshift_portal_net."),
        );
    }
    if !SERVICE_PREFIXES.contains(&services.prefix_len()) {
        reader.report(
            (service_setting.error(id::NETWORK_SIZE, "The Service range must be from a /12 to a /28"))
                .fix("Use a range such as 172.30.0.0/16."),
        );
    }
    if !pod_setting.faulty && !bits_setting.faulty {
        let nodes = reader.members.iter().filter(|member| member.node).count() as u64;
        let share_bits = node_prefix.checked_sub(pods.prefix_len());
        let shares = share_bits.map_or(0, |bits| 1u64 << bits);
        let blamed = if pod_setting.is_set() { &pod_setting } else { &bits_setting };
        let holds =
            format!("The pod range {} holds {shares} node subnets of /{node_prefix}", pod_setting.show(pods));
        if shares < nodes {
            reader.report(
                (blamed.error(id::NETWORK_SIZE, format!("{holds}, and the cluster has {nodes} nodes")))
                    .fix("Widen osm_cluster_network_cidr, or lower osm_host_subnet_length, which counts host bits."),
            );
        } else if share_bits > Some(MOST_SHARE_BITS) {
            reader.report(
                (blamed.error(id::NETWORK_SIZE, format!("{holds}, and Kubernetes manages at most 65536")))
                    .fix("Narrow osm_cluster_network_cidr, or raise osm_host_subnet_length."),
            );
        }
    }

    Network {
        pods,
        services,
        node_prefix,
        mtu: reader.shared("openshift_node_sdn_mtu").parsed(),
        vxlan_port: reader.shared("openshift_node_vxlan_port").parsed().unwrap_or_default(),
        node_ports: reader
            .shared("openshift_node_port_range")
            .text()
            .and_then(|text| syntax::port_range(&text)),
        dns_domain: reader.shared("openshift_dns_domain").text().unwrap_or_default(),
    }
}

pub fn overlap(one: Ipv4Net, other: Ipv4Net) -> bool {
    one.contains(&other) || other.contains(&one)
}

fn range(reader: &Reader, setting: &Setting) -> Ipv4Net {
    let written: Ipv4Net = setting.parsed().unwrap_or_default();
    let range = written.trunc();
    if range != written {
        let shown = setting.show(range);
        reader.report(
            (setting.warning(
                id::NETWORK_ROUNDED,
                format!("{} does not start at its range's first address", setting.name()),
            ))
            .fix(format!("It is read as {shown}; write that if you mean it.")),
        );
    }
    if let Some(reserved) = RESERVED.into_iter().find(|reserved| overlap(*reserved, range)) {
        reader.report(
            (setting.error(
                id::NETWORK_OVERLAP,
                format!("{} overlaps the reserved range {reserved}", setting.name()),
            ))
            .fix("Use a private range that your site does not route."),
        );
    }
    range
}
