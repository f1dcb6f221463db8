//! Kubeconfig files. They are written as JSON, which is YAML in which no value can pass for syntax.

use crate::pki::{Authority, Request, Signer};
use crate::site::Site;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use time::Duration;
use upshift_findings::{Finding, Secret};
use upshift_protocol::paths;

/// Unlike `system:masters`, this group's rights can be taken away.
pub const ADMINISTRATORS: &str = "upshift:administrators";

pub fn document(name: &str, cluster: &Value, user: &Value) -> String {
    let config = json!({
        "apiVersion": "v1", "kind": "Config",
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "current-context": name,
    });
    format!("{config:#}\n")
}

/// For a program on a host, which finds the CA in its usual place.
pub fn on_host(server: &str, user: &Value) -> String {
    document(
        "default",
        &json!({"server": server, "certificate-authority": paths::certificate(paths::CLUSTER_CA)}),
        user,
    )
}

/// The user part for a credential under `pki`.
pub fn credential(name: &str) -> Value {
    json!({"client-certificate": paths::certificate(name), "client-key": paths::key(name)})
}

/// A self-contained kubeconfig for a named administrator. Nothing is stored anywhere.
pub fn for_operator(site: &Site, user: &str, hours: u32) -> Result<Secret, Finding> {
    issue(site, site.survey.authority().ok_or_else(crate::survey::not_installed)?, user, hours)
}

pub fn issue(site: &Site, authority: &Authority, user: &str, hours: u32) -> Result<Secret, Finding> {
    let request = Request::client(user, ADMINISTRATORS);
    let (certificate, key) =
        authority.cluster.issue(&request, site.survey.now, Duration::hours(hours.into()))?;

    let name = site.public_name();
    let covers = |pattern: &String| {
        pattern == name
            || pattern
                .strip_prefix("*.")
                .is_some_and(|domain| name.split_once('.').is_some_and(|(_, rest)| rest == domain))
    };
    let trusted = match site.cluster.certificates.named.iter().find(|named| named.names.iter().any(covers)) {
        // With no CA given, the certificate is one that the operator's machine trusts already.
        Some(named) => named.ca.clone(),
        None => Some(authority.trusted(Signer::Cluster)),
    };
    let mut cluster = json!({"server": site.public_url()});
    if let Some(ca) = trusted {
        cluster["certificate-authority-data"] = BASE64_STANDARD.encode(ca).into();
    }
    let user = json!({
        "client-certificate-data": BASE64_STANDARD.encode(certificate),
        "client-key-data": BASE64_STANDARD.encode(key.expose()),
    });
    Ok(Secret::new(document(name, &cluster, &user)))
}
