//! Programs from conda-forge, through micromamba.

use super::{COREDNS, failed, run};
use crate::Package;
use crate::manifest::Arch;
use crate::recipe::Recipe;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use upshift_findings::Finding;
use upshift_releases::Version;

#[derive(Deserialize)]
struct Installed {
    name: String,
    version: String,
    build: String,
}

/// Fills `prefix`, and returns each package's exact version.
pub fn install(
    recipe: &Recipe,
    kubernetes: Option<Version>,
    prefix: &Path,
) -> Result<BTreeMap<String, String>, Finding> {
    let platform = match recipe.arch {
        Arch::Amd64 => "linux-64",
        Arch::Arm64 => "linux-aarch64",
    };
    let channel = recipe.mirror("conda-forge").unwrap_or_else(|| "conda-forge".to_owned());
    let mut command = Command::new("micromamba");
    command.args(["create", "--yes", "--quiet", "--no-deps", "--override-channels"]);
    command.args(["--channel", &channel, "--platform", platform, "--prefix"]).arg(prefix);
    if let Some(kubernetes) = kubernetes {
        command.args(["server", "node", "client"].map(|part| format!("kubernetes-{part}=={kubernetes}")));
    }
    command.args(recipe.addons.iter().filter_map(|addon| match addon.package {
        Package::Conda(version) => Some(format!("{}=={version}", addon.name)),
        _ => None,
    }));
    run(recipe, command.arg(format!("coredns=={COREDNS}")))?;
    versions(prefix).map_err(|error| failed(format!("micromamba's records cannot be read: {error}")))
}

fn versions(prefix: &Path) -> std::io::Result<BTreeMap<String, String>> {
    let mut versions = BTreeMap::new();
    for entry in prefix.join("conda-meta").read_dir()? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "json") {
            let Installed { name, version, build } = serde_json::from_slice(&std::fs::read(path)?)?;
            versions.insert(format!("conda-forge/{name}"), format!("{version}={build}"));
        }
    }
    Ok(versions)
}
