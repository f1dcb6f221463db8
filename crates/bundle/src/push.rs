//! Copying a bundle's images to a registry.

use crate::Progress;
use crate::bundle::Bundle;
use crate::http::{Fault, Network, retry};
use crate::manifest::{Image, is_name};
use crate::oci::{self, Descriptor};
use crate::recipe::bad_setting;
use crate::registry::{Login, Registry, header, successful};
use std::path::PathBuf;
use upshift_findings::{Finding, id};
use ureq::http::{Method, uri::Authority};

#[derive(Debug, Clone)]
pub struct Destination {
    /// `HOST[:PORT]`.
    pub registry: String,
    /// Path before each image's name. It may be empty.
    pub prefix: String,
    pub login: Option<Login>,
    /// PEM certificates to trust in place of the public authorities.
    pub ca_file: Option<PathBuf>,
    pub plain_http: bool,
    /// Ignore the environment's proxy.
    pub direct: bool,
}

impl Destination {
    /// From `HOST[:PORT][/PREFIX]`. A leading `http://` asks for plain HTTP.
    pub fn parse(text: &str) -> Result<Self, Finding> {
        let fix = "Write HOST[:PORT][/PREFIX], with the prefix in lower case and no tag.";
        if text.contains('@') {
            return Err(bad_setting("A registry's name may not hold a login or a digest").fix(fix));
        }
        let (scheme, rest) = text.trim().split_once("://").unwrap_or(("https", text.trim()));
        let (scheme, rest) = (scheme.to_lowercase(), rest.trim_end_matches('/'));
        let (registry, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let is_place = |place: Authority| {
            !place.host().is_empty() && (place.host() == registry || place.port().is_some())
        };
        let sound = matches!(scheme.as_str(), "http" | "https")
            && registry.parse().is_ok_and(is_place)
            && (prefix.is_empty() || prefix.split('/').all(is_name));
        if !sound {
            return Err(bad_setting(format!("{text:?} does not name a registry")).fix(fix));
        }
        let (registry, prefix) = (registry.to_lowercase(), prefix.to_owned());
        Ok(Self { registry, prefix, login: None, ca_file: None, plain_http: scheme == "http", direct: false })
    }

    /// The inventory's `oreg_url` for images pushed here.
    pub fn oreg_url(&self) -> String {
        format!("{}/{}:${{version}}", self.registry, self.repository("${component}"))
    }

    pub fn reference(&self, image: &Image) -> String {
        format!("{}/{}:{}", self.registry, self.repository(&image.name), image.tag)
    }

    fn repository(&self, name: &str) -> String {
        if self.prefix.is_empty() { name.to_owned() } else { format!("{}/{name}", self.prefix) }
    }
}

/// What a push had to do.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Pushed {
    /// Images that the registry lacked, in whole or in part.
    pub images: usize,
    pub bytes: u64,
}

/// Puts every image at `REGISTRY/PREFIX/NAME:TAG` with its digest unchanged, sending only what is not there.
pub fn push(bundle: &Bundle, destination: &Destination, progress: Progress) -> Result<Pushed, Finding> {
    let network = Network::new(None, destination.ca_file.as_deref())?;
    let network = if destination.direct { network.direct() } else { network };
    let scheme = if destination.plain_http { "http" } else { "https" };
    let mut registry = crate::registry::connect(
        &network,
        &format!("{scheme}://{}", destination.registry),
        destination.login.as_ref(),
    );
    let mut pushed = Pushed::default();
    for image in &bundle.manifest().images {
        let reference = destination.reference(image);
        let root = format!("/v2/{}", destination.repository(&image.name));
        let sent = retry(progress, || push_image(&mut registry, &root, bundle, image));
        let bytes = sent.map_err(|fault| failure(&reference, &fault))?;
        progress(&format!("{reference}: {}", if bytes > 0 { "pushed" } else { "already there" }));
        pushed.images += usize::from(bytes > 0);
        pushed.bytes += bytes;
    }
    Ok(pushed)
}

/// Returns the bytes sent.
fn push_image(registry: &mut Registry, root: &str, bundle: &Bundle, image: &Image) -> Result<u64, Fault> {
    let parts = bundle.parts_of(image)?;
    let mut sent = 0;
    for blob in &parts.contents {
        let probe = registry.call(Method::HEAD, &format!("{root}/blobs/{}", blob.digest), &[], None)?;
        if !probe.status().is_success() {
            upload(registry, root, bundle, blob)?;
            sent += blob.size;
        }
    }
    let target = format!("{root}/manifests/{}", image.tag);
    let kind = parts.manifest.media_type.as_str();
    let probe = registry.call(Method::HEAD, &target, &[("accept", kind)], None)?;
    if probe.status().is_success() && header(&probe, "docker-content-digest") == Some(&image.digest) {
        return Ok(sent);
    }
    let path = oci::blob_path(bundle.dir(), &image.digest);
    let stored = successful(registry.call(Method::PUT, &target, &[("content-type", kind)], Some(&path))?)?;
    match header(&stored, "docker-content-digest") {
        Some(digest) if digest != image.digest => {
            Err(Fault::Mismatch(format!("the registry stored it as {digest}, not {}", image.digest)))
        }
        _ => Ok(sent + parts.manifest.size),
    }
}

fn upload(registry: &mut Registry, root: &str, bundle: &Bundle, blob: &Descriptor) -> Result<(), Fault> {
    let begun = successful(registry.call(Method::POST, &format!("{root}/blobs/uploads/"), &[], None)?)?;
    let place =
        header(&begun, "location").ok_or_else(|| Fault::Lasting("the server is not a registry".into()))?;
    let target = format!("{place}{}digest={}", if place.contains('?') { '&' } else { '?' }, blob.digest);
    let path = oci::blob_path(bundle.dir(), &blob.digest);
    let headers = [("content-type", "application/octet-stream")];
    successful(registry.call(Method::PUT, &target, &headers, Some(&path))?).map(drop)
}

fn failure(reference: &str, fault: &Fault) -> Finding {
    let message = format!("Cannot push {reference}: {}", fault.cause());
    match fault {
        Fault::Denied(_) => Finding::error(id::REGISTRY_DENIED, message)
            .fix("Give --username and the password of an account that may push there."),
        _ => Finding::error(id::REGISTRY_PUSH_FAILED, message).fix(
            "Check the address. Use --ca-file for a private CA, or --plain-http for a registry without TLS. \
             Pushing again sends only what is missing.",
        ),
    }
}
