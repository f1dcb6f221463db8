//! A service's view of the Kubernetes API.

use crate::http::{self, Credentials};
use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader};
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread;
use std::time::Duration;
use upshift_protocol::{HttpReply, Method};

/// Each watch ends after this long, so that `act` also runs now and then when nothing happens.
const WATCH_SECONDS: u64 = 30;
/// How many events may wait, and are then acted on together.
const MOST_EVENTS: usize = 200;
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
pub const WAITING: &str = "waiting for the API";

pub struct Api {
    client: ureq::Agent,
    server: String,
}

fn text(object: &Value, field: &str) -> String {
    object["metadata"][field].as_str().unwrap_or_default().to_owned()
}

impl Api {
    pub fn new(server: &str) -> Result<Self> {
        let directory = super::credentials_directory()?;
        let [ca, certificate, key] = ["ca", "certificate", "key"].map(|name| format!("{directory}/{name}"));
        Ok(Self {
            client: Credentials::read(&ca, Some((&certificate, &key)))?.client()?,
            server: server.to_owned(),
        })
    }

    pub fn send(&self, method: Method, path: &str, body: &str) -> Result<HttpReply> {
        http::send(&self.client, method, &format!("{}{path}", self.server), body, http::CALL_TIMEOUT)
    }

    /// Shows `see` each object of a collection, and returns the version at which they were read.
    pub fn list(&self, path: &str, mut see: impl FnMut(&Value)) -> Result<String> {
        let mut next_page = String::new();
        loop {
            let reply = self
                .send(Method::Get, &format!("{path}?limit=200&continue={next_page}"), "")
                .context(WAITING)?;
            ensure!(reply.is_success(), "{WAITING}: {}", reply.complaint());
            let page = reply.json();
            page["items"]
                .as_array()
                .with_context(|| format!("{path} is not a list"))?
                .iter()
                .for_each(&mut see);
            next_page = text(&page, "continue");
            if next_page.is_empty() {
                return Ok(text(&page, "resourceVersion"));
            }
        }
    }

    /// Keeps a summary of each object of a collection, and calls `act` with them all whenever any have changed.
    pub fn follow<T: PartialEq>(
        &self,
        path: &str,
        summarise: impl Fn(&Value) -> Option<T>,
        mut act: impl FnMut(&BTreeMap<String, T>) -> Result<()>,
    ) -> ! {
        let (mut pause, mut last_complaint) = (Duration::ZERO, String::new());
        loop {
            let Err(error) = self.list_and_watch(path, &summarise, &mut act);
            let complaint = format!("{error:#}");
            pause =
                if complaint == last_complaint { LONGEST_PAUSE.min(pause * 2) } else { LONGEST_PAUSE / 16 };
            if complaint != last_complaint {
                crate::log(&complaint);
            }
            last_complaint = complaint;
            thread::sleep(pause);
        }
    }

    fn list_and_watch<T: PartialEq>(
        &self,
        path: &str,
        summarise: &impl Fn(&Value) -> Option<T>,
        act: &mut impl FnMut(&BTreeMap<String, T>) -> Result<()>,
    ) -> Result<std::convert::Infallible> {
        let name = |object: &Value| match text(object, "namespace").as_str() {
            "" => text(object, "name"),
            namespace => format!("{namespace}/{}", text(object, "name")),
        };
        let mut known = BTreeMap::new();
        let mut version =
            self.list(path, |object| known.extend(summarise(object).map(|summary| (name(object), summary))))?;
        loop {
            act(&known)?;
            let lines = self.watch(path, &version).context(WAITING)?;
            while let Ok(first) = lines.recv() {
                let mut changed = false;
                // When many nodes join at once, acting on each by itself would fall ever further behind.
                for line in [first].into_iter().chain(lines.try_iter().take(MOST_EVENTS)) {
                    let event: Value = serde_json::from_str(&line.context(WAITING)?).context(WAITING)?;
                    let (object, name) = (&event["object"], name(&event["object"]));
                    version = text(object, "resourceVersion");
                    let summary = match event["type"].as_str() {
                        Some("ADDED" | "MODIFIED") => summarise(object),
                        Some("DELETED") => None,
                        Some("BOOKMARK") => continue,
                        _ => bail!("{WAITING}: {}", object["message"]),
                    };
                    changed |= known.get(&name) != summary.as_ref();
                    known.remove(&name);
                    known.extend(summary.map(|summary| (name, summary)));
                }
                if changed {
                    act(&known)?;
                }
            }
        }
    }

    fn watch(&self, path: &str, version: &str) -> Result<Receiver<io::Result<String>>> {
        let query = format!(
            "watch=1&allowWatchBookmarks=true&resourceVersion={version}&timeoutSeconds={WATCH_SECONDS}"
        );
        let request = self.client.get(format!("{}{path}?{query}", self.server));
        let response =
            request.config().timeout_global(Some(Duration::from_secs(WATCH_SECONDS + 10))).build().call()?;
        ensure!(response.status().is_success(), "HTTP {}", response.status());
        let (pass_on, lines) = sync_channel(MOST_EVENTS);
        let body = BufReader::new(response.into_body().into_reader());
        thread::spawn(move || body.lines().try_for_each(|line| pass_on.send(line)));
        Ok(lines)
    }
}
