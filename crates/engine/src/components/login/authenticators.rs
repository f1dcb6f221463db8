//! How the API server is told of the login service, and of OpenID issuers.

use crate::driver::{Flags, View};
use crate::kubeconfig;
use crate::plan::Desired;
use serde_json::{Value, json};
use upshift_cluster::Issuer;
use upshift_protocol::login::{PORT, REVIEWS};

pub const ISSUERS: &str = "/authentication.json";

/// The API server's flags for logins, whose files go in `directory`.
pub fn flags(view: View, step: &mut Desired, directory: &str) -> Flags {
    let (login, mut flags) = (&view.cluster.login, Vec::new());
    if login.takes_passwords() {
        let path = format!("{directory}/token-webhook.conf");
        step.file(
            &path,
            0o600,
            kubeconfig::on_host(&format!("https://127.0.0.1:{PORT}{REVIEWS}"), &json!({})),
        );
        flags.extend([
            ("authentication-token-webhook-config-file", path),
            ("authentication-token-webhook-version", "v1".to_owned()),
            // This is how long a removed account's token can still work.
            ("authentication-token-webhook-cache-ttl", "5s".to_owned()),
        ]);
    }
    if !login.issuers.is_empty() {
        let path = format!("{directory}{ISSUERS}");
        let jwt = Vec::from_iter(login.issuers.iter().map(authenticator));
        let configuration = json!({"apiVersion": "apiserver.config.k8s.io/v1beta1", "kind": "AuthenticationConfiguration", "jwt": jwt});
        step.file(&path, 0o600, format!("{configuration:#}\n"));
        flags.push(("authentication-config", path));
    }
    flags
}

/// The prefix keeps an issuer from naming one of the cluster's own users or groups, or another provider's.
fn authenticator(issuer: &Issuer) -> Value {
    let mapped = |claim: &String| json!({"claim": claim, "prefix": format!("{}:", issuer.name)});
    let mut authenticator = json!({
        "issuer": {"url": issuer.url, "audiences": [issuer.client_id], "certificateAuthority": issuer.ca.as_deref().unwrap_or_default()},
        "claimMappings": {"username": mapped(&issuer.user_claim)},
    });
    if let Some(claim) = &issuer.groups_claim {
        authenticator["claimMappings"]["groups"] = mapped(claim);
    }
    authenticator
}
