//! Proves the cluster: a pod finds a Service in DNS and reaches a pod on another node through it,
//! then directly, and says so in a log that is read through the API.
//!
//! Both pods run the agent that is on their node, so the proof needs no image of its own.

use super::addons::{self, Object};
use crate::plan::{Need, Phase, Planner, Task, Wait};
use crate::site::{Machine, Site, VXLAN_OVERHEAD};
use serde_json::json;
use upshift_findings::{Finding, id};
use upshift_protocol::paths::{AGENT, NAMESPACE};
use upshift_protocol::services::PROOF_PORT;
use upshift_protocol::{Change, Condition, contains};

const STAMP: &str = "proof";

pub fn has_passed(site: &Site) -> bool {
    site.masters().any(|master| master.facts.installed.stamps.contains_key(STAMP))
}

pub fn plan(planner: &mut Planner) {
    let site = planner.site;
    // New nodes are the ones in doubt, and workers are where applications will run.
    let mut nodes: Vec<_> = site
        .nodes()
        .filter(|node| (node.has_joined() && !site.is_behind(node)) || planner.is_selected(node))
        .collect();
    nodes.sort_by_key(|node| (node.has_joined(), node.host.master));
    let (Some(&client), Some(&server)) = (nodes.first(), nodes.get(1).or(nodes.first())) else { return };

    let title = format!("Prove pods, Services, DNS and logs, from {} to {}", client.name, server.name);
    let mut step = planner.desire_in_cluster(Phase::Proof, STAMP, &title);
    step.needs(
        ["dns", addons::restart::PART, "kube-controller-manager", "kube-scheduler"].map(Need::Everywhere),
    );
    let fingerprint = planner.fingerprint();
    let proved = site.masters().any(|master| master.facts.installed.stamps.get(STAMP) == Some(&fingerprint));
    let dns_serves = planner
        .live
        .objects
        .get(addons::DNS_DEPLOYMENT)
        .is_some_and(|dns| contains(dns, &addons::dns_ready(site, planner.live)));
    if !(proved && dns_serves && planner.is_empty()) {
        step.doubt("the cluster has not been proved as it now is");
    }

    let api = site.api(step.machine);
    let name = format!("proof.{NAMESPACE}.svc.{}.", site.cluster.network.dns_domain);
    let service =
        json!({"spec": {"selector": {"upshift/proof": "proof-server"}, "ports": [{"port": PROOF_PORT}]}});
    let objects = [
        Object::account(NAMESPACE, "proof"),
        Object::new("v1", "Service", NAMESPACE, "proof", service),
        pod(site, server, &["proof-server"]),
        pod(site, client, &["proof-client", &name]),
    ];
    let remove: Vec<_> = objects.iter().map(|object| api.delete(&object.path)).collect();
    let watched = || [client, server].into_iter().chain(site.nodes().take(20));
    let wait = |what: &str| Wait::new(what).watching(watched());

    if site.survey.is_founded() {
        step.then(Task::Call(remove.clone(), Wait::new("the API")));
        step.until(
            Vec::from_iter(objects.iter().map(|object| Condition::Gone(api.get(&object.path)))),
            wait("an earlier proof's pods to go"),
        );
    }
    step.then(Task::Call(objects.iter().map(|object| object.apply(&api)).collect(), Wait::new("the API")));
    step.until(
        [api.get(addons::DNS_DEPLOYMENT).shows(addons::dns_ready(site, planner.live))],
        wait("CoreDNS to be ready"),
    );
    let log = |pod: &Object| api.get(format!("{}/log?tailLines=1", pod.path));
    step.until(
        [log(&objects[2]).succeeds(), log(&objects[3]).succeeds()],
        wait("the proof's pods and their logs"),
    );
    let message = format!(
        "the nodes are Ready, but a pod on {} cannot reach cluster DNS or a pod on {}",
        client.name, server.name
    );
    let offload = match [client, server].iter().any(|node| node.facts.network.mangles_offloaded_checksums) {
        true => {
            "; on VMware, also see in `journalctl -u upshift-network` that checksum offload could be turned off"
        }
        false => "",
    };
    let verdict =
        Finding::error(id::PROOF_FAILED, message).on_all([&client.host.name, &server.host.name]).fix(format!(
            "see that UDP {} passes between all nodes, in packets of {} bytes; `upshift check` tests both{offload}",
            site.cluster.network.vxlan_port,
            site.pod_mtu + VXLAN_OVERHEAD
        ));
    // After an outage of the API, CoreDNS and kube-proxy may wait a minute before they ask it again,
    // and CoreDNS remembers for half a minute more that it did not know the Service.
    let patience = if site.survey.is_founded() { 120 } else { 45 };
    step.until(
        [log(&objects[3]).shows(json!({"proved": true}))],
        wait("one pod to reach the other").or_after(patience, verdict),
    );
    step.then(Task::Call(remove, Wait::new("the API")));
    step.then(Task::Change(vec![Change::Stamp { step: STAMP.to_owned(), fingerprint }]));
    planner.add(step);
}

fn pod(site: &Site, node: &Machine, arguments: &[&str]) -> Object {
    let container = json!({
        "name": "proof", "image": site.image("pause"), "imagePullPolicy": "IfNotPresent",
        "command": ["/upshift-agent"], "args": arguments,
        "volumeMounts": [{"name": "agent", "mountPath": "/upshift-agent", "readOnly": true}],
        "securityContext": {
            "runAsUser": 65534, "runAsGroup": 65534, "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"]}, "seLinuxOptions": {"type": "spc_t"},
        },
    });
    let spec = json!({
        "nodeName": node.name, "tolerations": [{"operator": "Exists"}],
        "serviceAccountName": "proof", "automountServiceAccountToken": false,
        "restartPolicy": "Never", "terminationGracePeriodSeconds": 0,
        // The pods of a proof that failed stay to be looked at, but not for ever.
        "activeDeadlineSeconds": 1800,
        "dnsConfig": {"options": [{"name": "timeout", "value": "1"}, {"name": "attempts", "value": "1"}]},
        "containers": [container],
        "volumes": [{"name": "agent", "hostPath": {"path": AGENT, "type": "File"}}],
    });
    Object::new(
        "v1",
        "Pod",
        NAMESPACE,
        arguments[0],
        json!({"metadata": {"labels": {"upshift/proof": arguments[0]}}, "spec": spec}),
    )
}
