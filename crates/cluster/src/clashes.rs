//! What is wrong only in combination: ports on one host, and names and addresses across hosts.

use crate::members::Member;
use crate::model::{Cluster, Host};
use crate::reader::Reader;
use serde_json::Value;
use std::collections::HashMap;
use upshift_findings::{Finding, id};

pub fn find(reader: &Reader, cluster: &Cluster) {
    let mut owners = HashMap::new();
    for (member, host) in reader.members.iter().zip(&cluster.hosts) {
        ports(reader, cluster, host);
        addresses(reader, cluster, member, host);
        kubelet(reader, cluster, member, host);
        let claims = [
            (id::DUPLICATE_NAME, "openshift_kubelet_name_override", host.name_override.clone()),
            (id::DUPLICATE_ADDRESS, "openshift_ip", host.address.map(|address| address.to_string())),
            (id::DUPLICATE_ADDRESS, "etcd_ip", host.etcd_address.map(|address| address.to_string())),
        ];
        for (id, name, value) in claims {
            let Some(value) = value else { continue };
            let owner = *owners.entry((id, value.clone())).or_insert(member.name);
            if owner != member.name {
                let setting = reader.of(member, name);
                reader.report(
                    (setting.error(
                        id,
                        format!("{} gives {} to more than one host", setting.name(), setting.show(value)),
                    ))
                    .on_all([owner, member.name])
                    .fix("Give each host its own, on that host's line."),
                );
            }
        }
    }
}

/// A TCP port, what listens on it, and the variable that moves it.
type Listener = (u16, &'static str, Option<&'static str>);

fn listeners(cluster: &Cluster, host: &Host) -> Vec<Listener> {
    let node = host.node.is_some();
    let all = [
        (node, 10248, "the kubelet's health check ([nodes])", None),
        (node, 10249, "kube-proxy's metrics ([nodes])", None),
        (node, 10250, "the kubelet ([nodes])", None),
        (node, 10256, "kube-proxy's health check ([nodes])", None),
        (host.etcd, 2379, "etcd's clients ([etcd])", None),
        (host.etcd, 2380, "etcd's peers ([etcd])", None),
        (host.etcd, 2381, "etcd's metrics ([etcd])", None),
        (host.master, 10257, "the controller manager ([masters])", None),
        (host.master, 10259, "the scheduler ([masters])", None),
        (host.master, cluster.api.port, "the API server ([masters])", Some("openshift_master_api_port")),
        (host.balancer, cluster.api.endpoint_port, "HAProxy ([lb])", Some("upshift_balancer_port")),
    ];
    all.into_iter()
        .filter(|(runs, ..)| *runs)
        .map(|(_, port, what, variable)| (port, what, variable))
        .collect()
}

fn ports(reader: &Reader, cluster: &Cluster, host: &Host) {
    let listeners = listeners(cluster, host);
    for (index, &(port, what, variable)) in listeners.iter().enumerate() {
        // The movable listeners come last, so the later of a pair has a variable.
        if let (Some((_, other, _)), Some(variable)) =
            (listeners[..index].iter().find(|l| l.0 == port), variable)
        {
            let source = reader.sources.borrow().get(variable).cloned();
            reader.report(
                Finding::error(id::PORT_CLASH, format!("Port {port} is needed by both {other} and {what}"))
                    .on(&host.name)
                    .at(source.unwrap_or_else(|| host.source.clone()))
                    .fix(format!("Set {variable} to a free port, or give the two roles separate hosts.")),
            );
        }
    }
    if let Some(range) = cluster.network.node_ports.as_ref().filter(|_| host.node.is_some())
        && let Some((port, what, _)) = listeners.iter().find(|(port, ..)| range.contains(port))
    {
        let source = reader.sources.borrow().get("openshift_node_port_range").cloned();
        reader.report(
            Finding::warning(
                id::NODE_PORTS_OVERLAP,
                format!("A NodePort Service could take port {port} from {what}"),
            )
            .on(&host.name)
            .at(source)
            .fix("Keep openshift_node_port_range clear of it, as 30000-32767 is."),
        );
    }
}

fn addresses(reader: &Reader, cluster: &Cluster, member: &Member, host: &Host) {
    let ranges = [
        ("osm_cluster_network_cidr", cluster.network.pods),
        ("openshift_portal_net", cluster.network.services),
    ];
    for (name, address) in [("openshift_ip", host.address), ("etcd_ip", host.etcd_address)] {
        let Some(address) = address else { continue };
        if address.is_loopback() {
            reader.report(
                (reader
                    .of(member, name)
                    .invalid(format!("{name} is a loopback address, which pods and peers cannot reach")))
                .fix("Give the host's address on the network, or remove the line."),
            );
        }
        for (variable, _) in ranges.iter().filter(|(_, range)| range.contains(&address)) {
            let range = reader.of(member, variable);
            reader.report(
                (range.error(
                    id::NETWORK_OVERLAP,
                    format!("The range of {variable} holds hosts' own addresses"),
                ))
                .text(range.quoted())
                .on(member.name)
                .evidence([format!("{}: {}", member.name, reader.of(member, name).quoted())])
                .fix(format!("Set {variable} to a range that your site does not use.")),
            );
        }
    }
}

/// Settings that are each valid, but with which a kubelet does not start or cannot keep its word.
fn kubelet(reader: &Reader, cluster: &Cluster, member: &Member, host: &Host) {
    let Some(config) =
        host.node.as_ref().map(|node| &node.kubelet_config).filter(|config| !config.is_empty())
    else {
        return;
    };
    let own = reader.of(member, "openshift_node_kubelet_args");
    let setting = if own.is_set() { own } else { reader.of(member, "openshift_node_groups") };
    let report = |finding: Finding, fix: &str| reader.report(finding.on(member.name).fix(fix));
    let number = |field: &str, default| config.get(field).and_then(Value::as_u64).unwrap_or(default);

    if number("imageGCLowThresholdPercent", 80) >= number("imageGCHighThresholdPercent", 85) {
        let message =
            "image-gc-low-threshold (80 unless set) must be below image-gc-high-threshold (85 unless set)";
        report(setting.invalid(message), "Set both, with the low one lower.");
    }
    let mut soft =
        config.get("evictionSoft").and_then(Value::as_object).into_iter().flat_map(|signals| signals.keys());
    if soft
        .any(|signal| config.get("evictionSoftGracePeriod").and_then(|periods| periods.get(signal)).is_none())
    {
        report(
            setting.invalid("Each eviction-soft signal needs a grace period"),
            "Add it to eviction-soft-grace-period.",
        );
    }
    // A subnet loses its first and last addresses, and one to the bridge.
    let room = (1u64 << (32 - cluster.network.node_prefix)).saturating_sub(3);
    if number("maxPods", 0) > room {
        let message = format!("max-pods is more than the {room} addresses that a node has for pods");
        report(
            setting.warning(id::PODS_EXCEED_SUBNET, message),
            "Lower max-pods, or raise osm_host_subnet_length.",
        );
    }
}
