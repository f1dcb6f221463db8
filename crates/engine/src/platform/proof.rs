//! Proves the cluster: a pod finds a Service in DNS and reaches a pod on another node through it,
//! then directly, and says so in a log that is read through the API.
//!
//! Both pods run the agent that is on their node, so the proof needs no image of its own.

use crate::components::dns;
use crate::driver::View;
use crate::kube::Object;
use crate::kube::build::*;
use crate::live::Live;
use crate::part;
use crate::plan::{Need, Phase, Planner, Task, Wait};
use crate::roles::is_cordoned;
use crate::site::{Machine, Site, VXLAN_OVERHEAD};
use k8s_openapi::api::core::v1::{
    Container, Pod, PodDNSConfig, PodDNSConfigOption, PodSpec, SELinuxOptions, SecurityContext, ServicePort,
    ServiceSpec,
};
use serde_json::{Value, json};
use upshift_findings::{Finding, id};
use upshift_protocol::paths::{AGENT, NAMESPACE};
use upshift_protocol::services::PROOF_PORT;
use upshift_protocol::{Change, Condition, contains};

const LABEL: &str = "upshift/proof";

/// What CoreDNS shows once all of it serves or, while a node is out of service, enough of it.
fn dns_ready(site: &Site, live: &Live) -> Value {
    let serving =
        site.nodes().filter(|node| live.is_ready(&node.name) && (site.upgrading || !site.is_behind(node)));
    let open = serving
        .filter(|node| is_cordoned(node.host) || live.nodes[&node.name]["spec"]["unschedulable"] != true);
    if open.count() < live.nodes.len() {
        return json!({"status": {"conditions": [{"type": "Available", "status": "True"}]}});
    }
    let replicas = dns::replicas(View::of(site));
    json!({"status": {"readyReplicas": replicas, "updatedReplicas": replicas}})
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
    let mut step = planner.desire_in_cluster(Phase::Proof, part::PROOF, &title);
    step.needs(
        [dns::PART, part::SYSTEM_PODS, part::CONTROLLER_MANAGER, part::SCHEDULER].map(Need::Everywhere),
    );
    let fingerprint = planner.fingerprint();
    let proved = site.masters().any(|master| master.stamp(part::PROOF) == Some(&fingerprint));
    let dns_serves = planner
        .live
        .objects
        .get(dns::DEPLOYMENT)
        .is_some_and(|dns| contains(dns, &dns_ready(site, planner.live)));
    if !(proved && dns_serves && planner.is_empty()) {
        step.must_verify("the cluster has not been proved as it now is");
    }

    let api = site.api(step.machine);
    let name = format!("proof.{NAMESPACE}.svc.{}.", site.cluster.network.dns_domain);
    let front = ServiceSpec {
        selector: Some(pair(LABEL, "proof-server")),
        ports: Some(vec![ServicePort { port: PROOF_PORT.into(), ..ServicePort::default() }]),
        ..ServiceSpec::default()
    };
    let objects = [
        account(NAMESPACE, "proof"),
        service(NAMESPACE, "proof", front),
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
    step.until([api.get(dns::DEPLOYMENT).shows(dns_ready(site, planner.live))], wait("CoreDNS to be ready"));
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
    step.then(Task::Change(vec![Change::Stamp { step: part::PROOF.to_string(), fingerprint }]));
    planner.add(step);
}

fn pod(site: &Site, node: &Machine, arguments: &[&str]) -> Object {
    let security = SecurityContext {
        run_as_user: Some(65534),
        run_as_group: Some(65534),
        se_linux_options: Some(SELinuxOptions { type_: text("spc_t"), ..SELinuxOptions::default() }),
        ..confined(&[])
    };
    let container = Container {
        name: "proof".into(),
        image: text(site.image("pause")),
        image_pull_policy: text("IfNotPresent"),
        command: texts(&["/upshift-agent"]),
        args: texts(arguments),
        volume_mounts: Some(vec![mount_read_only("agent", "/upshift-agent")]),
        security_context: Some(SecurityContext { read_only_root_filesystem: None, ..security }),
        ..Container::default()
    };
    let options = ["timeout", "attempts"].map(|name| PodDNSConfigOption { name: text(name), value: text(1) });
    let spec = PodSpec {
        node_name: text(&node.name),
        tolerations: Some(vec![tolerate(None)]),
        service_account_name: text("proof"),
        automount_service_account_token: Some(false),
        restart_policy: text("Never"),
        termination_grace_period_seconds: Some(0),
        // The pods of a proof that failed stay to be looked at, but not for ever.
        active_deadline_seconds: Some(1800),
        dns_config: Some(PodDNSConfig { options: Some(options.into()), ..PodDNSConfig::default() }),
        containers: vec![container],
        volumes: Some(vec![host_volume("agent", AGENT, "File")]),
        ..PodSpec::default()
    };
    Object::within(
        NAMESPACE,
        arguments[0],
        Pod { metadata: labelled(&pair(LABEL, arguments[0])), spec: Some(spec), status: None },
    )
}
