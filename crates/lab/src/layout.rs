//! Decides every name and address of a lab. Pure.

use crate::kind::Kind;
use crate::spec::{HostSpec, Spec, VirtualMachine};
use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};
use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, Ipv4Addr};
use upshift_findings::{Finding, id};

const MAX_HOSTS: usize = 500;
const MAX_DISKS: usize = 16;
const MAX_HOSTNAME: usize = 64;
const RANGE_PREFIX: u8 = 22;
/// Searched in order for the lab's own range.
const RANGE_POOLS: [&str; 4] = ["10.77.0.0/16", "192.168.0.0/16", "172.16.0.0/12", "198.18.0.0/15"];

/// A test host as the lab made it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Host {
    pub name: String,
    pub hostname: String,
    /// Never empty. The first is the source of the host's traffic.
    pub addresses: Vec<Ipv4Net>,
    /// The DNS names that lead to the first address.
    pub dns_names: Vec<String>,
    pub user: String,
    /// The bridge's end of the host's link, as seen on the lab's network.
    pub link: String,
    pub vm: Option<VirtualMachine>,
    #[serde(default)]
    pub like: Kind,
    pub(crate) index: u16,
}

impl Host {
    pub fn address(&self) -> Ipv4Addr {
        self.addresses[0].addr()
    }

    pub(crate) fn mac(&self) -> String {
        let [a, b, c, d] = self.address().octets();
        format!("02:01:{a:02x}:{b:02x}:{c:02x}:{d:02x}")
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Layout {
    /// The bridge's address: router, resolver, registry and apt repository.
    pub gateway: Ipv4Net,
    pub hosts: Vec<Host>,
}

impl Layout {
    pub fn has_vms(&self) -> bool {
        self.hosts.iter().any(|host| host.vm.is_some())
    }

    /// Also returns a warning for each wish that could not be met.
    pub fn of(spec: &Spec) -> Result<(Self, Vec<Finding>), Finding> {
        if !(1..=MAX_HOSTS).contains(&spec.hosts.len()) {
            let message = format!("a lab holds 1 to {MAX_HOSTS} hosts, not {}", spec.hosts.len());
            return Err(Finding::error(id::LAB_HOST_COUNT, message).fix("Check which inventory -i names."));
        }
        let (holders, warnings) = holders(spec);
        let range = lab_range(spec, &holders)?;
        let at = |offset: u32| Ipv4Net::new_assert((range.addr().to_bits() + offset).into(), RANGE_PREFIX);
        let mut hostnames: HashSet<_> =
            spec.hosts.iter().filter(|host| is_hostname(&host.name)).map(|host| host.name.clone()).collect();

        let mut hosts = Vec::new();
        for (wanted, index) in spec.hosts.iter().zip(0u16..) {
            let granted = |address: &Ipv4Addr| {
                let held = holders.get(address) == Some(&wanted.name.as_str());
                held.then(|| subnet(*address, &spec.reserved, &holders))
            };
            let first = wanted.address.as_ref().and_then(granted);
            let mut addresses = vec![first.unwrap_or_else(|| at(10 + u32::from(index)))];
            for address in wanted.further_addresses.iter().filter_map(granted) {
                if !addresses.contains(&address) {
                    addresses.push(address);
                }
            }
            let hostname = hostname(&wanted.name, &mut hostnames);
            let mut dns_names = Vec::new();
            for name in [&hostname, &wanted.name].into_iter().chain(&wanted.aliases) {
                if is_dns_name(name) && !dns_names.contains(name) {
                    dns_names.push(name.clone());
                }
            }
            let (name, user, link) = (wanted.name.clone(), user(wanted)?, format!("lab{index}"));
            let (vm, like) = (vm(wanted)?, wanted.like);
            hosts.push(Host { name, hostname, addresses, dns_names, user, link, vm, like, index });
        }
        Ok((Self { gateway: at(1), hosts }, warnings))
    }
}

type Holders<'a> = HashMap<Ipv4Addr, &'a str>;

/// Gives each address to the first host that asks for it, main addresses first.
fn holders(spec: &Spec) -> (Holders<'_>, Vec<Finding>) {
    let main = spec.hosts.iter().flat_map(|host| host.address.map(|address| (host, address)));
    let further = spec.hosts.iter().flat_map(|host| host.further_addresses.iter().map(move |a| (host, *a)));
    let mut holders = Holders::new();
    let mut warnings = Vec::new();
    for (host, address) in main.chain(further) {
        let [first_octet, ..] = address.octets();
        let problem = if matches!(first_octet, 0 | 127 | 224..) || address.is_link_local() {
            format!("{address} is not an address that a test host can have")
        } else {
            match *holders.entry(address).or_insert(&host.name) {
                holder if holder == host.name => continue,
                holder => format!("{address} is given to several hosts; in the lab, {holder} alone has it"),
            }
        };
        warnings.push(Finding::warning(id::LAB_ADDRESS_NOT_KEPT, problem).on(&host.name));
    }
    (holders, warnings)
}

fn overlap(a: &Ipv4Net, b: &Ipv4Net) -> bool {
    a.contains(&b.network()) || b.contains(&a.network())
}

fn lab_range(spec: &Spec, holders: &Holders) -> Result<Ipv4Net, Finding> {
    RANGE_POOLS
        .iter()
        .flat_map(|pool| pool.parse::<Ipv4Net>())
        .flat_map(|pool| pool.subnets(RANGE_PREFIX))
        .flatten()
        .find(|range| {
            !spec.reserved.iter().any(|reserved| overlap(range, reserved))
                && !holders.keys().any(|address| range.contains(address))
        })
        .ok_or_else(|| {
            Finding::error(id::LAB_NO_FREE_RANGE, "the pod and service ranges leave no addresses for the lab")
                .fix(format!("Leave a /{RANGE_PREFIX} free in one of {}.", RANGE_POOLS.join(", ")))
        })
}

/// A /24, narrowed until it is clear of the reserved ranges and its two ends are nobody's address.
fn subnet(address: Ipv4Addr, reserved: &[Ipv4Net], holders: &Holders) -> Ipv4Net {
    (24..=30)
        .map(|prefix| Ipv4Net::new_assert(address, prefix))
        .find(|net| {
            !reserved.iter().any(|range| overlap(net, range))
                && !holders.contains_key(&net.network())
                && !holders.contains_key(&net.broadcast())
        })
        .unwrap_or(address.into())
}

fn is_dns_name(name: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
            && label.trim_matches('-') == label
    };
    name.len() <= 253 && name.split('.').all(is_label) && name.parse::<IpAddr>().is_err()
}

fn is_hostname(name: &str) -> bool {
    is_dns_name(name) && name.len() <= MAX_HOSTNAME && !name.contains('_')
}

fn hostname(name: &str, taken: &mut HashSet<String>) -> String {
    if is_hostname(name) {
        return name.to_owned();
    }
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let prefix = name.parse::<IpAddr>().is_ok().then_some("ip");
    let mut stem = prefix.into_iter().chain(words).collect::<Vec<_>>().join("-").to_ascii_lowercase();
    stem.truncate(MAX_HOSTNAME - "-500".len() - 1);
    let stem = if stem.is_empty() { "host" } else { stem.trim_end_matches('-') };
    let mut candidate = stem.to_owned();
    for number in 2.. {
        if taken.insert(candidate.clone()) {
            break;
        }
        candidate = format!("{stem}-{number}");
    }
    candidate
}

fn user(host: &HostSpec) -> Result<String, Finding> {
    let user = host.user.as_deref().unwrap_or("root");
    let is_legal = (1..=32).contains(&user.len())
        && user.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && user.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.@-".contains(&byte))
        && user.parse::<u64>().is_err();
    is_legal.then(|| user.to_owned()).ok_or_else(|| {
        Finding::error(id::LAB_BAD_USER, format!("a test host cannot have a user named {user:?}"))
            .on(&host.name)
            .fix("Name a user of up to 32 letters, digits and _.@- for the lab, as with -e ansible_user=admin.")
    })
}

fn vm(host: &HostSpec) -> Result<Option<VirtualMachine>, Finding> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/_.:-".contains(&byte);
    let is_legal = |disk: &String| disk.starts_with("/dev/") && disk.bytes().all(is_plain);
    if host.vm.iter().all(|vm| vm.disks.len() <= MAX_DISKS && vm.disks.iter().all(is_legal)) {
        return Ok(host.vm.clone());
    }
    Err(Finding::error(id::LAB_BAD_DISK, "a virtual machine cannot have these disks")
        .on(&host.name)
        .fix(format!("Name up to {MAX_DISKS} in glusterfs_devices, each like /dev/sdb.")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn host(name: &str, address: &str) -> HostSpec {
        HostSpec { name: name.into(), address: address.parse().ok(), ..HostSpec::default() }
    }

    fn first_addresses(layout: &Layout) -> Vec<String> {
        layout.hosts.iter().map(|host| host.addresses[0].to_string()).collect()
    }

    #[test]
    fn own_addresses_are_kept_in_subnets_that_avoid_the_reserved_ranges() {
        let hosts =
            vec![host("a", "10.0.1.1"), host("b", "10.0.2.5"), host("c", "10.0.3.255"), host("d", "")];
        let reserved = vec!["10.0.2.128/25".parse().unwrap(), "10.64.0.0/12".parse().unwrap()];
        let (layout, warnings) = Layout::of(&Spec { hosts, reserved }).unwrap();
        assert_eq!(
            first_addresses(&layout),
            ["10.0.1.1/24", "10.0.2.5/25", "10.0.3.255/32", "192.168.0.13/22"]
        );
        assert_eq!(warnings, []);
    }

    #[test]
    fn a_shared_or_impossible_address_is_replaced_with_a_warning() {
        let hosts = vec![host("a", "10.0.1.1"), host("b", "10.0.1.1"), host("c", "224.0.0.1")];
        let (layout, warnings) = Layout::of(&Spec { hosts, reserved: vec![] }).unwrap();
        assert_eq!(first_addresses(&layout), ["10.0.1.1/24", "10.77.0.11/22", "10.77.0.12/22"]);
        assert_eq!(warnings.iter().map(|w| w.hosts[0].as_str()).collect::<Vec<_>>(), ["b", "c"]);
    }

    #[test]
    fn illegal_hostnames_are_derived_and_never_take_another_hosts() {
        let names = ["10.0.1.1", "web_1", "web-1", "Master.example.com", "::1", "?"];
        let hosts = names.map(|name| host(name, "")).to_vec();
        let (layout, _) = Layout::of(&Spec { hosts, reserved: vec![] }).unwrap();
        let hostnames: Vec<_> = layout.hosts.iter().map(|host| host.hostname.as_str()).collect();
        assert_eq!(hostnames, ["ip-10-0-1-1", "web-1-2", "web-1", "Master.example.com", "ip-1", "host"]);
        assert_eq!(layout.hosts[1].dns_names, ["web-1-2", "web_1"]);
    }

    #[test]
    fn what_cannot_be_built_is_refused() {
        let refusal = |hosts, reserved| Layout::of(&Spec { hosts, reserved }).unwrap_err().id;
        assert_eq!(refusal(vec![], vec![]), "lab-host-count");
        assert_eq!(refusal(vec![host("a", ""); MAX_HOSTS + 1], vec![]), "lab-host-count");
        assert_eq!(refusal(vec![host("a", "")], vec![Ipv4Net::default()]), "lab-no-free-range");
        assert_eq!(
            refusal(vec![HostSpec { user: Some("-o x".into()), ..host("a", "") }], vec![]),
            "lab-bad-user"
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn every_host_gets_a_legal_name_and_an_address_of_its_own(
            wishes in prop::collection::hash_map(".{0,80}", prop::option::of(0..1200u32), 1..20),
            (reserved_at, prefix) in (0..1200u32, 12..30u8),
        ) {
            let near_lab = |offset| Ipv4Addr::from(Ipv4Addr::new(10, 77, 0, 0).to_bits() + offset);
            let reserved = Ipv4Net::new_assert(near_lab(reserved_at), prefix).trunc();
            let hosts = wishes.iter().map(|(name, at)| HostSpec { address: at.map(near_lab), ..host(name, "") });
            let (layout, _) = Layout::of(&Spec { hosts: hosts.collect(), reserved: vec![reserved] }).unwrap();

            let (mut hostnames, mut addresses) = (HashSet::new(), HashSet::from([layout.gateway.addr()]));
            for host in &layout.hosts {
                prop_assert!(is_hostname(&host.hostname) && hostnames.insert(&host.hostname));
                prop_assert!(addresses.insert(host.address()));
                prop_assert!(!overlap(&host.addresses[0], &reserved) || host.addresses[0].prefix_len() == 32);
            }
        }
    }
}
