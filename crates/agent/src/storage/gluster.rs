//! The state of the host's GlusterFS server. Nothing here takes the pool's lock, so all can ask at once.

use crate::{command, files};
use anyhow::{Result, bail, ensure};
use std::collections::BTreeMap;
use upshift_protocol::storage::{DISKS, GLUSTER_VOLUMES, VOLUME};

pub fn volume() -> BTreeMap<String, String> {
    let text = files::text(format!("{GLUSTER_VOLUMES}/{VOLUME}/info"));
    let fields = text.lines().filter_map(|line| line.split_once('='));
    // These two let a client in from any address.
    let public = fields.filter(|(name, _)| !["username", "password"].contains(name));
    public.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

/// Each address belongs to a full member of the pool, which is connected.
pub fn has_peers(addresses: &[&str]) -> Result<()> {
    let status = command::run(&["gluster", "peer", "status"])?;
    for address in addresses {
        let names_it = |peer: &&str| peer.split_whitespace().any(|word| word == *address);
        let state = status.split("\n\n").find(names_it).and_then(|peer| field(peer, "State"));
        ensure!(state == Some("Peer in Cluster (Connected)"), "{address}: {}", state.unwrap_or("not a peer"));
    }
    Ok(())
}

/// glusterd answers, and each of the volume's bricks that belongs on this host has its process.
pub fn serves() -> Result<()> {
    command::run(&["gluster", "pool", "list"])?;
    let commands =
        files::names_in("/proc").into_iter().map(|pid| files::text(format!("/proc/{pid}/cmdline")));
    let servers: Vec<_> = commands.filter(|words| words.contains("glusterfsd\0")).collect();
    let volume = volume();
    for disk in files::names_in(DISKS) {
        let is_used = has_brick_on(&volume, &disk);
        let is_served = servers.iter().any(|words| words.contains(&format!("{DISKS}/{disk}/")));
        ensure!(!is_used || is_served, "the brick on {DISKS}/{disk} is down");
    }
    Ok(())
}

fn has_brick_on(volume: &BTreeMap<String, String>, disk: &str) -> bool {
    volume.values().any(|brick| brick.ends_with(&format!("-{disk}-brick")))
}

/// Removes what glusterd may have left of a brick that never held a file, and refuses any other.
pub fn clear_unused(disk: &str) -> Result<()> {
    let brick = format!("{DISKS}/{disk}/brick");
    let is_empty = files::all_names_in(&brick)?.iter().all(|name| name == ".glusterfs");
    ensure!(
        is_empty && !has_brick_on(&volume(), disk),
        "{brick} holds an old copy of the volume, which must not pass for a current one: move that directory aside"
    );
    if std::fs::exists(&brick)? {
        std::fs::remove_dir_all(&brick)?;
    }
    Ok(())
}

/// Every copy is there and up to date, so that any one host can go.
pub fn is_whole() -> Result<()> {
    judge_healing(&command::run(&["gluster", "volume", "heal", VOLUME, "info", "summary"])?)
}

fn judge_healing(summary: &str) -> Result<()> {
    let bricks: Vec<_> = summary.split("Brick ").skip(1).collect();
    ensure!(!bricks.is_empty(), "no brick is listed: {}", summary.trim());
    for brick in bricks {
        let name = brick.lines().next().unwrap_or_default();
        match (field(brick, "Status"), field(brick, "Total Number of entries")) {
            (Some("Connected"), Some("0")) => {}
            (Some("Connected"), Some(count)) => bail!("{name} has {count} files that another copy lacks"),
            _ => bail!("{name} is down"),
        }
    }
    Ok(())
}

fn field<'t>(block: &'t str, name: &str) -> Option<&'t str> {
    block.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).map(str::trim)
}

#[cfg(test)]
mod tests {
    use super::judge_healing;

    #[test]
    fn a_volume_is_whole_only_with_every_brick_up_and_nothing_to_heal() {
        let judge = |status: &str, count: &str| {
            let well = "Brick a:/b\nStatus: Connected\nTotal Number of entries: 0\n\n";
            let summary = format!("{well}Brick c:/d\nStatus: {status}\nTotal Number of entries: {count}\n");
            judge_healing(&summary).map_err(|error| error.to_string())
        };
        assert_eq!(judge("Connected", "0"), Ok(()));
        assert_eq!(judge("Connected", "4").unwrap_err(), "c:/d has 4 files that another copy lacks");
        assert_eq!(judge("Transport endpoint is not connected", "-").unwrap_err(), "c:/d is down");
        assert!(judge_healing("").is_err());
    }
}
