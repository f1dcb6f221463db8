//! Which hosts, addresses, names and users an inventory asks of the lab.
//!
//! An inventory that `validate` would refuse still gets a lab: rehearsing the refusal is a use too.

use ipnet::Ipv4Net;
use std::cell::RefCell;
use std::net::{IpAddr, Ipv4Addr};
use upshift_findings::{Finding, Severity, id};
use upshift_inventory::{Host, Inventory, Value};
use upshift_lab::{HostSpec, Kind, Spec, VirtualMachine};

const RANGES: [(&str, &str); 2] =
    [("osm_cluster_network_cidr", "10.128.0.0/14"), ("openshift_portal_net", "172.30.0.0/16")];
/// Each holds an address or a name of the host.
const FURTHER_NAMES: [&str; 6] = [
    "etcd_ip",
    "openshift_public_ip",
    "glusterfs_ip",
    "openshift_hostname",
    "openshift_public_hostname",
    "openshift_kubelet_name_override",
];
const API_NAMES: [&str; 2] =
    ["openshift_master_cluster_hostname", "openshift_master_cluster_public_hostname"];

/// Reads variables leniently, and collects what the operator should hear of.
pub struct Reader<'a> {
    pub inventory: &'a Inventory,
    findings: RefCell<Vec<Finding>>,
}

impl<'a> Reader<'a> {
    pub fn new(inventory: &'a Inventory) -> Self {
        Self { inventory, findings: RefCell::default() }
    }

    pub fn report(&self, finding: Finding) {
        self.findings.borrow_mut().push(finding);
    }

    pub fn into_findings(self) -> Vec<Finding> {
        self.findings.into_inner()
    }

    /// A value that cannot be rendered counts as unset, with a warning.
    pub fn value(&self, host: &Host, name: &str) -> Option<Value> {
        self.inventory.vars(host).render(name).unwrap_or_else(|finding| {
            self.report(Finding { severity: Severity::Warning, ..finding });
            None
        })
    }

    pub fn text(&self, host: &Host, name: &str) -> Option<String> {
        let text = match self.value(host, name)? {
            Value::String(text) => text.trim().to_owned(),
            Value::Number(number) => number.to_string(),
            _ => return None,
        };
        (!text.is_empty()).then_some(text)
    }

    /// A setting of the whole cluster: the masters' value, or else any host's.
    pub fn shared(&self, name: &str) -> Option<String> {
        let mut hosts = self.inventory.hosts_in("masters").into_iter().chain(self.inventory.hosts());
        hosts.find_map(|host| self.text(host, name))
    }

    /// Where Ansible would connect, if not to the host's name. Its older spelling wins.
    pub fn ssh_host(&self, host: &Host) -> Option<String> {
        self.text(host, "ansible_ssh_host").or_else(|| self.text(host, "ansible_host"))
    }
}

pub fn of(reader: &Reader) -> Spec {
    let mut hosts: Vec<_> = reader.inventory.hosts().map(|host| host_spec(reader, host)).collect();
    // keepalived gives a virtual address its holder.
    let shared_address = reader.shared("upshift_api_vip");
    let names = API_NAMES.iter().filter_map(|variable| reader.shared(variable));
    for name in names.filter(|name| Some(name) != shared_address.as_ref()) {
        add_api_name(reader.inventory, &mut hosts, name);
    }
    // A host's own name leads to that host alone.
    let names: Vec<_> = hosts.iter().map(|host| host.name.clone()).collect();
    for host in &mut hosts {
        host.aliases.retain(|alias| !names.iter().any(|name| name.eq_ignore_ascii_case(alias)));
    }
    let range = |&(name, default): &(&str, &str)| {
        reader.shared(name).and_then(|text| text.parse::<Ipv4Net>().ok()).or_else(|| default.parse().ok())
    };
    Spec { hosts, reserved: RANGES.iter().filter_map(range).collect() }
}

fn host_spec(reader: &Reader, host: &Host) -> HostSpec {
    let main = [reader.text(host, "openshift_ip"), reader.ssh_host(host), Some(host.name().to_owned())];
    let address = main.iter().flatten().find_map(|text| address_in(text));
    let further = FURTHER_NAMES.iter().map(|name| reader.text(host, name));
    let all: Vec<_> = main.into_iter().chain(further).flatten().collect();
    let user = reader.text(host, "ansible_ssh_user").or_else(|| reader.text(host, "ansible_user"));
    HostSpec {
        name: host.name().to_owned(),
        address,
        further_addresses: all
            .iter()
            .filter_map(|text| address_in(text))
            .filter(|a| Some(*a) != address)
            .collect(),
        aliases: all
            .into_iter()
            .filter(|text| text.parse::<IpAddr>().is_err() && text != "localhost")
            .collect(),
        user: user.or_else(|| reader.inventory.config().remote_user.clone()),
        vm: None,
        like: Kind::default(),
    }
}

/// The hosts that the pattern of a flag matches, each with its part of `spec`.
fn matching<'a, 's>(
    reader: &Reader<'a>,
    spec: &'s mut Spec,
    flag: &str,
    pattern: &str,
) -> Result<Vec<(&'a Host, &'s mut HostSpec)>, Finding> {
    let chosen = reader.inventory.select(pattern)?;
    if chosen.is_empty() {
        let finding = Finding::error(id::LAB_UNKNOWN_HOST, format!("{flag} {pattern} matches no host"));
        return Err(finding.fix("Name hosts or groups of the inventory, as for --limit."));
    }
    let pair =
        |wanted: &'s mut HostSpec| Some((*chosen.iter().find(|host| host.name() == wanted.name)?, wanted));
    Ok(spec.hosts.iter_mut().filter_map(pair).collect())
}

pub fn make_like(reader: &Reader, spec: &mut Spec, pattern: &str, kind: Kind) -> Result<(), Finding> {
    matching(reader, spec, "--like", pattern)?.into_iter().for_each(|(_, wanted)| wanted.like = kind);
    Ok(())
}

/// Each gets an empty disk for each of its `glusterfs_devices`.
pub fn make_virtual(reader: &Reader, spec: &mut Spec, pattern: &str) -> Result<(), Finding> {
    let masters = reader.inventory.hosts_in("masters");
    for (host, wanted) in matching(reader, spec, "--vm", pattern)? {
        let is_master = masters.iter().any(|master| master.name() == host.name());
        let (cpus, memory_mib) = if is_master { (2, 4096) } else { (1, 2048) };
        let disks = reader.value(host, "glusterfs_devices").map(|value| upshift_cluster::devices_in(&value));
        wanted.vm = Some(VirtualMachine { cpus, memory_mib, disks: disks.unwrap_or_default() });
    }
    Ok(())
}

fn address_in(text: &str) -> Option<Ipv4Addr> {
    text.parse().ok().filter(|address: &Ipv4Addr| !address.is_loopback())
}

/// The API's name leads to the balancers, or else to the masters. An address goes to the first of them,
/// unless a host has it.
fn add_api_name(inventory: &Inventory, hosts: &mut [HostSpec], name: String) {
    let groups = ["lb", "masters"].map(|group| inventory.hosts_in(group));
    let Some(front) = groups.iter().find(|group| !group.is_empty()) else { return };
    if let Some(address) = address_in(&name) {
        let holds =
            |host: &HostSpec| host.address == Some(address) || host.further_addresses.contains(&address);
        if !hosts.iter().any(holds) {
            let first = hosts.iter_mut().filter(|host| host.name == front[0].name());
            first.for_each(|host| host.further_addresses.push(address));
        }
        return;
    }
    for host in hosts {
        host.aliases.retain(|alias| !alias.eq_ignore_ascii_case(&name));
        if front.iter().any(|member| member.name() == host.name) {
            host.aliases.push(name.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use upshift_inventory::Options;

    /// One line for each host: its main address, further addresses, aliases and user.
    fn summary(ini: &str) -> Vec<String> {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("hosts");
        std::fs::write(&path, ini).unwrap();
        let options = Options { sources: vec![path.display().to_string()], ..Options::default() };
        let inventory = Inventory::load(&options).unwrap();
        let line = |host: HostSpec| {
            format!(
                "{:?} {:?} [{}] {:?}",
                host.address,
                host.further_addresses,
                host.aliases.join(" "),
                host.user
            )
        };
        of(&Reader::new(&inventory)).hosts.into_iter().map(line).collect()
    }

    #[test]
    fn the_node_address_comes_first_and_loopback_is_ignored() {
        let ini = "10.0.0.1 openshift_ip=10.0.1.1 etcd_ip=10.0.2.1 ansible_ssh_user=centos\n\
                   b ansible_host=127.0.0.1 openshift_public_ip=192.0.2.1 openshift_hostname=b.internal\n";
        assert_eq!(
            summary(ini),
            [
                r#"Some(10.0.1.1) [10.0.0.1, 10.0.2.1] [] Some("centos")"#,
                "None [192.0.2.1] [b.internal] None"
            ]
        );
    }

    #[test]
    fn the_api_is_at_the_balancers_or_else_the_masters() {
        let masters = "[masters]\nm[1:2]\n[all:vars]\nopenshift_master_cluster_hostname=api\n\
                       openshift_master_cluster_public_hostname=192.0.2.9\n";
        assert_eq!(summary(masters), ["None [192.0.2.9] [api] None", "None [] [api] None"]);
        let balanced = summary(&format!("{masters}[lb]\nlb\n"));
        assert_eq!(balanced, ["None [] [] None", "None [] [] None", "None [192.0.2.9] [api] None"]);
        let named_after_a_host = summary(&masters.replace("=api", "=m2"));
        assert_eq!(named_after_a_host, ["None [192.0.2.9] [] None", "None [] [] None"]);
    }
}
