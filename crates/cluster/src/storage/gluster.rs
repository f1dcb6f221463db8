//! GlusterFS on the hosts of `[glusterfs]`, or someone else's.

use super::model::{Bricks, GLUSTER_LABEL, Gluster, Remote, Storage};
use super::{has_kernels, is_plain_path, one_word};
use crate::kind::Kind;
use crate::members::Member;
use crate::model::Host;
use crate::reader::Reader;
use crate::syntax;
use serde_json::Value;
use std::collections::BTreeSet;
use upshift_findings::{Finding, id};

/// The paths in a value of `glusterfs_devices`.
pub fn devices_in(value: &Value) -> Vec<String> {
    Kind::List.parse(value).and_then(|list| syntax::list(&list)).unwrap_or_default()
}

pub fn read(reader: &Reader, hosts: &mut [Host]) -> Option<Gluster> {
    let volume = match external(reader, "upshift_glusterfs_servers", "upshift_glusterfs_volume") {
        Some(volume) if hosts.iter().any(|host| host.node.is_some() && !host.light) => volume,
        Some(_) => {
            has_kernels(reader, "GlusterFS", hosts.iter().filter(|host| host.node.is_some()));
            return None;
        }
        None => own(reader, hosts)?,
    };
    for node in hosts.iter_mut().filter(|host| !host.light).flat_map(|host| &mut host.node) {
        node.labels.insert(GLUSTER_LABEL.0.to_owned(), GLUSTER_LABEL.1.to_owned());
    }
    let switch = |name: &str| reader.shared(&format!("openshift_storage_glusterfs_{name}")).is_true();
    Some(Gluster {
        volume,
        wipe: switch("wipe"),
        class: switch("storageclass"),
        default_class: switch("storageclass_default"),
    })
}

pub fn of_registry(reader: &Reader, storage: &Storage) -> Option<Remote> {
    let [servers, volume] =
        ["ips", "path"].map(|end| format!("openshift_hosted_registry_storage_glusterfs_{end}"));
    external(reader, &servers, &volume).or_else(|| Some(storage.gluster.as_ref()?.volume.clone()))
}

fn external(reader: &Reader, servers: &str, volume: &str) -> Option<Remote> {
    let servers = reader.shared(servers).list();
    (!servers.is_empty())
        .then(|| Remote::Gluster { servers, volume: one_word(reader, &reader.shared(volume)) })
}

fn own(reader: &Reader, hosts: &mut [Host]) -> Option<Remote> {
    let listed = reader.members.iter().zip(hosts).filter(|(member, _)| member.gluster);
    let (servers, idle): (Vec<_>, Vec<_>) = listed
        .map(|(member, host)| (bricks(reader, member), host))
        .partition(|(bricks, _)| !bricks.devices.is_empty());
    if !idle.is_empty() {
        let finding =
            Finding::warning(id::GLUSTER_NO_DEVICES, "These hosts name no disk, so they serve no GlusterFS");
        let finding = finding.on_all(idle.iter().map(|(_, host)| &host.name)).at(idle[0].1.source.clone());
        reader.report(finding.fix("Give each its empty disks, as glusterfs_devices='[\"/dev/sdb\"]'."));
    }
    let (_, first) = servers.first()?;
    if servers.len() < 3 {
        let message =
            format!("GlusterFS keeps three copies on three hosts, and the inventory has {}", servers.len());
        let finding = Finding::error(id::GLUSTER_TOO_FEW, message).at(first.source.clone());
        let finding = finding.on_all(servers.iter().map(|(_, host)| &host.name));
        reader.report(finding.fix("List at least three hosts with glusterfs_devices, or use [nfs] for one."));
    }
    if !has_kernels(reader, "GlusterFS", servers.iter().map(|(_, host)| &**host)) {
        return None;
    }
    servers.into_iter().for_each(|(bricks, host)| host.bricks = Some(bricks));
    Some(Remote::OwnGluster)
}

fn bricks(reader: &Reader, member: &Member) -> Bricks {
    let setting = reader.of(member, "glusterfs_devices");
    let devices = setting.list();
    // The names under /dev/disk/by-path have colons.
    let is_device = |path: &String| path.starts_with("/dev/") && is_plain_path(&path.replace(':', "-"));
    if !devices.iter().all(is_device) || BTreeSet::from_iter(&devices).len() < devices.len() {
        let finding = setting.invalid("glusterfs_devices must be a list of different paths under /dev");
        reader.report(finding.fix("Write it like '[\"/dev/sdb\", \"/dev/sdc\"]'."));
    }
    Bricks {
        devices,
        address: reader.of(member, "glusterfs_ip").parsed(),
        zone: reader.of(member, "glusterfs_zone").text().unwrap_or_default(),
    }
}
