//! etcd's snapshots, as etcd hosts keep them.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::io::{self, ErrorKind, Read};
use time::OffsetDateTime;

/// It holds a directory for each cluster id, since snapshots outlive an uninstall.
pub const ROOT: &str = "/var/lib/etcd-snapshots";
pub const SETTINGS: &str = "/etc/upshift/snapshots.json";
/// The label of the timer's snapshots.
pub const SCHEDULED: &str = "scheduled";
/// How much of a snapshot one [`crate::Request::ReadSnapshot`] returns.
pub const PIECE: u64 = 1 << 20;
/// There only while a restore needs it.
pub const ETCDUTL: &str = "/usr/local/bin/upshift-etcdutl";
/// Set while the hosts' data may be a mix of old and restored, and empty afterwards.
pub const RESTORE_STAMP: &str = "restoring";
const DIGEST_BYTES: u64 = 32;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub version: u32,
    pub cluster_id: String,
    pub keep: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stored {
    pub path: String,
    pub bytes: u64,
    /// Seconds since 1970, by the host's clock.
    pub taken: i64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Piece {
    /// The size of the whole snapshot.
    pub of: u64,
    pub base64: String,
}

/// The member that a snapshot is to become.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Seed {
    pub name: String,
    pub peer_url: String,
    /// As `--initial-cluster` has them.
    pub members: String,
    pub token: String,
    /// The least revision that it starts at.
    pub revision: u64,
}

pub fn directory(cluster_id: &str) -> String {
    format!("{ROOT}/{cluster_id}")
}

/// Names with the same label sort by age.
pub fn path(cluster_id: &str, label: &str, at: OffsetDateTime) -> String {
    format!("{}/{label}-{}.db", directory(cluster_id), timestamp(at))
}

pub fn timestamp(at: OffsetDateTime) -> String {
    let (month, (hour, minute, second)) = (u8::from(at.month()), at.to_hms());
    format!("{}{month:02}{:02}T{hour:02}{minute:02}{second:02}Z", at.year(), at.day())
}

/// Reads a snapshot of this size. etcd ends each with the SHA-256 of the rest.
pub fn verify(mut snapshot: impl Read, bytes: u64) -> io::Result<()> {
    let (mut digest, mut stated) = (Sha256::new(), [0; DIGEST_BYTES as usize]);
    io::copy(&mut snapshot.by_ref().take(bytes.saturating_sub(DIGEST_BYTES)), &mut digest)?;
    snapshot.read_exact(&mut stated)?;
    match bytes > DIGEST_BYTES && digest.finalize()[..] == stated {
        true => Ok(()),
        false => Err(io::Error::new(ErrorKind::InvalidData, "the snapshot does not match etcd's checksum")),
    }
}

/// Where etcd's data goes if it is set aside at that time.
pub fn aside_path(at: OffsetDateTime) -> String {
    format!("{}{}", crate::paths::ETCD_DATA_ASIDE, timestamp(at))
}
