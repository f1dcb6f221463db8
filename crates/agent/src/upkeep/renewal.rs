//! Renews the host's certificates halfway through their life. Each keeps its key, so one rename replaces it.

use super::restart;
use super::turn::Turn;
use crate::ledger::Ledger;
use crate::{files, http};
use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use std::{fs, thread};
use time::{Duration, OffsetDateTime};
use upshift_findings::Secret;
use upshift_host::signers;
use upshift_protocol::certificates::{Grant, RENEWAL_OF, RENEWAL_SIGNER, Signer, UpkeepSettings};
use upshift_protocol::{Method, Service, paths};

const REQUESTS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
const LOOKS_FOR_ANSWER: u32 = 60;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    None,
    Due,
    /// An interruption now is better than waiting on for the other hosts.
    Urgent,
}

fn need(
    end: OffsetDateTime,
    end_of_ca: Option<OffsetDateTime>,
    now: OffsetDateTime,
    lifetime: Duration,
) -> Need {
    match end - now {
        // A new one would end no later.
        _ if end_of_ca.is_some_and(|last| last <= end) => Need::None,
        left if left < lifetime / 10 => Need::Urgent,
        left if left < lifetime / 2 => Need::Due,
        _ => Need::None,
    }
}

fn need_of(settings: &UpkeepSettings) -> Need {
    let end = |name: &str| upshift_pki::expiry(&files::text(paths::certificate(name)));
    let (now, lifetime) = (OffsetDateTime::now_utc(), Duration::seconds(settings.grants.lifetime_seconds));
    let judge = |(name, grant): (&String, &Grant)| {
        let ca = match grant.signer {
            Signer::Cluster => paths::CLUSTER_CA,
            Signer::Etcd => paths::ETCD_CA,
            Signer::FrontProxy => paths::FRONT_PROXY_CA,
        };
        Some(need(end(name)?, end(ca), now, lifetime))
    };
    settings.grants.certificates.iter().filter_map(judge).max().unwrap_or(Need::None)
}

pub fn run(settings: &UpkeepSettings) -> Result<()> {
    let need = need_of(settings);
    if need == Need::None && !restart::is_owed() {
        return Ok(());
    }
    let wait_unless_urgent = |obstacle: anyhow::Error| {
        // A restart that was cut short may be the very reason.
        if need_of(settings) != Need::Urgent && !restart::is_owed() {
            return Err(obstacle.context("the certificates are due, and wait"));
        }
        crate::log(format!("going ahead, though {obstacle:#}"));
        Ok(())
    };
    let turn = Turn::take(settings)
        .or_else(|obstacle| wait_unless_urgent(obstacle).and_then(|()| Turn::seize(settings)))?;
    let Some(_turn) = turn else { return Ok(()) };
    restart::others_serve(settings).or_else(wait_unless_urgent)?;
    if need_of(settings) != Need::None {
        replace_all(settings)?;
    }
    restart::readers(settings)
}

fn replace_all(settings: &UpkeepSettings) -> Result<()> {
    let cas = settings.master.then(|| signers::load(paths::AUTHORITY)).transpose()?;
    let mut renewed = Vec::new();
    for name in settings.grants.certificates.keys() {
        let Some(key) = files::read_if_present(&paths::key(name))?.map(Secret::new) else { continue };
        let unusable = |error: upshift_pki::Error| anyhow!("{name}: {}", error.0);
        let request = upshift_pki::signing_request(&key).map_err(unusable)?;
        let certificate = match &cas {
            Some(cas) => signers::sign(cas, &settings.grants, name, &request)?,
            None => ask(&settings.api, name, &request)?,
        };
        ensure!(
            upshift_pki::certifies(&certificate, &key).map_err(unusable)?,
            "{name}: the answer is for another key"
        );
        renewed.push((paths::certificate(name), certificate));
    }
    restart::owe()?;
    for (path, certificate) in renewed {
        files::replace_like(&path, &fs::metadata(&path).context(path.clone())?, certificate.as_bytes())?;
        Ledger::update(|ledger| ledger.renewed(&path))?;
        crate::log(format!("renewed {path}"));
    }
    Ok(())
}

fn ask(api: &Service, name: &str, request: &str) -> Result<String> {
    let object = json!({
        "metadata": {"generateName": "upshift-renewal-", "annotations": {RENEWAL_OF: name}},
        "spec": {"signerName": RENEWAL_SIGNER, "request": BASE64_STANDARD.encode(request), "usages": ["digital signature"]},
    });
    let made = http::call(&api.send(Method::Post, REQUESTS, &object));
    let Some(id) = made.json()["metadata"]["name"].as_str().map(str::to_owned) else {
        bail!("cannot ask for {name}: {}", made.complaint())
    };
    for _ in 0..LOOKS_FOR_ANSWER {
        thread::sleep(std::time::Duration::from_millis(500));
        if let Some(answer) =
            http::call(&api.get(format!("{}/{id}", REQUESTS))).json()["status"]["certificate"].as_str()
        {
            return Ok(String::from_utf8(BASE64_STANDARD.decode(answer)?)?);
        }
    }
    bail!("no master signed {id} for {name}; `journalctl -u upshift-approver` there says why")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_certificate_is_due_halfway_unless_its_ca_ends_with_it() {
        let now = OffsetDateTime::now_utc();
        let judge = |(left, left_of_ca)| {
            need(now + Duration::days(left), Some(now + Duration::days(left_of_ca)), now, Duration::days(730))
        };
        assert_eq!(
            [(400, 1000), (360, 1000), (70, 1000), (-5, 1000), (70, 70)].map(judge),
            [Need::None, Need::Due, Need::Urgent, Need::Urgent, Need::None]
        );
    }
}
