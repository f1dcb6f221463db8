//! Moves a node's pods elsewhere by eviction, which keeps to their disruption budgets, and gives the node back.

use super::api_path;
use crate::live::ready_node;
use crate::part;
use crate::plan::{Desired, Goal, Next, Phase, Planner, Task, Wait};
use crate::site::Machine;
use serde_json::{Value, json};
use upshift_findings::{Finding, id};
use upshift_protocol::{HttpCall, HttpReply, Method, Service};

/// Marks a cordon as upshift's, so that an operator's own is never lifted.
pub const DRAINED: &str = "upshift/drained";
const NAMED_PODS: usize = 5;

pub fn drain<'a>(planner: &mut Planner<'a>, machine: &'a Machine<'a>) {
    let (site, api_master) = (planner.site, planner.api_master());
    // Pods on a node that is down never finish leaving.
    if machine.host.node.is_none() || !planner.live.is_ready(&machine.name) {
        return;
    }
    let (api, node) = (site.api(api_master), machine.name.clone());
    let mut step = planner.desire(machine, Phase::Drain, part::DRAIN, "Drain the node");
    step.running = true;
    step.must_change("cordon it, and evict its pods; their emptyDir data is lost");
    let cordon = Cordon { api: api.clone(), node: node.clone(), closed: true };
    step.first(Task::reach(cordon, Wait::new("the API").via(api_master)));
    let verdict = Finding::error(id::DRAIN_BLOCKED, "pods will not leave the node, which stays cordoned")
        .fix("give them room on other nodes or loosen their disruption budgets, and run again; `upshift apply` lifts the cordon");
    let wait =
        Wait::new("its pods to leave").via(api_master).or_after(site.cluster.upkeep.drain_seconds, verdict);
    step.first(Task::reach(Drain { api, node }, wait));
    planner.add(step);
}

/// Waits until the node serves and shows `expected`, and lifts upshift's cordon.
pub fn give_back(planner: &Planner, step: &mut Desired, expected: Value) {
    let (site, api_master, node) = (planner.site, planner.api_master(), step.machine.name.clone());
    let (api, path) = (site.api(api_master), api_path(&node));
    // Ready may be what the node said before it stopped, so the API server must also reach it now.
    let serves = [
        api.get(format!("{path}/proxy/healthz")).succeeds(),
        api.get(&path).shows(expected),
        api.get(&path).shows(ready_node()),
    ];
    step.until(serves, Wait::new("the node to be Ready").via(api_master));
    step.until(super::carries_services(site), Wait::new("kube-proxy to carry Services"));
    step.then(Task::reach(Cordon { api, node, closed: false }, Wait::new("the API").via(api_master)));
}

#[derive(Debug)]
pub struct Cordon {
    api: Service,
    node: String,
    closed: bool,
}

impl Goal for Cordon {
    fn read(&self) -> HttpCall {
        self.api.get(api_path(&self.node))
    }

    fn next(&self, read: &HttpReply) -> Next {
        let node = read.json();
        let (is_closed, is_ours) =
            (node["spec"]["unschedulable"] == true, !node["metadata"]["annotations"][DRAINED].is_null());
        let is_done = if self.closed { is_closed } else { !is_ours };
        if !read.is_success() {
            return Next::NotYet(read.complaint());
        } else if is_done {
            return Next::Done;
        }
        let patch = json!({"metadata": {"annotations": {DRAINED: self.closed.then_some("true")}}, "spec": {"unschedulable": self.closed}});
        Next::Send(self.api.send(Method::Patch, self.read().path, &patch))
    }
}

#[derive(Debug)]
pub struct Drain {
    api: Service,
    node: String,
}

impl Goal for Drain {
    fn read(&self) -> HttpCall {
        let running = "status.phase!%3DSucceeded,status.phase!%3DFailed";
        self.api.get(format!("/api/v1/pods?fieldSelector=spec.nodeName%3D{},{running}", self.node))
    }

    fn next(&self, read: &HttpReply) -> Next {
        let listing = read.json();
        let Some(pods) = listing["items"].as_array() else { return Next::NotYet(read.complaint()) };
        // A static pod's owner is its node.
        let belongs_here = |pod: &&Value| {
            let mut owners = pod["ownerReferences"].as_array().into_iter().flatten();
            owners.any(|owner| owner["kind"] == "DaemonSet" || owner["kind"] == "Node")
        };
        let leaving: Vec<_> =
            pods.iter().map(|pod| &pod["metadata"]).filter(|pod| !belongs_here(pod)).collect();
        if leaving.is_empty() {
            return Next::Done;
        }
        let names = |pod: &Value| {
            ["namespace", "name"].map(|field| pod[field].as_str().unwrap_or_default().to_owned())
        };
        let evict = |pod: &&Value| {
            let [namespace, name] = names(pod);
            let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name, "namespace": namespace}});
            self.api.send(
                Method::Post,
                format!("/api/v1/namespaces/{namespace}/pods/{name}/eviction"),
                &eviction,
            )
        };
        let evictions = leaving.iter().filter(|pod| pod["deletionTimestamp"].is_null()).map(evict);
        let named: Vec<_> = leaving.iter().take(NAMED_PODS).map(|pod| names(pod).join("/")).collect();
        // One mark for each pod, so that the reason changes, as a sign of progress, whenever one leaves.
        Next::SendAndRecheck(
            evictions.collect(),
            format!("{} {}", named.join(", "), ".".repeat(leaving.len() - named.len())).trim_end().to_owned(),
        )
    }
}
