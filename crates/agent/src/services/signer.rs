//! Signs a host's certificate again, as upshift's record of that host has it.

use super::api::{Api, WAITING};
use crate::files;
use anyhow::{Context, Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use time::{Duration, OffsetDateTime};
use upshift_pki::Signers;
use upshift_protocol::certificates::{Grants, HOST_GROUP, HOST_USER, RENEWAL_OF};
use upshift_protocol::{Method, paths};

pub const REQUESTS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";

pub fn load(path: &str) -> Result<Signers> {
    let text =
        files::read_if_present(path)?.with_context(|| format!("{path} is missing: run upshift apply"))?;
    files::versioned(path, &text, paths::AUTHORITY_FORMAT)
}

pub fn sign(signers: &Signers, grants: &Grants, name: &str, request: &str) -> Result<String> {
    let grant =
        grants.certificates.get(name).with_context(|| format!("the host has no certificate {name:?}"))?;
    let lifetime = Duration::seconds(grants.lifetime_seconds);
    signers.answer(request, grant, OffsetDateTime::now_utc(), lifetime).map_err(|error| anyhow!(error.0))
}

/// The host that sent a request, as the API server established.
fn host_of(request: &Value) -> Option<&str> {
    let (user, groups) = (request["spec"]["username"].as_str()?, request["spec"]["groups"].as_array()?);
    let kinds = [("system:node:", "system:nodes"), (HOST_USER, HOST_GROUP)];
    let is_legal =
        |name: &&str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte));
    let own = kinds.into_iter().filter(|(_, group)| groups.iter().any(|own| own == group));
    own.filter_map(|(prefix, _)| user.strip_prefix(prefix)).find(is_legal)
}

/// The certificate, or why the request gets none.
pub fn answer(api: &Api, signers: &Signers, request: &Value) -> Result<Result<String, String>> {
    let Some(host) = host_of(request) else { return Ok(Err("it does not come from a host".to_owned())) };
    let path = format!("/api/v1/namespaces/{}/configmaps/{}", paths::NAMESPACE, Grants::object_of(host));
    let reply = api.send(Method::Get, &path, "")?;
    ensure!(reply.is_success() || reply.status == 404, "{WAITING}: {}", reply.complaint());
    let signed = || {
        let grants =
            reply.json()["data"][Grants::KEY].as_str().and_then(|text| serde_json::from_str(text).ok());
        let grants =
            grants.with_context(|| format!("upshift has no record of the certificates of {host}"))?;
        let text = BASE64_STANDARD.decode(request["spec"]["request"].as_str().unwrap_or_default())?;
        let name = request["metadata"]["annotations"][RENEWAL_OF].as_str().unwrap_or_default();
        sign(signers, &grants, name, &String::from_utf8(text)?)
    };
    Ok(signed().map_err(|reason| format!("{reason:#}")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn only_a_host_speaks_for_itself() {
        let cases = [
            ("system:node:n1.test", "system:nodes", Some("n1.test")),
            ("upshift:host:e1", "upshift:hosts", Some("e1")),
            ("upshift:host:e1", "system:nodes", None),
            ("system:bootstrap:abcdef", "system:bootstrappers", None),
            ("system:node:a/../b", "system:nodes", None),
        ];
        for (user, group, host) in cases {
            assert_eq!(super::host_of(&json!({"spec": {"username": user, "groups": [group]}})), host);
        }
    }
}
