//! The router and the registry run as static pods. So their keys stay out of the API, and the planner
//! restarts them one host at a time, as it does the control plane.

pub use crate::components::static_pod::is_placed;
use crate::components::static_pod::{self, manifest_path};
use crate::plan::{Desired, Planner, Wait};
use crate::site::{Machine, Site};
use serde_json::{Value, json};
use upshift_cluster::Node;
use upshift_protocol::certificates::Reader;
use upshift_protocol::{Condition, paths};

pub struct ServicePod {
    pub name: &'static str,
    pub image: &'static str,
    pub host_network: bool,
    /// Each has its own name, command and probes, and may have `env`.
    pub containers: Vec<Value>,
    /// A directory on the host, and where the pod has it.
    pub writes: Option<(String, &'static str)>,
}

/// Whether `machine` is among the `replicas` nodes with the best claim, of those that `may` run a service.
/// A node that was not surveyed may be running it, so a place is kept for each of those.
pub fn is_chosen(
    site: &Site,
    machine: &Machine,
    replicas: usize,
    may: fn(&Node) -> bool,
    claim: impl Fn(&Machine) -> u8,
) -> bool {
    if !machine.host.node.as_ref().is_some_and(may) {
        return false;
    }
    let mut seen = Vec::from_iter(site.nodes().filter(|node| node.host.node.as_ref().is_some_and(may)));
    seen.sort_by_key(|node| std::cmp::Reverse(claim(node)));
    let unseen = site.cluster.nodes().filter(|host| host.node.as_ref().is_some_and(may)).count() - seen.len();
    let places = if claim(machine) > 0 { replicas } else { replicas.saturating_sub(unseen) };
    seen.iter().take(places).any(|node| node.host.name == machine.host.name)
}

pub fn directory(name: &str) -> String {
    format!("/etc/upshift/{name}/")
}

/// Removes the service's files that the step has not asked for, its manifest first.
pub fn nothing_else(step: &mut Desired, name: &str) {
    for prefix in [manifest_path(name), directory(name), format!("{}/{name}/", paths::PKI)] {
        step.nothing_else_under(&prefix);
    }
}

impl ServicePod {
    /// The pod can read the step's files and the cluster's CA. The step ends once it `works`.
    pub fn add_to(&self, step: &mut Desired, planner: &Planner, works: Condition) {
        let site = planner.site;
        let reads = [step.paths(), vec![paths::certificate(paths::CLUSTER_CA)]].concat();
        for prefix in [directory(self.name), format!("{}/{}/", paths::PKI, self.name)] {
            step.nothing_else_under(&prefix);
        }
        step.reader = Some(Reader::StaticPod(self.image.to_owned()));
        let placed = is_placed(step.machine, self.name);
        let revision =
            static_pod::place(step, self.name, placed, |revision| self.manifest(site, &reads, revision));
        if planner.live.is_healthy(&step.machine.host.name, self.name) && placed {
            static_pod::retire_first(step, planner.live, self.name, self.image);
            step.roll_back_unless(works.clone());
        } else {
            step.running = false;
            step.doubt(format!("the {} is not healthy", self.name));
        }
        let started = Condition::Revision { program: self.image.to_owned(), revision };
        step.until([started, works], Wait::new(format!("the {}", self.name)));
    }

    fn manifest(&self, site: &Site, reads: &[String], revision: &str) -> String {
        let files = reads.iter().map(|path| (path, path.as_str(), "File"));
        let all = files.chain(self.writes.iter().map(|(path, inside)| (path, *inside, "Directory")));
        let (volumes, mounts): (Vec<_>, Vec<_>) = all
            .enumerate()
            .map(|(position, (path, inside, kind))| {
                let name = format!("host-{position}");
                let mount = json!({"name": name, "mountPath": inside, "readOnly": kind == "File"});
                (json!({"name": name, "hostPath": {"path": path, "type": kind}}), mount)
            })
            .unzip();
        let complete = |container: &Value| {
            let mut container = container.clone();
            let mut variables = container["env"].as_array().cloned().unwrap_or_default();
            variables.push(json!({"name": paths::REVISION_VARIABLE, "value": revision}));
            (container["env"], container["volumeMounts"]) = (json!(variables), json!(mounts));
            (container["image"], container["imagePullPolicy"]) =
                (json!(site.image(self.image)), json!("IfNotPresent"));
            container["resources"] = json!({"requests": {"cpu": "50m", "memory": "64Mi"}});
            container["securityContext"] = json!({
                "allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true,
                "capabilities": {"drop": ["ALL"], "add": Vec::from_iter(self.host_network.then_some("NET_BIND_SERVICE"))},
            });
            container
        };
        let pod = json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {"name": self.name, "namespace": paths::NAMESPACE, "labels": {"upshift/service": self.name}},
            "spec": {
                "hostNetwork": self.host_network, "enableServiceLinks": false,
                "priorityClassName": "system-cluster-critical", "priority": 2_000_000_000,
                "securityContext": {"seccompProfile": {"type": "RuntimeDefault"}, "seLinuxOptions": {"type": "spc_t"}},
                "containers": Vec::from_iter(self.containers.iter().map(complete)), "volumes": volumes,
            },
        });
        format!("{pod:#}\n")
    }
}

/// A container that is ready while `get` succeeds, and is restarted when it has not for a minute or more.
pub fn container(name: &str, command: &[&str], get: &Value) -> Value {
    let probe = |period: u32, failures: u32| json!({"httpGet": get, "periodSeconds": period, "timeoutSeconds": 5, "failureThreshold": failures});
    json!({"name": name, "command": command, "readinessProbe": probe(2, 3), "livenessProbe": probe(20, 6)})
}
