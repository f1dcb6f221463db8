//! The objects that upshift keeps in the cluster.

pub mod access;
mod dns;
mod kube_proxy;
pub mod restart;

pub use access::{
    ADMINISTRATORS, APPROVERS, CONTROL_PLANE_TURN, KUBELET_CLIENT, NETWORK_READERS, SERVICES_TURN,
};
pub use dns::{DEPLOYMENT as DNS_DEPLOYMENT, ready as dns_ready};

pub use kube_proxy::ProxyPod;

use crate::plan::{Desired, Difference, Need, Phase, Planner, Task, Wait};
use crate::site::Site;
use serde_json::{Value, json};
use upshift_protocol::{HttpCall, Method, Service, contains};

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

pub struct Object {
    pub path: String,
    pub body: Value,
}

/// Server-side apply, taking back any field that someone else has changed.
pub fn apply(api: &Service, path: &str, body: &Value) -> HttpCall {
    api.send(Method::Apply, format!("{path}?fieldManager=upshift&force=true"), body)
}

/// Whether upshift made this live object.
pub fn is_managed(live: &Value) -> bool {
    live["metadata"]["labels"][MANAGED_BY] == "upshift"
}

impl Object {
    /// `fields` holds all but the type, name and namespace. The namespace is empty for a cluster-wide kind.
    pub fn new(version: &str, kind: &str, namespace: &str, name: &str, mut fields: Value) -> Self {
        (fields["apiVersion"], fields["kind"], fields["metadata"]["name"]) =
            (json!(version), json!(kind), json!(name));
        fields["metadata"]["labels"][MANAGED_BY] = json!("upshift");
        let root = if version.contains('/') { "apis" } else { "api" };
        let scope = if namespace.is_empty() { String::new() } else { format!("/namespaces/{namespace}") };
        let plural = kind.to_lowercase() + if kind.ends_with('s') { "es" } else { "s" };
        Self { path: format!("/{root}/{version}{scope}/{plural}/{name}"), body: fields }
    }

    pub fn config_map(namespace: &str, name: &str, data: Value) -> Self {
        Self::new("v1", "ConfigMap", namespace, name, json!({"data": data}))
    }

    pub fn account(namespace: &str, name: &str) -> Self {
        Self::new("v1", "ServiceAccount", namespace, name, json!({}))
    }

    pub fn apply(&self, api: &Service) -> HttpCall {
        apply(api, &self.path, &self.body)
    }
}

fn foundations(site: &Site) -> Vec<Object> {
    access::objects().into_iter().chain(kube_proxy::objects(site)).collect()
}

pub fn all(site: &Site) -> Vec<Object> {
    foundations(site).into_iter().chain(dns::objects(site)).collect()
}

/// What nodes need before they join.
pub fn plan_foundations(planner: &mut Planner) {
    let mut step =
        planner.desire_in_cluster(Phase::ControlPlane, "foundations", "Create roles and kube-proxy");
    step.needs([Need::Here("kube-apiserver")]);
    converge(planner, step, &foundations(planner.site));
}

pub fn plan_dns(planner: &mut Planner) {
    let mut step = planner.desire_in_cluster(Phase::Network, "dns", "Create CoreDNS");
    // Started before Services work on its node, it would stall on its first call to the API.
    step.needs(["upshift-network", super::cloud::INITIALISED].map(Need::Everywhere));
    step.needs([Need::Everywhere("dns images")]);
    converge(planner, step, &dns::objects(planner.site));
}

pub fn converge<'a>(planner: &mut Planner<'a>, mut step: Desired<'a>, objects: &[Object]) {
    let api = planner.site.api(step.machine);
    let held = |object: &&Object| {
        planner.live.objects.get(&object.path).is_some_and(|live| contains(live, &object.body))
    };
    let differing: Vec<_> = objects.iter().filter(|object| !held(object)).collect();
    for Object { path, body } in &differing {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let name = format!("{} {}", text(&body["kind"]), text(&body["metadata"]["name"]));
        step.unless(false, format!("apply {name}"));
        let live = planner.live.objects.get(path).filter(|live| live.is_object() && body["kind"] != "Secret");
        step.differences.extend(live.map(|live| Difference::of_objects(&name, live, body)));
    }
    step.then(Task::Call(differing.iter().map(|object| object.apply(&api)).collect(), Wait::new("the API")));
    planner.add(step);
}
