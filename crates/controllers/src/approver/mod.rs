//! Answers certificate requests: a kubelet's for its own node, and a host's for the certificates that it has.

mod kubelets;
mod renewals;

use crate::api::Api;
use anyhow::Result;
use k8s_openapi::ByteString;
use k8s_openapi::api::certificates::v1::{
    CertificateSigningRequest as Request, CertificateSigningRequestCondition as Verdict,
    CertificateSigningRequestStatus as Status,
};
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use kubelets::KubeletRequest;
use serde_json::json;
use std::collections::BTreeSet;
use upshift_host::{log, signers};
use upshift_protocol::certificates::RENEWAL_SIGNER;
use upshift_protocol::services::{APPROVER_SETTINGS, ApproverSettings, NodeRecord};

const APPROVED: &str = "Approved";

fn is_renewal(request: &Request) -> bool {
    request.spec.signer_name == RENEWAL_SIGNER
}

fn verdict(request: &Request) -> Option<&str> {
    Some(&request.status.as_ref()?.conditions.as_ref()?.first()?.type_)
}

fn is_pending(request: &Request) -> bool {
    let is_signed = request.status.as_ref().is_some_and(|status| status.certificate.is_some());
    match verdict(request) {
        None => is_renewal(request) || KubeletRequest::concerns(&request.spec),
        Some(verdict) => is_renewal(request) && verdict == APPROVED && !is_signed,
    }
}

pub fn run() -> Result<()> {
    let settings: ApproverSettings = upshift_host::settings(APPROVER_SETTINGS)?;
    let (api, signers) = (Api::new(&settings.server)?, signers::load(&crate::credential("signers")?)?);
    let mut explained = BTreeSet::new();
    api.follow(
        |request| Some(request).filter(is_pending),
        |requests| {
            explained.retain(|name| requests.contains_key(name));
            for (name, request) in requests {
                // A refusal leaves the request pending, for the operator or another approver to judge.
                let answer = match is_renewal(request) {
                    true => renewals::answer(&api, &signers, request)?.map(Some),
                    false => judge(&api, request)?.map(|()| None),
                };
                match answer {
                    Ok(Some(certificate)) if verdict(request).is_some() => {
                        let status =
                            Status { certificate: Some(ByteString(certificate.into())), conditions: None };
                        update(&api, request, ("status", "signed"), &status)?;
                    }
                    Ok(_) => update(&api, request, ("approval", "approved"), &approval())?,
                    Err(reason) if explained.insert(name.clone()) => {
                        log(format!("not approving {name}: {reason}"))
                    }
                    Err(_) => {}
                }
            }
            Ok(())
        },
    )
}

fn judge(api: &Api, request: &Request) -> Result<Result<(), String>> {
    Ok(match KubeletRequest::parse(&request.spec) {
        Ok(request) => request.judge(api.record(&request.node, NodeRecord::KEY)?.as_ref()),
        Err(reason) => Err(reason),
    })
}

fn approval() -> Status {
    let verdict = Verdict {
        type_: APPROVED.into(),
        status: "True".into(),
        reason: Some("UpshiftNodeRecord".into()),
        message: Some("The requester and the names match upshift's record of the node.".into()),
        ..Verdict::default()
    };
    Status { conditions: Some(vec![verdict]), certificate: None }
}

fn update(api: &Api, request: &Request, (subresource, done): (&str, &str), status: &Status) -> Result<()> {
    let (name, requests) = (request.name_any(), api.all::<Request>());
    // The version ties the answer to the request that was judged, not to a later one of the same name.
    let patch =
        Patch::Merge(json!({"metadata": {"resourceVersion": request.resource_version()}, "status": status}));
    api.wait(async {
        match requests.patch_subresource(subresource, &name, &PatchParams::default(), &patch).await {
            Ok(_) => {
                log(format!("{done} {name} for {:?}", request.spec.username.as_deref().unwrap_or_default()))
            }
            // Another master's approver was first.
            Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => {}
            // One request that the API refuses must not hold up the others.
            Err(kube::Error::Api(status)) => log(format!("{name} cannot be {done}: {}", status.message)),
            Err(error) => return Err(error),
        }
        Ok(())
    })
}
