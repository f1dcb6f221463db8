//! The packages source: Kubernetes and CoreDNS from conda-forge, the rest from Debian 13.

mod conda;
mod debian;
mod images;
mod layer;
mod programs;

use crate::manifest::{Arch, BINARIES, Component};
use crate::recipe::{Recipe, bad_setting};
use crate::staging::{Staging, Versions};
use crate::{Package, Progress};
use programs::Programs;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use upshift_findings::{Finding, id};
use upshift_releases::Version;

/// Debian 13 and conda-forge have one version of each, whatever the release of Kubernetes.
const CONTAINERD: Version = Version([1, 7, 24]);
const ETCD: Version = Version([3, 5, 16]);
const COREDNS: Version = Version([1, 8, 4]);
const BUSYBOX: Version = Version([1, 37, 0]);
const CATATONIT: Version = Version([0, 2, 1]);

/// Upstream versions. Debian's own revision moves with its security updates.
const DEBIAN: [(&str, Version); 9] = [
    ("containerd", CONTAINERD),
    ("runc", Version([1, 1, 15])),
    ("containernetworking-plugins", Version([1, 1, 1])),
    ("etcd-server", ETCD),
    ("etcd-client", ETCD),
    ("busybox-static", BUSYBOX),
    ("catatonit", CATATONIT),
    ("nftables", Version([1, 1, 3])),
    ("conntrack", Version([1, 4, 8])),
];

/// Raised whenever the same packages would give other images, so that cached bundles are made anew.
const IMAGE_REVISION: u32 = 1;

pub fn fingerprint(recipe: &Recipe) -> Result<String, Finding> {
    let own = Programs::find(recipe)?.digests()?;
    let addons = Vec::from_iter(recipe.addons.iter().map(|addon| (addon.name, addon.package)));
    let asked = recipe.asked().filter(|_| !own.is_empty());
    Ok(format!("{IMAGE_REVISION} {COREDNS} {addons:?} {DEBIAN:?} {own:?} {asked:?}"))
}

/// Whether the recipe's own programs decide its version of Kubernetes.
pub fn brings_kubernetes(recipe: &Recipe) -> Result<bool, Finding> {
    Ok(Programs::find(recipe)?.has(&programs::KUBERNETES))
}

/// Where each program is, once the packages are unpacked.
struct Unpacked {
    conda: PathBuf,
    debian: PathBuf,
    own: Programs,
}

impl Unpacked {
    fn conda(&self, name: &str) -> PathBuf {
        self.own.path_or(name, self.conda.join("bin").join(name))
    }

    fn debian(&self, dir: &str, name: &str) -> PathBuf {
        self.own.path_or(name, self.debian.join(dir).join(name))
    }
}

/// Debian's directory of libraries, its loader, and where programs look for that.
fn system(arch: Arch) -> (&'static str, &'static str, &'static str) {
    match arch {
        Arch::Amd64 => ("usr/lib/x86_64-linux-gnu", "ld-linux-x86-64.so.2", "lib64"),
        Arch::Arm64 => ("usr/lib/aarch64-linux-gnu", "ld-linux-aarch64.so.1", "lib"),
    }
}

pub fn gather(
    recipe: &Recipe,
    scratch: &Path,
    staging: &mut Staging,
    progress: Progress,
) -> Result<Versions, Finding> {
    let [conda, debian, apt] = ["conda", "debian", "apt"].map(|name| scratch.join(name));
    progress(&format!("Fetching containerd {CONTAINERD}, etcd {ETCD} and their companions from Debian 13"));
    let for_addons = recipe.addons.iter().filter_map(|addon| match addon.package {
        Package::Debian(name, version) => Some((name, version)),
        _ => None,
    });
    let pins = Vec::from_iter(DEBIAN.into_iter().chain(for_addons));
    let mut inputs = debian::extract(recipe, &pins, &apt, &debian)?;

    let (mut own, (libraries, loader, _)) = (Programs::find(recipe)?, system(recipe.arch));
    inputs.extend(own.ask_versions(&debian.join(libraries), loader)?.into_iter().chain(own.digests()?));
    let built = own.version(&programs::KUBERNETES);
    let kubernetes = built.map_or_else(|| recipe.kubernetes_version(), |built| as_asked(recipe, built))?;
    let containerd = own.version_or(&programs::CONTAINERD, CONTAINERD);
    refuse_old_runtime(kubernetes, containerd)?;

    progress("Fetching Kubernetes' programs and their companions from conda-forge");
    inputs.extend(conda::install(recipe, built.is_none().then_some(kubernetes), &conda)?);

    progress("Packing binaries and images");
    let (etcd, coredns) =
        (own.version_or(&programs::ETCD, ETCD), own.version_or(&programs::COREDNS, COREDNS));
    let unpacked = Unpacked { conda, debian, own };
    let packed = add_binaries(&unpacked, staging).and_then(|needs_glibc| {
        let versions = Versions { kubernetes, containerd, etcd, coredns, needs_glibc, inputs };
        images::build(recipe, &versions, &unpacked, staging, progress).map(|()| versions)
    });
    packed.map_err(|error| failed(format!("The packages cannot be packed: {error}")))
}

fn as_asked(recipe: &Recipe, built: Version) -> Result<Version, Finding> {
    match recipe.asked().filter(|asked| *asked != built.minor() && *asked != built.to_string()) {
        Some(asked) => {
            Err(bad_setting(format!("Kubernetes {asked} is asked for, and the programs are {built}"))
                .fix("Name other programs, or leave the version out."))
        }
        None => Ok(built),
    }
}

fn refuse_old_runtime(kubernetes: Version, containerd: Version) -> Result<(), Finding> {
    let minor = upshift_releases::find(&kubernetes.minor()).ok_or_else(|| {
        let fix = format!("Build one of {}, or add a file for this release.", upshift_releases::listed());
        Finding::error(id::BUNDLE_VERSION_UNKNOWN, format!("upshift does not know Kubernetes {kubernetes}"))
            .fix(fix)
    })?;
    let needed = minor.needs.containerd;
    if containerd < needed {
        let message = format!("Kubernetes {kubernetes} needs containerd {needed} or later, not {containerd}");
        return Err(
            bad_setting(message).fix("Add containerd, containerd-shim-runc-v2 and ctr to --programs.")
        );
    }
    Ok(())
}

/// Returns the glibc that they need.
fn add_binaries(unpacked: &Unpacked, staging: &mut Staging) -> io::Result<Option<String>> {
    for (name, component) in BINARIES {
        let path = match component {
            Component::Kubelet | Component::Kubectl => unpacked.conda(name),
            Component::Cni => unpacked.debian("usr/lib/cni", name),
            Component::Runtime | Component::Etcd => unpacked.debian("usr/bin", name),
        };
        staging.add_binary(name, open(&path)?)?;
    }
    staging.needs_glibc()
}

fn open(path: &Path) -> io::Result<File> {
    File::open(path).map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
}

/// Runs a packaging tool, and returns what it printed.
fn run(recipe: &Recipe, command: &mut Command) -> Result<String, Finding> {
    if let Some(proxy) = &recipe.proxy {
        command.envs(["http_proxy", "https_proxy"].map(|name| (name, proxy.expose())));
        command.env_remove("no_proxy").env_remove("NO_PROXY");
    }
    let program = command.get_program().to_string_lossy().into_owned();
    let output = command.stdin(Stdio::null()).output().map_err(|error| {
        Finding::error(id::BUNDLE_TOOL_MISSING, format!("The packages source needs {program}: {error}"))
            .fix("Install micromamba, apt and dpkg, or use the upstream source.")
    })?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let mut said = String::from_utf8_lossy(&output.stderr).into_owned();
    if let Some(proxy) = &recipe.proxy {
        said = said.replace(proxy.expose(), "[proxy]");
    }
    let lines: Vec<_> = said.lines().filter(|line| !line.trim().is_empty()).collect();
    let last = lines[lines.len().saturating_sub(10)..].iter().copied();
    Err(failed(format!("{program} could not get the {} packages ({})", recipe.arch, output.status))
        .evidence(last))
}

fn failed(message: String) -> Finding {
    Finding::error(id::BUNDLE_PACKAGES_FAILED, message)
        .fix("Check free disk space and the way to conda-forge and Debian (see --mirror and --proxy).")
}
