//! Which release each host runs. Only `upgrade` moves a host that has joined from one to another.

use crate::record::Settings;
use crate::site::{Machine, Site};
use std::fmt;
use upshift_releases::Minor;

/// The version that an upgrade has brought a master's API server to, ahead of the rest of the host.
pub const API_STAMP: &str = "api-release";

#[derive(Debug, Clone, PartialEq)]
pub struct Release {
    pub kubernetes: String,
    pub etcd: String,
    pub containerd: String,
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.kubernetes, self.etcd, self.containerd)
    }
}

impl Settings {
    /// The release that the cluster has or, once an upgrade has begun, is moving to.
    pub fn release(&self) -> Release {
        Release {
            kubernetes: self.kubernetes.clone(),
            etcd: self.etcd.clone(),
            containerd: self.containerd.clone(),
        }
    }
}

impl Machine<'_> {
    pub fn release(&self) -> Option<Release> {
        let stamp = self.stamp(crate::part::RELEASE).filter(|_| self.has_joined())?;
        let [kubernetes, etcd, containerd] = stamp.split(' ').collect::<Vec<_>>()[..] else { return None };
        Some(Release { kubernetes: kubernetes.into(), etcd: etcd.into(), containerd: containerd.into() })
    }
}

impl Site<'_> {
    pub(crate) fn target(&self) -> Release {
        let bundle = self.release();
        Release {
            kubernetes: bundle.kubernetes.clone(),
            etcd: bundle.etcd.clone(),
            containerd: bundle.containerd.clone(),
        }
    }

    /// What is known of the release. A bundle of one that upshift does not know is refused by a guard.
    pub(crate) fn minor(&self) -> &'static Minor {
        let version =
            self.has_release().then(|| self.release().kubernetes.as_str()).or(self.survey.kubernetes());
        version.and_then(upshift_releases::find).unwrap_or_else(upshift_releases::default)
    }

    /// Whether this run is an upgrade that no earlier run has begun.
    pub(crate) fn begins_upgrade(&self) -> bool {
        self.upgrading && !self.survey.settings().any(|settings| settings.release() == self.target())
    }

    pub(crate) fn is_behind(&self, machine: &Machine) -> bool {
        self.has_release() && machine.release().is_some_and(|release| release != self.target())
    }
}
