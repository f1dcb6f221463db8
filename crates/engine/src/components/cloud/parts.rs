//! What the cloud's add-ons have in common: images, the Secret, and the pods that hold it.

use crate::components::addons::Object;
use crate::components::node::CONTROL_PLANE;
use crate::components::proxy;
use crate::site::Site;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use upshift_cluster::{Provider, ProviderKind};

pub const NAMESPACE: &str = "kube-system";
pub const CONFIGURATION: &str = "/etc/cloud/cloud.conf";
use upshift_releases::Cloud;

const SECRET: &str = "cloud-provider";
const REVISION: &str = "upshift/settings";
const UPSTREAM: &str = "registry.k8s.io";

pub struct Parts<'a> {
    pub site: &'a Site<'a>,
    pub provider: &'a Provider,
    /// The Secret's keys: files, and variables in capitals.
    secrets: BTreeMap<String, String>,
    /// Changes with them, so that pods start again and a key that is dropped leaves the Secret.
    revision: String,
}

impl<'a> Parts<'a> {
    /// `salt` keeps a password from being guessed by the revision.
    pub fn new(site: &'a Site<'a>, salt: &str) -> Option<Self> {
        let provider = site.cluster.provider.as_ref()?;
        let mut secrets = BTreeMap::new();
        let mut keep = |key: &str, value: &str| secrets.insert(key.to_owned(), value.to_owned());
        match &provider.kind {
            ProviderKind::Aws { keys, .. } => {
                keep("cloud.conf", &format!("[Global]\nKubernetesClusterID = {}\n", provider.cluster_id));
                for (id, secret) in keys.iter() {
                    keep("AWS_ACCESS_KEY_ID", id.expose());
                    keep("AWS_SECRET_ACCESS_KEY", secret.expose());
                }
            }
            ProviderKind::OpenStack { configuration, ca, .. } => {
                keep("cloud.conf", configuration.expose());
                ca.iter().for_each(|ca| _ = keep("ca.pem", ca));
            }
        }
        // A proxy's URL may hold a login.
        let proxied = site.masters().take(1).flat_map(|master| proxy::environment(site, master));
        proxied
            .filter(|(name, _)| is_variable(name))
            .for_each(|(name, value)| _ = keep(&name, value.expose()));
        let revision = crate::sha256(format!("{salt}{}", json!(secrets)));
        Some(Self { site, provider, secrets, revision })
    }

    pub fn is_aws(&self) -> bool {
        matches!(self.provider.kind, ProviderKind::Aws { .. })
    }

    pub fn secret(&self) -> Object {
        let data = Value::from_iter(
            self.secrets.iter().map(|(key, value)| (key.as_str(), BASE64_STANDARD.encode(value))),
        );
        Object::new(
            "v1",
            "Secret",
            NAMESPACE,
            SECRET,
            json!({"metadata": {"annotations": {REVISION: self.revision}}, "data": data}),
        )
    }

    /// `path` is the image's under the upstream registry. A bundle holds none of these.
    pub fn image(&self, path: &str, tag: &str) -> String {
        let name = path.rsplit('/').next().unwrap_or(path);
        match (&self.provider.image_registry, &self.site.cluster.registries.mirror) {
            (None, Some(pattern)) => pattern.replace("${component}", name).replace("${version}", tag),
            (registry, _) => format!("{}/{path}:{tag}", registry.as_deref().unwrap_or(UPSTREAM)),
        }
    }

    /// The tag of a program that is released with each minor version of Kubernetes.
    pub fn tag_of_release(&self) -> String {
        let Cloud { aws, openstack } = self.site.minor().cloud;
        format!("v{}", if self.is_aws() { aws } else { openstack })
    }

    /// A container that needs no privilege.
    pub fn container(&self, name: &str, image: String, arguments: &[&str]) -> Value {
        json!({
            "name": name, "image": image, "args": arguments,
            "resources": {"requests": {"cpu": "10m", "memory": "40Mi"}},
            "securityContext": {
                "allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]},
            },
        })
    }

    /// Where AWS's own libraries look for what the inventory has set.
    pub fn aws_settings(&self) -> Vec<Value> {
        let ProviderKind::Aws { ec2_endpoint, .. } = &self.provider.kind else { return Vec::new() };
        let metadata = ("AWS_EC2_METADATA_SERVICE_ENDPOINT", &self.provider.metadata_url);
        let settings =
            [metadata].into_iter().chain(ec2_endpoint.iter().map(|url| ("AWS_ENDPOINT_URL_EC2", url)));
        settings.map(|(name, value)| json!({"name": name, "value": value})).collect()
    }

    /// Runs on masters, whose role and API server it uses, and on their network, where the metadata service
    /// answers. Only the first container gets the credentials.
    pub fn on_masters(&self, name: &str, mut containers: Vec<Value>, mut volumes: Vec<Value>) -> Object {
        let api = [("HOST", "127.0.0.1".to_owned()), ("PORT", self.site.cluster.api.port.to_string())];
        for container in &mut containers {
            let variable = |(name, value): &(&str, String)| json!({"name": format!("KUBERNETES_SERVICE_{name}"), "value": value});
            append(&mut container["env"], api.iter().map(variable));
        }
        let secret =
            |key: &String| json!({"name": key, "valueFrom": {"secretKeyRef": {"name": SECRET, "key": key}}});
        let secrets = self.secrets.keys().filter(|key| is_variable(key)).map(secret);
        append(&mut containers[0]["env"], secrets.chain(self.aws_settings()));
        append(
            &mut containers[0]["volumeMounts"],
            [json!({"name": SECRET, "mountPath": "/etc/cloud", "readOnly": true})],
        );
        volumes.push(json!({"name": SECRET, "secret": {"secretName": SECRET}}));

        let labels = json!({"k8s-app": name});
        let apart =
            json!([{"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": labels}}]);
        let tolerated = [CONTROL_PLANE, super::TAINT, "node.kubernetes.io/not-ready"];
        let pod = json!({
            "metadata": {"labels": labels, "annotations": {REVISION: self.revision}},
            "spec": {
                "serviceAccountName": name, "priorityClassName": "system-cluster-critical",
                "hostNetwork": true, "dnsPolicy": "Default", "nodeSelector": {CONTROL_PLANE: ""},
                "tolerations": tolerated.map(|key| json!({"key": key, "operator": "Exists", "effect": "NoSchedule"})),
                "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}},
                "securityContext": {"runAsUser": 65534, "runAsGroup": 65534, "seccompProfile": {"type": "RuntimeDefault"}},
                "containers": containers, "volumes": volumes,
            },
        });
        let spec = json!({
            "replicas": self.site.staying().filter(|host| host.master).take(2).count(),
            "strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}},
            "selector": {"matchLabels": labels}, "template": pod,
        });
        Object::new("apps/v1", "Deployment", NAMESPACE, name, json!({"spec": spec}))
    }
}

fn is_variable(key: &str) -> bool {
    key.starts_with(char::is_uppercase)
}

fn append(list: &mut Value, more: impl IntoIterator<Item = Value>) {
    *list = list.as_array().into_iter().flatten().cloned().chain(more).collect();
}
