//! The Kubernetes API, for controllers that block.

use anyhow::{Context, Result, bail};
use futures_util::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Client, Config, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::time::Duration;
use tokio::runtime::Runtime;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use upshift_host::log;
use upshift_protocol::paths;

/// A controller also acts this often when nothing happens, which puts right what was changed behind its back.
const RESYNC: Duration = Duration::from_secs(30);
const CALL_LIMIT: Duration = Duration::from_secs(15);
pub const PAGE: u32 = 200;
/// How many changes may wait while a controller acts or pauses.
const BACKLOG: usize = 1000;
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
/// Diagnosis knows that a line with these words is no cause.
const WAITING: &str = "waiting for the API";

pub struct Api {
    pub client: Client,
    runtime: Runtime,
}

impl Api {
    pub fn new(server: &str) -> Result<Self> {
        let mut config = Config::new(server.parse()?);
        config.root_cert_file = Some(crate::credential("ca")?.into());
        config.auth_info.client_certificate = Some(crate::credential("certificate")?);
        config.auth_info.client_key = Some(crate::credential("key")?);
        config.connect_timeout = Some(Duration::from_secs(3));
        // Longer than a watch lasts.
        config.read_timeout = Some(RESYNC + CALL_LIMIT);
        // Its retries would be silent, and ever slower.
        config.default_retry = false;
        let runtime = crate::runtime()?;
        let client = runtime.block_on(async { Client::try_from(config) })?;
        Ok(Self { client, runtime })
    }

    pub fn all<K: Resource<DynamicType = ()>>(&self) -> kube::Api<K> {
        kube::Api::all(self.client.clone())
    }

    pub fn wait<T>(&self, call: impl Future<Output = kube::Result<T>>) -> Result<T> {
        match self.runtime.block_on(async { timeout(CALL_LIMIT, call).await }).context(WAITING)? {
            Err(kube::Error::Api(refusal)) if matches!(refusal.code, 400 | 403..=422) => {
                bail!("{}", refusal.message)
            }
            answer => answer.context(WAITING),
        }
    }

    /// As [`Self::wait`], but `None` where the API answers with one of the `harmless` statuses.
    pub fn wait_unless<T>(
        &self,
        harmless: &[u16],
        call: impl Future<Output = kube::Result<T>>,
    ) -> Result<Option<T>> {
        self.wait(async {
            match call.await {
                Err(kube::Error::Api(status)) if harmless.contains(&status.code) => Ok(None),
                answer => answer.map(Some),
            }
        })
    }

    /// One of upshift's records: a document under `key` in a ConfigMap.
    pub fn record<T: DeserializeOwned>(&self, name: &str, key: &str) -> Result<Option<T>> {
        let records = kube::Api::<ConfigMap>::namespaced(self.client.clone(), paths::NAMESPACE);
        let held = self.wait(records.get_opt(name))?;
        Ok(held.and_then(|held| serde_json::from_str(held.data?.get(key)?).ok()))
    }

    /// Keeps a summary of each object of a kind, and calls `act` with them all whenever any have changed.
    pub fn follow<K, T: PartialEq>(
        &self,
        summarise: impl Fn(K) -> Option<T>,
        mut act: impl FnMut(&BTreeMap<String, T>) -> Result<()>,
    ) -> !
    where
        K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
    {
        let (sender, mut events) = mpsc::channel(BACKLOG);
        self.runtime.spawn(watch(self.all::<K>(), sender));
        let (mut summaries, mut trouble) =
            (Summaries { known: None, listed: BTreeMap::new() }, Trouble::default());
        let mut due = Instant::now() + RESYNC;
        loop {
            // When many nodes join at once, acting on each by itself would fall ever further behind.
            let mut batch = Vec::new();
            let heard =
                self.runtime.block_on(async { timeout_at(due, events.recv_many(&mut batch, BACKLOG)).await });
            assert!(heard != Ok(0), "the watch has ended");
            let changes =
                batch.into_iter().map(|event| summaries.note(event, &summarise)).filter(|changed| *changed);
            if changes.count() == 0 && Instant::now() < due {
                continue;
            }
            match summaries.known.as_ref().map_or(Ok(()), &mut act) {
                Ok(()) => (trouble, due) = (Trouble::default(), Instant::now() + RESYNC),
                Err(error) => {
                    std::thread::sleep(trouble.pause_after(&error));
                    due = Instant::now();
                }
            }
        }
    }
}

/// A task of its own, so that it keeps up while the controller is busy.
async fn watch<K>(objects: kube::Api<K>, sender: mpsc::Sender<Event<K>>)
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let config = watcher::Config::default().page_size(PAGE).timeout(RESYNC.as_secs() as u32);
    let (mut events, mut trouble) = (watcher(objects, config).boxed(), Trouble::default());
    while let Some(event) = events.next().await {
        match event.context(WAITING) {
            Err(error) => sleep(trouble.pause_after(&error)).await,
            Ok(event) => {
                // This one comes before each try, whether or not the API answers.
                if !matches!(event, Event::Init) {
                    trouble = Trouble::default();
                }
                _ = sender.send(event).await;
            }
        }
    }
}

struct Summaries<T> {
    /// `None` until a listing has ended, since a part of the objects must not pass for all.
    known: Option<BTreeMap<String, T>>,
    listed: BTreeMap<String, T>,
}

impl<T: PartialEq> Summaries<T> {
    /// Whether that changes what is known.
    fn note<K: Resource>(&mut self, event: Event<K>, summarise: impl Fn(K) -> Option<T>) -> bool {
        let name = |object: &K| {
            object.namespace().map_or(object.name_any(), |own| format!("{own}/{}", object.name_any()))
        };
        let (name, summary) = match event {
            Event::Init => {
                self.listed.clear();
                return false;
            }
            Event::InitApply(object) => {
                self.listed.extend(Some(name(&object)).zip(summarise(object)));
                return false;
            }
            Event::InitDone => {
                self.known = Some(std::mem::take(&mut self.listed));
                return true;
            }
            Event::Apply(object) => (name(&object), summarise(object)),
            Event::Delete(object) => (name(&object), None),
        };
        let Some(known) = &mut self.known else { return false };
        let changed = known.remove(&name) != summary;
        known.extend(summary.map(|summary| (name, summary)));
        changed
    }
}

/// A fault that lasts is logged once, and tried again ever more slowly.
#[derive(Default)]
struct Trouble {
    complaint: String,
    pause: Duration,
}

impl Trouble {
    fn pause_after(&mut self, error: &anyhow::Error) -> Duration {
        let complaint = format!("{error:#}");
        if complaint == self.complaint {
            self.pause = LONGEST_PAUSE.min(self.pause * 2);
        } else {
            log(&complaint);
            *self = Self { complaint, pause: LONGEST_PAUSE / 16 };
        }
        self.pause
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use kube::api::ObjectMeta;

    #[test]
    fn only_a_whole_listing_or_a_changed_summary_is_acted_on() {
        let object = |name: &str, generation| ConfigMap {
            metadata: ObjectMeta { name: Some(name.into()), generation, ..ObjectMeta::default() },
            ..ConfigMap::default()
        };
        let mut summaries = Summaries { known: None, listed: BTreeMap::new() };
        let events = [
            (Event::Init, false),
            (Event::InitApply(object("a", Some(1))), false),
            (Event::InitDone, true),
            (Event::Apply(object("a", Some(1))), false),
            (Event::Apply(object("b", None)), false),
            (Event::Apply(object("b", Some(1))), true),
            (Event::Delete(object("b", Some(1))), true),
            (Event::Init, false),
            (Event::InitApply(object("c", Some(1))), false),
        ];
        for (event, acts) in events {
            assert_eq!(summaries.note(event, |held| held.metadata.generation), acts);
        }
        assert_eq!(summaries.known, Some([("a".to_owned(), 1)].into()));
    }
}
