//! The cloud provider: each node's identity, the cloud's controller, and its volumes.

mod controller;
mod parts;
mod storage;

use super::addons::{self, Object};
use crate::plan::{Goal, Need, Next, Phase, Planner, Task, Wait};
use crate::site::{Machine, Site};
use parts::Parts;
use serde_json::Value;
use std::net::Ipv4Addr;
use upshift_findings::{Finding, id};
use upshift_protocol::{HttpCall, HttpReply};

/// The kubelet registers with it, and only the cloud's controller takes it off.
const TAINT: &str = "node.cloudprovider.kubernetes.io/uninitialized";
pub const INITIALISED: &str = "cloud nodes";

/// With no identity a node would be set up as if it were in no cloud.
pub fn refusals(site: &Site) -> impl Iterator<Item = Finding> {
    site.nodes().filter(|_| site.intent.needs_bundle()).filter_map(|node| {
        let finding = site.survey.hosts[&node.host.name].instance.clone()?.err()?;
        Some(finding.on(&node.host.name).at(site.cluster.source_of("openshift_cloudprovider_kind")))
    })
}

pub fn labels(machine: &Machine) -> impl Iterator<Item = (String, String)> {
    let places = machine
        .instance
        .into_iter()
        .flat_map(|own| [("region", own.region.clone()), ("zone", own.zone.clone())]);
    places.filter_map(|(kind, name)| Some((format!("topology.kubernetes.io/{kind}"), name?)))
}

/// The controller adds this to the node's addresses, and the kubelet then asks to have it certified.
/// The host reports it, so it must be nobody else's.
pub fn public_address(site: &Site, machine: &Machine) -> Option<Ipv4Addr> {
    let address = machine.instance?.public_address?;
    let (cluster, text) = (site.cluster, address.to_string());
    let mut fronts =
        [&site.endpoint].into_iter().chain(&cluster.api.public_name).chain(&cluster.api.extra_names);
    let mut others = site.machines.iter().filter(|other| other.host.name != machine.host.name);
    let is_taken = address.is_loopback()
        || cluster.network.services.contains(&address)
        || (!machine.host.master && fronts.any(|front| *front == text))
        || others.any(|other| other.address == address || other.host.public_names.contains(&text));
    (!is_taken && address != machine.address).then_some(address)
}

/// Likewise its names, which EC2 makes of its addresses or its id.
pub fn names(site: &Site, machine: &Machine) -> Vec<String> {
    let addresses = [("ip", Some(machine.address)), ("ec2", public_address(site, machine))];
    let starts =
        addresses.map(|(word, address)| Some(format!("{word}-{}.", address?.to_string().replace('.', "-"))));
    let is_own = |name: &&String| {
        (name.starts_with("i-") || starts.iter().flatten().any(|start| name.starts_with(start)))
            && site.machines.iter().all(|any| any.name != **name)
    };
    machine.instance.iter().flat_map(|instance| &instance.names).filter(is_own).cloned().collect()
}

/// For their paths.
pub fn objects(site: &Site) -> Vec<Object> {
    let parts = Parts::new(site, "");
    parts
        .iter()
        .flat_map(|parts| controller::objects(parts).into_iter().chain(storage::objects(parts)))
        .collect()
}

fn parts<'a>(planner: &Planner<'a>) -> Option<Parts<'a>> {
    Parts::new(planner.site, planner.authority.cluster.key.expose())
}

/// No ordinary pod starts on a node until the controller has been to it.
pub fn plan_controller(planner: &mut Planner) {
    let Some(parts) = parts(planner) else { return };
    let (site, part) = (planner.site, "cloud controller");
    let mut step = planner.desire_in_cluster(Phase::Network, part, "Create the cloud controller");
    step.needs(["foundations", "join"].map(Need::Everywhere));
    addons::converge(planner, step, &controller::objects(&parts));

    let mut step = planner.desire_in_cluster(Phase::Network, INITIALISED, "Wait for the cloud controller");
    step.needs([Need::Everywhere(part)]);
    let is_waiting = |node: &&Machine| match planner.live.nodes.get(&node.name) {
        Some(registered) => is_tainted(registered) && planner.live.is_ready(&node.name),
        None => planner.is_selected(node),
    };
    for node in site.nodes().filter(is_waiting) {
        let verdict =
            Finding::error(id::CLOUD_TAINT_STUCK, "the cloud controller has not initialised the node")
                .on(&node.host.name)
                .fix("read `kubectl logs -n kube-system deployment/cloud-controller-manager`");
        let goal = Goal::Initialised(site.api(step.machine).get(super::node::api_path(&node.name)));
        step.doubt(format!("{} is not initialised", node.name));
        step.then(Task::Reach(
            goal,
            Wait::new("the cloud controller").watching(site.masters()).or_after(300, verdict),
        ));
    }
    planner.add(step);
}

/// Nothing of the install needs volumes, so their images are not pulled while anything else is awaited.
pub fn plan_storage(planner: &mut Planner) {
    let Some(parts) = parts(planner) else { return };
    let mut step = planner.desire_in_cluster(Phase::Applications, "cloud volumes", "Create the CSI driver");
    step.needs([INITIALISED, "proof", "router", "registry"].map(Need::Everywhere));
    addons::converge(planner, step, &storage::objects(&parts));
}

fn is_tainted(node: &Value) -> bool {
    node["spec"]["taints"].as_array().is_some_and(|taints| taints.iter().any(|taint| taint["key"] == TAINT))
}

pub fn await_initialisation(call: &HttpCall, read: &HttpReply) -> Next {
    match read.is_success() {
        true if is_tainted(&read.json()) => Next::NotYet(format!("{} has the taint {TAINT}", call.path)),
        true => Next::Done,
        false => Next::NotYet(read.complaint()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::written::Written;
    use upshift_cloud::provider::Instance;

    #[test]
    fn a_node_is_not_certified_for_what_it_reports_of_another() {
        let mut written = Written::new("[masters]\nm1\n[nodes]\nm1\nn1\n");
        let mut certified = |public: &str, names: [&str; 2]| {
            let mut instance = Instance::default();
            (instance.name, instance.public_address) = ("n1".to_owned(), public.parse().ok());
            instance.names = names.map(str::to_owned).into();
            written.survey.hosts.get_mut("n1").unwrap().instance = Some(Ok(instance));
            let site = written.site();
            let node = site.nodes().last().unwrap();
            public_address(&site, node).iter().count() + super::names(&site, node).len()
        };
        assert_eq!(certified("192.0.2.7", ["ip-10-0-0-11.ec2.internal", "ec2-192-0-2-7.amazonaws.com"]), 3);
        assert_eq!(certified("10.0.0.10", ["ip-10-0-0-10.ec2.internal", "ec2-10-0-0-10.amazonaws.com"]), 0);
        assert_eq!(certified("172.30.0.1", ["ip-172-30-0-1.ec2.internal", "m1"]), 0);
    }
}
