//! One platform of an image, pulled with each part checked against the digest that named it.

use crate::digest::{hex_of, is_digest};
use crate::download::Downloads;
use crate::http::{Fault, Network, retry};
use crate::manifest::Arch;
use crate::oci::{self, Descriptor, Parts};
use crate::registry::{Login, Registry, header, successful};
use crate::staging::Staging;
use serde_json::Value;
use std::io;
use ureq::http::Method;

pub struct Source<'a> {
    registry: Registry,
    /// The registry in the images' names, whichever mirror serves them.
    site: &'static str,
    /// `/v2`, then the path of the mirror's URL.
    root: String,
    downloads: &'a Downloads<'a>,
}

impl<'a> Source<'a> {
    pub fn new(
        network: &Network,
        site: &'static str,
        url: &str,
        login: Option<&Login>,
        downloads: &'a Downloads<'a>,
    ) -> Self {
        let path_start = url.match_indices('/').nth(2).map_or(url.len(), |(at, _)| at);
        let (origin, prefix) = url.split_at(path_start);
        Self {
            registry: crate::registry::connect(network, origin, login),
            site,
            root: format!("/v2{prefix}"),
            downloads,
        }
    }

    /// Stages the image that has the `pinned` digest, or else the tag, and returns that digest.
    pub fn pull(
        &mut self,
        repository: &str,
        tag: &str,
        pinned: Option<&str>,
        arch: Arch,
        staging: &mut Staging,
    ) -> Result<String, Fault> {
        let (tagged, mut manifest) = self.manifest(repository, pinned.unwrap_or(tag))?;
        if let Some(entries) = json(&manifest)?["manifests"].as_array() {
            let digest =
                entries.iter().find(|entry| runs_on(&entry["platform"], arch)).map(|entry| &entry["digest"]);
            let digest = digest.and_then(Value::as_str).filter(|digest| is_digest(digest));
            let digest = digest.ok_or_else(|| lacks(arch))?;
            (_, manifest) = self.manifest(repository, digest)?;
        }
        let parts = Parts::parse(&tagged, &manifest).map_err(Fault::Lasting)?;
        for blob in &parts.contents {
            if staging.open_blob(&blob.digest).is_err() {
                self.blob(repository, blob, staging)?;
            }
        }
        // A mirror filled by `docker push` has a single platform, which may be the wrong one.
        if !runs_on(&json(&oci::read_document(staging.open_blob(&parts.contents[0].digest)?)?)?, arch) {
            return Err(lacks(arch));
        }
        let name = repository.rsplit('/').next().unwrap_or(repository);
        staging.add_image(name, &format!("{}/{repository}", self.site), tag, &manifest)?;
        Ok(tagged)
    }

    /// The digest and bytes of a manifest or index, by tag or digest.
    fn manifest(&mut self, repository: &str, name: &str) -> Result<(String, Vec<u8>), Fault> {
        let target = format!("{}/{repository}/manifests/{name}", self.root);

        let (registry, downloads) = (&mut self.registry, self.downloads);
        let mut get =
            || registry.call(Method::GET, &target, &[("accept", upshift_registry::MANIFESTS)], None);
        // Docker Hub counts these against its limit, so they too are kept for the next try.
        if let Some(sha256) = name.strip_prefix("sha256:") {
            return Ok((name.to_owned(), oci::read_document(downloads.fetch(sha256, |_| get())?)?));
        }
        retry(downloads.progress, || {
            let response = successful(get()?)?;
            let expected = header(&response, "docker-content-digest").map(str::to_owned);
            let bytes = oci::read_document(response.into_body().into_reader())?;
            let digest = format!("sha256:{}", hex_of(&bytes));
            match expected {
                Some(expected) if expected != digest => Err(mismatch("manifest", &digest, &expected)),
                _ => Ok((digest, bytes)),
            }
        })
    }

    fn blob(&mut self, repository: &str, blob: &Descriptor, staging: &Staging) -> Result<(), Fault> {
        let target = format!("{}/{repository}/blobs/{}", self.root, blob.digest);
        let get = |headers: &[(&str, &str)]| self.registry.call(Method::GET, &target, headers, None);
        let mut file = self.downloads.fetch(blob.digest.trim_start_matches("sha256:"), get)?;
        let stored = staging.add_blob(&blob.media_type, |out| io::copy(&mut file, out).map(drop))?;
        if stored == *blob { Ok(()) } else { Err(mismatch("blob", &stored.digest, &blob.digest)) }
    }
}

fn runs_on(platform: &Value, arch: Arch) -> bool {
    platform["os"] == "linux" && platform["architecture"] == arch.to_string().as_str()
}

fn json(bytes: &[u8]) -> Result<Value, Fault> {
    serde_json::from_slice(bytes)
        .map_err(|error| Fault::Lasting(format!("the answer is not an image: {error}")))
}

fn lacks(arch: Arch) -> Fault {
    Fault::Lasting(format!("the registry does not have it for linux/{arch}"))
}

fn mismatch(what: &str, found: &str, expected: &str) -> Fault {
    Fault::Mismatch(format!("a {what} has the digest {found}, not {expected}"))
}
