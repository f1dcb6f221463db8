//! The hosts' part in replacing the service-account key and the key that encrypts Secrets.

use crate::{files, http};
use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};
use std::path::Path;
use std::thread;
use std::time::Duration;
use upshift_protocol::{Method, Service};

const PODS: &str = "/var/lib/kubelet/pods";
const NAMES_ONLY: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
const TRIES: u32 = 5;

/// The API server stores an unchanged object again if it was read with another key than the first.
pub fn rewrite_secrets(api: &Service) -> Result<()> {
    for path in secrets(api, "type%3Dkubernetes.io/service-account-token")? {
        // The controller manager fills it in again. One that is immutable is refused, and keeps its token.
        patch(api, &path, &json!({"data": {"token": null}}), &[404, 422])?;
    }
    secrets(api, "")?.iter().try_for_each(|path| patch(api, path, &json!({}), &[404]))
}

fn patch(api: &Service, path: &str, body: &Value, harmless: &[u16]) -> Result<()> {
    let mut complaint = String::new();
    for _ in 0..TRIES {
        let reply = http::call(&api.send(Method::Patch, path, body));
        if reply.is_success() || harmless.contains(&reply.status) {
            return Ok(());
        }
        complaint = reply.complaint();
        thread::sleep(Duration::from_secs(1));
    }
    bail!("{path} cannot be stored again: {complaint}")
}

fn secrets(api: &Service, selector: &str) -> Result<Vec<String>> {
    let (client, mut paths, mut next_page) = (http::client(api.identity)?, Vec::new(), String::new());
    loop {
        let url = format!(
            "{}/api/v1/secrets?limit=200&fieldSelector={selector}&continue={next_page}",
            api.servers[0]
        );
        let reply = http::read_reply(client.get(url).header("Accept", NAMES_ONLY).call()?)?;
        ensure!(reply.is_success(), "the Secrets cannot be listed: {}", reply.complaint());
        let page = reply.json();
        for metadata in page["items"].as_array().into_iter().flatten().map(|item| &item["metadata"]) {
            let (namespace, name) = metadata["namespace"]
                .as_str()
                .zip(metadata["name"].as_str())
                .context("a Secret has no name")?;
            paths.push(format!("/api/v1/namespaces/{namespace}/secrets/{name}"));
        }
        next_page = page["metadata"]["continue"].as_str().unwrap_or_default().to_owned();
        if next_page.is_empty() {
            return Ok(paths);
        }
    }
}

/// No pod on this node holds a token that the key with this id has signed.
pub fn no_token_from(key_id: &str) -> Result<()> {
    for pod in files::names_in(PODS) {
        let volumes = Path::new(PODS).join(&pod).join("volumes/kubernetes.io~projected");
        for volume in files::names_in(&volumes).iter().map(|name| volumes.join(name).join("..data")) {
            let is_old =
                |name: &String| signer_of(&files::text(volume.join(name))).as_deref() == Some(key_id);
            ensure!(
                !files::names_in(&volume).iter().any(is_old),
                "the pod with the uid {pod} has an old token"
            );
        }
    }
    Ok(())
}

fn signer_of(token: &str) -> Option<String> {
    let header: Value =
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token.split('.').next()?).ok()?).ok()?;
    header["kid"].as_str().map(str::to_owned)
}
