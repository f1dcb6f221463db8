//! Signs a host's certificate again, as upshift's record of that host has it.

use crate::api::Api;
use anyhow::{Context, Result};
use k8s_openapi::api::certificates::v1::{CertificateSigningRequest, CertificateSigningRequestSpec};
use kube::ResourceExt;
use upshift_pki::Signers;
use upshift_protocol::certificates::{Grants, HOST_GROUP, HOST_USER, RENEWAL_OF};

/// The host that sent a request, as the API server established.
fn host_of(request: &CertificateSigningRequestSpec) -> Option<&str> {
    let (user, groups) = (request.username.as_ref()?, request.groups.as_ref()?);
    let kinds = [("system:node:", "system:nodes"), (HOST_USER, HOST_GROUP)];
    let is_legal =
        |name: &&str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte));
    let own = kinds.into_iter().filter(|(_, group)| groups.iter().any(|own| own == group));
    own.filter_map(|(prefix, _)| user.strip_prefix(prefix)).find(is_legal)
}

/// The certificate, or why the request gets none.
pub fn answer(
    api: &Api,
    signers: &Signers,
    request: &CertificateSigningRequest,
) -> Result<Result<String, String>> {
    let Some(host) = host_of(&request.spec) else {
        return Ok(Err("it does not come from a host".to_owned()));
    };
    let grants = api.record(&Grants::object_of(host), Grants::KEY)?;
    let signed = || {
        let grants =
            grants.with_context(|| format!("upshift has no record of the certificates of {host}"))?;
        let name = request.annotations().get(RENEWAL_OF).map_or("", String::as_str);
        upshift_host::signers::sign(signers, &grants, name, str::from_utf8(&request.spec.request.0)?)
    };
    Ok(signed().map_err(|reason| format!("{reason:#}")))
}

#[cfg(test)]
mod tests {
    use super::*;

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
            let (username, groups) = (Some(user.into()), Some(vec![group.into()]));
            assert_eq!(
                host_of(&CertificateSigningRequestSpec { username, groups, ..Default::default() }),
                host
            );
        }
    }
}
