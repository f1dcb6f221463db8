use crate::UnitState;
use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr};

/// What a survey is to look at, beyond what it always reports.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Questions {
    pub names: Vec<String>,
    pub disks: Vec<String>,
    /// On an NFS server: the directory that holds the claims.
    pub claims: Option<String>,
    pub devices: Vec<String>,
    pub paths: Vec<String>,
    pub programs: Vec<String>,
    pub units: Vec<String>,
    pub modules: Vec<String>,
    pub sysctls: Vec<String>,
}

/// A host as it is. It holds no secret.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Facts {
    pub system: System,
    pub network: Network,
    pub installed: Installed,
    pub storage: crate::storage::StorageFacts,
    /// The filesystem that holds, or would hold, each path asked about.
    pub disks: BTreeMap<String, Disk>,
    /// Those of the paths asked about that exist, each with the first names in it if it is a directory.
    pub paths: BTreeMap<String, Vec<String>>,
    /// Those of the programs asked about that exist.
    pub programs: BTreeSet<String>,
    /// Those of the units asked about that are installed.
    pub units: BTreeMap<String, UnitState>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct System {
    pub hostname: String,
    /// `/etc/hostname`: the name after a reboot.
    pub static_hostname: String,
    /// `/etc/os-release`.
    pub os: BTreeMap<String, String>,
    pub kernel: String,
    /// As `uname -m` says it.
    pub arch: String,
    pub glibc: Option<String>,
    pub systemd: bool,
    pub lab_host: bool,
    pub machine_id: String,
    pub product_uuid: Option<String>,
    pub cpus: u32,
    pub memory_bytes: u64,
    /// Swap devices in use.
    pub swaps: Vec<String>,
    /// The controllers of a unified cgroup tree; `None` under cgroup v1.
    pub cgroup_controllers: Option<Vec<String>>,
    /// Modules asked about that are neither in the kernel nor loadable.
    pub missing_modules: Vec<String>,
    /// The running values of the sysctls asked about.
    pub sysctls: BTreeMap<String, String>,
    /// The setting of each that wins at boot.
    pub boot_sysctls: BTreeMap<String, BootSetting>,
    /// `enforcing` or `permissive`; `None` where SELinux is off.
    pub selinux: Option<String>,
    /// AppArmor keeps `unconfined` stacked on the profile that a process changes to.
    pub apparmor_stacks: bool,
    pub fips: bool,
    /// The directories in which fapolicyd's rules let anything run.
    pub fapolicyd_allows: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct BootSetting {
    pub file: String,
    pub value: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Disk {
    pub mount_point: String,
    pub device: String,
    pub filesystem: String,
    pub options: Vec<String>,
    pub total_bytes: u64,
    pub free_bytes: u64,
    /// `None` where the filesystem has no fixed number.
    pub free_inodes: Option<u64>,
    /// Neither `/etc/fstab` nor a mount unit names it.
    pub mounted_by_hand: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Network {
    /// Those with an IPv4 address, loopback aside.
    pub interfaces: Vec<Interface>,
    pub routes: Vec<Route>,
    /// A device has a driver that loses tunnelled packets whose checksums are left to it.
    pub mangles_offloaded_checksums: bool,
    /// The address that the default route uses.
    pub default_address: Option<Ipv4Addr>,
    pub listeners: Vec<Listener>,
    /// `/etc/resolv.conf` first, then the files in which local resolvers keep their upstream servers.
    pub resolvers: Vec<Resolver>,
    /// Each name asked about, with no address if it does not resolve.
    pub resolved: BTreeMap<String, Vec<IpAddr>>,
    /// A rule or policy that is not the cluster's own drops or rejects incoming packets.
    pub filters_input: bool,
    /// upshift's rules are loaded in the kernel, in the site's chains too.
    pub rules_loaded: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Interface {
    pub name: String,
    pub mac: String,
    pub mtu: u32,
    pub addresses: Vec<Ipv4Net>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Route {
    pub destination: Ipv4Net,
    pub interface: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Listener {
    pub udp: bool,
    pub address: IpAddr,
    pub port: u16,
    /// The process's name, cut to 15 bytes by the kernel, and its id. `None` for the kernel's own sockets.
    pub process: Option<(String, u32)>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Resolver {
    pub path: String,
    pub servers: Vec<IpAddr>,
}

/// What upshift has put on the host.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Installed {
    /// The text of [`crate::paths::RECORD`].
    pub record: Option<String>,
    /// The files that upshift wrote and that still exist.
    pub files: BTreeMap<String, FileState>,
    /// The PEM of those among them that end in `.crt`, and of the kubelet's certificates.
    pub certificates: BTreeMap<String, String>,
    /// The fingerprint with which each step last finished.
    pub stamps: BTreeMap<String, String>,
    /// The manifest digest of each image that containerd holds.
    pub images: BTreeMap<String, String>,
    pub snapshots: Vec<crate::snapshot::Stored>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct FileState {
    pub sha256: String,
    pub mode: u32,
    /// Unchanged since a step that wrote it ran to its end.
    pub as_written: bool,
    /// Where the host has renewed a certificate by itself: the digest of the one that a run gave it.
    pub renews: Option<String>,
}

impl Network {
    /// The interface that holds `address`, and its network.
    pub fn find(&self, address: Ipv4Addr) -> Option<(&Interface, Ipv4Net)> {
        self.interfaces.iter().find_map(|interface| {
            let own = interface.addresses.iter().find(|own| own.addr() == address)?;
            Some((interface, own.trunc()))
        })
    }
}
