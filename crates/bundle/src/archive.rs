//! Images as one stream, for `ctr images import`.

use crate::bundle::Bundle;
use crate::digest::BUFFER;
use crate::manifest::Image;
use crate::oci;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use tar::EntryType::Regular;

/// An OCI layout that holds some of a bundle's images, each named by its `reference`.
pub struct Layout {
    /// Its small files, by name.
    pub texts: BTreeMap<String, String>,
    /// The size of each blob, by its digest as `sha256:…`.
    pub blobs: BTreeMap<String, u64>,
}

impl Bundle {
    pub fn layout(&self, images: &[&Image]) -> io::Result<Layout> {
        let images = images.iter().map(|&image| Ok((image, self.parts_of(image)?)));
        let images = images.collect::<io::Result<Vec<_>>>()?;
        let index = oci::index(self.manifest().arch, images.iter().copied());
        let blobs = images.iter().flat_map(|(_, parts)| parts.blobs());
        Ok(Layout {
            texts: [
                (oci::LAYOUT_FILE.to_owned(), oci::LAYOUT_MARKER.to_owned()),
                (oci::INDEX_FILE.to_owned(), index),
            ]
            .into(),
            blobs: blobs.map(|blob| (blob.digest.clone(), blob.size)).collect(),
        })
    }

    /// Streams a tar of the [`Layout`] of `images`.
    pub fn write_archive(&self, images: &[&Image], out: impl Write) -> io::Result<()> {
        let Layout { texts, blobs } = self.layout(images)?;
        let mut tar = tar::Builder::new(BufWriter::with_capacity(BUFFER, out));
        for (name, text) in texts {
            tar.append_data(&mut oci::tar_header(Regular, 0o644, text.len() as u64), name, text.as_bytes())?;
        }
        for (digest, size) in blobs {
            let path = oci::blob_path(self.dir(), &digest);
            let fault = |kind, cause: &str| io::Error::new(kind, format!("{}: {cause}", path.display()));
            let file = File::open(&path).map_err(|error| fault(error.kind(), &error.to_string()))?;
            let mut data = file.take(size);
            let mut header = oci::tar_header(Regular, 0o644, size);
            tar.append_data(&mut header, oci::blob_name(&digest), &mut data)?;
            if data.limit() > 0 {
                return Err(fault(io::ErrorKind::UnexpectedEof, "shorter than the bundle records"));
            }
        }
        tar.into_inner()?.flush()
    }
}
