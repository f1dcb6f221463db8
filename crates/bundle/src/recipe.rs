//! What to put in a bundle, and how to reach it.

use crate::http::Network;
use crate::logins::Logins;
use crate::manifest::{Arch, Origin};
use crate::{Addon, cache_dir, packages};
use std::env;
use std::path::PathBuf;
use upshift_findings::{Finding, Secret, id};
use upshift_releases::{Minor, Version};
use ureq::http::Uri;

/// The places that a mirror can stand in for.
const SITES: [&str; 6] =
    ["dl.k8s.io", "github.com", "registry.k8s.io", "docker.io", "deb.debian.org", "conda-forge"];

#[derive(Debug, Clone)]
pub struct Recipe {
    pub origin: Origin,
    pub arch: Arch,
    /// A minor version such as `1.36`, or a patch release of it. `None` is the source's default.
    pub kubernetes: Option<String>,
    /// A cluster runs that version already, so it may be earlier than the one that is pinned.
    pub is_running: bool,
    /// For the packages source: a directory of programs that take the place of the packaged ones.
    pub programs: Option<PathBuf>,
    /// The images to add to those of every bundle.
    pub addons: Vec<&'static Addon>,
    /// Each is `SITE=URL`, or a `URL` that holds every site as `URL/SITE`.
    pub mirrors: Vec<String>,
    /// A proxy's URL, in place of `https_proxy`, `no_proxy` and the like.
    pub proxy: Option<Secret>,
    /// PEM certificates that the upstream source trusts in place of the public authorities.
    pub ca_file: Option<PathBuf>,
    /// The upstream source's logins, in the form of Docker's `config.json`.
    pub auth_file: Option<PathBuf>,
    /// Where the upstream source keeps what it has fetched, until the bundle is whole.
    pub downloads: PathBuf,
}

impl Recipe {
    /// Takes settings from `UPSHIFT_MIRROR` (comma-separated), `UPSHIFT_PROXY`, `UPSHIFT_CA_FILE` and
    /// `UPSHIFT_AUTH_FILE`.
    pub fn new(origin: Origin, arch: Arch, addons: Vec<&'static Addon>) -> Self {
        let setting = |name| env::var(name).ok().filter(|value| !value.trim().is_empty());
        let mirrors = setting("UPSHIFT_MIRROR").unwrap_or_default();
        let mirrors = mirrors.split(',').map(str::trim).filter(|mirror| !mirror.is_empty());
        Self {
            origin,
            arch,
            kubernetes: None,
            is_running: false,
            programs: None,
            addons,
            mirrors: mirrors.map(str::to_owned).collect(),
            proxy: setting("UPSHIFT_PROXY").map(Secret::new),
            ca_file: setting("UPSHIFT_CA_FILE").map(PathBuf::from),
            auth_file: setting("UPSHIFT_AUTH_FILE").map(PathBuf::from),
            downloads: cache_dir().join("downloads"),
        }
    }

    /// The version that was asked for, with no `v`.
    pub(crate) fn asked(&self) -> Option<&str> {
        Some(self.kubernetes.as_ref()?.trim().trim_start_matches(['v', 'V']))
    }

    fn pinned(&self, minor: &Minor) -> Option<Version> {
        match self.origin {
            Origin::Upstream => Some(minor.upstream.kubernetes),
            Origin::Packages => minor.packages.as_ref().map(|packages| packages.kubernetes),
        }
    }

    pub(crate) fn minor(&self) -> Result<&'static Minor, Finding> {
        let found = match (self.asked(), self.origin) {
            (Some(asked), _) => upshift_releases::find(asked),
            (None, Origin::Upstream) => Some(upshift_releases::default()),
            (None, Origin::Packages) => {
                upshift_releases::all().iter().rfind(|minor| minor.packages.is_some())
            }
        };
        found.ok_or_else(|| self.unknown_version())
    }

    /// The exact version that the source gives.
    pub fn kubernetes_version(&self) -> Result<Version, Finding> {
        let minor = self.minor()?;
        let pinned = self.pinned(minor).ok_or_else(|| self.unknown_version())?;
        let Some(patch) = self.asked().filter(|asked| *asked != minor.name()) else { return Ok(pinned) };
        let is_offered = |patch: &Version| {
            *patch == pinned || (self.origin == Origin::Upstream && (*patch > pinned || self.is_running))
        };
        patch.parse().ok().filter(is_offered).ok_or_else(|| self.unknown_version())
    }

    fn unknown_version(&self) -> Finding {
        let offered = upshift_releases::all().iter().filter_map(|minor| self.pinned(minor));
        let offered = Vec::from_iter(offered.map(|version| version.to_string())).join(", ");
        let message =
            format!("The {} source has no Kubernetes {:?}", self.origin, self.asked().unwrap_or_default());
        Finding::error(id::BUNDLE_VERSION_UNKNOWN, message).fix(match self.origin {
            Origin::Upstream => {
                format!("Choose one of {offered}, with that patch number, a later one or none.")
            }
            Origin::Packages => format!(
                "Choose one of {offered}, or name a bundle that `upshift bundle create --source packages \
                 --programs DIR` made from your own build."
            ),
        })
    }

    /// Judges the settings, with nothing contacted.
    pub fn validate(&self) -> Result<(), Finding> {
        if self.programs.is_some() && self.origin != Origin::Packages {
            return Err(
                bad_setting("Only the packages source takes --programs").fix("Add --source packages.")
            );
        }
        if !packages::brings_kubernetes(self)? {
            self.kubernetes_version()?;
        }
        Logins::read(self.auth_file.as_deref())?;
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
    Finding::error(id::BUNDLE_BAD_SETTING, message)
}
