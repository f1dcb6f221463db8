//! What a running cluster says of itself.

use crate::components::{self, addons};
use crate::link::Fleet;
use crate::site::{ETCD_DATA, ETCD_PEER_PORT, Machine, Site};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};
use upshift_findings::{Finding, Id, id};
use upshift_protocol::etcd::{Alarm, Member, Status};
use upshift_protocol::services::NodeRecord;
use upshift_protocol::{Condition, Evidence, HttpCall, HttpReply, Request, contains, paths};

/// Bounds what a master can make upshift hold: 200 objects a page.
const MOST_PAGES: usize = 100;
const ELECTION_LIMIT: Duration = Duration::from_secs(30);
/// The causes that keep a member down for as long as it has the data that it has.
const UNFIT_DATA: [Id; 4] =
    [id::ETCD_DATA_LOST, id::ETCD_MEMBER_REMOVED, id::ETCD_DATA_CORRUPT, id::ETCD_CLUSTER_MISMATCH];

#[derive(Debug, Clone, Default)]
pub struct Live {
    /// By host and part: `None` if it is healthy, else why not. Only hosts of the cluster are asked.
    pub(crate) health: BTreeMap<(String, &'static str), Option<String>>,
    /// `None` where etcd gave no answer.
    pub(crate) members: Option<Vec<Member>>,
    pub(crate) alarms: Vec<Alarm>,
    /// By host, of the members that are healthy.
    pub(crate) databases: BTreeMap<String, Status>,
    /// The hosts whose member cannot use its data, while the others hold a quorum.
    pub(crate) unfit_data: BTreeSet<String>,
    /// Whether an API server answered all that follows.
    pub(crate) api_answers: bool,
    /// upshift's own objects, by path.
    pub(crate) objects: BTreeMap<String, Value>,
    /// Nodes, and upshift's records of them, by name.
    pub(crate) nodes: BTreeMap<String, Value>,
    pub(crate) node_records: BTreeMap<String, Value>,
    /// The router's and the registry's pods, as the service's name and the node's.
    pub(crate) service_pods: Vec<(String, String)>,
    pub(crate) has_network_policies: bool,
    /// The disruption budgets that allow no eviction, where the run is to drain nodes.
    pub(crate) spent_budgets: Vec<String>,
}

/// What puts questions to the hosts.
pub(crate) trait Observer {
    /// For each host and condition, why it does not hold.
    fn test(&self, asked: Vec<(&str, Condition)>) -> Result<Vec<Option<String>>, Finding>;
    fn call(&self, host: &str, calls: Vec<HttpCall>) -> Result<Vec<HttpReply>, Finding>;
    fn logs(&self, host: &str) -> Result<Evidence, Finding>;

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

    fn logs(&self, host: &str) -> Result<Evidence, Finding> {
        self.link(host).call(Request::Evidence { within: None })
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
                |refusal: &Finding| refusal.is_any_of(&[id::ETCD_QUORUM_LOST, id::CLUSTER_UNHEALTHY]);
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
        live.read_etcd(site, observer)?;
        if let Some(master) =
            site.masters().find(|master| live.is_healthy(&master.host.name, "kube-apiserver"))
        {
            live.read_api(site, observer, master)?;
        }
        Ok(live)
    }

    fn read_etcd(&mut self, site: &Site, observer: &impl Observer) -> Result<(), Finding> {
        let (well, sick): (Vec<_>, Vec<_>) =
            site.etcd_hosts().partition(|machine| self.is_healthy(&machine.host.name, "etcd"));
        // A learner is healthy, but will not give the list.
        for &machine in &well {
            let own = site.etcd([machine]);
            let sizes = well.iter().map(|&other| Status::ask(&site.etcd([other])));
            let calls = [Member::ask(&own), Alarm::ask(&own)].into_iter().chain(sizes).collect();
            let replies = observer.call(&machine.host.name, calls)?;
            let [members, alarms, sizes @ ..] = &replies[..] else { continue };
            (self.members, self.alarms) = (Member::list(members), Alarm::list(alarms).unwrap_or_default());
            let sized =
                |(machine, reply): (&&Machine, _)| Some((machine.host.name.clone(), Status::read(reply)?));
            self.databases = well.iter().zip(sizes).filter_map(sized).collect();
            if self.members.is_some() {
                break;
            }
        }
        for machine in sick.into_iter().filter(|machine| self.members.is_some() && machine.has(ETCD_DATA)) {
            let host = &machine.host.name;
            // Another program's words must never cost a member its data.
            let mut logs = observer.logs(host)?;
            logs.units.retain(|unit| unit.name == "etcd");
            logs.containers.retain(|log| log.container == "etcd" && log.namespace == "kube-system");
            logs.static_pods.retain(|pod| pod == "etcd");
            let causes = upshift_diagnosis::diagnose(&[(host, &logs)]);
            if causes.iter().any(|cause| cause.is_any_of(&UNFIT_DATA)) {
                self.unfit_data.insert(host.clone());
            }
        }
        Ok(())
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
        let pods = format!("/api/v1/namespaces/{}/pods?labelSelector=upshift/service", paths::NAMESPACE);
        let calls = paths.iter().chain([&pods, &policies]).map(|path| api.get(path)).collect();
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
            let pods = objects.pop().unwrap_or_default().json();
            let placed = |pod: &Value| {
                let (service, node) =
                    (&pod["metadata"]["labels"]["upshift/service"], &pod["spec"]["nodeName"]);
                Some((
                    service.as_str()?.to_owned(),
                    node.as_str().filter(|node| nodes.contains_key(*node))?.to_owned(),
                ))
            };
            self.service_pods = pods["items"].as_array().into_iter().flatten().filter_map(placed).collect();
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

    /// The nodes that the inventory has no host for, unless they are being removed.
    pub(crate) fn unlisted_nodes(&self, site: &Site) -> Vec<&str> {
        let surveyed: BTreeSet<_> =
            site.machines.iter().chain(&site.leaving).map(|machine| &machine.name).collect();
        let listed: BTreeSet<_> = site.cluster.hosts.iter().map(|host| &host.name).collect();
        let is_known = |node: &String| {
            surveyed.contains(node)
                || site.intent.removes(node)
                || self.host_of(node).is_some_and(|host| listed.contains(&host) || site.intent.removes(&host))
        };
        self.nodes.keys().filter(|node| !is_known(node)).map(String::as_str).collect()
    }

    /// Whether the cluster has this object, and upshift made it.
    pub(crate) fn has_own(&self, object: &addons::Object) -> bool {
        self.objects.get(&object.path).is_some_and(addons::is_managed)
    }

    /// Whether etcd takes no writes. Any other alarm than that of a full database makes it unhealthy.
    pub(crate) fn is_full(&self) -> bool {
        !self.alarms.is_empty()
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
