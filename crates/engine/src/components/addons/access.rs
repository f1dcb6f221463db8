//! Who may do what. No binding here lets the controller manager approve certificates by itself.

use super::Object;
use serde_json::{Value, json};
use upshift_protocol::certificates::{HOST_GROUP, RENEWAL_SIGNER};
use upshift_protocol::paths::NAMESPACE;

/// Unlike `system:masters`, this group's rights can be taken away.
pub const ADMINISTRATORS: &str = "upshift:administrators";
pub const APPROVERS: &str = "upshift:approvers";
pub const NETWORK_READERS: &str = "upshift:network";
pub const KUBELET_CLIENT: &str = "kube-apiserver-kubelet-client";
/// The ConfigMaps through which hosts take turns at their own upkeep.
pub const CONTROL_PLANE_TURN: &str = "turn.control-plane";
pub const SERVICES_TURN: &str = "turn.services";
const NODES: &str = "system:nodes";
const RBAC: &str = "rbac.authorization.k8s.io/v1";

pub fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": resources, "verbs": verbs})
}

pub fn cluster_role(name: &str, rules: &[Value]) -> Object {
    Object::new(RBAC, "ClusterRole", "", name, json!({"rules": rules}))
}

pub fn bind(name: &str, role: &str, subject: Value) -> Object {
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role});
    Object::new(RBAC, "ClusterRoleBinding", "", name, json!({"roleRef": role, "subjects": [subject]}))
}

pub fn system_account(name: &str) -> Value {
    json!({"kind": "ServiceAccount", "namespace": "kube-system", "name": name})
}

fn group(name: &str) -> Value {
    json!({"kind": "Group", "name": name})
}

fn only(names: &[&str], mut rule: Value) -> Value {
    rule["resourceNames"] = json!(names);
    rule
}

/// A role within one namespace, and its binding.
fn allow(namespace: &str, name: &str, rule: Value, groups: &[&str]) -> [Object; 2] {
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name});
    let subjects = Vec::from_iter(groups.iter().copied().map(group));
    [
        Object::new(RBAC, "Role", namespace, name, json!({"rules": [rule]})),
        Object::new(RBAC, "RoleBinding", namespace, name, json!({"roleRef": role, "subjects": subjects})),
    ]
}

/// What hosts need between runs: to find the masters, to ask for their certificates, and to take turns.
fn for_hosts() -> Vec<Object> {
    let masters = only(&["kubernetes"], rule("discovery.k8s.io", &["endpointslices"], &["get"]));
    let mut objects = Vec::from(allow("default", "upshift:masters", masters, &[NODES, HOST_GROUP]));
    objects.push(bind(HOST_GROUP, "system:node-bootstrapper", group(HOST_GROUP)));
    for (turn, takers) in [(CONTROL_PLANE_TURN, HOST_GROUP), (SERVICES_TURN, NODES)] {
        objects.push(Object::new("v1", "ConfigMap", NAMESPACE, turn, json!({})));
        objects.extend(allow(
            NAMESPACE,
            turn,
            only(&[turn], rule("", &["configmaps"], &["get", "patch"])),
            &[takers],
        ));
    }
    objects
}

pub fn objects() -> Vec<Object> {
    let requests = |resources: &[&str], verbs: &[&str]| rule("certificates.k8s.io", resources, verbs);
    let kubelets = ["kubernetes.io/kube-apiserver-client-kubelet", "kubernetes.io/kubelet-serving"];
    let approving = [
        requests(&["certificatesigningrequests"], &["list", "watch"]),
        requests(&["certificatesigningrequests/approval", "certificatesigningrequests/status"], &["patch"]),
        only(&kubelets, requests(&["signers"], &["approve"])),
        only(&[RENEWAL_SIGNER], requests(&["signers"], &["approve", "sign"])),
    ];
    // An empty selector frees the system's pods from the inventory's default one.
    let anywhere = json!({"metadata": {"annotations": {"scheduler.alpha.kubernetes.io/node-selector": ""}}});
    let mut objects = vec![
        Object::new("v1", "Namespace", "", "kube-system", anywhere.clone()),
        Object::new("v1", "Namespace", "", NAMESPACE, anywhere),
        cluster_role("upshift:approver", &approving),
        bind("upshift:approver", "upshift:approver", group(APPROVERS)),
        cluster_role("upshift:network", &[rule("", &["nodes"], &["list", "watch"])]),
        bind("upshift:network", "upshift:network", group(NETWORK_READERS)),
        bind("upshift:administrators", "cluster-admin", group(ADMINISTRATORS)),
        bind("upshift:bootstrappers", "system:node-bootstrapper", group("system:bootstrappers")),
        bind(
            "upshift:kubelet-client",
            "system:kubelet-api-admin",
            json!({"kind": "User", "name": KUBELET_CLIENT}),
        ),
    ];
    objects.extend(allow(NAMESPACE, "node-records", rule("", &["configmaps"], &["get"]), &[APPROVERS]));
    objects.extend(for_hosts());
    objects
}
