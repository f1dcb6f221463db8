//! Answers certificate requests: a kubelet's for its own node, and a host's for the certificates that it has.

use super::api::{Api, WAITING};
use super::requests::KubeletRequest;
use super::signer::{self, REQUESTS};
use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use upshift_protocol::certificates::RENEWAL_SIGNER;
use upshift_protocol::services::{APPROVER_SETTINGS, ApproverSettings, NodeRecord};
use upshift_protocol::{Method, paths};

pub fn run() -> Result<()> {
    let settings: ApproverSettings = super::settings(APPROVER_SETTINGS)?;
    let api = Api::new(&settings.server)?;
    let signers = signer::load(&format!("{}/signers", super::credentials_directory()?))?;
    let is_renewal = |request: &Value| request["spec"]["signerName"] == RENEWAL_SIGNER;
    let pending = |request: &Value| {
        let status = &request["status"];
        let waits = match &status["conditions"][0]["type"] {
            Value::Null => is_renewal(request) || KubeletRequest::concerns(request),
            verdict => is_renewal(request) && verdict == "Approved" && status["certificate"].is_null(),
        };
        waits.then(|| request.clone())
    };
    let mut explained = BTreeSet::new();
    api.follow(REQUESTS, pending, |requests| {
        explained.retain(|name| requests.contains_key(name));
        for (name, request) in requests {
            // A refusal leaves the request pending, for the operator or another approver to judge.
            let verdict = match is_renewal(request) {
                true => signer::answer(&api, &signers, request)?.map(Some),
                false => judge(&api, request)?.map(|()| None),
            };
            match verdict {
                Ok(Some(certificate)) if request["status"]["conditions"].is_array() => {
                    let status = json!({"certificate": BASE64_STANDARD.encode(certificate)});
                    update(&api, request, ("status", "signed"), &status)?
                }
                Ok(_) => update(&api, request, ("approval", "approved"), &approval())?,
                Err(reason) if explained.insert(name.clone()) => {
                    crate::log(format!("not approving {name}: {reason}"))
                }
                Err(_) => {}
            }
        }
        Ok(())
    })
}

fn judge(api: &Api, object: &Value) -> Result<Result<(), String>> {
    let request = match KubeletRequest::parse(object) {
        Ok(request) => request,
        Err(reason) => return Ok(Err(reason)),
    };
    let path = format!("/api/v1/namespaces/{}/configmaps/{}", paths::NAMESPACE, request.node);
    let reply = api.send(Method::Get, &path, "")?;
    ensure!(reply.is_success() || reply.status == 404, "{WAITING}: {}", reply.complaint());
    let record =
        reply.json()["data"][NodeRecord::KEY].as_str().and_then(|text| serde_json::from_str(text).ok());
    Ok(request.judge(record.as_ref()))
}

fn approval() -> Value {
    json!({"conditions": [{
        "type": "Approved", "status": "True", "reason": "UpshiftNodeRecord",
        "message": "The requester and the names match upshift's record of the node.",
    }]})
}

fn update(api: &Api, request: &Value, (part, done): (&str, &str), status: &Value) -> Result<()> {
    let (metadata, name) = (&request["metadata"], request["metadata"]["name"].as_str().unwrap_or_default());
    // The version ties the answer to the request that was judged, not to a later one of the same name.
    let patch = json!({"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": status});
    let reply = api.send(Method::Patch, &format!("{REQUESTS}/{name}/{part}"), &patch.to_string())?;
    match reply.status {
        200 => crate::log(format!("{done} {name} for {}", request["spec"]["username"])),
        // Another master's approver was first.
        404 | 409 => {}
        _ => crate::log(format!("{name} cannot be {done}: {}", reply.complaint())),
    }
    Ok(())
}
