//! Takes, lists and hands out snapshots of this host's etcd member.

use crate::{files, http};
use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;
use upshift_protocol::Identity;
use upshift_protocol::etcd::{HEALTH, own_member};
use upshift_protocol::snapshot::{self, PIECE, Piece, Settings, Stored};

const LONGEST: Duration = Duration::from_secs(1500);

/// The timer's work.
pub fn scheduled() -> Result<()> {
    let settings: Settings = upshift_host::settings(snapshot::SETTINGS)?;
    // A member that is cut off would push good snapshots out with copies of stale data.
    let health = http::call(&own_member().get(HEALTH));
    ensure!(health.is_success(), "no snapshot is taken while etcd is not healthy: {}", health.complaint());
    let path = snapshot::path(&settings.cluster_id, snapshot::SCHEDULED, time::OffsetDateTime::now_utc());
    take(&path, settings.keep)?;
    crate::log(format!("saved {path}"));
    Ok(())
}

/// Saves a verified snapshot, and only then removes all but the newest `keep` with its label.
pub fn take(path: &str, keep: usize) -> Result<()> {
    let directory = Path::new(path).parent().context("no parent directory")?;
    files::make_private_directory(directory)?;
    // The timer and a run take turns, so any draft here is one that a crash left.
    let turn = File::open(directory)?;
    turn.lock()?;
    for draft in files::names_in(directory).iter().filter(|name| name.starts_with(".upshift-")) {
        fs::remove_file(directory.join(draft))?;
    }
    files::replace(path, 0o600, None, |file| {
        download(file)?;
        let bytes = file.stream_position()?;
        file.rewind()?;
        Ok(snapshot::verify(file, bytes)?)
    })?;
    let name = path.rsplit('/').next().unwrap_or_default();
    for old in surplus(files::names_in(directory), name, keep) {
        fs::remove_file(directory.join(old))?;
    }
    Ok(())
}

/// The new snapshot stays even if the clock has gone back.
fn surplus(mut names: Vec<String>, new: &str, keep: usize) -> Vec<String> {
    let label = |name: &str| Some(name.strip_suffix("Z.db")?.rsplit_once('-')?.0.to_owned());
    names.retain(|name| name != new && label(name) == label(new));
    names.truncate((names.len() + 1).saturating_sub(keep));
    names
}

/// etcd's JSON gateway sends a line for each piece, so masters need no etcdctl.
fn download(file: &mut File) -> Result<()> {
    let url = own_member().servers.concat() + "/v3/maintenance/snapshot";
    let request = http::client(Identity::EtcdClient)?.post(url);
    let response =
        request.config().timeout_global(Some(LONGEST)).build().send("{}").context("etcd does not answer")?;
    for (position, line) in BufReader::new(response.into_body().into_reader()).lines().enumerate() {
        let line = line?;
        let message: Value = serde_json::from_str(&line).unwrap_or_default();
        let Some(blob) = message["result"]["blob"].as_str() else {
            bail!("etcd gave no snapshot: {line:.300}")
        };
        if position == 0 {
            let needed: u64 = message["result"]["remaining_bytes"].as_str().unwrap_or("0").parse()?;
            let disk = rustix::fs::fstatvfs(&*file)?;
            let free = disk.f_bavail * disk.f_frsize;
            // etcd may share the disk, and stops when it is full.
            ensure!(
                free >= 2 * needed,
                "{} MiB are free, and twice the snapshot's {} MiB must be",
                free >> 20,
                needed >> 20
            );
        }
        file.write_all(&BASE64_STANDARD.decode(blob)?)?;
    }
    Ok(())
}

pub fn list() -> Vec<Stored> {
    let stored = |path: String| {
        let file = fs::metadata(&path).ok().filter(|_| path.ends_with(".db"))?;
        Some(Stored { path, bytes: file.len(), taken: file.mtime() })
    };
    let directories = files::names_in(snapshot::ROOT).into_iter().map(|id| snapshot::directory(&id));
    let paths = directories.flat_map(|directory| {
        files::names_in(&directory).into_iter().map(move |name| format!("{directory}/{name}"))
    });
    paths.filter_map(stored).collect()
}

pub fn read(path: &str, offset: u64) -> Result<Piece> {
    let (mut file, mut bytes) =
        (File::open(path).with_context(|| format!("cannot read {path}"))?, Vec::new());
    file.seek(SeekFrom::Start(offset))?;
    (&file).take(PIECE).read_to_end(&mut bytes)?;
    Ok(Piece { of: file.metadata()?.len(), base64: BASE64_STANDARD.encode(bytes) })
}

#[cfg(test)]
mod tests {
    use super::surplus;

    #[test]
    fn retention_counts_each_label_alone_and_never_takes_the_new_snapshot() {
        let names = ["mine.db", "pre-upgrade-1Z.db", "scheduled-1Z.db", "scheduled-2Z.db", "scheduled-3Z.db"];
        let gone = |new, keep| surplus(names.map(str::to_owned).into(), new, keep);
        assert_eq!(gone("scheduled-3Z.db", 2), ["scheduled-1Z.db"]);
        assert_eq!(gone("scheduled-1Z.db", 1), ["scheduled-2Z.db", "scheduled-3Z.db"]);
        assert_eq!(gone("scheduled-3Z.db", 3), [""; 0]);
    }
}
