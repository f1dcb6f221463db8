//! A bundle on disk: opening it and checking it.

use crate::digest::Sum;
use crate::manifest::{Binary, FORMAT, Image, Manifest};
use crate::oci::{self, Parts};
use serde::Deserialize;
use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use upshift_findings::{Finding, Source, id};

pub const MANIFEST_FILE: &str = "bundle.json";

const REMAKE: &str = "Copy the bundle again, or make it anew with `upshift bundle create`.";

#[derive(Debug, Clone)]
pub struct Bundle {
    dir: PathBuf,
    manifest: Manifest,
    /// By the digest of each image.
    parts: HashMap<String, Parts>,
}

impl Bundle {
    /// Reads the manifest and sees that every file is there, at its size. Nothing is hashed.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self, Finding> {
        let (bundle, mut faults) = Self::read(dir.as_ref())?;
        faults.extend(bundle.files().iter().filter_map(|(path, sum)| check_size(path, sum).err()));
        let mut faults = faults.into_iter();
        match faults.next() {
            Some(first) => Err(first.evidence(faults.map(|other| other.message))),
            None => Ok(bundle),
        }
    }

    /// Opens and hashes, and reports every fault rather than the first.
    pub fn open_verified(dir: impl AsRef<Path>) -> Result<Self, Vec<Finding>> {
        let (bundle, mut faults) = Self::read(dir.as_ref()).map_err(|fault| vec![fault])?;
        faults.extend(bundle.verify());
        if faults.is_empty() { Ok(bundle) } else { Err(faults) }
    }

    /// The bundle without the images whose own manifests cannot be read, and a fault for each of those.
    fn read(dir: &Path) -> Result<(Self, Vec<Finding>), Finding> {
        let manifest = read_manifest(dir)?;
        let dir = std::path::absolute(dir).map_err(|error| damaged(dir, error))?;
        let (mut parts, mut faults) = (HashMap::new(), Vec::new());
        for image in &manifest.images {
            match read_parts(&dir, image) {
                Ok(found) => drop(parts.insert(image.digest.clone(), found)),
                Err(fault) => faults.push(fault),
            }
        }
        Ok((Self { dir, manifest, parts }, faults))
    }

    /// An absolute path.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    pub fn path_of(&self, binary: &Binary) -> PathBuf {
        binary_path(&self.dir, &binary.name)
    }

    /// Hashes every binary and blob. Empty if all are sound.
    pub fn verify(&self) -> Vec<Finding> {
        let check = |(path, expected): (&PathBuf, &Sum)| {
            check_size(path, expected)?;
            match Sum::of_file(path).map_err(|error| damaged(path, error))? {
                found if found == *expected => Ok(()),
                found => Err(damaged(path, format!("its SHA-256 is {}, not {}", found.hex, expected.hex))),
            }
        };
        self.files().iter().filter_map(|file| check(file).err()).collect()
    }

    /// In bytes, with shared blobs counted once.
    pub fn size(&self) -> u64 {
        self.files().values().map(|sum| sum.size).sum()
    }

    pub(crate) fn parts_of(&self, image: &Image) -> io::Result<&Parts> {
        let absent = || io::Error::other(format!("{} is not in {}", image.reference, self.dir.display()));
        self.parts.get(&image.digest).ok_or_else(absent)
    }

    fn files(&self) -> BTreeMap<PathBuf, Sum> {
        let binaries = self.manifest.binaries.iter();
        let binaries = binaries.map(|b| (self.path_of(b), Sum { hex: b.sha256.clone(), size: b.size }));
        let blobs = self.parts.values().flat_map(Parts::blobs).map(|blob| {
            let hex = blob.digest.trim_start_matches("sha256:").to_owned();
            (oci::blob_path(&self.dir, &blob.digest), Sum { hex, size: blob.size })
        });
        binaries.chain(blobs).collect()
    }
}

pub fn binary_path(bundle: &Path, name: &str) -> PathBuf {
    bundle.join("bin").join(name)
}

pub fn read_manifest(dir: &Path) -> Result<Manifest, Finding> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let path = dir.join(MANIFEST_FILE);
    let bytes = read_document(&path).map_err(|error| {
        Finding::error(
            id::BUNDLE_MISSING,
            format!("{} is not a bundle: {MANIFEST_FILE}: {error}", dir.display()),
        )
        .fix("Name a directory that `upshift bundle create` made. Unpack it first if it is an archive.")
    })?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    let bytes = text.as_bytes();
    let invalid = |cause: String, line: usize| {
        Finding::error(id::BUNDLE_INVALID, format!("The bundle's manifest cannot be used: {cause}"))
            .at(Source { file: path.to_string_lossy().into(), line: line as u32 })
            .fix(REMAKE)
    };
    let malformed = |error: serde_json::Error| invalid(error.to_string(), error.line());
    let Versioned { version } = serde_json::from_slice(bytes).map_err(malformed)?;
    if version > FORMAT {
        let message =
            format!("{} has format {version}, and this upshift reads up to {FORMAT}", path.display());
        return Err(
            Finding::error(id::BUNDLE_TOO_NEW, message).fix("Use the upshift that made it, or a newer one.")
        );
    }
    let manifest: Manifest = serde_json::from_slice(bytes).map_err(malformed)?;
    manifest.validate().map_err(|cause| invalid(cause, 0))?;
    Ok(manifest)
}

fn read_parts(dir: &Path, image: &Image) -> Result<Parts, Finding> {
    let path = oci::blob_path(dir, &image.digest);
    let fault = |cause: String| damaged(&path, format!("the manifest of {}: {cause}", image.name));
    let bytes = read_document(&path).map_err(|error| fault(error.to_string()))?;
    let parts = Parts::parse(&image.digest, &bytes).map_err(fault)?;
    match parts.size() {
        size if size == image.size => Ok(parts),
        size => Err(fault(format!("its blobs come to {size} bytes, not {}", image.size))),
    }
}

fn read_document(path: &Path) -> io::Result<Vec<u8>> {
    size_of_file(path)?;
    oci::read_document(File::open(path)?)
}

/// Refuses pipes and devices, which could be read for ever.
fn size_of_file(path: &Path) -> io::Result<u64> {
    let metadata = path.metadata()?;
    if metadata.is_file() { Ok(metadata.len()) } else { Err(io::Error::other("not a regular file")) }
}

fn check_size(path: &Path, expected: &Sum) -> Result<(), Finding> {
    match size_of_file(path).map_err(|error| damaged(path, error))? {
        size if size == expected.size => Ok(()),
        size => Err(damaged(path, format!("it has {size} bytes, not {}", expected.size))),
    }
}

pub fn damaged(path: &Path, cause: impl Display) -> Finding {
    Finding::error(id::BUNDLE_DAMAGED, format!("{} is damaged: {cause}", path.display())).fix(REMAKE)
}
