//! Removes what upshift added to the host, and nothing else. The ledger goes last, so that it can be repeated.

mod bare;
mod pods;

pub use bare::Bare;

use crate::ledger::{Ledger, ORIGINALS};
use crate::{command, files, firewall, packages, storage};
use anyhow::{Context, Result};
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::Path;
use upshift_protocol::services::FIREWALL_SETTINGS;
use upshift_protocol::{paths, snapshot};

const UNITS: &str = "/etc/systemd/system/";

pub fn run() -> Result<()> {
    let ledger = Ledger::load()?;
    let has = |prefix: &str| ledger.paths().any(|path| path.starts_with(prefix));
    // These fail only where there is nothing left to do.
    let attempt = |words: &[&str]| drop(command::run(words));
    let own_units: Vec<_> = ledger
        .paths()
        .filter_map(|path| path.strip_prefix(UNITS))
        .filter(|name| !name.contains('/'))
        .collect();
    if ledger.stamps.contains_key("glusterd") {
        // The bricks' processes outlive an ordinary stop, and would keep their disks mounted.
        for verb in [&["kill", "--signal=KILL"][..], &["stop"], &["reset-failed"]] {
            attempt(&[&["systemctl"], verb, &["glusterd"]].concat());
        }
    }
    for unit in own_units.iter().filter(|unit| Path::new(UNITS).join(unit).exists()) {
        command::run(&["systemctl", "disable", "--now", "--no-reload", unit])?;
    }
    if own_units.contains(&"containerd.service") && Path::new(UNITS).join("containerd.service").exists() {
        pods::end();
        files::remove_if_present(paths::CNI_CONFIG)?;
    }
    if has(FIREWALL_SETTINGS) && Path::new(FIREWALL_SETTINGS).exists() {
        firewall::remove()?;
    }
    storage::mounts::release_all()?;
    remove_data(&ledger)?;
    remove_files(&ledger)?;

    command::run(&["systemctl", "daemon-reload"])?;
    own_units.iter().for_each(|unit| attempt(&["systemctl", "reset-failed", unit]));
    for (unit, before) in &ledger.bare.units {
        attempt(&["systemctl", if before.enabled { "enable" } else { "disable" }, unit]);
        attempt(&["systemctl", if before.is_active() { "restart" } else { "stop" }, unit]);
    }
    let reloads: [(&str, &[&str]); 5] = [
        (upshift_protocol::storage::EXPORTS, &["exportfs", "-r"]),
        ("/etc/systemd/journald.conf.d/", &["systemctl", "restart", "systemd-journald"]),
        ("/usr/local/share/ca-certificates/", &["update-ca-certificates", "--fresh"]),
        ("/etc/NetworkManager/", &["systemctl", "try-reload-or-restart", "NetworkManager"]),
        ("/etc/pki/ca-trust/", &["update-ca-trust"]),
    ];
    reloads.iter().filter(|(place, _)| has(place)).for_each(|(_, words)| attempt(words));
    ledger.bare.accounts.iter().for_each(|account| attempt(&["userdel", account]));
    if !ledger.bare.packages.is_empty() {
        packages::remove(ledger.bare.packages.iter());
    }
    restore_directories(&ledger.bare)?;
    remove_tree(Path::new(paths::STATE))
}

fn remove_data(ledger: &Ledger) -> Result<()> {
    for (tree, before) in &ledger.bare.trees {
        // The mount table has no symbolic links in it.
        let Ok(tree) = fs::canonicalize(tree) else { continue };
        for name in files::names_in(&tree).iter().filter(|name| !before.contains(name)) {
            remove_tree(&tree.join(name))?;
        }
    }
    // A restore gives a new host its data before etcd has ever been set up there.
    if ledger.stamps.contains_key("etcd") || ledger.stamps.contains_key(snapshot::RESTORE_STAMP) {
        remove_tree(Path::new(paths::ETCD_DATA))?;
    }
    crate::etcd::data::copies()?.iter().try_for_each(|copy| remove_tree(Path::new(copy)))
}

fn remove_tree(path: &Path) -> Result<()> {
    pods::unmount_under(path)?;
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => {
            fs::remove_dir_all(path).with_context(|| format!("cannot remove {}", path.display()))
        }
        _ => files::remove_if_present(path),
    }
}

fn remove_files(ledger: &Ledger) -> Result<()> {
    for path in ledger.paths().filter(|path| !path.starts_with(paths::STATE)) {
        files::remove_if_present(files::draft_of(path))?;
        if !ledger.bare.originals.contains(path) {
            files::remove_if_present(path)?;
        }
    }
    for path in &ledger.bare.originals {
        let copy = format!("{ORIGINALS}{path}");
        let original = fs::File::open(&copy).with_context(|| format!("cannot read {copy}"))?;
        files::replace_with_copy(path, original)?;
    }
    let untouched = ledger.bare.seeds.iter().filter(|(path, text)| files::text(path) == text.trim());
    untouched.map(|(path, _)| path).try_for_each(files::remove_if_present)
}

fn restore_directories(bare: &Bare) -> Result<()> {
    for (path, access) in bare.directories.iter().rev().filter(|(path, _)| Path::new(path).is_dir()) {
        match access {
            Some(access) => {
                chown(path, Some(access.user), Some(access.group))?;
                fs::set_permissions(path, Permissions::from_mode(access.mode))?;
            }
            // One in which the site has put something stays.
            None => drop(fs::remove_dir(path)),
        }
    }
    Ok(())
}
