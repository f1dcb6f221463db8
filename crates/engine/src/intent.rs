//! What a run is for. Every command that changes hosts is one of these, put to the one planner.

use crate::backup::Backup;
use crate::components::restore::{Restore, Stage};
use std::collections::BTreeSet;

#[derive(Debug, Clone, Default)]
pub enum Intent {
    /// Make the hosts what the inventory describes, at the release that the cluster has.
    #[default]
    Converge,
    /// The same, at the bundle's release.
    Upgrade,
    Restart {
        reboot: bool,
        /// For each host's shell, while the host is drained.
        command: Option<String>,
    },
    /// Hosts by their inventory names or, once the inventory has dropped them, by their names in the cluster.
    Remove(BTreeSet<String>),
    Uninstall,
    /// Converge, with every certificate but the CAs issued again.
    RenewCertificates {
        /// The API's certificates lose the names that the inventory no longer gives.
        drop_old_names: bool,
    },
    Rotate(Rotation),
    Restore(Restore),
    Defragment,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Rotated {
    Cas,
    /// The service-account key and the key that encrypts Secrets.
    Keys,
}

#[derive(Debug, Clone, Copy)]
pub struct Rotation {
    pub of: Rotated,
    /// Stop while the old ones are still accepted.
    pub keep_old: bool,
    /// How often this stage has been planned so far.
    pub repeats: u8,
}

impl Intent {
    pub(crate) fn rotates(&self, what: Rotated) -> bool {
        matches!(self, Self::Rotate(rotation) if rotation.of == what)
    }

    /// Whether the plan brings every part of the hosts in line with the inventory.
    pub(crate) fn converges(&self) -> bool {
        matches!(self, Self::Converge | Self::Upgrade | Self::RenewCertificates { .. } | Self::Rotate(_))
            || self.restore().is_some_and(|restore| matches!(restore.stage, Stage::Replace | Stage::Rejoin))
    }

    /// Whether the plan renders or uploads anything from a bundle.
    pub fn needs_bundle(&self) -> bool {
        !matches!(self, Self::Restart { .. } | Self::Uninstall | Self::Defragment)
    }

    /// Whether hosts must first be fit for an install.
    pub fn needs_checks(&self) -> bool {
        matches!(self, Self::Converge | Self::Upgrade) || self.backup().is_some()
    }

    pub(crate) fn is_upgrade(&self) -> bool {
        matches!(self, Self::Upgrade)
    }

    pub(crate) fn drains(&self) -> bool {
        matches!(self, Self::Upgrade | Self::Restart { .. } | Self::Remove(_))
    }

    pub fn removes(&self, host: &str) -> bool {
        matches!(self, Self::Remove(hosts) if hosts.contains(host))
    }

    pub(crate) fn renews(&self) -> bool {
        matches!(self, Self::RenewCertificates { .. })
    }

    pub fn restore(&self) -> Option<&Restore> {
        if let Self::Restore(restore) = self { Some(restore) } else { None }
    }

    pub(crate) fn starts_restored_data(&self) -> bool {
        self.restore().is_some_and(|restore| restore.stage == Stage::Start)
    }

    /// Whether a restore has failed, and is being undone.
    pub fn undoes_restore(&self) -> bool {
        self.restore().is_some_and(|restore| matches!(restore.stage, Stage::PutBack | Stage::Resume))
    }

    /// The backup that is yet to replace etcd's data.
    pub(crate) fn backup(&self) -> Option<&Backup> {
        self.restore().filter(|restore| restore.stage == Stage::Replace).map(|restore| &*restore.backup)
    }
}
