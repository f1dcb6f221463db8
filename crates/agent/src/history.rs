//! The records of runs that a master keeps, one file each. Their names sort by time.

use crate::files;
use anyhow::{Result, ensure};
use std::collections::BTreeMap;
use std::fs;

const DIRECTORY: &str = "/var/lib/upshift/history";
const MOST: usize = 1000;

fn names() -> Vec<String> {
    files::names_in(DIRECTORY).into_iter().filter(|name| !name.starts_with('.')).collect()
}

pub fn read() -> BTreeMap<String, String> {
    names().into_iter().map(|name| (name.clone(), files::text(format!("{DIRECTORY}/{name}")))).collect()
}

pub fn write(runs: &BTreeMap<String, String>) -> Result<()> {
    files::make_private_directory(DIRECTORY)?;
    for (name, text) in runs {
        // Older records come from other masters.
        ensure!(!name.contains('/') && !name.starts_with('.'), "{name:?} is not the name of a run");
        files::write(&format!("{DIRECTORY}/{name}"), 0o600, None, text)?;
    }
    Ok(names().iter().rev().skip(MOST).try_for_each(|name| fs::remove_file(format!("{DIRECTORY}/{name}")))?)
}
