//! kube-proxy, in nftables mode.

use super::Object;
use super::access::{bind, system_account};
use crate::components::node::kubelet::PROXY_KUBECONFIG;
use crate::plan::Next;
use crate::site::{Machine, Site};
use serde_json::{Value, json};
use upshift_protocol::services::API_PROXY_PORT;
use upshift_protocol::{HttpCall, HttpReply, Service, paths};

const NAME: &str = "kube-proxy";

const REVISION: &str = "upshift/settings";
/// The agent puts the host's `nft` in the first of these.
const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

fn configuration(site: &Site) -> String {
    let mut configuration = json!({
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1", "kind": "KubeProxyConfiguration",
        "mode": "nftables",
        "clusterCIDR": site.cluster.network.pods,
        // Each node has its own, since a master uses its own API server.
        "clientConnection": {"kubeconfig": PROXY_KUBECONFIG},
    });
    if site.has_light_nodes {
        // These belong to the whole kernel.
        configuration["conntrack"] =
            json!({"maxPerCore": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"});
    }
    format!("{configuration:#}\n")
}

/// Stands for all that a pod reads as it starts.
fn revision(site: &Site) -> String {
    crate::sha256(
        [configuration(site), API_PROXY_PORT.to_string(), site.image(NAME), PATH.to_owned()].concat(),
    )
}

pub fn objects(site: &Site) -> Vec<Object> {
    let (labels, ca) = (json!({"k8s-app": NAME}), paths::certificate(paths::CLUSTER_CA));
    let for_nft = [
        json!({"name": "agent", "mountPath": "/upshift-agent", "readOnly": true}),
        // Without propagation, the pod would keep alive every mount that the host had when it started.
        json!({"name": "host", "mountPath": paths::HOST_IN_POD, "readOnly": true, "mountPropagation": "HostToContainer"}),
        json!({"name": "programs", "mountPath": paths::PROGRAMS_IN_POD}),
    ];
    let own = [
        json!({"name": "settings", "mountPath": "/var/lib/kube-proxy"}),
        json!({"name": "kubeconfig", "mountPath": PROXY_KUBECONFIG, "readOnly": true}),
        json!({"name": "ca", "mountPath": ca, "readOnly": true}),
    ];
    let mounts = [own, for_nft.clone()].concat();
    let pod = json!({
        "metadata": {"labels": labels, "annotations": {REVISION: revision(site)}},
        "spec": {
            "serviceAccountName": NAME, "hostNetwork": true, "priorityClassName": "system-node-critical",
            "tolerations": [{"operator": "Exists"}],
            "initContainers": [{
                "name": "tidy-rules", "image": site.image(NAME), "imagePullPolicy": "IfNotPresent",
                "command": ["/upshift-agent", "tidy-proxy-rules"], "securityContext": {"privileged": true},
                "volumeMounts": for_nft,
            }],
            "containers": [{
                "name": NAME, "image": site.image(NAME), "imagePullPolicy": "IfNotPresent",
                "command": [NAME, "--config=/var/lib/kube-proxy/config.conf", "--hostname-override=$(NODE_NAME)"],
                "env": [
                    {"name": "NODE_NAME", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}},
                    {"name": "PATH", "value": PATH},
                ],
                "securityContext": {"privileged": true},
                "volumeMounts": mounts,
            }],
            "volumes": [
                {"name": "agent", "hostPath": {"path": paths::AGENT, "type": "File"}},
                {"name": "host", "hostPath": {"path": "/", "type": "Directory"}},
                {"name": "programs", "emptyDir": {}},
                {"name": "settings", "configMap": {"name": NAME}},
                {"name": "kubeconfig", "hostPath": {"path": PROXY_KUBECONFIG, "type": "File"}},
                {"name": "ca", "hostPath": {"path": ca, "type": "File"}},
            ],
        },
    });
    // A rolling update would reach nodes that lack the new image, and stall at one that is down.
    let spec =
        json!({"selector": {"matchLabels": labels}, "updateStrategy": {"type": "OnDelete"}, "template": pod});
    let daemons = json!({"metadata": {"labels": labels}, "spec": spec});
    vec![
        Object::account("kube-system", NAME),
        bind("upshift:kube-proxy", "system:node-proxier", system_account(NAME)),
        Object::config_map("kube-system", NAME, json!({"config.conf": configuration(site)})),
        Object::new("apps/v1", "DaemonSet", "kube-system", NAME, daemons),
    ]
}

/// One node's pod, replaced if it is out of date.
#[derive(Debug)]
pub struct ProxyPod {
    api: Service,
    node: String,
    pub revision: String,
}

impl ProxyPod {
    const PODS: &str = "/api/v1/namespaces/kube-system/pods";

    pub fn new(site: &Site, api: Service, machine: &Machine) -> Self {
        Self { api, node: machine.name.clone(), revision: revision(site) }
    }

    pub fn read(&self) -> HttpCall {
        self.api.get(format!(
            "{}?labelSelector=k8s-app%3D{NAME}&fieldSelector=spec.nodeName%3D{}",
            Self::PODS,
            self.node
        ))
    }

    pub fn next(&self, read: &HttpReply) -> Next {
        let listing = read.json();
        let Some(pods) = listing["items"].as_array() else { return Next::NotYet(read.complaint()) };
        let (current, old): (Vec<_>, Vec<_>) =
            pods.iter().partition(|pod| pod["metadata"]["annotations"][REVISION] == self.revision);
        if old.is_empty() && current.iter().any(|pod| pod["status"]["phase"] == "Running") {
            return Next::Done;
        }
        let delete = |pod: &&Value| {
            let path = format!("{}/{}", Self::PODS, pod["metadata"]["name"].as_str()?);
            Some(self.api.delete(path))
        };
        Next::Press(old.iter().filter_map(delete).collect(), "the new pod is not running yet".to_owned())
    }
}
