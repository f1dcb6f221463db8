//! What a lab is made of, written down before any of it is made, so that `down` can undo a crash.

use crate::error::Error;
use crate::front::{self, MARKER, ignore_missing};
use crate::image;
use crate::kind::Kind;
use crate::layout::{Host, Layout};
use crate::place::{Place, STATES};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::{self, DirBuilder};
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use upshift_findings::{Finding, id};

const FORMAT: u64 = 2;
const FILE: &str = "lab.json";

#[derive(Debug, Serialize, Deserialize)]
pub struct Record {
    version: u64,
    dir: PathBuf,
    /// The plain tree, from which the lab's services run.
    pub image: PathBuf,
    /// What each host boots from, by its name. Format 1 has none, since all its hosts are plain.
    #[serde(default)]
    host_images: BTreeMap<String, PathBuf>,
    pub layout: Layout,
    /// The lab's files in `dir`, the marker last.
    files: Vec<PathBuf>,
    /// The directories that the lab had to make, innermost first.
    dirs: Vec<PathBuf>,
    /// Whether `up` finished.
    pub complete: bool,
}

impl Record {
    /// Refuses a directory that holds a lab, or a file with a name that the lab needs.
    pub fn new(
        place: &Place,
        cache: &Path,
        layout: Layout,
        callers_files: Vec<PathBuf>,
    ) -> Result<Self, Error> {
        if place.state.exists() {
            return Err(in_use(place));
        }
        let files: Vec<_> = callers_files.into_iter().chain(front::FILES.map(PathBuf::from)).collect();
        let bin = place.dir.join("bin");
        let taken =
            files.iter().map(|file| place.dir.join(file)).filter(|path| path.symlink_metadata().is_ok());
        let not_dirs = bin.ancestors().filter(|path| path.symlink_metadata().is_ok() && !path.is_dir());
        if let Some(path) = taken.chain(not_dirs.map(Path::to_owned)).next() {
            let finding =
                Finding::error(id::LAB_DIR_IN_USE, format!("{} is in the lab's way", path.display()));
            return Err(Error::refused(finding.fix("Move it, or give the lab an empty directory.")));
        }
        let dirs = bin.ancestors().take_while(|dir| !dir.exists()).map(Path::to_owned).collect();
        let host_images = layout.hosts.iter().map(|host| (host.name.clone(), image::path_for(cache, host)));
        Ok(Self {
            version: FORMAT,
            dir: place.dir.clone(),
            image: image::path(cache, Kind::Plain),
            host_images: host_images.collect(),
            layout,
            files,
            dirs,
            complete: false,
        })
    }

    pub fn image_of(&self, host: &Host) -> PathBuf {
        let of_format_1 = || if host.vm.is_some() { image::vm_path(&self.image) } else { self.image.clone() };
        self.host_images.get(&host.name).cloned().unwrap_or_else(of_format_1)
    }

    /// Takes the directory. Of two that try at once, one is refused.
    pub fn claim(place: &Place) -> Result<(), Error> {
        DirBuilder::new().recursive(true).mode(0o700).create(STATES).context(STATES)?;
        match DirBuilder::new().mode(0o700).create(&place.state) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(in_use(place)),
            result => Ok(result.context(STATES)?),
        }
    }

    pub fn save(&self, place: &Place) -> Result<()> {
        let partial = place.state.join("lab.partial");
        fs::write(&partial, serde_json::to_vec_pretty(self)?)?;
        Ok(fs::rename(partial, place.state.join(FILE))?)
    }

    pub fn load(state: &Path) -> Result<Option<Self>, Error> {
        let path = state.join(FILE);
        let unreadable = || format!("cannot read {}", path.display());
        let json: serde_json::Value = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            bytes => serde_json::from_slice(&bytes.with_context(unreadable)?).with_context(unreadable)?,
        };
        if json["version"].as_u64() > Some(FORMAT) {
            let finding = Finding::error(id::LAB_TOO_NEW, "a newer upshift made this lab");
            return Err(Error::refused(finding.fix("Use that upshift with it.")));
        }
        Ok(Some(serde_json::from_value(json).with_context(unreadable)?))
    }

    /// The directories of all the labs on this machine.
    pub fn all_dirs() -> Vec<PathBuf> {
        let states = fs::read_dir(STATES).into_iter().flatten().flatten();
        states.filter_map(|state| Some(Self::load(&state.path()).ok()??.dir)).collect()
    }

    pub fn make_dir(&self) -> Result<()> {
        let make =
            |dir: &Path| fs::create_dir_all(dir).with_context(|| format!("cannot make {}", dir.display()));
        make(&self.dir.join("bin"))?;
        front::create(&self.dir.join(MARKER), 0o644, "`upshift lab down` removes this lab's files.\n")
    }

    /// Removes the lab's files and, where that leaves them empty, the directories it made.
    pub fn clear_dir(&self) -> Result<()> {
        if self.dir.join(MARKER).exists() {
            for path in self.files.iter().map(|file| self.dir.join(file)) {
                ignore_missing(fs::remove_file(&path))
                    .with_context(|| format!("cannot remove {}", path.display()))?;
            }
        }
        for dir in &self.dirs {
            let _ = fs::remove_dir(dir);
        }
        Ok(())
    }
}

fn in_use(place: &Place) -> Error {
    let dir = place.dir.display();
    let finding =
        Finding::error(id::LAB_DIR_IN_USE, format!("{dir} already holds a lab, or the remains of one"));
    Error::refused(finding.fix(format!("Remove it first: {}", place.command_line("down"))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hosts_of_format_1_are_plain_and_boot_from_its_one_image() {
        let state = tempfile::tempdir().unwrap();
        let host = r#"{"name": "a", "hostname": "a", "addresses": ["10.77.0.10/22"], "dns_names": ["a"],
            "user": "root", "link": "lab0", "vm": null, "index": 0}"#;
        let text = format!(
            r#"{{"version": 1, "dir": "/lab", "image": "/cache/image-0", "files": [], "dirs": [], "complete": true,
            "layout": {{"gateway": "10.77.0.1/22", "hosts": [{host}]}}}}"#
        );
        fs::write(state.path().join(FILE), text).unwrap();
        let record = Record::load(state.path()).unwrap().unwrap();
        let host = &record.layout.hosts[0];
        assert_eq!((host.like, record.image_of(host)), (Kind::Plain, "/cache/image-0".into()));
    }

    #[test]
    fn a_newer_format_is_refused() {
        let state = tempfile::tempdir().unwrap();
        fs::write(state.path().join(FILE), r#"{"version": 3}"#).unwrap();
        assert!(matches!(Record::load(state.path()), Err(Error::Refused(why)) if why[0].id == "lab-too-new"));
    }
}
