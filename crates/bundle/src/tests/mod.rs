//! Inside the crate, because a test mirror's files cannot have the pinned checksums.

mod downloads;
mod mirror;
mod push;
mod server;
mod sources;
mod stored;

use crate::Bundle;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use tempfile::TempDir;

fn quiet(_: &str) {}

/// A small bundle, and the directory that holds it as `bundle`.
fn sample() -> (TempDir, Bundle) {
    let dir = TempDir::new().unwrap();
    let mirror = mirror::Mirror::start();
    let bundle = mirror.create(&mirror.recipe(), &dir.path().join("bundle")).unwrap();
    (dir, bundle)
}

/// Every file below `dir`.
fn snapshot(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    for entry in dir.read_dir().unwrap().flatten() {
        let name = PathBuf::from(entry.file_name());
        match std::fs::read(entry.path()) {
            Ok(bytes) => drop(files.insert(name, bytes)),
            Err(_) => files
                .extend(snapshot(&entry.path()).into_iter().map(|(path, bytes)| (name.join(path), bytes))),
        }
    }
    files
}
