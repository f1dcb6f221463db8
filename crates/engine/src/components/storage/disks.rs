//! Which of a GlusterFS server's disks are the cluster's already, which may be formatted, and which may not.

use crate::driver::View;
use crate::site::Machine;
use upshift_findings::{Finding, id};
use upshift_protocol::storage::{Device, LABEL_PREFIX};

/// The least that XFS takes.
const SMALLEST_BYTES: u64 = 300 << 20;

/// XFS has room for 12 characters.
pub fn label(cluster_id: &str) -> String {
    format!("{LABEL_PREFIX}{cluster_id:.9}")
}

/// They are known by their label, since the kernel may give a disk another name at any boot.
pub fn own<'m>(view: View, machine: &Machine<'m>) -> Vec<&'m Device> {
    let label = view.cluster_id().map(label);
    machine.facts.storage.labelled.iter().filter(|device| Some(&device.label) == label.as_ref()).collect()
}

/// The listed disks that are to be formatted, or why none may be.
pub fn new<'m>(view: View, machine: &Machine<'m>) -> Result<Vec<(&'m str, &'m Device)>, Vec<Finding>> {
    let listed = machine.host.bricks.as_ref().map_or(&[][..], |bricks| &bricks.devices);
    let (own, found) = (own(view, machine), &machine.facts.storage.devices);
    if own.len() >= listed.len() {
        return Ok(Vec::new());
    }
    let wipe = view.cluster.storage.gluster.as_ref().is_some_and(|gluster| gluster.wipe);
    let (mut new, mut refusals): (Vec<(&str, &Device)>, _) = (Vec::new(), Vec::new());
    let unusable = |message: String| {
        Finding::error(id::DEVICE_UNUSABLE, message)
            .fix("name an empty disk that is attached; `lsblk` on the host lists them")
    };
    for path in listed {
        let Some(device) = found.get(path) else {
            refusals.push(unusable(format!("the host has no block device {path}")));
            continue;
        };
        if own.iter().any(|own| own.uuid == device.uuid) {
            continue;
        } else if let Some((other, _)) = new.iter().find(|(_, other)| other.node == device.node) {
            refusals.push(unusable(format!("{other} and {path} are one disk")));
        } else if device.busy {
            refusals.push(unusable(format!(
                "{path} is in use: it or a partition is mounted, or is part of another device"
            )));
        } else if device.bytes < SMALLEST_BYTES {
            refusals.push(unusable(format!("{path} is smaller than the 300 MiB that XFS needs")));
        } else if let Some(data) = device.holds.as_ref().filter(|_| !wipe) {
            let fix =
                "name an empty disk; to have this one ERASED, set openshift_storage_glusterfs_wipe=true";
            refusals.push(Finding::error(id::DEVICE_HOLDS_DATA, format!("{path} holds {data}")).fix(fix));
        }
        new.push((path, device));
    }
    if let Some(moved) = own.iter().find(|own| !found.values().any(|device| device.uuid == own.uuid)) {
        let message = format!(
            "{} is one of the cluster's disks, and is not listed: the disks' names may have changed",
            moved.node
        );
        refusals.push(
            Finding::error(id::DEVICE_RENAMED, message)
                .fix("list all of the host's disks by their names under /dev/disk/by-id"),
        );
    }
    let place = |finding: Finding| finding.on(&machine.host.name).at(machine.host.source.clone());
    if refusals.is_empty() { Ok(new) } else { Err(refusals.into_iter().map(place).collect()) }
}
