//! Keeps hosts that stand in for each other from going out of service together, and from crossing a run.

use crate::http;
use crate::lock::Lock;
use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};
use std::thread;
use std::time::{Duration, Instant};
use time::OffsetDateTime;
use upshift_protocol::certificates::{UPKEEP_SETTINGS, UpkeepSettings};
use upshift_protocol::{HttpReply, Method, Service, paths};

const LONGEST_SECONDS: i64 = 1200;
const PAUSE: Duration = Duration::from_secs(2);
const CONFLICT: u16 = 409;

pub struct Turn {
    _shared: Option<Shared>,
    _lock: Lock,
}

/// A ConfigMap that names its holder. That of a host which has died lapses.
struct Shared {
    api: Service,
    path: String,
    version: Value,
}

/// How long a host may keep the others waiting.
pub fn length(settings: &UpkeepSettings) -> Duration {
    Duration::from_secs((settings.grants.lifetime_seconds / 3).min(LONGEST_SECONDS).unsigned_abs())
}

impl Turn {
    /// `None` if a run is at work, or has changed the settings meanwhile.
    pub fn take(settings: &UpkeepSettings) -> Result<Option<Self>> {
        Self::with(settings.turn.as_ref().map(|name| Shared::take(settings, name)).transpose()?, settings)
    }

    /// Whatever the other hosts are doing.
    pub fn seize(settings: &UpkeepSettings) -> Result<Option<Self>> {
        Self::with(None, settings)
    }

    fn with(shared: Option<Shared>, settings: &UpkeepSettings) -> Result<Option<Self>> {
        let turn = Lock::for_upkeep()?.map(|lock| Self { _shared: shared, _lock: lock });
        let present: UpkeepSettings = upshift_host::settings(UPKEEP_SETTINGS)?;
        Ok(turn.filter(|_| present == *settings))
    }
}

impl Shared {
    fn take(settings: &UpkeepSettings, name: &str) -> Result<Self> {
        let path = format!("/api/v1/namespaces/{}/configmaps/{name}", paths::NAMESPACE);
        let (api, length, began) = (&settings.api, length(settings), Instant::now());
        loop {
            let reply = http::call(&api.get(&path));
            ensure!(reply.is_success(), "the API does not say whose turn it is: {}", reply.complaint());
            let (held, now) = (reply.json(), OffsetDateTime::now_utc().unix_timestamp());
            let (holder, until) = (&held["data"]["holder"], held["data"]["until"].as_str());
            if *holder == settings.name
                || until.and_then(|text| text.parse().ok()).is_none_or(|end: i64| end < now)
            {
                let until = now.saturating_add_unsigned(length.as_secs()).to_string();
                let data = json!({"holder": settings.name, "until": until});
                let reply = write(api, &path, &held["metadata"]["resourceVersion"], &data);
                if reply.is_success() {
                    let version = reply.json()["metadata"]["resourceVersion"].take();
                    return Ok(Self { api: api.clone(), path, version });
                }
                ensure!(reply.status == CONFLICT, "the API gives no turn: {}", reply.complaint());
            } else if began.elapsed() > length {
                bail!("it is still the turn of {holder}");
            }
            thread::sleep(PAUSE);
        }
    }
}

/// It fails unless the object is still at that version.
fn write(api: &Service, path: &str, version: &Value, data: &Value) -> HttpReply {
    http::call(&api.send(
        Method::Patch,
        path,
        &json!({"metadata": {"resourceVersion": version}, "data": data}),
    ))
}

impl Drop for Shared {
    fn drop(&mut self) {
        write(&self.api, &self.path, &self.version, &Value::Null);
    }
}
