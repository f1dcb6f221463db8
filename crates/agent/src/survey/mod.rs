//! Looks at the host, and changes nothing.

mod fapolicyd;
mod network;
mod system;
mod units;

pub use units::units;

use crate::ledger::Ledger;
use crate::{command, files};
use anyhow::Result;
use std::collections::BTreeMap;
use std::path::Path;
use std::thread;
use upshift_host::disks;
use upshift_protocol::{Facts, Installed, Questions, UnitState, paths};

const NAMES_PER_DIRECTORY: usize = 20;

pub fn facts(questions: &Questions) -> Result<Facts> {
    thread::scope(|scope| {
        // Name lookups can take seconds when a resolver is down, so they run beside the rest.
        let network = scope.spawn(|| network::survey(&questions.names));
        let system = system::survey(questions);
        let first_names = |path| files::names_in(path).into_iter().take(NAMES_PER_DIRECTORY).collect();
        let present = questions.paths.iter().filter(|path| Path::new(path).exists());
        let units = if system.systemd { units(&questions.units)? } else { BTreeMap::new() };
        Ok(Facts {
            installed: installed(units.get("containerd").is_some_and(UnitState::is_active))?,
            storage: crate::storage::survey(questions)?,
            disks: disks::survey(&questions.disks),
            paths: present.map(|path| (path.clone(), first_names(path))).collect(),
            programs: questions.programs.iter().filter(|program| command::exists(program)).cloned().collect(),
            units,
            system,
            network: network.join().map_err(|_| anyhow::anyhow!("the network survey stopped"))??,
        })
    })
}

fn installed(containerd_runs: bool) -> Result<Installed> {
    let ledger = Ledger::load()?;
    let files = ledger.states();
    let certificates = files.keys().filter(|path| path.ends_with(".crt"));
    let certificates = certificates.map(|path| (path.clone(), files::text(path)));
    let kubelets =
        [paths::KUBELET_CLIENT, paths::KUBELET_SERVING].into_iter().filter(|path| Path::new(path).exists());
    let kubelets = kubelets.map(|path| (path.to_owned(), without_keys(&files::text(path))));
    Ok(Installed {
        record: files::read_if_present(paths::RECORD)?,
        certificates: certificates.chain(kubelets).collect(),
        snapshots: crate::etcd::snapshots::list(),
        images: if containerd_runs { images() } else { BTreeMap::new() },
        stamps: ledger.stamps,
        files,
    })
}

fn without_keys(pem: &str) -> String {
    let bodies = pem
        .split("-----BEGIN ")
        .filter_map(|block| block.strip_prefix("CERTIFICATE-----")?.split("-----").next());
    bodies.map(|body| format!("-----BEGIN CERTIFICATE-----{body}-----END CERTIFICATE-----\n")).collect()
}

/// Only whole ones: an import that fails can leave an image's name without its layers.
fn images() -> BTreeMap<String, String> {
    // Each image is also listed under its bare id, and would be checked twice.
    let named = r#"name~="/""#;
    // It exits with an error if any one image cannot be checked.
    let checked =
        command::new(&[paths::CTR, "--timeout=10s", "-n", "k8s.io", "images", "check", named]).output();
    let image = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [reference, _media_type, digest, "complete", ..] => Some((reference.to_owned(), digest.to_owned())),
        _ => None,
    };
    String::from_utf8_lossy(&checked.map(|output| output.stdout).unwrap_or_default())
        .lines()
        .filter_map(image)
        .collect()
}
