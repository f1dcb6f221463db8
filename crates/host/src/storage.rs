//! The filesystems that hold claims: whether they answer, and whether they enforce sizes.

use crate::{command, disks, files};
use anyhow::{Result, ensure};
use std::os::unix::fs::MetadataExt;
use upshift_protocol::storage::{DISKS, MOUNTS};

/// One `stat` shows both that it is mounted and that it answers: a GlusterFS client mounts for a moment even
/// if it has no volume. Another process asks, since a mount whose server is gone holds its caller for ever.
pub fn answers(point: &str) -> Result<()> {
    let device = command::run(&["timeout", "--signal=KILL", "15", "stat", "--format=%d", point])?;
    ensure!(device.trim() != std::fs::metadata(MOUNTS)?.dev().to_string(), "nothing is mounted on {point}");
    Ok(())
}

/// The mount point of the filesystem that holds `path`, if that enforces project quotas.
pub fn enforcing_mount(path: &str) -> Option<String> {
    let disk = disks::of(path)?;
    (disk.filesystem == "xfs" && disk.options.iter().any(|option| option == "prjquota"))
        .then_some(disk.mount_point)
}

/// Where this host's mounted bricks keep their copies of the claims.
pub fn claims_on_bricks() -> Vec<String> {
    let bricks = files::names_in(DISKS).into_iter().map(|disk| format!("{DISKS}/{disk}"));
    let mounted = bricks.filter(|path| disks::of(path).is_some_and(|disk| disk.mount_point == *path));
    mounted.map(|path| format!("{path}/brick/volumes")).collect()
}
