//! Where a lab lives. Everything follows from the path of its directory, so `down` finds a lab even when
//! that directory is gone or `up` was killed halfway.

use crate::cgroup::Cgroup;
use crate::error::Error;
use crate::machine;
use anyhow::Context;
use sha2::{Digest, Sha256};
use std::io;
use std::path::{Component, Path, PathBuf};
use upshift_findings::{Finding, id};

/// Not in the lab's directory: that is often on a tmpfs or an overlay, where hosts' disks cannot be.
pub const STATES: &str = "/var/lib/upshift-lab";

#[derive(Debug)]
pub struct Place {
    /// The operator's directory.
    pub dir: PathBuf,
    /// The lab's own: its record, keys, logs and the hosts' disks. This path never needs quoting.
    pub state: PathBuf,
    pub cgroup: Cgroup,
}

impl Place {
    pub fn of(dir: &Path) -> Result<Self, Error> {
        if let Some(finding) = machine::not_root() {
            return Err(Error::refused(finding));
        }
        let root = Cgroup::root().ok_or_else(|| Error::refused(machine::no_cgroup2()))?;
        let dir = resolve(dir).with_context(|| format!("cannot find {}", dir.display()))?;
        let id = hex::encode(&Sha256::digest(dir.as_os_str().as_encoded_bytes())[..8]);
        Ok(Self { dir, state: Path::new(STATES).join(&id), cgroup: root.child(&format!("upshift-lab-{id}")) })
    }

    /// `upshift lab ACTION` on this lab, as the operator could paste it.
    pub fn command_line(&self, action: &str) -> String {
        // Only a NUL cannot be quoted, and no path holds one.
        shlex::try_join(["upshift", "lab", action, "--dir", &self.dir.to_string_lossy()]).unwrap_or_default()
    }

    /// The directory goes into `PATH` and into text files.
    pub fn check_name(&self) -> Result<(), Error> {
        if self.dir.to_str().is_some_and(|dir| !dir.contains(|c: char| c == ':' || c.is_control())) {
            return Ok(());
        }
        let message = format!("{:?} cannot be a lab's directory", self.dir);
        let fix = "Choose a path in UTF-8, without colons or control characters.";
        Err(Error::BadInput(Finding::error(id::LAB_BAD_DIR, message).fix(fix)))
    }
}

/// The one spelling of a path, whether or not it exists.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    let mut resolved = PathBuf::new();
    for component in std::path::absolute(path)?.components() {
        match component {
            Component::ParentDir => drop(resolved.pop()),
            _ => resolved.push(component),
        }
        resolved = resolved.canonicalize().unwrap_or(resolved);
    }
    Ok(resolved)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_directory_is_the_same_before_and_after_it_exists() {
        let temporary = tempfile::tempdir().unwrap();
        let top = temporary.path().canonicalize().unwrap();
        std::os::unix::fs::symlink(&top, top.join("link")).unwrap();
        let resolved =
            || ["lab", "lab/", "./link/lab", "other/../lab/."].map(|p| resolve(&top.join(p)).unwrap());
        assert_eq!(resolved().to_vec(), vec![top.join("lab"); 4]);
        std::fs::create_dir(top.join("lab")).unwrap();
        assert_eq!(resolved().to_vec(), vec![top.join("lab"); 4]);
    }
}
