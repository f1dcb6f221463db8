//! NFS and GlusterFS: their servers, and where the registry is on them.

mod gluster;
pub mod model;
mod nfs;

pub use gluster::devices_in;

use crate::model::Host;
use crate::reader::Reader;
use crate::setting::Setting;
use model::{Remote, Storage};
use upshift_findings::{Finding, id};

pub fn read(reader: &Reader, hosts: &mut [Host]) -> Storage {
    let gluster = gluster::read(reader, hosts);
    let has_other_class = gluster.as_ref().is_some_and(|gluster| gluster.class)
        || reader.shared("openshift_cloudprovider_kind").is_set();
    Storage { nfs: nfs::read(reader, hosts, !has_other_class), gluster }
}

/// `None` if the inventory names no server of that kind that the registry's nodes can mount.
pub fn of_registry(reader: &Reader, hosts: &[Host], storage: &Storage, kind: &str) -> Option<Remote> {
    let remote = match kind {
        "nfs" => nfs::of_registry(reader, hosts),
        "glusterfs" => gluster::of_registry(reader, storage),
        _ => None,
    }?;
    let nodes = hosts.iter().filter(|host| host.node.as_ref().is_some_and(|node| node.registry));
    has_kernels(reader, "The registry's volume", nodes).then_some(remote)
}

/// The lab's light hosts can neither serve nor mount a network filesystem.
fn has_kernels<'h>(reader: &Reader, what: &str, hosts: impl Iterator<Item = &'h Host>) -> bool {
    let light: Vec<_> = hosts.filter(|host| host.light).map(|host| &host.name).collect();
    if !light.is_empty() {
        let message = format!("{what} is left out, since these lab hosts have no kernel of their own");
        let finding = Finding::warning(id::STORAGE_NEEDS_VM, message).on_all(light.iter().copied());
        reader.report(finding.fix("Make them virtual machines with `lab up --vm PATTERN`."));
    }
    light.is_empty()
}

/// Exports, units and mount options each have their own special characters. These are special in none.
fn is_plain_path(path: &str) -> bool {
    path.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/-_.".contains(&byte))
        && !path.split('/').any(|part| part == "..")
}

/// The name of a volume or of one directory.
fn one_word(reader: &Reader, setting: &Setting) -> String {
    let word = setting.text().unwrap_or_default();
    if !is_plain_path(&word) || word.contains('/') || word.starts_with(['-', '.']) {
        let message = format!("{} must be one word of letters, digits, `-`, `_` and `.`", setting.name());
        reader.report(setting.invalid(message).fix("Write it like registry."));
    }
    word
}
