//! Claims' sizes, as project quotas of the XFS that holds them: an NFS export, or each GlusterFS brick.

use crate::{command, files, survey};
use anyhow::{Result, ensure};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use upshift_protocol::storage::DISKS;

const MIB: u64 = 1 << 20;

/// The mount point of the filesystem that holds `path`, if that enforces project quotas.
fn enforcing_mount(path: &str) -> Option<String> {
    let disk = survey::disk_of(path)?;
    (disk.filesystem == "xfs" && disk.options.iter().any(|option| option == "prjquota"))
        .then_some(disk.mount_point)
}

pub fn are_enforced(path: &str) -> bool {
    enforcing_mount(path).is_some()
}

/// Where this host's mounted bricks keep their copies of the claims.
pub fn on_bricks() -> Vec<String> {
    let disks = files::names_in(DISKS).into_iter().map(|disk| format!("{DISKS}/{disk}"));
    let mounted = disks.filter(|path| survey::disk_of(path).is_some_and(|disk| disk.mount_point == *path));
    mounted.map(|path| format!("{path}/brick/volumes")).collect()
}

pub fn survey(export: Option<&String>) -> BTreeMap<String, bool> {
    let places = on_bricks().into_iter().chain(export.cloned());
    places.map(|path| (path.clone(), are_enforced(&path))).collect()
}

#[derive(Debug, Clone, PartialEq)]
pub struct Limit {
    pub volume: String,
    pub project: u32,
    pub bytes: u64,
}

/// Kubernetes' notation for a size, rounded up to whole mebibytes.
pub fn bytes_of(quantity: &str) -> Option<u64> {
    let (number, unit) = quantity.split_at(quantity.trim_end_matches(char::is_alphabetic).len());
    let power = |letter: &str| {
        ["", "k", "m", "g", "t", "p", "e"].iter().position(|own| own.eq_ignore_ascii_case(letter))
    };
    let factor = match (unit, unit.strip_suffix('i')) {
        ("m", _) => 0.001,
        (_, Some(letter)) => 1024f64.powi(power(letter)? as i32),
        (letter, None) => 1000f64.powi(power(letter)? as i32),
    };
    let mebibytes = (number.parse::<f64>().ok()? * factor / MIB as f64).ceil() as u64;
    Some(mebibytes.clamp(1, 1 << 42) * MIB)
}

/// XFS gives a limited directory's size as that of its filesystem, so nothing else needs remembering.
fn size_of(path: &str) -> Result<u64> {
    let space = rustix::fs::statvfs(path)?;
    Ok(space.f_blocks * space.f_frsize)
}

pub struct Limiter {
    on_bricks: bool,
    left_alone: BTreeSet<String>,
}

impl Limiter {
    pub fn new(on_bricks: bool) -> Self {
        Self { on_bricks, left_alone: BTreeSet::new() }
    }

    /// Limits those of the volumes that are in `place`, if its filesystem can.
    pub fn enforce(&mut self, place: &str, limits: &[Limit]) -> Result<()> {
        let Some(mount) = enforcing_mount(place).filter(|_| Path::new(place).is_dir()) else { return Ok(()) };
        limits.iter().map(|limit| self.limit(place, &mount, limit)).fold(Ok(()), Result::and)
    }

    fn limit(&mut self, place: &str, mount: &str, Limit { volume, project, bytes }: &Limit) -> Result<()> {
        let (directory, whole) = (format!("{place}/{volume}"), size_of(place)?);
        let holds = || size_of(&directory).map(|size| size == whole.min(*bytes));
        if !Path::new(&directory).is_dir() || self.left_alone.contains(&directory) || holds()? {
            return Ok(());
        }
        // A symbolic link cannot be put in a project, nor then be renamed, so this copy could never heal.
        let has_link =
            || walkdir::WalkDir::new(&directory).into_iter().flatten().any(|entry| entry.path_is_symlink());
        if self.on_bricks && size_of(&directory)? == whole && has_link() {
            crate::log(format!(
                "{directory} already holds a symbolic link, so only its other copies are limited"
            ));
            self.left_alone.insert(directory);
            return Ok(());
        }
        // By a relative name, since xfs_quota splits its commands at spaces.
        let (mark, limit) =
            (format!("project -s -p {volume} {project}"), format!("limit -p bhard={bytes} {project}"));
        let words = ["xfs_quota", "-x", "-c", &mark, "-c", &limit, mount];
        let said = command::output(command::new(&words).current_dir(place))?;
        ensure!(holds()?, "{directory} did not take its limit: {}", said.trim());
        crate::log(format!("limited {directory} to {} MiB", bytes / MIB));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn sizes_are_read_as_kubernetes_writes_them() {
        let cases = [
            ("1Gi", 1024),
            ("1536Mi", 1536),
            ("5G", 4769),
            ("1e9", 954),
            ("100m", 1),
            ("2048Ki", 2),
            ("3000k", 3),
        ];
        for (quantity, mebibytes) in cases {
            assert_eq!(super::bytes_of(quantity), Some(mebibytes << 20), "{quantity}");
        }
        assert_eq!(super::bytes_of("large"), None);
    }
}
