//! Ends the host's pods, and lets go of what they had mounted and linked.

use crate::{command, files};
use anyhow::{Context, Result, ensure};
use rustix::mount::{UnmountFlags, unmount};
use std::path::Path;
use upshift_host::disks::unescape;
use upshift_protocol::paths;

const NETWORKS: &str = "/run/netns";

/// Each command fails where there is nothing of its kind, as on a host that was only partly installed.
pub fn end() {
    let attempt = |words: &[&str]| command::run(words).unwrap_or_default();
    let ctr = |words: &[&str]| attempt(&[&[paths::CTR, "--timeout=60s", "-n", "k8s.io"], words].concat());
    attempt(&["systemctl", "start", "containerd"]);
    for task in ctr(&["tasks", "list", "--quiet"]).lines() {
        ctr(&["tasks", "delete", "--force", task]);
    }
    // The shims outlive an ordinary stop, and so would any container that containerd has lost track of.
    attempt(&["systemctl", "stop", "kubepods.slice"]);
    attempt(&["systemctl", "kill", "--signal=KILL", "containerd"]);
    attempt(&["systemctl", "stop", "containerd"]);
    for network in files::names_in(NETWORKS).iter().filter(|name| name.starts_with("cni-")) {
        attempt(&["ip", "netns", "delete", network]);
    }
    for link in [paths::POD_BRIDGE, paths::VXLAN_DEVICE] {
        attempt(&["ip", "link", "delete", link]);
    }
}

/// A pod's volume may be the site's storage, so nothing is deleted until no mount is left beneath `path`.
pub fn unmount_under(path: &Path) -> Result<()> {
    for point in mounts_under(path)?.iter().rev() {
        // One may have gone with another, which the second look shows.
        let _ = unmount(point.as_str(), UnmountFlags::DETACH);
    }
    let left = mounts_under(path)?;
    ensure!(left.is_empty(), "{} cannot be unmounted, so nothing beneath it is deleted", left.join(", "));
    Ok(())
}

fn mounts_under(path: &Path) -> Result<Vec<String>> {
    let table = std::fs::read("/proc/self/mounts").context("cannot list the mounts")?;
    let table = String::from_utf8_lossy(&table);
    let points = table.lines().filter_map(|line| line.split(' ').nth(1)).map(unescape);
    Ok(points.filter(|point| Path::new(point).starts_with(path)).collect())
}
