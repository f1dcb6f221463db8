//! CoreDNS.

use super::Object;
use super::access::{bind, cluster_role, rule, system_account};
use crate::components::node::{CONTROL_PLANE, INFRA, is_cordoned};
use crate::site::{FixedService, Site};
use crate::survey::Live;
use serde_json::{Value, json};

const NAME: &str = "coredns";
pub const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/kube-system/deployments/coredns";

fn replicas(site: &Site) -> usize {
    site.staying().filter(|host| host.node.is_some() && !is_cordoned(host)).take(2).count()
}

/// What the Deployment shows once all of it serves or, while a node is out of service, enough of it.
pub fn ready(site: &Site, live: &Live) -> Value {
    let serving = site
        .nodes()
        .filter(|node| live.is_ready(&node.name) && (site.intent.is_upgrade() || !site.is_behind(node)));
    let open = serving
        .filter(|node| is_cordoned(node.host) || live.nodes[&node.name]["spec"]["unschedulable"] != true);
    if open.count() < live.nodes.len() {
        return json!({"status": {"conditions": [{"type": "Available", "status": "True"}]}});
    }
    json!({"status": {"readyReplicas": replicas(site), "updatedReplicas": replicas(site)}})
}

pub fn objects(site: &Site) -> Vec<Object> {
    let corefile = format!(
        ".:53 {{
    errors
    health {{
        lameduck 5s
    }}
    ready
    kubernetes {} in-addr.arpa ip6.arpa {{
        pods insecure
        fallthrough in-addr.arpa ip6.arpa
    }}
    prometheus :9153
    forward . /etc/resolv.conf
    cache 30
    loop
    reload
    loadbalance
}}
",
        site.cluster.network.dns_domain
    );
    let labels = json!({"k8s-app": "kube-dns"});
    let apart = json!([{"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": labels}}]);
    let pod = json!({
        "metadata": {"labels": labels},
        "spec": {
            "serviceAccountName": NAME, "dnsPolicy": "Default", "priorityClassName": "system-cluster-critical",
            "tolerations": [{"key": CONTROL_PLANE, "operator": "Exists"}, {"key": INFRA, "operator": "Exists"}],
            "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}},
            "containers": [{
                "name": NAME, "image": site.image(NAME), "imagePullPolicy": "IfNotPresent",
                "args": ["-conf", "/etc/coredns/Corefile"],
                "resources": {"requests": {"cpu": "100m", "memory": "70Mi"}, "limits": {"memory": "256Mi"}},
                "livenessProbe": {"httpGet": {"path": "/health", "port": 8080}, "initialDelaySeconds": 60, "timeoutSeconds": 5, "failureThreshold": 5},
                "readinessProbe": {"httpGet": {"path": "/ready", "port": 8181}, "periodSeconds": 1, "timeoutSeconds": 3, "failureThreshold": 10},
                "securityContext": {
                    "allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true,
                    "capabilities": {"add": ["NET_BIND_SERVICE"], "drop": ["ALL"]},
                },
                "volumeMounts": [{"name": "settings", "mountPath": "/etc/coredns", "readOnly": true}],
            }],
            "volumes": [{"name": "settings", "configMap": {"name": NAME}}],
        },
    });
    // A new pod may have no node of its own until an old one has gone.
    let strategy = json!({"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}});
    let deployment = json!({"replicas": replicas(site), "strategy": strategy, "selector": {"matchLabels": labels}, "template": pod});
    let port = |name, port, protocol| json!({"name": name, "port": port, "protocol": protocol});
    let ports = [port("dns", 53, "UDP"), port("dns-tcp", 53, "TCP"), port("metrics", 9153, "TCP")];
    let service =
        json!({"clusterIP": site.service_address(FixedService::Dns), "selector": labels, "ports": ports});
    let budget = json!({"selector": {"matchLabels": labels}, "maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow"});
    let reading = [
        rule("", &["endpoints", "services", "pods", "namespaces"], &["list", "watch"]),
        rule("discovery.k8s.io", &["endpointslices"], &["list", "watch"]),
    ];
    vec![
        Object::account("kube-system", NAME),
        cluster_role("upshift:coredns", &reading),
        bind("upshift:coredns", "upshift:coredns", system_account(NAME)),
        Object::new("policy/v1", "PodDisruptionBudget", "kube-system", NAME, json!({"spec": budget})),
        Object::config_map("kube-system", NAME, json!({"Corefile": corefile})),
        Object::new(
            "v1",
            "Service",
            "kube-system",
            "kube-dns",
            json!({"metadata": {"labels": labels}, "spec": service}),
        ),
        Object::new(
            "apps/v1",
            "Deployment",
            "kube-system",
            NAME,
            json!({"metadata": {"labels": labels}, "spec": deployment}),
        ),
    ]
}
