//! How the host was before upshift came. Each thing is noted just before it is first changed.

use crate::{files, survey};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use upshift_protocol::UnitState;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Bare {
    /// `None` for one that did not exist.
    pub directories: BTreeMap<String, Option<Access>>,
    /// Directories that the cluster's programs fill, with the names that were in them already.
    pub trees: BTreeMap<String, Vec<String>>,
    /// The site's files that were replaced, of which copies are kept.
    pub originals: BTreeSet<String>,
    /// Files that were handed to the operator, as they were then.
    pub seeds: BTreeMap<String, String>,
    pub units: BTreeMap<String, UnitState>,
    /// Accounts and distribution packages that were missing.
    pub accounts: BTreeSet<String>,
    pub packages: BTreeSet<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Access {
    pub mode: u32,
    pub user: u32,
    pub group: u32,
}

impl Bare {
    pub fn note_parents(&mut self, path: &str) {
        for parent in Path::new(path).ancestors().skip(1).take_while(|parent| !parent.exists()) {
            self.directories.entry(parent.to_string_lossy().into_owned()).or_default();
        }
    }

    pub fn note_directory(&mut self, path: &str) {
        self.note_parents(path);
        let access =
            |found: fs::Metadata| Access { mode: found.mode(), user: found.uid(), group: found.gid() };
        self.directories.entry(path.to_owned()).or_insert_with(|| fs::metadata(path).ok().map(access));
    }

    pub fn note_tree(&mut self, path: &str) -> Result<()> {
        self.note_directory(path);
        if !self.trees.contains_key(path) {
            self.trees.insert(path.to_owned(), files::all_names_in(path)?);
        }
        Ok(())
    }

    pub fn note_unit(&mut self, unit: &str) -> Result<()> {
        if !self.units.contains_key(unit) {
            self.units.insert(unit.to_owned(), survey::units(&[unit])?.remove(unit).unwrap_or_default());
        }
        Ok(())
    }
}
