//! A member's data directory: built from a snapshot beside the one in use, swapped with it, or set aside.

use crate::{command, files};
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::mpsc::Receiver;
use upshift_protocol::paths::{ETCD_DATA as MEMBER, ETCD_DATA_ASIDE, ETCD_HOME};
use upshift_protocol::snapshot::{ETCDUTL, Seed};

/// Inside etcd's directory, which may be a disk of its own, so that a rename can move it.
const STAGE: &str = "/var/lib/etcd/upshift-restore";
const LEAST_BUMP: u64 = 1_000_000;

pub fn stage(seed: &Seed, chunks: Receiver<Vec<u8>>) -> Result<()> {
    if Path::new(STAGE).exists() {
        fs::remove_dir_all(STAGE)?;
    }
    DirBuilder::new().mode(0o700).create(STAGE).with_context(|| format!("cannot make {STAGE}"))?;
    build(seed, chunks).inspect_err(|_| _ = fs::remove_dir_all(STAGE))
}

/// etcdutl checks the snapshot's checksum, and its database's structure.
fn build(seed: &Seed, chunks: Receiver<Vec<u8>>) -> Result<()> {
    let snapshot = format!("{STAGE}/snapshot.db");
    let mut file = File::create(&snapshot)?;
    chunks
        .into_iter()
        .try_for_each(|chunk| file.write_all(&chunk))
        .with_context(|| format!("cannot write {snapshot}"))?;
    let status: Value = serde_json::from_str(&command::run(&[
        ETCDUTL,
        "snapshot",
        "status",
        "--write-out=json",
        &snapshot,
    ])?)?;
    let revision = status["revision"].as_u64().context("etcdutl finds no revision in the snapshot")?;
    command::run(&[
        ETCDUTL,
        "snapshot",
        "restore",
        &snapshot,
        &format!("--data-dir={STAGE}/data"),
        &format!("--name={}", seed.name),
        &format!("--initial-advertise-peer-urls={}", seed.peer_url),
        &format!("--initial-cluster={}", seed.members),
        &format!("--initial-cluster-token={}", seed.token),
        &format!("--bump-revision={}", seed.revision.saturating_sub(revision).max(LEAST_BUMP)),
        "--mark-compacted",
    ])?;
    fs::remove_file(&snapshot)?;
    command::run(&["chown", "-R", "--reference=/var/lib/etcd", STAGE])?;
    command::run(&["sync", "--file-system", STAGE]).map(drop)
}

pub fn swap(aside: &str) -> Result<()> {
    let staged = format!("{STAGE}/data/member");
    ensure!(Path::new(&staged).exists(), "{staged} has gone");
    set_aside(aside)?;
    rename(&staged, MEMBER)?;
    Ok(fs::remove_dir_all(STAGE)?)
}

pub fn unswap(aside: &str) -> Result<()> {
    if Path::new(MEMBER).exists() {
        fs::remove_dir_all(MEMBER).with_context(|| format!("cannot remove {MEMBER}"))?;
    }
    if Path::new(aside).exists() { rename(aside, MEMBER) } else { Ok(()) }
}

pub fn set_aside(aside: &str) -> Result<()> {
    if Path::new(MEMBER).exists() { rename(MEMBER, aside) } else { Ok(()) }
}

fn rename(from: &str, to: &str) -> Result<()> {
    fs::rename(from, to).with_context(|| format!("cannot move {from} to {to}"))?;
    Ok(File::open(ETCD_HOME)?.sync_all()?)
}

/// The databases that restores and repairs have left beside the one in use.
pub fn copies() -> Result<Vec<String>> {
    let paths = files::all_names_in(ETCD_HOME)?.into_iter().map(|name| format!("{ETCD_HOME}/{name}"));
    Ok(paths.filter(|path| path == STAGE || path.starts_with(ETCD_DATA_ASIDE)).collect())
}
