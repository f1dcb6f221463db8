//! What must differ from host to host.

use super::listed;
use crate::live::{Live, ready_node};
use crate::site::{Machine, Site};
use serde_json::json;
use std::collections::{BTreeMap, BTreeSet};
use upshift_findings::{Finding, id};
use upshift_protocol::contains;

const RENAME: &str = "give it another host name, or set openshift_kubelet_name_override for it";

pub fn judge(site: &Site, live: &Live) -> Vec<Finding> {
    let is_named = |machine: &Machine| machine.host.node.is_some() || machine.host.etcd;
    let named = || site.machines.iter().filter(|machine| is_named(machine));
    let mut findings: Vec<_> = named().filter_map(invalid_name).collect();

    let addresses = |machine: &Machine| {
        let both = [machine.address, machine.etcd_address].into_iter();
        both.filter(|address| !address.is_unspecified()).map(|address| address.to_string()).collect()
    };
    let same_address = shared(site, addresses);
    for (address, machines) in &same_address {
        let finding = Finding::error(
            id::ADDRESS_DUPLICATE,
            format!("{} would each use the address {address}", names(machines)),
        );
        let why = |machine: &&Machine| {
            format!(
                "{}: {}; it has {}",
                machine.host.name,
                machine.address_reason,
                listed(super::routing::addresses(machine))
            )
        };
        findings.push(
            on(finding, machines)
                .evidence(machines.iter().map(why))
                .fix("if they are one machine, list it once; else set openshift_ip for each to an address that the others can reach"),
        );
    }
    for (name, machines) in
        shared(site, |machine| is_named(machine).then(|| machine.name.clone()).into_iter().collect())
    {
        let with_address =
            machines.iter().map(|machine| format!("{} ({})", machine.host.name, machine.address));
        let message = format!("{} would share the node name {name}", listed(with_address));
        findings.push(
            on(Finding::error(id::NODE_NAME_DUPLICATE, message), &machines)
                .fix(format!("for all but one, {RENAME}")),
        );
    }
    findings.extend(site.nodes().filter_map(|machine| name_of_another(site, live, machine)));
    if same_address.is_empty() {
        findings.extend(clones(site));
    }
    findings
}

/// Each value that several hosts have, with those hosts.
fn shared<'s>(
    site: &'s Site,
    values: impl Fn(&Machine) -> BTreeSet<String>,
) -> BTreeMap<String, Vec<&'s Machine<'s>>> {
    let mut holders: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for machine in &site.machines {
        values(machine).into_iter().for_each(|value| holders.entry(value).or_default().push(machine));
    }
    holders.retain(|value, machines| !value.is_empty() && machines.len() > 1);
    holders
}

fn names(machines: &[&Machine]) -> String {
    listed(machines.iter().map(|machine| &machine.host.name))
}

fn on(finding: Finding, machines: &[&Machine]) -> Finding {
    finding.on_all(machines.iter().map(|machine| &machine.host.name))
}

/// The kubelet also puts the name in a label, whose value may have 63 characters.
fn invalid_name(machine: &Machine) -> Option<Finding> {
    let is_label = |label: &str| {
        let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        !label.is_empty() && label.chars().all(is_allowed) && label.trim_matches('-') == label
    };
    let valid = machine.name.len() <= 63 && machine.name.split('.').all(is_label);
    (machine.host.node.is_some() && !valid).then(|| {
        let message = format!(
            "{:?} cannot be a node's name: that takes up to 63 letters, digits, dashes and dots",
            machine.name
        );
        Finding::error(id::NODE_NAME_INVALID, message).on(&machine.host.name).fix(RENAME)
    })
}

/// A node that this run did not survey may have the name. One that is down may be the host's former self.
fn name_of_another(site: &Site, live: &Live, machine: &Machine) -> Option<Finding> {
    let node = live.nodes.get(&machine.name).filter(|_| !machine.has_joined())?;
    let mut addresses = node["status"]["addresses"].as_array()?.iter();
    let address = addresses.find(|address| address["type"] == "InternalIP")?["address"].as_str()?;
    let surveyed = site.nodes().any(|other| other.name == machine.name && json!(other.address) == address);
    let finding = if contains(node, &ready_node()) { Finding::error } else { Finding::warning };
    (!surveyed).then(|| {
        let message = format!(
            "the cluster already has a node {}, at {address}, and this host is at {}",
            machine.name, machine.address
        );
        let fix = format!("{RENAME}; if it replaces that node, `kubectl delete node {}` first", machine.name);
        finding(id::NODE_NAME_DUPLICATE, message).on(&machine.host.name).fix(fix)
    })
}

fn clones(site: &Site) -> Vec<Finding> {
    let mac_in_network = |machine: &Machine| {
        let found = machine.facts.network.find(machine.address);
        // A tunnel has no hardware address, and some clouds give every host the same one on a link of its own.
        let found = found.filter(|(interface, network)| {
            interface.mac.len() == 17 && interface.mac != "00:00:00:00:00:00" && network.prefix_len() < 31
        });
        found.map(|(interface, network)| format!("{} in {network}", interface.mac)).into_iter().collect()
    };
    let mut findings = Vec::new();
    for (mac, machines) in shared(site, mac_in_network) {
        let message = format!("{} share the hardware address {mac}", names(&machines));
        findings.push(
            on(Finding::error(id::MAC_DUPLICATE, message), &machines)
                .fix("give each clone's network card an address of its own"),
        );
    }
    for (id, machines) in shared(site, |machine| [machine.facts.system.machine_id.clone()].into()) {
        let message = format!(
            "{} share the /etc/machine-id {id}, from which DHCP leases and hardware addresses may be derived",
            names(&machines)
        );
        let fix =
            "on each clone: rm -f /etc/machine-id /var/lib/dbus/machine-id; systemd-machine-id-setup; reboot";
        findings.push(on(Finding::warning(id::MACHINE_ID_DUPLICATE, message), &machines).fix(fix));
    }
    // Lab hosts all see the machine's firmware.
    let uuid = |machine: &Machine| {
        machine.facts.system.product_uuid.iter().filter(|_| !machine.host.light).cloned().collect()
    };
    for (uuid, machines) in shared(site, uuid) {
        let message = format!(
            "{} share the product UUID {uuid}, by which storage drivers tell nodes apart",
            names(&machines)
        );
        findings.push(
            on(Finding::warning(id::MACHINE_ID_DUPLICATE, message), &machines)
                .fix("give each clone its own in the hypervisor"),
        );
    }
    findings
}
