//! What to put in a bundle, and how to reach it.

use crate::http::Network;
use crate::manifest::{Arch, Origin};
use crate::{packages, upstream};
use std::env;
use std::path::PathBuf;
use upshift_findings::{Finding, Secret};
use ureq::http::Uri;

/// The places that a mirror can stand in for.
const SITES: [&str; 6] =
    ["dl.k8s.io", "github.com", "registry.k8s.io", "docker.io", "deb.debian.org", "conda-forge"];

#[derive(Debug, Clone)]
pub struct Recipe {
    pub origin: Origin,
    pub arch: Arch,
    /// A minor version such as `1.34`, or the patch pinned for it. `None` is the default, 1.34.
    pub kubernetes: Option<String>,
    /// Whether to add the router's image, and the registry's.
    pub router: bool,
    pub registry: bool,
    /// Each is `SITE=URL`, or a `URL` that holds every site as `URL/SITE`.
    pub mirrors: Vec<String>,
    /// A proxy's URL, in place of `https_proxy`, `no_proxy` and the like.
    pub proxy: Option<Secret>,
    /// PEM certificates that the upstream source trusts in place of the public authorities.
    pub ca_file: Option<PathBuf>,
}

impl Recipe {
    /// Takes settings from `UPSHIFT_MIRROR` (comma-separated), `UPSHIFT_PROXY` and `UPSHIFT_CA_FILE`.
    pub fn new(origin: Origin, arch: Arch) -> Self {
        let setting = |name| env::var(name).ok().filter(|value| !value.trim().is_empty());
        let mirrors = setting("UPSHIFT_MIRROR").unwrap_or_default();
        let mirrors = mirrors.split(',').map(str::trim).filter(|mirror| !mirror.is_empty());
        Self {
            origin,
            arch,
            kubernetes: None,
            router: true,
            registry: true,
            mirrors: mirrors.map(str::to_owned).collect(),
            proxy: setting("UPSHIFT_PROXY").map(Secret::new),
            ca_file: setting("UPSHIFT_CA_FILE").map(PathBuf::from),
        }
    }

    /// The exact version that the bundle will hold.
    pub fn kubernetes_version(&self) -> Result<&'static str, Finding> {
        let pinned = match self.origin {
            Origin::Upstream => upstream::KUBERNETES,
            Origin::Packages => packages::KUBERNETES,
        };
        let Some(asked) = &self.kubernetes else { return Ok(pinned[0]) };
        let bare = asked.trim().trim_start_matches(['v', 'V']);
        let fits = |pin: &&str| *pin == bare || pin.rsplit_once('.').is_some_and(|(minor, _)| minor == bare);
        pinned.into_iter().find(fits).ok_or_else(|| {
            let message = format!("The {} source has no Kubernetes {asked:?}", self.origin);
            Finding::error("bundle-version-unknown", message)
                .fix(format!("Choose {}, with or without the patch number.", pinned.join(" or ")))
        })
    }

    /// Judges the settings, with nothing contacted.
    pub fn validate(&self) -> Result<(), Finding> {
        self.kubernetes_version()?;
        Network::new(self.proxy.as_ref(), self.ca_file.as_deref())?;
        for (site, url) in self.mirrors.iter().map(|mirror| split_mirror(mirror)) {
            let fix = format!("Write URL or SITE=URL. The sites are {}.", SITES.join(", "));
            // Mirrors are shown in messages and passed to other programs, so this one is not quoted.
            if url.contains(['@', '?', '#']) {
                return Err(
                    bad_setting("A mirror's URL may not hold a login, a query or a fragment").fix(fix)
                );
            }
            if let Some(site) =
                site.filter(|site| !SITES.iter().any(|known| known.eq_ignore_ascii_case(site)))
            {
                return Err(bad_setting(format!("Nothing is fetched from {site:?}")).fix(fix));
            }
            let is_web = |uri: Uri| matches!(uri.scheme_str(), Some("http" | "https"));
            if !url.parse().is_ok_and(is_web) {
                return Err(
                    bad_setting(format!("The mirror {url:?} is not a plain http or https URL")).fix(fix)
                );
            }
        }
        Ok(())
    }

    /// The URL that stands in for a site's root. A mirror for that site alone wins, and then the last given.
    pub(crate) fn mirror(&self, site: &str) -> Option<String> {
        let mirrors = || self.mirrors.iter().rev().map(|mirror| split_mirror(mirror));
        let own = mirrors().find(|(name, _)| name.is_some_and(|name| name.eq_ignore_ascii_case(site)));
        let shared = || mirrors().find(|(name, _)| name.is_none()).map(|(_, url)| format!("{url}/{site}"));
        own.map(|(_, url)| url.to_owned()).or_else(shared)
    }
}

fn split_mirror(mirror: &str) -> (Option<&str>, &str) {
    let (site, url) = match mirror.split_once('=') {
        Some((site, url)) if !site.contains('/') => (Some(site.trim()), url),
        _ => (None, mirror),
    };
    (site, url.trim().trim_end_matches('/'))
}

pub fn bad_setting(message: impl Into<String>) -> Finding {
    Finding::error("bundle-bad-setting", message)
}
