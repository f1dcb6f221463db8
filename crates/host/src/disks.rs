//! Which filesystem holds a path, and how full it is.

use crate::files;

use std::collections::BTreeMap;
use std::path::Path;
use upshift_protocol::Disk;

pub fn survey(paths: &[String]) -> BTreeMap<String, Disk> {
    let mounts = files::text("/proc/self/mounts");
    paths.iter().filter_map(|path| Some((path.clone(), disk(path, &mounts)?))).collect()
}

/// The filesystem that holds `path`, or would hold it.
pub fn of(path: &str) -> Option<Disk> {
    disk(path, &files::text("/proc/self/mounts"))
}

/// A mount point as the kernel's table or `/etc/fstab` writes it.
pub fn unescape(point: &str) -> String {
    let escapes = [("\\040", " "), ("\\011", "\t"), ("\\012", "\n"), ("\\134", "\\")];
    escapes.iter().fold(point.to_owned(), |point, (code, character)| point.replace(code, character))
}

fn disk(path: &str, mounts: &str) -> Option<Disk> {
    let existing = Path::new(path).ancestors().find_map(|ancestor| ancestor.canonicalize().ok())?;
    let space = rustix::fs::statvfs(&existing).ok()?;
    let mount = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        [device, mount_point, filesystem, options, ..] => Some(Disk {
            mount_point: unescape(mount_point),
            device: device.to_owned(),
            filesystem: filesystem.to_owned(),
            // Options with values can hold a network filesystem's login.
            options: options.split(',').filter(|option| !option.contains('=')).map(str::to_owned).collect(),
            total_bytes: space.f_blocks * space.f_frsize,
            free_bytes: space.f_bavail * space.f_frsize,
            free_inodes: (space.f_files > 0).then_some(space.f_favail),
            mounted_by_hand: false,
        }),
        _ => None,
    };
    // Of equally deep mounts the last is on top, and it is the one that `max_by_key` returns.
    let holders = mounts.lines().filter_map(mount).filter(|disk| existing.starts_with(&disk.mount_point));
    let disk = holders.max_by_key(|disk| disk.mount_point.len())?;
    Some(Disk { mounted_by_hand: !is_mounted_at_boot(&disk.mount_point), ..disk })
}

fn is_mounted_at_boot(mount_point: &str) -> bool {
    let names_it = |line: &str| {
        let place = line.split_whitespace().nth(1).filter(|_| !line.trim_start().starts_with('#'));
        place.is_some_and(|place| Path::new(&unescape(place)) == Path::new(mount_point))
    };
    let unit = mount_point.trim_start_matches('/').replace('-', "\\x2d").replace('/', "-") + ".mount";
    mount_point == "/"
        || files::text("/etc/fstab").lines().any(names_it)
        || ["/etc/systemd/system", "/run/systemd/generator"]
            .iter()
            .any(|units| Path::new(units).join(&unit).exists())
}
