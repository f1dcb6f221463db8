//! Approves kubelets' certificate requests, each for its own node and no other.

use super::api::{Api, WAITING};
use super::requests::KubeletRequest;
use anyhow::{Result, ensure};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use upshift_protocol::services::{APPROVER_SETTINGS, ApproverSettings, NodeRecord};
use upshift_protocol::{Method, paths};

const REQUESTS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";

pub fn run() -> Result<()> {
    let settings: ApproverSettings = super::settings(APPROVER_SETTINGS)?;
    let api = Api::new(&settings.server)?;
    let pending = |request: &Value| {
        (request["status"]["conditions"].is_null() && KubeletRequest::concerns(request))
            .then(|| request.clone())
    };
    let mut explained = BTreeSet::new();
    api.follow(REQUESTS, pending, |requests| {
        explained.retain(|name| requests.contains_key(name));
        for (name, request) in requests {
            // A refusal leaves the request pending, for the operator or another approver to judge.
            match judge(&api, request)? {
                Ok(()) => approve(&api, name, request)?,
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

fn approve(api: &Api, name: &str, request: &Value) -> Result<()> {
    // The version ties the approval to the request that was judged, not to a later one of the same name.
    let approval = json!({
        "metadata": {"resourceVersion": request["metadata"]["resourceVersion"]},
        "status": {"conditions": [{
            "type": "Approved", "status": "True", "reason": "UpshiftNodeRecord",
            "message": "The requester and the names match upshift's record of the node.",
        }]},
    });
    let reply = api.send(Method::Patch, &format!("{REQUESTS}/{name}/approval"), &approval.to_string())?;
    match reply.status {
        200 => crate::log(format!("approved {name} for {}", request["spec"]["username"])),
        // Another master's approver was first.
        404 | 409 => {}
        _ => crate::log(format!("cannot approve {name}: {}", reply.complaint())),
    }
    Ok(())
}
