//! Making a bundle appear whole or not at all, at a named place or in the cache.

use crate::bundle::{Bundle, MANIFEST_FILE, read_manifest};
use crate::manifest::{FORMAT, Origin};
use crate::recipe::Recipe;
use crate::staging::{Staging, Versions, unwritable};
use crate::{Addon, Progress, digest, oci, packages, upstream};
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use upshift_findings::{Finding, id};

/// Makes a bundle at `dir`, which must be absent, empty or an older bundle. A failure leaves `dir` as it was.
pub fn create(recipe: &Recipe, dir: impl AsRef<Path>, progress: Progress) -> Result<Bundle, Finding> {
    create_by(recipe, dir.as_ref(), |scratch, staging| match recipe.origin {
        Origin::Upstream => upstream::gather(recipe, recipe.minor()?, staging, progress),
        Origin::Packages => packages::gather(recipe, scratch, staging, progress),
    })
}

/// `gather` is given a scratch directory and the bundle to fill.
pub fn create_by(
    recipe: &Recipe,
    dir: &Path,
    gather: impl FnOnce(&Path, &mut Staging) -> Result<Versions, Finding>,
) -> Result<Bundle, Finding> {
    recipe.validate()?;
    let dir = dir.canonicalize().or_else(|_| std::path::absolute(dir)).map_err(unwritable(dir))?;
    check_replaceable(&dir)?;
    let parent = dir.parent().unwrap_or(&dir);
    let unwritable = unwritable(parent);
    fs::create_dir_all(parent).map_err(unwritable)?;
    let work = tempfile::Builder::new().prefix(&work_prefix(&dir)).tempdir_in(parent).map_err(unwritable)?;
    let [new, old, scratch] = ["new", "old", "scratch"].map(|name| work.path().join(name));
    fs::create_dir(&scratch).map_err(unwritable)?;

    let mut staging = Staging::new(&new).map_err(unwritable)?;
    let versions = gather(&scratch, &mut staging)?;
    staging.finish(recipe.origin, recipe.arch, versions).map_err(unwritable)?;
    Bundle::open(&new)?;

    check_replaceable(&dir)?;
    replace(&dir, &new, &old).map_err(unwritable)?;
    Bundle::open(&dir)
}

/// The recipe's bundle under [`cache_dir`], made if it is absent or incomplete. Concurrent callers make it once.
pub fn cached(recipe: &Recipe, progress: Progress) -> Result<Bundle, Finding> {
    cached_by(recipe, &cache_dir().join("bundles"), progress, |dir| create(recipe, dir, progress))
}

pub fn cached_by(
    recipe: &Recipe,
    parent: &Path,
    progress: Progress,
    make: impl FnOnce(&Path) -> Result<Bundle, Finding>,
) -> Result<Bundle, Finding> {
    let name = cache_name(recipe)?;
    let dir = parent.join(&name);
    if let Some(bundle) = Bundle::open(&dir).ok().or_else(|| made_from_other_pins(recipe, parent, &name)) {
        return Ok(bundle);
    }
    let unwritable = unwritable(parent);
    fs::create_dir_all(parent).map_err(unwritable)?;
    let _lock = lock(&parent.join(format!("{name}.lock")), progress).map_err(unwritable)?;
    if let Ok(bundle) = Bundle::open(&dir) {
        return Ok(bundle);
    }
    // With the lock held, a work directory can only be that of a run that was killed.
    for entry in fs::read_dir(parent).map_err(unwritable)?.flatten() {
        if entry.path() == dir || entry.file_name().to_string_lossy().starts_with(&work_prefix(&dir)) {
            fs::remove_dir_all(entry.path()).map_err(unwritable)?;
        }
    }
    make(&dir)
}

/// The bundle that a running cluster came from serves it still, and needs no download.
fn made_from_other_pins(recipe: &Recipe, parent: &Path, name: &str) -> Option<Bundle> {
    let (release, _hash) = name.rsplit_once('-').filter(|_| recipe.is_running)?;
    let mut others = Vec::from_iter(parent.read_dir().ok()?.flatten());
    others.retain(|entry| entry.file_name().to_string_lossy().starts_with(release));
    others.sort_by_cached_key(|entry| entry.metadata().and_then(|found| found.modified()).ok());
    let lacks = |bundle: &Bundle, optional: bool| {
        let is_absent =
            |addon: &&Addon| addon.optional == optional && bundle.manifest().image(addon.name).is_none();
        recipe.addons.iter().any(is_absent)
    };
    let bundles = others.iter().rev().filter_map(|entry| Bundle::open(entry.path()).ok());
    bundles.filter(|bundle| !lacks(bundle, false)).min_by_key(|bundle| lacks(bundle, true))
}

/// `$UPSHIFT_CACHE_DIR`, else `upshift` in `$XDG_CACHE_HOME` or `~/.cache`.
pub fn cache_dir() -> PathBuf {
    let setting = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    setting("UPSHIFT_CACHE_DIR").unwrap_or_else(|| {
        let default = || std::env::home_dir().unwrap_or_default().join(".cache");
        setting("XDG_CACHE_HOME").filter(|dir| dir.is_absolute()).unwrap_or_else(default).join("upshift")
    })
}

/// Ends in a hash of the pins, so that a release with other pins makes its own bundle.
fn cache_name(recipe: &Recipe) -> Result<String, Finding> {
    let pins = match recipe.origin {
        Origin::Upstream => upstream::fingerprint(recipe.minor()?, &recipe.addons),
        Origin::Packages => packages::fingerprint(recipe)?,
    };
    let hash = digest::hex_of(format!("{FORMAT} {pins}").as_bytes());
    let release = match recipe.programs {
        Some(_) => "programs".to_owned(),
        None => recipe.kubernetes_version()?.to_string(),
    };
    Ok(format!("{}-{release}-{}-{}", recipe.origin, recipe.arch, &hash[..8]))
}

fn work_prefix(dir: &Path) -> String {
    format!(".{}.partial-", dir.file_name().unwrap_or_default().to_string_lossy())
}

fn lock(path: &Path, progress: Progress) -> io::Result<File> {
    let file = File::create(path)?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => {
            progress("Waiting for another upshift that is making the same bundle");
            file.lock()?;
        }
        other => other?,
    }
    Ok(file)
}

/// Only what upshift itself wrote may be replaced.
fn check_replaceable(dir: &Path) -> Result<(), Finding> {
    let taken = |cause: String| {
        Finding::error(
            id::BUNDLE_DIRECTORY_TAKEN,
            format!("{} is not upshift's to replace: {cause}", dir.display()),
        )
        .fix("Name a new or empty directory.")
    };
    let names = |dir: &Path| match fs::read_dir(dir) {
        Ok(entries) => entries
            .map(|entry| entry.map(|entry| entry.file_name().to_string_lossy().into_owned()))
            .collect::<io::Result<Vec<String>>>()
            .map_err(|error| taken(error.to_string())),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(taken(error.to_string())),
    };
    let top = names(dir)?;
    // The finished bundle is renamed into place, which a mount point forbids and a shell inside would not follow.
    let device = |dir: &Path| dir.metadata().ok().map(|found| found.dev());
    let mounted = device(dir).is_some_and(|own| Some(own) != dir.parent().and_then(device));
    if mounted || std::env::current_dir().is_ok_and(|current| current == dir) {
        let cause = "it is a mount point or the current directory".into();
        return Err(taken(cause).fix("Name a new directory inside it."));
    }
    if top.is_empty() {
        return Ok(());
    }
    let manifest =
        read_manifest(dir).map_err(|_| taken("it is neither empty nor a readable bundle".into()))?;
    let others = |names: Vec<String>, ours: &[&str]| names.into_iter().find(|name| !ours.contains(&&**name));
    let binaries: Vec<_> = manifest.binaries.iter().map(|binary| binary.name.as_str()).collect();
    let stray = others(top, &[MANIFEST_FILE, "bin", "images"])
        .or(others(names(&dir.join("bin"))?, &binaries))
        .or(others(names(&dir.join("images"))?, &["blobs", oci::INDEX_FILE, oci::LAYOUT_FILE]));
    stray.map_or(Ok(()), |name| Err(taken(format!("it also holds {name:?}"))))
}

fn replace(dir: &Path, new: &Path, old: &Path) -> io::Result<()> {
    if dir.exists() {
        fs::rename(dir, old)?;
    }
    fs::rename(new, dir).inspect_err(|_| drop(fs::rename(old, dir)))
}
