//! A node: joining by TLS bootstrap, its place in the pod network, and its labels.

mod certificates;
mod drain;
pub mod kubelet;
mod shape;
mod token;

pub use drain::{Cordon, Drain, drain, give_back};
pub use shape::{CONTROL_PLANE, INFRA, Shape, is_cordoned};
pub use token::Token;

use super::addons::{self, NETWORK_READERS, ProxyPod};
use super::{cloud, runtime, systemd};
use crate::kubeconfig;
use crate::pki::Request;
use crate::plan::{Desired, Goal, Need, Phase, Planner, Signer, Task, Wait};
use crate::site::{FixedService, KUBELET_CERTIFICATE, Machine, Site};
use serde_json::{Value, json};
use upshift_findings::{Finding, Secret, id};
use upshift_protocol::services::{NETWORK_SETTINGS, NetworkSettings, NodeRecord, SETTINGS_VERSION};
use upshift_protocol::{Change, Condition, Identity, Service, contains, paths};

pub const BOOTSTRAP_KUBECONFIG: &str = "/etc/kubernetes/bootstrap-kubelet.conf";
const NETWORK: &str = "upshift-network";

pub fn ready() -> Value {
    json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}})
}

pub fn api_path(name: &str) -> String {
    format!("/api/v1/nodes/{name}")
}

/// All that the API holds of a node. The record is how a dead host is found, so it comes last.
pub fn object_paths(name: &str) -> [String; 3] {
    [
        super::self_upkeep::grants_path(name),
        api_path(name),
        format!("/api/v1/namespaces/{}/configmaps/{name}", paths::NAMESPACE),
    ]
}

pub fn plan(planner: &mut Planner) -> Result<(), Finding> {
    let site = planner.site;
    planner.add_each(site.nodes(), join);
    // A node that was behind has had this in its turn.
    planner.try_add_each(site.nodes().filter(|machine| !site.is_behind(machine)), network)
}

fn join<'a>(planner: &Planner<'a>, machine: &'a Machine<'a>) -> Desired<'a> {
    let (site, live, speaker) = (planner.site, planner.live, planner.speaker());
    let through_api = |what: &str| Wait::new(what).via(speaker).watching(site.masters());
    let mut step = planner.desire(machine, Phase::Nodes, "join", "Join the cluster");
    let (api, Some(node)) = (site.api(speaker), &machine.host.node) else { return step };
    step.needs([
        Need::Here("kubelet"),
        // A kube-proxy pod that came before its image would try to pull it, and back off.
        Need::Here("network images"),
        Need::Everywhere("foundations"),
        Need::Everywhere("haproxy"),
        Need::Everywhere(super::virtual_address::Purpose::Api.part()),
        Need::Everywhere("cni"),
    ]);
    // A kubelet that is restarted with no certificate is slow to start pods, so a master's come first.
    step.needs(["kube-controller-manager", "kube-scheduler"].map(Need::Here));
    step.needs(["kube-controller-manager", "upshift-approver"].map(|part| Need::On(speaker, part)));

    let record = NodeRecord {
        version: SETTINGS_VERSION,
        host: machine.host.name.clone(),
        addresses: [machine.address].into_iter().chain(cloud::public_address(site, machine)).collect(),
        names: [vec![machine.name.clone()], cloud::names(site, machine)].concat(),
    };
    let record = addons::Object::config_map(
        paths::NAMESPACE,
        &machine.name,
        json!({NodeRecord::KEY: json!(record).to_string()}),
    );
    let recorded =
        live.node_records.get(&machine.name).is_some_and(|held| held["data"] == record.body["data"]);
    step.unless(recorded, "record its name and address");
    step.first(Task::Call(vec![record.apply(&api)], through_api("the API")));

    let registered = live.nodes.get(&machine.name);
    // The bootstrap file goes last, so one that remains marks a join that was cut short.
    if !machine.has(KUBELET_CERTIFICATE) || machine.has(BOOTSTRAP_KUBECONFIG) {
        bootstrap(planner, &mut step);
    } else if live.api_answers && registered.is_none() {
        // It may be given another subnet, which containerd reads only with no configuration in place.
        step.unless(false, "register the node again");
        step.run(["rm", "-f", runtime::CNI_CONFIG]);
        step.run(["systemctl", "restart", "containerd", "kubelet"]);
    }
    let shape = Shape::new(api.clone(), planner, machine, node);
    step.unless(registered.is_some_and(|node| shape.patch(node).is_none()), "set its labels and taints");
    if !registered.is_some_and(|node| contains(node, &ready())) {
        step.doubt("the node is not Ready");
    }
    if site.intent.restore().is_some() {
        step.doubt("what the backup says of the node is out of date");
        let lease = api.get(format!("{}/{}", super::restore::NODE_LEASES, machine.name));
        step.until([lease.succeeds()], through_api("the kubelet to report"));
    }
    let is_ready = shape.read().shows(ready());
    step.then(Task::Reach(Goal::Shape(shape), through_api("the node to register")));
    step.until([is_ready], through_api("the node to be Ready"));
    step.until(
        [Condition::Exists(paths::KUBELET_SERVING.to_owned())],
        Wait::new("the kubelet's serving certificate").watching(site.masters()),
    );
    step
}

fn bootstrap(planner: &Planner, step: &mut Desired) {
    let (site, machine, speaker) = (planner.site, step.machine, planner.speaker());
    let (server, token) = (site.api_url_for(machine), Token::new(site.api(speaker), &machine.name));
    step.unless(false, format!("get a certificate as {}, with a token for this node alone", machine.name));
    // The node itself will not need the API's name, but it is the first caller that can try it.
    if !machine.host.master {
        let server = site.endpoint_url();
        let message = format!("the API servers are ready, but {server} does not lead to them");
        let verdict = Finding::error(id::API_ENDPOINT_UNREACHABLE, message)
            .at(site.cluster.source_of("openshift_master_cluster_hostname"))
            .fix(format!("see that the name resolves to the balancer, and that the balancer passes TCP to port {} on the masters", site.cluster.api.port));
        // Someone else's balancer may take minutes to notice its members.
        let patience = if site.balancers().next().is_some() { 20 } else { 150 };
        let answers = Service { identity: Identity::Anonymous, servers: vec![server.clone()] }
            .get("/readyz")
            .succeeds();
        step.first(Task::Until(
            vec![answers],
            Wait::new(format!("the API at {server}")).or_after(patience, verdict),
        ));
    }
    // Each try that a kubelet makes before its certificate can be signed lengthens its back-off.
    let controllers_work =
        site.api(speaker).get(format!("/api/v1/namespaces/{}/serviceaccounts/default", paths::NAMESPACE));
    step.first(Task::Until(
        vec![controllers_work.succeeds()],
        Wait::new("the controllers").via(speaker).watching(site.masters()),
    ));
    step.first(Task::Reach(Goal::Token(token.clone()), Wait::new("the API").via(speaker)));
    step.write(BOOTSTRAP_KUBECONFIG, 0o600, kubeconfig::on_host(&server, &json!({"token": token.bearer()})));
    // Enabling reloads all of systemd, and a master's kubelet has been enabled to run the control plane.
    if !machine.host.master {
        step.run(["systemctl", "enable", "kubelet"]);
    }
    step.run(["systemctl", "restart", "kubelet"]);
    step.until(
        [Condition::Exists(KUBELET_CERTIFICATE.to_owned())],
        Wait::new("the kubelet's certificate").watching(site.masters()),
    );
    step.then(Task::Call(vec![token.delete()], Wait::new("the API").via(speaker)));
    // The kubelet rewrote its kubeconfig as it bootstrapped, to the same effect in other words.
    let content = Secret::new(kubelet::own_kubeconfig(site, machine));
    step.then(Task::Change(vec![
        Change::Write { path: kubelet::KUBECONFIG.to_owned(), content, mode: 0o600, owner: None },
        Change::Remove { path: BOOTSTRAP_KUBECONFIG.to_owned() },
    ]));
}

pub fn network<'a>(planner: &Planner<'a>, machine: &'a Machine<'a>) -> Result<Desired<'a>, Finding> {
    let site = planner.site;
    let mut step = planner.desire(machine, Phase::Network, NETWORK, "Join the pod network");
    step.needs([Need::Here("join")]);
    let proxy = ProxyPod::new(site, site.api(planner.speaker()), machine);
    step.depends_on("kube-proxy", &proxy.revision);
    if planner.live.nodes.contains_key(&machine.name) {
        step.first(Task::Reach(Goal::ProxyPod(proxy), Wait::new("kube-proxy's pod").via(planner.speaker())));
    }
    if site.uses_own_network() {
        overlay(planner, &mut step)?;
    }
    step.until(carries_services(site), Wait::new("kube-proxy to carry Services").watching(site.masters()));
    Ok(step)
}

pub fn carries_services(site: &Site) -> [Condition; 2] {
    // Until kube-proxy has its rules, a call to a Service's address would leave by the default route.
    let has_rules = Condition::succeeds(["nft", "list", "chain", "ip", "kube-proxy", "services"]);
    let api_service = Service {
        identity: Identity::Anonymous,
        servers: vec![format!("https://{}", site.service_address(FixedService::Api))],
    };
    [has_rules, api_service.get("/readyz").succeeds()]
}

fn overlay(planner: &Planner, step: &mut Desired) -> Result<(), Finding> {
    let (site, machine, network) = (planner.site, step.machine, &planner.site.cluster.network);
    step.credential(
        NETWORK,
        Signer::Cluster,
        &Request::client(format!("upshift:network:{}", machine.name), NETWORK_READERS),
    )?;
    let settings = NetworkSettings {
        version: SETTINGS_VERSION,
        server: site.api_url_for(machine),
        node: machine.name.clone(),
        address: machine.address,
        pods: network.pods,
        port: network.vxlan_port,
        mtu: site.pod_mtu,
    };
    step.file(NETWORK_SETTINGS, 0o644, format!("{:#}\n", json!(settings)));
    step.depends_on("agent", planner.agent_sha256(step.machine));
    step.service(
        NETWORK,
        systemd::confined_agent("Keeps the pod network's peers in step", "network", NETWORK, "CAP_NET_ADMIN"),
    );
    Ok(())
}
