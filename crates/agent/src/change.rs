//! Carries out a step's changes, in order.

use crate::ledger::Ledger;
use crate::{command, files, packages, revert, static_pods, uninstall};
use anyhow::{Context, Result};
use rustix::process::Signal;
use std::fs;
use std::path::Path;
use upshift_protocol::{Change, paths};

fn written_path(change: &Change) -> Option<&str> {
    match change {
        Change::Write { path, .. } => Some(path),
        Change::KeepAgent => Some(paths::AGENT),
        _ => None,
    }
}

/// Files count as written only once all of them are, so a key is never trusted beside an older certificate.
pub fn make(changes: &[Change]) -> Result<()> {
    let written = || changes.iter().filter_map(written_path);
    Ledger::update(|ledger| written().try_for_each(|path| ledger.claim(path)))?;
    changes.iter().try_for_each(make_one)?;
    Ledger::update(|ledger| written().try_for_each(|path| ledger.written(path, files::sha256(path)?)))
}

fn make_one(change: &Change) -> Result<()> {
    match change {
        Change::Write { path, content, mode, owner } => {
            files::write(path, *mode, owner.as_deref(), content.expose())
        }
        Change::Seed { path, .. } if Path::new(path).exists() => Ok(()),
        Change::Seed { path, content } => {
            Ledger::note(|ledger| {
                ledger.bare.note_parents(path);
                ledger.bare.seeds.insert(path.clone(), content.clone());
            })?;
            files::write(path, 0o600, None, content)
        }
        Change::Remove { path } => remove(path),
        Change::Directory { path, mode, owner } => {
            Ledger::note(|ledger| ledger.bare.note_directory(path))?;
            fs::create_dir_all(path).with_context(|| format!("cannot make {path}"))?;
            files::set_access(Path::new(path), *mode, owner.as_deref())
        }
        Change::Run(words) => command::run(words).map(drop),
        Change::Install { packages, environment } => packages::install(packages, environment),
        Change::Enable { unit } => enable(unit, &[]),
        Change::EnableUnread { unit } => enable(unit, &["--no-reload"]),
        Change::Account { name, .. } if command::run(&["id", name]).is_ok() => Ok(()),
        Change::Account { name, home } => {
            Ledger::note(|ledger| _ = ledger.bare.accounts.insert(name.clone()))?;
            command::run(&["systemd-sysusers", "--inline", &format!("u {name} - {name} {home}")]).map(drop)
        }
        Change::Own(trees) => {
            Ledger::update(|ledger| trees.iter().try_for_each(|tree| ledger.bare.note_tree(tree)))
        }
        Change::Terminate { program } => static_pods::end(program, Signal::TERM),
        Change::Retire { manifest, program } => static_pods::retire(manifest, program),
        Change::Keep { step, paths } => revert::keep(step, paths),
        Change::Revert { step } => revert::revert(step),
        Change::Uninstall => uninstall::run(),
        Change::KeepAgent => files::replace(paths::AGENT, 0o755, None, crate::own_program::copy_to),
        Change::Snapshot { path, keep } => crate::etcd::snapshots::take(path, *keep),
        Change::SwapEtcdData { aside } => crate::etcd::data::swap(aside),
        Change::UnswapEtcdData { aside } => crate::etcd::data::unswap(aside),
        Change::SetEtcdDataAside { aside } => crate::etcd::data::set_aside(aside),
        Change::ShrinkEtcd => crate::etcd::space::shrink(),
        Change::Kill { program } => static_pods::end(program, Signal::KILL),
        Change::Format(format) => crate::storage::devices::format(format),
        Change::RewriteSecrets(api) => crate::keys::rewrite_secrets(api),
        Change::Stamp { step, fingerprint } => Ledger::update(|ledger| {
            ledger.stamps.insert(step.clone(), fingerprint.clone());
            Ok(())
        }),
    }
}

fn enable(unit: &str, options: &[&str]) -> Result<()> {
    Ledger::update(|ledger| ledger.bare.note_unit(unit))?;
    command::run(&[&["systemctl", "enable", unit], options].concat()).map(drop)
}

pub fn remove(path: &str) -> Result<()> {
    files::remove_if_present(path)?;
    Ledger::note(|ledger| ledger.forget(path))
}
