//! The Debian trees that light hosts share, and the disks of virtual machines, built once for each recipe.

use crate::kind::Kind;
use crate::layout::Host;
use crate::{ROOT_ID, process};
use anyhow::{Context, Result};
use sha2::{Digest, Sha256};
use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, lchown};
use std::path::{Path, PathBuf};
use std::process::Command;
use walkdir::WalkDir;

const RECIPE: &str = include_str!("scripts/image.sh");
const VM_ENDING: &str = include_str!("scripts/vm-disk.sh");
/// A lab of format 1 finds its virtual machines' kernel by this text's digest: see [`vm_path`].
const PLAIN_VM_RECIPE: &str = include_str!("scripts/vm-image.sh");

/// Holds `root/` and `apt/` once it exists. The mirror is no part of the name: all serve the same Debian.
pub fn path(cache: &Path, kind: Kind) -> PathBuf {
    let text = format!("{ROOT_ID} {} {RECIPE} {}", std::env::consts::ARCH, kind.variant().script);
    cache.join(format!("image-{}", hex::encode(&Sha256::digest(text)[..8])))
}

/// What the host boots from. For a virtual machine, it holds `disk`, `vmlinuz` and `initrd.img`.
pub fn path_for(cache: &Path, host: &Host) -> PathBuf {
    let tree = path(cache, host.like);
    match host.vm {
        None => tree,
        Some(_) if is_plain(host.like) => vm_path(&tree),
        Some(_) => beside(&tree, VM_ENDING),
    }
}

/// The disk that goes with the plain tree `image`.
pub fn vm_path(image: &Path) -> PathBuf {
    beside(image, PLAIN_VM_RECIPE)
}

fn beside(image: &Path, recipe: &str) -> PathBuf {
    let digest = Sha256::digest(format!("{} {recipe}", image.display()));
    image.with_file_name(format!("vm-{}", hex::encode(&digest[..8])))
}

pub fn is_plain(kind: Kind) -> bool {
    kind.variant() == Kind::Plain.variant()
}

pub fn ensure_tree(cache: &Path, kind: Kind, mirror: &str, progress: &dyn Fn(&str)) -> Result<()> {
    let build = |dir: &Path| {
        progress(&format!("Building the image of {kind} test hosts; later labs reuse it"));
        process::run(builder(RECIPE, dir, mirror).arg(kind.variant().script))?;
        shift_ids(&dir.join("root"))
    };
    fill_once(&path(cache, kind), build)
        .context("cannot build the test hosts' image, which needs a Debian mirror (--debian-mirror)")
}

/// The plain tree must exist already.
pub fn ensure_for(cache: &Path, host: &Host, mirror: &str, progress: &dyn Fn(&str)) -> Result<()> {
    if host.vm.is_none() {
        return ensure_tree(cache, host.like, mirror, progress);
    }
    let build = |dir: &Path| {
        progress(&format!("Building the disk of {} virtual machines; later labs reuse it", host.like));
        match is_plain(host.like) {
            true => process::run(
                builder(PLAIN_VM_RECIPE, dir, mirror).env("IMAGE", path(cache, Kind::Plain).join("root")),
            ),
            false => process::run(builder(RECIPE, dir, mirror).args([host.like.variant().script, VM_ENDING])),
        }
    };
    fill_once(&path_for(cache, host), build)
        .context("cannot build the virtual machines' disk, which needs a Debian mirror (--debian-mirror)")
}

/// Makes a cache entry unless it exists. It appears whole or not at all, and only one process fills it.
pub fn fill_once(entry: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    if entry.exists() {
        return Ok(());
    }
    // The image has set-id programs, which would hand the hosts' ids to any user who could reach them.
    DirBuilder::new().recursive(true).mode(0o700).create(entry.parent().context("no cache directory")?)?;
    let lock = File::create(entry.with_extension("lock"))?;
    lock.lock()?;
    if entry.exists() {
        return Ok(());
    }
    let partial = entry.with_extension("partial");
    if partial.exists() {
        fs::remove_dir_all(&partial)?;
    }
    DirBuilder::new().mode(0o700).create(&partial)?;
    if let Err(error) = fill(&partial) {
        let _ = fs::remove_dir_all(&partial);
        return Err(error);
    }
    Ok(fs::rename(partial, entry)?)
}

fn builder(recipe: &str, dir: &Path, mirror: &str) -> Command {
    // In namespaces of its own, the build and its mounts end when upshift does.
    let mut command = process::command("setpriv");
    command.args(["--pdeathsig=KILL", "unshare", "--mount-proc", "--pid", "--fork", "--kill-child"]);
    command.args(["sh", "-c", recipe, "image.sh"]).current_dir(dir).env("MIRROR", mirror);
    command.envs(std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().ends_with(b"_proxy")));
    command
}

fn shift_ids(root: &Path) -> Result<()> {
    for entry in WalkDir::new(root) {
        let entry = entry?;
        let was = entry.metadata()?;
        // A file with several hard links is met several times.
        if was.uid() < ROOT_ID {
            lchown(entry.path(), Some(was.uid() + ROOT_ID), Some(was.gid() + ROOT_ID))?;
            if !was.is_symlink() {
                // Changing the owner cleared the set-id bits.
                fs::set_permissions(entry.path(), was.permissions())?;
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::atomic::{AtomicUsize, Ordering};

    #[test]
    fn a_lab_of_format_1_still_finds_its_kernel() {
        assert_eq!(vm_path(Path::new("/cache/image-0")), Path::new("/cache/vm-7f257f7323ccc1e6"));
    }

    #[test]
    fn an_entry_is_filled_once_and_never_from_the_remains_of_a_crash() {
        let cache = tempfile::tempdir().unwrap();
        let entry = cache.path().join("entry");
        assert!(fill_once(&entry, |_| anyhow::bail!("no network")).is_err());
        assert!(!entry.exists());
        fs::create_dir_all(entry.with_extension("partial").join("remains")).unwrap();

        let fills = AtomicUsize::new(0);
        let fill =
            |dir: &Path| Ok(fs::write(dir.join(fills.fetch_add(1, Ordering::SeqCst).to_string()), "")?);
        std::thread::scope(|scope| {
            (0..8).for_each(|_| drop(scope.spawn(|| fill_once(&entry, fill).unwrap())))
        });
        let names: Vec<_> = fs::read_dir(&entry).unwrap().map(|file| file.unwrap().file_name()).collect();
        assert_eq!(names, ["0"]);
    }
}
