//! Takes back a step's change. Files are only ever replaced by renaming, so an open handle keeps the old one.

use crate::files;
use crate::ledger::Ledger;
use anyhow::{Context, Result};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::ErrorKind;
use std::sync::Mutex;

struct Kept {
    /// `None` for a file that did not exist.
    files: Vec<(String, Option<File>)>,
    stamps: BTreeMap<String, String>,
}

static KEPT: Mutex<BTreeMap<String, Kept>> = Mutex::new(BTreeMap::new());

pub fn keep(step: &str, paths: &[String]) -> Result<()> {
    let open = |path: &String| match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok((path.clone(), None)),
        opened => Ok((path.clone(), Some(opened.with_context(|| format!("cannot read {path}"))?))),
    };
    let mut stamps = Ledger::load()?.stamps;
    stamps.retain(|name, _| name.split(' ').next() == Some(step));
    let kept = Kept { files: paths.iter().map(open).collect::<Result<_>>()?, stamps };
    crate::guard(&KEPT).insert(step.to_owned(), kept);
    Ok(())
}

pub fn revert(step: &str) -> Result<()> {
    let kept = crate::guard(&KEPT).remove(step).context("nothing was kept")?;
    for (path, old) in kept.files {
        let Some(old) = old else {
            crate::change::remove(&path)?;
            continue;
        };
        files::replace_with_copy(&path, old)?;
        Ledger::update(|ledger| ledger.written(&path, files::sha256(&path)?))?;
    }
    Ledger::note(|ledger| ledger.stamps.extend(kept.stamps))
}
