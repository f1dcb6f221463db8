//! `bundle.json`: what a bundle holds.

use crate::digest::{is_digest, is_hex};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::os::unix::fs::PermissionsExt;
use std::str::FromStr;

/// The version of the stored format.
pub const FORMAT: u32 = 1;

/// The programs of every bundle.
pub const BINARIES: [(&str, Component); 13] = [
    ("containerd", Component::Runtime),
    ("containerd-shim-runc-v2", Component::Runtime),
    ("ctr", Component::Runtime),
    ("runc", Component::Runtime),
    ("bridge", Component::Cni),
    ("host-local", Component::Cni),
    ("loopback", Component::Cni),
    ("portmap", Component::Cni),
    ("kubelet", Component::Kubelet),
    ("kubectl", Component::Kubectl),
    ("etcd", Component::Etcd),
    ("etcdctl", Component::Etcd),
    ("etcdutl", Component::Etcd),
];

/// The images of every bundle.
pub const IMAGES: [&str; 7] =
    ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy", "etcd", "coredns", "pause"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Arch {
    Amd64,
    Arm64,
}

impl Arch {
    /// From the output of `uname -m`.
    pub fn from_uname(machine: &str) -> Option<Self> {
        match machine.trim() {
            "x86_64" | "amd64" => Some(Self::Amd64),
            "aarch64" | "arm64" => Some(Self::Arm64),
            _ => None,
        }
    }

    /// This machine's, if bundles exist for it.
    pub fn native() -> Option<Self> {
        Self::from_uname(std::env::consts::ARCH)
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
        })
    }
}

impl FromStr for Arch {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::from_uname(&text.to_lowercase()).ok_or_else(|| format!("{text:?} is neither amd64 nor arm64"))
    }
}

/// Where a bundle's contents come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    /// The projects' own release sites and registry.
    Upstream,
    /// conda-forge and Debian 13.
    Packages,
}

impl Origin {
    /// `Packages` where micromamba is on `PATH`.
    pub fn for_lab() -> Self {
        let found = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
            .filter_map(|dir| dir.join("micromamba").metadata().ok())
            .any(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
        if found { Self::Packages } else { Self::Upstream }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Upstream => "upstream",
            Self::Packages => "packages",
        })
    }
}

impl FromStr for Origin {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().to_lowercase().as_str() {
            "upstream" => Ok(Self::Upstream),
            "packages" => Ok(Self::Packages),
            _ => Err(format!("{text:?} is neither upstream nor packages")),
        }
    }
}

/// Binaries that are installed together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Component {
    Runtime,
    Cni,
    Kubelet,
    Kubectl,
    Etcd,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Binary {
    pub name: String,
    pub component: Component,
    /// In hexadecimal.
    pub sha256: String,
    pub size: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Image {
    pub name: String,
    pub tag: String,
    /// The full name that hosts import it under.
    pub reference: String,
    /// Of its single-platform manifest, as `sha256:…`.
    pub digest: String,
    /// Of its blobs: manifest, configuration and layers.
    pub size: u64,
}

/// Versions have no leading `v`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    pub version: u32,
    pub arch: Arch,
    pub source: Origin,
    pub kubernetes: String,
    pub containerd: String,
    pub etcd: String,
    pub coredns: String,
    /// The oldest glibc that the binaries run with, if they need one.
    #[serde(default)]
    pub needs_glibc: Option<String>,
    /// The exact version of each package or release that went in.
    #[serde(default)]
    pub inputs: BTreeMap<String, String>,
    pub binaries: Vec<Binary>,
    pub images: Vec<Image>,
}

impl Manifest {
    pub fn image(&self, name: &str) -> Option<&Image> {
        self.images.iter().find(|image| image.name == name)
    }

    pub fn binary(&self, name: &str) -> Option<&Binary> {
        self.binaries.iter().find(|binary| binary.name == name)
    }

    /// As a node reports it. A site's own build may add to the number.
    pub fn kubelet_version(&self) -> String {
        let own = self.inputs.get("programs/kubelet/version").cloned();
        own.unwrap_or_else(|| format!("v{}", self.kubernetes))
    }

    /// These values end up in paths, URLs and hosts' configuration, so each is held to a narrow form.
    pub(crate) fn validate(&self) -> Result<(), String> {
        let versions = [&self.kubernetes, &self.containerd, &self.etcd, &self.coredns];
        for version in versions {
            require(numbers(version).is_some_and(|parts| parts.len() == 3), "version", version)?;
        }
        if let Some(glibc) = &self.needs_glibc {
            require(numbers(glibc).is_some(), "glibc version", glibc)?;
        }
        for Binary { name, sha256, .. } in &self.binaries {
            require(is_name(name), "binary name", name)?;
            require(is_hex(sha256), "checksum", sha256)?;
        }
        for Image { name, tag, reference, digest, .. } in &self.images {
            require(is_name(name), "image name", name)?;
            require(is_name(&tag.to_ascii_lowercase()), "tag", tag)?;
            require(is_digest(digest), "digest", digest)?;
            let repository = reference.strip_suffix(&format!(":{tag}")).and_then(|rest| rest.split_once('/'));
            let sound = repository
                .is_some_and(|(host, path)| host.splitn(2, ':').chain(path.split('/')).all(is_name));
            require(sound, "image reference", reference)?;
        }
        each_once("binary", self.binaries.iter().map(|binary| binary.name.as_str()))?;
        each_once("image", self.images.iter().map(|image| image.name.as_str()))?;
        for (name, component) in BINARIES {
            if self.binary(name).is_none_or(|binary| binary.component != component) {
                return Err(format!("it lists no binary {name} for the component {component:?}"));
            }
        }
        match IMAGES.iter().find(|name| self.image(name).is_none()) {
            Some(name) => Err(format!("it lists no image {name}")),
            None => Ok(()),
        }
    }
}

/// The parts of a dotted version, which order as versions do.
pub fn numbers(version: &str) -> Option<Vec<u32>> {
    let number = |part: &str| part.parse().ok().filter(|_| !part.starts_with('+'));
    version.split('.').map(number).collect()
}

/// Safe as one segment of a path or of an image's name.
pub fn is_name(text: &str) -> bool {
    text.len() <= 128
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'_' | b'-'))
}

fn require(sound: bool, what: &str, value: &str) -> Result<(), String> {
    if sound { Ok(()) } else { Err(format!("{value:?} is not a valid {what}")) }
}

fn each_once<'a>(what: &str, mut names: impl Iterator<Item = &'a str>) -> Result<(), String> {
    let mut seen = HashSet::new();
    match names.find(|name| !seen.insert(*name)) {
        Some(name) => Err(format!("it lists the {what} {name} twice")),
        None => Ok(()),
    }
}
