//! Room, mount options, and how fast etcd's disk syncs.

use super::{ask, is_settled, is_upgrade, waivers};
use crate::link::Fleet;
use crate::platform::runtime;
use crate::site::{ETCD_DATA, Machine, Site};
use std::collections::BTreeMap;
use upshift_bundle::Component;
use upshift_cluster::Host;
use upshift_findings::{Finding, id};
use upshift_protocol::probe::Probe;
use upshift_protocol::{Disk, paths};

const PROGRAMS: &str = "/usr/local/bin";
const PLUGINS: &str = "/opt/cni/bin";
pub const IMAGES: &str = "/var/lib/containerd";
const KUBELET: &str = "/var/lib/kubelet";
pub const ETCD: &str = "/var/lib/etcd";

/// containerd keeps each layer both as it came and unpacked.
const UNPACKING: u64 = 3;
/// Two log files of 64 MB that etcd allots at once, and a young database.
const NEW_ETCD_BYTES: u64 = 200_000_000;
const ROOM_FOR_APPLICATIONS: u64 = 10_000_000_000;
const INODES: u64 = 2000;
const NO_UPPER_LAYER: [&str; 8] = ["overlay", "nfs", "nfs4", "cifs", "vboxsf", "9p", "ecryptfs", "vfat"];

pub fn places(host: &Host) -> Vec<String> {
    let node = [PLUGINS, IMAGES, KUBELET].into_iter().filter(|_| host.node.is_some());
    let own = ["/etc", paths::STATE, PROGRAMS].into_iter().chain(node).chain(host.etcd.then_some(ETCD));
    own.map(str::to_owned).chain(host.checks.min_disk_bytes.keys().cloned()).collect()
}

pub fn judge(site: &Site, machine: &Machine) -> Vec<Finding> {
    let mut needs: BTreeMap<&str, (&Disk, u64)> = BTreeMap::new();
    for (path, disk) in &machine.facts.disks {
        needs.entry(&disk.mount_point).or_insert((disk, 0)).1 += still_to_come(site, machine, path);
    }
    let room = needs.into_values().filter_map(|(disk, needed)| room(machine, disk, needed));
    let mounts = machine.facts.disks.iter().filter_map(|(path, disk)| mount(machine, path, disk));
    room.chain(demands(site, machine)).chain(mounts).collect()
}

/// The bytes that the install has yet to put under `path`.
fn still_to_come(site: &Site, machine: &Machine, path: &str) -> u64 {
    if !site.has_release() || is_settled(machine) && !is_upgrade(site) {
        return 0;
    }
    let (host, held, release) = (machine.host, &machine.facts.installed, site.release());
    let goes_here = |component| match component {
        Component::Cni => path == PLUGINS,
        Component::Etcd => path == PROGRAMS && host.etcd && !host.master,
        Component::Kubectl => path == PROGRAMS && host.master,
        _ => path == PROGRAMS && host.node.is_some(),
    };
    let programs = release.binaries.iter().filter(|binary| goes_here(binary.component));
    let programs = programs.filter(|binary| !held.files.values().any(|file| file.sha256 == binary.sha256));
    let images = runtime::images(site, machine)
        .into_iter()
        .filter(|name| !held.images.contains_key(&site.image(name)));
    match path {
        IMAGES => images.filter_map(|name| release.image(name)).map(|image| image.size * UNPACKING).sum(),
        ETCD if !machine.has(ETCD_DATA) => NEW_ETCD_BYTES,
        _ => programs.map(|binary| binary.size).sum(),
    }
}

fn size(bytes: u64) -> String {
    match bytes {
        ..1_000_000_000 => format!("{} MB", bytes / 1_000_000),
        _ => format!("{:.1} GB", bytes as f64 / 1e9),
    }
}

/// The free bytes below which the kubelet evicts pods. Naming any threshold turns the other defaults off.
fn eviction_threshold(machine: &Machine, signal: &str, default: &str, disk: &Disk) -> Option<(String, u64)> {
    let own = machine.host.node.as_ref()?.kubelet_config.get("evictionHard");
    let written = own.map_or(Some(default), |signals| signals[signal].as_str())?;
    let (number, unit) =
        written.split_at(written.find(|c: char| c != '.' && !c.is_ascii_digit()).unwrap_or(written.len()));
    let scale = match unit {
        "%" if number == "100" => 0.0,
        "%" => disk.total_bytes as f64 / 100.0,
        "" => 1.0,
        _ => (if unit.ends_with('i') { 1024f64 } else { 1000.0 })
            .powi("KMGT".find(&unit.get(..1)?.to_uppercase())? as i32 + 1),
    };
    Some((format!("{signal}<{written}"), (number.parse::<f64>().ok()? * scale) as u64))
}

fn room(machine: &Machine, disk: &Disk, needed: u64) -> Option<Finding> {
    let disks = &machine.facts.disks;
    let holds = |path| disks.get(path).is_some_and(|own| own.mount_point == disk.mount_point);
    let (mount_point, checks) = (&disk.mount_point, &machine.host.checks);
    let mut state = format!("{mount_point} has {} free of {}", size(disk.free_bytes), size(disk.total_bytes));
    state.extend((needed > 0).then(|| format!(", and the install needs {}", size(needed))));
    let fix = format!("free some space on {mount_point}, or enlarge it");
    let left = disk.free_bytes.saturating_sub(needed);
    let fuller_than = |percent: u8| left < disk.total_bytes / 100 * u64::from(100 - percent.min(100));
    // Lab hosts share the machine's disk, and their kubelets are told not to mind how full it is.
    let own =
        !(machine.host.light && disks.get("/etc").is_some_and(|root| root.total_bytes == disk.total_bytes));

    let signals = [(IMAGES, "imagefs.available", "15%"), (KUBELET, "nodefs.available", "10%")];
    let mut thresholds = (signals.into_iter())
        .filter(|(path, ..)| own && holds(*path) && checks.max_image_disk_percent.is_none())
        .filter_map(|(_, signal, default)| eviction_threshold(machine, signal, default, disk));
    let eviction = thresholds.find(|(_, bytes)| left < *bytes).map(|(threshold, _)| {
        format!(
            "; that passes the kubelet's eviction threshold ({threshold}), so it would remove pods and images"
        )
    });
    let etcd_percent = checks.max_etcd_disk_percent.or(own.then_some(90)).filter(|_| holds(ETCD));
    let finding = if disk.free_bytes < needed {
        Finding::error(id::DISK_FULL, state + &eviction.unwrap_or_default())
    } else if let Some(inodes) =
        disk.free_inodes.filter(|free| *free < INODES && (holds(IMAGES) || *free < 50))
    {
        Finding::error(id::DISK_FULL, format!("{mount_point} has room for only {inodes} more files (inodes)"))
    } else if let Some(eviction) = eviction {
        Finding::error(id::DISK_PRESSURE, state + &eviction)
    } else if let Some(percent) =
        checks.max_image_disk_percent.filter(|most| holds(IMAGES) && fuller_than(*most))
    {
        Finding::error(
            id::DISK_PRESSURE,
            format!("{state}; max_overlay_usage_percent lets it be {percent}% full"),
        )
    } else if let Some(percent) = etcd_percent.filter(|most| fuller_than(*most)) {
        Finding::error(
            id::ETCD_DISK_FULL,
            format!("{state}; etcd_device_usage_threshold_percent lets it be {percent}% full"),
        )
    } else if own
        && holds(IMAGES)
        && left < ROOM_FOR_APPLICATIONS
        && !is_settled(machine)
        && checks.min_disk_bytes.is_empty()
    {
        Finding::warning(id::DISK_LOW, format!("{state}; that leaves little for applications' images"))
    } else {
        return None;
    };
    Some(finding.fix(fix))
}

/// The inventory's figures are for a host before its install, which takes some of that room.
fn demands(site: &Site, machine: &Machine) -> Vec<Finding> {
    const VARIABLE: &str = "openshift_check_min_host_disk_gb";
    let unmet = |(path, asked): (&String, &u64)| {
        let free = machine.facts.disks.get(path).map(|disk| disk.free_bytes).filter(|free| free < asked)?;
        let message = format!("{path} has {} free, and {VARIABLE} asks for {}", size(free), size(*asked));
        let finding = Finding::error(id::DISK_FULL, message).at(site.cluster.source_of(VARIABLE));
        Some(finding.fix(format!("free some space, or lower {VARIABLE}")))
    };
    machine.host.checks.min_disk_bytes.iter().filter(|_| machine.record.is_none()).filter_map(unmet).collect()
}

fn mount(machine: &Machine, path: &str, disk: &Disk) -> Option<Finding> {
    let Disk { mount_point, filesystem, .. } = disk;
    let has = |option| disk.options.iter().any(|own| own == option);
    let remount = |option| format!("remove {option} from {mount_point} in /etc/fstab, and remount it");
    let holds_state = [IMAGES, KUBELET, ETCD].contains(&path);
    let finding = if has("ro") && !machine.host.checks.min_disk_bytes.contains_key(path) {
        Finding::error(id::FILESYSTEM_READ_ONLY, format!("{mount_point} is mounted read-only"))
            .fix(format!("look in `dmesg` for disk errors; else {}", remount("ro")))
    } else if has("noexec") && path == PLUGINS {
        Finding::error(
            id::MOUNT_NOEXEC,
            format!("{mount_point} is mounted noexec, and the CNI plugins go in {path}"),
        )
        .fix(remount("noexec"))
    } else if has("noexec") && path == KUBELET {
        let message = format!(
            "{mount_point} is mounted noexec, so pods cannot run programs from their volumes in {path}"
        );
        Finding::warning(id::MOUNT_NOEXEC, message).fix(remount("noexec"))
    } else if path == IMAGES
        && (NO_UPPER_LAYER.contains(&filesystem.as_str()) || filesystem.starts_with("fuse"))
    {
        Finding::error(
            id::STORAGE_DRIVER_UNUSABLE,
            format!("{path} is on {filesystem}, which cannot hold containers' overlays"),
        )
        .fix(format!("mount ext4 or XFS at {path}"))
    } else if holds_state && ["tmpfs", "ramfs"].contains(&filesystem.as_str()) {
        let message = format!("{path} is on {filesystem}, and a reboot will empty it");
        let finding = if path == ETCD { Finding::error } else { Finding::warning };
        finding(id::DISK_VOLATILE, message).fix(format!("keep {path} on a disk"))
    } else if holds_state && disk.mounted_by_hand && filesystem != "zfs" && !machine.host.light {
        let message = format!("nothing mounts {mount_point} at boot, so a reboot will hide {path}");
        Finding::warning(id::DISK_VOLATILE, message).fix("add it to /etc/fstab")
    } else {
        return None;
    };
    Some(finding)
}

/// A member that runs is not disturbed: its own log says when its disk is slow.
pub fn probe(site: &Site, fleet: &Fleet) -> Vec<Finding> {
    let new = site.etcd_hosts().filter(|machine| !machine.has(ETCD_DATA));
    let wanted = new.filter(|machine| !waivers::waives(machine.host, id::ETCD_DISK_SLOW));
    let times = ask(fleet, wanted.map(|machine| (machine, Probe::Sync { directory: ETCD.to_owned() })));
    times
        .into_iter()
        .filter_map(|(machine, times)| times.map_or_else(Some, |times| of_syncs(machine, times)))
        .collect()
}

/// A neighbour's burst of writes slows some syncs. Only a disk whose quick ones are slow is hopeless.
pub fn of_syncs(machine: &Machine, mut micros: Vec<u64>) -> Option<Finding> {
    micros.sort();
    let [quick, usual] =
        [4, 2].map(|share| micros.get(micros.len() / share).map_or(0, |micros| micros / 1000));
    let device = machine.facts.disks.get(ETCD).map_or("its disk", |disk| &disk.device);
    let takes = format!("a synced write under {ETCD} ({device}) takes {usual} ms");
    let finding = match (quick, usual) {
        (100.., _) => Finding::error(
            id::ETCD_DISK_SLOW,
            format!("{takes}; etcd wants 10 ms, and past 100 ms it cannot keep a leader"),
        ),
        (_, 11..) => Finding::warning(id::ETCD_DISK_SLOW, format!("{takes}, and etcd wants 10 ms or less")),
        _ => return None,
    };
    Some(
        finding
            .on(&machine.host.name)
            .fix(format!("put {ETCD} on an SSD of its own, or raise the volume's IOPS")),
    )
}
