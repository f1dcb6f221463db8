//! Unprivileged test hosts, with real systemd and sshd, on a closed network.
//!
//! A [`Spec`] says which hosts are wanted, and [`Lab::up`] boots them. Three rules keep the machine safe:
//! a host's root is an unused id, hosts get no cgroup controllers, and the network has no way out.
//! Every process of a lab lives in the lab's cgroup and every mount in those processes' namespaces, so
//! killing that cgroup ends a lab in whatever state it is.

// A finding is made only on the way out.
#![allow(clippy::result_large_err)]

mod cgroup;
mod error;
mod front;
mod host;
mod image;
mod kind;
mod lab;
mod layout;
mod machine;
mod network;
mod place;
mod process;
mod record;
mod services;
mod spec;
mod vm;

pub use error::Error;
pub use kind::Kind;
pub use lab::{Lab, Setup};
pub use layout::Host;
pub use machine::check_machine;
pub use services::{Images, REGISTRY};
pub use spec::{HostSpec, Spec, VirtualMachine};

/// What root inside a host is outside it. A host has [`ID_COUNT`] ids from here.
const ROOT_ID: u32 = 1_000_000;
const ID_COUNT: u32 = 65_536;
/// Runs the resolver, the registry and the apt repository.
const SERVICE_ID: u32 = ROOT_ID + ID_COUNT;
/// The first of the ids that own hosts' namespaces.
const FIRST_OWNER_ID: u32 = SERVICE_ID + 1;
