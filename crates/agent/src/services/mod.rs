//! What the agent does between runs, under systemd or in a pod.

mod api;
pub mod api_proxy;
pub mod approver;
pub mod collector;
pub mod host_nft;
pub mod login;
pub mod network;
pub mod proof;
pub mod provisioner;
pub mod proxy_rules;
mod requests;
pub mod signer;

use crate::files;
use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use upshift_protocol::services::SETTINGS_VERSION;

pub fn settings<T: DeserializeOwned>(path: &str) -> Result<T> {
    let text =
        files::read_if_present(path)?.with_context(|| format!("{path} is missing: run upshift apply"))?;
    files::versioned(path, &text, SETTINGS_VERSION)
}

/// A service has no user of its own to read keys as, so systemd hands it copies here.
fn credentials_directory() -> Result<String> {
    std::env::var("CREDENTIALS_DIRECTORY").context("this service must be started by systemd")
}
