//! The cluster's CAs, as a master signs hosts' certificates with them again.

use anyhow::{Context, Result, anyhow};
use time::{Duration, OffsetDateTime};
use upshift_pki::Signers;
use upshift_protocol::certificates::Grants;
use upshift_protocol::paths;

pub fn load(path: &str) -> Result<Signers> {
    crate::stored(path, paths::AUTHORITY_FORMAT)
}

pub fn sign(signers: &Signers, grants: &Grants, name: &str, request: &str) -> Result<String> {
    let grant =
        grants.certificates.get(name).with_context(|| format!("the host has no certificate {name:?}"))?;
    let lifetime = Duration::seconds(grants.lifetime_seconds);
    signers.answer(request, grant, OffsetDateTime::now_utc(), lifetime).map_err(|error| anyhow!(error.0))
}
