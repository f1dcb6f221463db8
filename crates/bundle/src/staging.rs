//! A bundle being filled, in a directory that nobody else reads yet.

use crate::bundle::{MANIFEST_FILE, binary_path};
use crate::digest::{self, BUFFER, Hashing, Sum};
use crate::linking;
use crate::manifest::{Arch, BINARIES, Binary, FORMAT, Image, Manifest, Origin, numbers};
use crate::oci::{self, Descriptor, Parts};
use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;
use upshift_findings::{Finding, id};
use upshift_releases::Version;

/// What a source knows of the things it gathered.
pub struct Versions {
    pub kubernetes: Version,
    pub containerd: Version,
    pub etcd: Version,
    pub coredns: Version,
    pub needs_glibc: Option<String>,
    pub inputs: BTreeMap<String, String>,
}

pub struct Staging {
    dir: PathBuf,
    binaries: HashMap<String, Sum>,
    images: Vec<(Image, Parts)>,
}

impl Staging {
    pub fn new(dir: &Path) -> io::Result<Self> {
        fs::create_dir_all(dir.join("bin"))?;
        fs::create_dir_all(dir.join("images/blobs/sha256"))?;
        Ok(Self { dir: dir.to_owned(), binaries: HashMap::new(), images: Vec::new() })
    }

    pub fn add_binary(&mut self, name: &str, from: impl Read) -> io::Result<()> {
        let file = File::create(binary_path(&self.dir, name))?;
        self.binaries.insert(name.to_owned(), digest::copy(from, &file)?);
        file.set_permissions(Permissions::from_mode(0o755))
    }

    /// The oldest glibc that serves the staged binaries.
    pub fn needs_glibc(&self) -> io::Result<Option<String>> {
        let mut versions = Vec::new();
        for (name, _) in BINARIES {
            versions.extend(linking::needs(&binary_path(&self.dir, name))?.glibc);
        }
        Ok(versions.into_iter().max_by_key(|version| numbers(version)))
    }

    pub fn open_blob(&self, digest: &str) -> io::Result<File> {
        File::open(oci::blob_path(&self.dir, digest))
    }

    /// Stores what `write` writes, under its digest.
    pub fn add_blob(
        &self,
        media_type: &str,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<Descriptor> {
        let file = NamedTempFile::new_in(&self.dir)?;
        let mut out = BufWriter::with_capacity(BUFFER, Hashing::new(file.as_file()));
        write(&mut out)?;
        let sum = out.into_inner()?.finish();
        file.as_file().set_permissions(Permissions::from_mode(0o644))?;
        file.persist(oci::blob_path(&self.dir, &sum.digest()))?;
        Ok(Descriptor { media_type: media_type.to_owned(), digest: sum.digest(), size: sum.size })
    }

    /// Records an image whose configuration and layers are stored already.
    pub fn add_image(&mut self, name: &str, repository: &str, tag: &str, manifest: &[u8]) -> io::Result<()> {
        let Descriptor { digest, .. } = self.add_blob(oci::MANIFEST, |out| out.write_all(manifest))?;
        let parts = Parts::parse(&digest, manifest).map_err(io::Error::other)?;
        let reference = format!("{repository}:{tag}");
        let image = Image { name: name.into(), tag: tag.into(), reference, digest, size: parts.size() };
        self.images.push((image, parts));
        Ok(())
    }

    pub fn finish(mut self, source: Origin, arch: Arch, versions: Versions) -> io::Result<()> {
        let binaries = BINARIES.into_iter().filter_map(|(name, component)| {
            let Sum { hex, size } = self.binaries.remove(name)?;
            Some(Binary { name: name.to_owned(), component, sha256: hex, size })
        });
        let manifest = Manifest {
            version: FORMAT,
            arch,
            source,
            kubernetes: versions.kubernetes.to_string(),
            containerd: versions.containerd.to_string(),
            etcd: versions.etcd.to_string(),
            coredns: versions.coredns.to_string(),
            needs_glibc: versions.needs_glibc,
            inputs: versions.inputs,
            binaries: binaries.collect(),
            images: self.images.iter().map(|(image, _)| image.clone()).collect(),
        };
        let layout = oci::layout_dir(&self.dir);
        let index = oci::index(arch, self.images.iter().map(|(image, parts)| (image, parts)));
        fs::write(layout.join(oci::LAYOUT_FILE), oci::LAYOUT_MARKER)?;
        fs::write(layout.join(oci::INDEX_FILE), index)?;
        fs::write(self.dir.join(MANIFEST_FILE), serde_json::to_string_pretty(&manifest)? + "\n")
    }
}

/// For `map_err`, where writing at `path` fails.
pub fn unwritable(path: &Path) -> impl Fn(io::Error) -> Finding + Copy {
    move |error| {
        Finding::error(id::BUNDLE_WRITE_FAILED, format!("Cannot write in {}: {error}", path.display()))
            .fix("Choose a directory that you may write beside, on a disk with 3 GB free.")
    }
}
