//! Opens the cluster's ports in whichever firewall the site uses, and leaves the site's rules in place.
//!
//! A packet must pass every base chain on its hook, so a table of upshift's own could not let
//! through what the site's table drops. The openings therefore go at the head of the site's chains.

mod firewalld;
mod iptables;
mod nftables;

use crate::files;
use anyhow::Result;
use upshift_protocol::services::{FIREWALL_SETTINGS, FirewallSettings};

pub struct Observed {
    pub filters_input: bool,
    pub rules_loaded: bool,
}

pub fn apply() -> Result<()> {
    let settings: FirewallSettings = crate::services::settings(FIREWALL_SETTINGS)?;
    nftables::apply(&settings)?;
    iptables::apply(&settings)?;
    firewalld::apply(&settings)
}

/// Takes out upshift's rules, and those that kube-proxy and the CNI plugins made.
pub fn remove() -> Result<()> {
    let nothing = FirewallSettings::default();
    nftables::apply(&nothing)?;
    nftables::remove_tables()?;
    iptables::remove_chains()?;
    firewalld::apply(&nothing)
}

pub fn observe() -> Observed {
    let settings: Option<FirewallSettings> = serde_json::from_str(&files::text(FIREWALL_SETTINGS)).ok();
    let chains = nftables::site_chains().unwrap_or_default();
    let nftables = nftables::observe(settings.as_ref(), &chains);
    let iptables = iptables::observe(&settings.unwrap_or_default(), &chains);
    Observed {
        filters_input: nftables.filters_input || iptables.filters_input,
        rules_loaded: nftables.rules_loaded && iptables.rules_loaded,
    }
}
