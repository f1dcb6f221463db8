//! The upstream source: the projects' own release files, and images from `registry.k8s.io` and Docker Hub.

mod files;
mod images;

use crate::download::Downloads;
use crate::http::{Fault, Network};
use crate::logins::Logins;
use crate::manifest::Arch;
use crate::recipe::Recipe;
use crate::staging::{Staging, Versions, unwritable};
use crate::{Addon, Progress};
use std::collections::BTreeMap;
use upshift_findings::{Finding, id};
use upshift_releases::{Minor, Upstream, Version};

/// Stands for all that decides a bundle's contents.
pub fn fingerprint(minor: &Minor, addons: &[&Addon]) -> String {
    let addons =
        Vec::from_iter(addons.iter().map(|addon| (addon.name, (addon.version)(minor), addon.digest)));
    format!("{:?} {:?} {:?} {addons:?}", minor.upstream, minor.checksums, minor.digests)
}

/// A file on a release site.
pub struct Release {
    pub site: &'static str,
    pub path: String,
    pub holds: Holds,
}

impl Release {
    /// As a release's file and a bundle's inputs name it.
    pub fn name(&self) -> String {
        format!("{}/{}", self.site, self.path)
    }
}

pub enum Holds {
    Program(&'static str),
    /// A gzipped tar with these programs, among other things.
    Archive(&'static [&'static str]),
}

/// Kubernetes' own come first, so that a patch release that does not exist is found out at once.
pub fn releases(pins: &Upstream, arch: Arch) -> [Release; 6] {
    let Upstream { kubernetes, containerd, runc, cni, etcd, .. } = pins;
    let kube = |name| Release {
        site: "dl.k8s.io",
        path: format!("release/v{kubernetes}/bin/linux/{arch}/{name}"),
        holds: Holds::Program(name),
    };
    let github = |project: &str, version: &Version, file: String, holds| Release {
        site: "github.com",
        path: format!("{project}/releases/download/v{version}/{file}"),
        holds,
    };
    [
        kube("kubelet"),
        kube("kubectl"),
        // The default build needs a newer glibc than RHEL 9 has.
        github(
            "containerd/containerd",
            containerd,
            format!("containerd-static-{containerd}-linux-{arch}.tar.gz"),
            Holds::Archive(&["containerd", "containerd-shim-runc-v2", "ctr"]),
        ),
        github("opencontainers/runc", runc, format!("runc.{arch}"), Holds::Program("runc")),
        github(
            "containernetworking/plugins",
            cni,
            format!("cni-plugins-linux-{arch}-v{cni}.tgz"),
            Holds::Archive(&["bridge", "host-local", "loopback", "portmap"]),
        ),
        github(
            "etcd-io/etcd",
            etcd,
            format!("etcd-v{etcd}-linux-{arch}.tar.gz"),
            Holds::Archive(&["etcd", "etcdctl", "etcdutl"]),
        ),
    ]
}

/// Each image's repository and tag. Its name is the repository's last part.
pub fn repositories(pins: &Upstream) -> Vec<(&'static str, String)> {
    let kube = ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy"];
    let others = [
        ("etcd", format!("v{}", pins.etcd)),
        ("coredns/coredns", format!("v{}", pins.coredns)),
        ("pause", pins.pause.to_string()),
    ];
    kube.map(|name| (name, format!("v{}", pins.kubernetes))).into_iter().chain(others).collect()
}

/// `minor` is the recipe's own, but for tests.
pub fn gather(
    recipe: &Recipe,
    minor: &Minor,
    staging: &mut Staging,
    progress: Progress,
) -> Result<Versions, Finding> {
    let mut gatherer = Gatherer {
        recipe,
        minor,
        pins: Upstream { kubernetes: recipe.kubernetes_version()?, ..minor.upstream },
        network: Network::new(recipe.proxy.as_ref(), recipe.ca_file.as_deref())?,
        logins: Logins::read(recipe.auth_file.as_deref())?,
        downloads: Downloads::new(&recipe.downloads, progress).map_err(unwritable(&recipe.downloads))?,
        inputs: BTreeMap::new(),
    };
    for release in releases(&gatherer.pins, recipe.arch) {
        gatherer.file(&release, staging)?;
    }
    let needs_glibc = staging.needs_glibc().map_err(|error| failure("the binaries", &error.into()))?;
    for (repository, tag) in repositories(&gatherer.pins) {
        gatherer.image("registry.k8s.io", repository, &tag, None, staging)?;
    }
    for addon in &recipe.addons {
        gatherer.image(
            addon.site,
            addon.repository,
            &addon.tag((addon.version)(minor)),
            Some(addon),
            staging,
        )?;
    }

    let Gatherer { pins: Upstream { kubernetes, containerd, etcd, coredns, .. }, downloads, inputs, .. } =
        gatherer;
    downloads.discard();
    Ok(Versions { kubernetes, containerd, etcd, coredns, needs_glibc, inputs })
}

struct Gatherer<'a> {
    recipe: &'a Recipe,
    minor: &'a Minor,
    pins: Upstream,
    network: Network,
    logins: Logins,
    downloads: Downloads<'a>,
    inputs: BTreeMap<String, String>,
}

impl Gatherer<'_> {
    fn file(&mut self, release: &Release, staging: &mut Staging) -> Result<(), Finding> {
        let root = self.recipe.mirror(release.site).unwrap_or_else(|| format!("https://{}", release.site));
        let (name, url) = (release.name(), format!("{root}/{}", release.path));
        (self.downloads.progress)(&format!("Fetching {url}"));
        let remote = files::Remote::new(&self.network, &url, self.logins.of(&url)?);
        let is_other_patch =
            release.site == "dl.k8s.io" && self.pins.kubernetes != self.minor.upstream.kubernetes;
        let sha256 = match self.minor.checksums.get(&name) {
            Some(pinned) => pinned.0.clone(),
            None if is_other_patch => {
                let published = remote.published_checksum(&self.downloads).map_err(|fault| match fault {
                    Fault::Absent(_) => unpublished(self.pins.kubernetes, &url),
                    _ => failure(&format!("{url}.sha256"), &fault),
                })?;
                self.inputs.insert(format!("{name}.sha256"), published.clone());
                published
            }
            None => {
                let message =
                    format!("The file of Kubernetes {} has no checksum for {name}", self.minor.name());
                return Err(
                    Finding::error(id::RELEASE_FILE_INVALID, message).fix("Add it under [checksums].")
                );
            }
        };
        remote
            .stage(&sha256, &release.holds, &self.downloads, staging)
            .map_err(|fault| failure(&url, &fault))?;
        self.inputs.insert(name, format!("sha256:{sha256}"));
        Ok(())
    }

    fn image(
        &mut self,
        site: &'static str,
        repository: &str,
        tag: &str,
        addon: Option<&Addon>,
        staging: &mut Staging,
    ) -> Result<(), Finding> {
        let server = if site == "docker.io" { "registry-1.docker.io" } else { site };
        let url = self.recipe.mirror(site).unwrap_or_else(|| format!("https://{server}"));
        let (name, place) = (format!("{site}/{repository}:{tag}"), format!("{url}/{repository}:{tag}"));
        let pinned = self.minor.digests.get(&name).map(|pinned| format!("sha256:{}", pinned.0));
        let pinned = pinned.or_else(|| Some(addon?.digest?.to_owned()));
        (self.downloads.progress)(&format!("Fetching {place}"));
        let mut source =
            images::Source::new(&self.network, site, &url, self.logins.of(&url)?, &self.downloads);
        match (source.pull(repository, tag, pinned.as_deref(), self.recipe.arch, staging), pinned) {
            (Ok(digest), _) => _ = self.inputs.insert(name, digest),
            // Where rights are by repository, one that is not there is refused.
            (Err(Fault::Absent(_) | Fault::Denied(_)), _) if addon.is_some_and(|addon| addon.optional) => {
                (self.downloads.progress)(&format!(
                    "Going on without {name}, which the registry does not offer"
                ));
            }
            (Err(fault @ Fault::Absent(_)), Some(pinned)) => {
                return Err(failure(&format!("{place}@{pinned}"), &fault).fix(
                    "A mirror must hold the image under that digest, with every architecture, as `skopeo copy --all` leaves it.",
                ));
            }
            (Err(fault), _) => return Err(failure(&place, &fault)),
        }
        Ok(())
    }
}

fn unpublished(version: Version, url: &str) -> Finding {
    Finding::error(
        id::BUNDLE_VERSION_UNKNOWN,
        format!("Kubernetes {version} is not published: there is no {url}.sha256"),
    )
    .fix("Check the patch number. A mirror must also hold the .sha256 file beside each program.")
}

fn failure(what: &str, fault: &Fault) -> Finding {
    const LOGIN: &str = "name a file with a login in UPSHIFT_AUTH_FILE or --auth-file";
    let failed = Finding::error(id::BUNDLE_DOWNLOAD_FAILED, format!("Cannot get {what}: {}", fault.cause()));
    match fault {
        Fault::Mismatch(cause) => Finding::error(id::BUNDLE_CHECKSUM_MISMATCH, format!("Refusing {what}: {cause}"))
            .fix("A mirror or proxy serves other bytes than were released. Correct it, and try again."),
        Fault::Unwritable(cause) => Finding::error(id::BUNDLE_WRITE_FAILED, format!("Cannot store {what}: {cause}"))
            .fix("Make room, or set UPSHIFT_CACHE_DIR to a directory that you may write in, with 3 GB free."),
        Fault::Denied(_) => failed.fix(format!("Check the login for that server, or {LOGIN}.")),
        Fault::Busy(..) => failed.fix(format!("Try again later, or {LOGIN}. What has been fetched is kept.")),
        _ => failed.fix(
            "Give `upshift bundle create` a --mirror, --proxy or --ca-file, or make the bundle on a connected \
             machine and carry it in. What has been fetched is kept.",
        ),
    }
}
