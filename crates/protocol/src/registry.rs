//! What upshift tells the service that collects the registry's unnamed images.

use serde::{Deserialize, Serialize};

pub const COLLECTOR_SETTINGS: &str = "/etc/upshift/upshift-collector.json";

/// The API's groups and resources whose objects can name an image.
pub const WORKLOADS: [(&str, &[&str]); 3] = [
    ("", &["pods", "replicationcontrollers"]),
    ("apps", &["controllerrevisions", "daemonsets", "deployments", "replicasets", "statefulsets"]),
    ("batch", &["cronjobs", "jobs"]),
];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CollectorSettings {
    pub version: u32,
    pub server: String,
    /// The registry's folder `docker`.
    pub directory: String,
    pub keep_days: u64,
    /// How long a registry's write may take to show on this host.
    pub settle_seconds: u64,
}
