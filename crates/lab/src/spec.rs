//! What a lab is asked for.

use crate::kind::Kind;
use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};
use std::net::Ipv4Addr;

/// The hosts that a lab is to hold.
#[derive(Debug, Clone, Default)]
pub struct Spec {
    pub hosts: Vec<HostSpec>,
    /// Ranges that the hosts' networks must stay out of, such as a cluster's pod and service ranges.
    pub reserved: Vec<Ipv4Net>,
}

#[derive(Debug, Clone, Default)]
pub struct HostSpec {
    /// Also the hostname, if it is a legal one.
    pub name: String,
    /// The source of the host's traffic. Without one, the lab picks an address.
    pub address: Option<Ipv4Addr>,
    pub further_addresses: Vec<Ipv4Addr>,
    /// Further DNS names. A name given to several hosts resolves to them all.
    pub aliases: Vec<String>,
    /// A login with passwordless sudo. Root can log in too.
    pub user: Option<String>,
    /// `None` for a light host, which shares this machine's kernel.
    pub vm: Option<VirtualMachine>,
    pub like: Kind,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct VirtualMachine {
    pub cpus: u8,
    pub memory_mib: u32,
    /// The paths under `/dev` at which it has empty disks.
    pub disks: Vec<String>,
}
