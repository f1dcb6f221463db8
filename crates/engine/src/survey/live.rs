//! What a running cluster says of itself.

use crate::components::{self, addons};
use crate::link::Fleet;
use crate::site::{ETCD_CLIENT_PORT, ETCD_PEER_PORT, Machine, Site};
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use upshift_findings::Finding;
use upshift_protocol::services::NodeRecord;
use upshift_protocol::{Condition, HttpCall, HttpReply, Method, Request, contains, paths};

/// Bounds what a master can make upshift hold: 200 objects a page.
const MOST_PAGES: usize = 100;
const ELECTION_LIMIT: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Default)]
pub struct Live {
    /// By host and part: `None` if it is healthy, else why not. Only hosts of the cluster are asked.
    pub(crate) health: BTreeMap<(String, &'static str), Option<String>>,
    /// `None` where etcd gave no answer.
    pub(crate) members: Option<Vec<Member>>,
    /// Whether an API server answered all that follows.
    pub(crate) api_answers: bool,
    /// upshift's own objects, by path.
    pub(crate) objects: BTreeMap<String, Value>,
    /// Nodes, and upshift's records of them, by name.
    pub(crate) nodes: BTreeMap<String, Value>,
    pub(crate) node_records: BTreeMap<String, Value>,
    pub(crate) has_network_policies: bool,
    /// The disruption budgets that allow no eviction, where the run is to drain nodes.
    pub(crate) spent_budgets: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Member {
    #[serde(rename = "ID")]
    pub id: String,
    pub name: String,
    #[serde(rename = "peerURLs")]
    pub peer_urls: Vec<String>,
    /// Empty until the member has first started.
    #[serde(rename = "clientURLs")]
    pub client_urls: Vec<String>,
    #[serde(rename = "isLearner")]
    pub learner: bool,
}

impl Member {
    pub const LIST: &str = "/v3/cluster/member/list";

    /// From its peer address, which it has even before it first starts.
    pub fn client_url(&self) -> String {
        self.peer_urls.concat().replace(&format!(":{ETCD_PEER_PORT}"), &format!(":{ETCD_CLIENT_PORT}"))
    }

    pub fn list(reply: &HttpReply) -> Option<Vec<Self>> {
        serde_json::from_value(reply.json()["members"].take()).ok()
    }
}

/// What puts questions to the hosts.
pub(crate) trait Observer {
    /// For each host and condition, why it does not hold.
    fn test(&self, asked: Vec<(&str, Condition)>) -> Result<Vec<Option<String>>, Finding>;
    fn call(&self, host: &str, calls: Vec<HttpCall>) -> Result<Vec<HttpReply>, Finding>;

    fn read(&self, host: &str, call: HttpCall) -> Result<HttpReply, Finding> {
        Ok(self.call(host, vec![call])?.pop().unwrap_or_default())
    }
}

impl Observer for Fleet {
    fn test(&self, asked: Vec<(&str, Condition)>) -> Result<Vec<Option<String>>, Finding> {
        let start = |(host, condition)| {
            self.link(host).start(Request::Await { conditions: vec![condition], millis: 0 })
        };
        let started: Vec<_> = asked.into_iter().map(start).collect();
        started.into_iter().map(|call| call.wait()).collect()
    }

    fn call(&self, host: &str, calls: Vec<HttpCall>) -> Result<Vec<HttpReply>, Finding> {
        self.link(host).call(Request::Http(calls))
    }
}

impl Live {
    pub fn observe(site: &Site, fleet: &Fleet) -> Result<Self, Finding> {
        Self::through(site, fleet)
    }

    /// Members that have just found each other again need a moment to elect a leader, and a change that
    /// would be refused for want of one waits for that.
    pub fn observe_before_change(site: &Site, fleet: &Fleet) -> Result<Self, Finding> {
        let running = site.etcd_hosts().filter(|machine| machine.listens_on(ETCD_PEER_PORT)).count();
        let wants_quorum = |live: &Self| {
            let is_for_it =
                |refusal: &Finding| ["etcd-quorum-lost", "cluster-unhealthy"].contains(&refusal.id.as_str());
            live.members.is_none() && crate::refusals(site, live, None).iter().any(is_for_it)
        };
        let began = Instant::now();
        loop {
            let live = Self::observe(site, fleet)?;
            if running < 2 || !wants_quorum(&live) || began.elapsed() > ELECTION_LIMIT {
                return Ok(live);
            }
            std::thread::sleep(Duration::from_secs(1));
        }
    }

    pub(crate) fn through(site: &Site, observer: &impl Observer) -> Result<Self, Finding> {
        let (mut parts, mut asked) = (Vec::new(), Vec::new());
        for machine in site.machines.iter().chain(&site.leaving).filter(|machine| machine.record.is_some()) {
            for (part, condition) in components::health(site, machine) {
                parts.push((machine.host.name.clone(), part));
                asked.push((machine.host.name.as_str(), condition));
            }
        }
        let mut live =
            Self { health: parts.into_iter().zip(observer.test(asked)?).collect(), ..Self::default() };

        // Only a member with a quorum behind it knows the list for certain. A learner is healthy, but will not say.
        for machine in site.etcd_hosts() {
            if live.members.is_none() && live.is_healthy(&machine.host.name, "etcd") {
                let list =
                    site.etcd([machine]).send(Method::Query, Member::LIST, &json!({"linearizable": true}));
                live.members = Member::list(&observer.read(&machine.host.name, list)?);
            }
        }
        if let Some(master) =
            site.masters().find(|master| live.is_healthy(&master.host.name, "kube-apiserver"))
        {
            live.read_api(site, observer, master)?;
        }
        Ok(live)
    }

    fn read_api(&mut self, site: &Site, observer: &impl Observer, master: &Machine) -> Result<(), Finding> {
        let api = site.api(master);
        let get = |path: String| observer.read(&master.host.name, api.get(path));
        let paths: Vec<_> = addons::all(site)
            .into_iter()
            .chain(components::applications::objects(site))
            .chain(components::storage::objects(site))
            .chain(components::cloud::objects(site))
            .map(|object| object.path)
            .collect();
        let policies = "/apis/networking.k8s.io/v1/networkpolicies?limit=1".to_owned();
        let calls = paths.iter().chain([&policies]).map(|path| api.get(path)).collect();
        let mut objects = observer.call(&master.host.name, calls)?;
        if objects.iter().all(|reply| reply.status == 0) {
            return Ok(());
        }
        let nodes = list(get, "/api/v1/nodes")?;
        let records = list(get, &format!("/api/v1/namespaces/{}/configmaps", paths::NAMESPACE))?;
        if let (Some(nodes), Some(records)) = (nodes, records) {
            self.api_answers = objects.iter().all(|reply| reply.is_success() || reply.status == 404);
            self.has_network_policies =
                objects.pop().is_some_and(|reply| reply.json()["items"][0].is_object());
            self.objects = paths.into_iter().zip(objects.iter().map(HttpReply::json)).collect();
            (self.nodes, self.node_records) = (nodes, records);
        }
        if site.intent.drains() {
            let budgets = get("/apis/policy/v1/poddisruptionbudgets?limit=2000".to_owned())?.json();
            self.spent_budgets = crate::upkeep::spent_budgets(&budgets);
        }
        Ok(())
    }

    /// The inventory's name for a node, as it was when last recorded.
    pub(crate) fn host_of(&self, node: &str) -> Option<String> {
        let text = self.node_records.get(node)?["data"][NodeRecord::KEY].as_str()?;
        Some(serde_json::from_str::<NodeRecord>(text).ok()?.host)
    }

    pub(crate) fn is_ready(&self, node: &str) -> bool {
        self.nodes.get(node).is_some_and(|node| contains(node, &components::node::ready()))
    }

    /// The parts of a host that are not healthy.
    pub(crate) fn ailments(&self, host: &str) -> Vec<&'static str> {
        let parts = self.health.iter().filter(|((name, _), problem)| name == host && problem.is_some());
        parts.map(|((_, part), _)| *part).collect()
    }

    pub(crate) fn is_healthy(&self, host: &str, part: &'static str) -> bool {
        self.health.get(&(host.to_owned(), part)) == Some(&None)
    }
}

fn list(
    get: impl Fn(String) -> Result<HttpReply, Finding>,
    path: &str,
) -> Result<Option<BTreeMap<String, Value>>, Finding> {
    let (mut found, mut next_page) = (BTreeMap::new(), String::new());
    for _ in 0..MOST_PAGES {
        let mut page = get(format!("{path}?limit=200&continue={next_page}"))?.json();
        let Value::Array(items) = page["items"].take() else { break };
        for mut item in items.into_iter().filter(|item| item["metadata"].is_object()) {
            // These are most of a node's size, and nothing reads them.
            for (parent, field) in [("metadata", "managedFields"), ("status", "images")] {
                item[parent].as_object_mut().map(|fields| fields.remove(field));
            }
            found.insert(item["metadata"]["name"].as_str().unwrap_or_default().to_owned(), item);
        }
        next_page = page["metadata"]["continue"].as_str().unwrap_or_default().to_owned();
        if next_page.is_empty() {
            return Ok(Some(found));
        }
    }
    Ok(None)
}
