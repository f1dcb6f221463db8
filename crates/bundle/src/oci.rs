//! The documents of the OCI image format, and where a bundle keeps them.

use crate::digest::is_digest;
use crate::manifest::{Arch, Image};
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

pub const INDEX: &str = "application/vnd.oci.image.index.v1+json";
pub const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
pub const CONFIG: &str = "application/vnd.oci.image.config.v1+json";
pub const LAYER: &str = "application/vnd.oci.image.layer.v1.tar";
pub const INDEX_FILE: &str = "index.json";
pub const LAYOUT_FILE: &str = "oci-layout";
pub const LAYOUT_MARKER: &str = r#"{"imageLayoutVersion":"1.0.0"}"#;

/// The most that is read of any JSON document.
const DOCUMENT_LIMIT: u64 = 4 << 20;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Descriptor {
    pub media_type: String,
    pub digest: String,
    pub size: u64,
}

/// One image's blobs.
#[derive(Debug, Clone)]
pub struct Parts {
    pub manifest: Descriptor,
    /// The configuration, then the layers.
    pub contents: Vec<Descriptor>,
}

impl Parts {
    pub fn parse(digest: &str, manifest: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Document {
            media_type: Option<String>,
            config: Descriptor,
            layers: Vec<Descriptor>,
        }
        let Document { media_type, config, layers } =
            serde_json::from_slice(manifest).map_err(|error| format!("not an image manifest: {error}"))?;
        let contents: Vec<_> = [config].into_iter().chain(layers).collect();
        if let Some(blob) = contents.iter().find(|blob| !is_digest(&blob.digest)) {
            return Err(format!("{:?} is not a SHA-256 digest", blob.digest));
        }
        let media_type = media_type.unwrap_or_else(|| MANIFEST.to_owned());
        let manifest = Descriptor { media_type, digest: digest.to_owned(), size: manifest.len() as u64 };
        Ok(Self { manifest, contents })
    }

    pub fn blobs(&self) -> impl Iterator<Item = &Descriptor> {
        [&self.manifest].into_iter().chain(&self.contents)
    }

    pub fn size(&self) -> u64 {
        self.blobs().fold(0, |total, blob| total.saturating_add(blob.size))
    }
}

/// A blob's path within an image layout.
pub fn blob_name(digest: &str) -> String {
    format!("blobs/{}", digest.replacen(':', "/", 1))
}

pub fn layout_dir(bundle: &Path) -> PathBuf {
    bundle.join("images")
}

pub fn blob_path(bundle: &Path, digest: &str) -> PathBuf {
    layout_dir(bundle).join(blob_name(digest))
}

/// A layout's `index.json`. containerd names an image by the first annotation, other tools by the second.
pub fn index<'a>(arch: Arch, images: impl IntoIterator<Item = (&'a Image, &'a Parts)>) -> String {
    let entry = |(image, parts): (&Image, &Parts)| {
        let mut entry = json!(parts.manifest);
        entry["platform"] = json!({"architecture": arch, "os": "linux"});
        entry["annotations"] = json!({
            "io.containerd.image.name": image.reference,
            "org.opencontainers.image.ref.name": image.reference,
        });
        entry
    };
    let manifests: Vec<_> = images.into_iter().map(entry).collect();
    json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": manifests}).to_string()
}

pub fn read_document(from: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if from.take(DOCUMENT_LIMIT + 1).read_to_end(&mut bytes)? as u64 > DOCUMENT_LIMIT {
        return Err(io::Error::other(format!("larger than {} MiB", DOCUMENT_LIMIT >> 20)));
    }
    Ok(bytes)
}

/// A tar header that says nothing of the time or the machine.
pub fn tar_header(kind: tar::EntryType, mode: u32, size: u64) -> tar::Header {
    let mut header = tar::Header::new_ustar();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header
}
