//! Extra flags for the kubelet and the control plane.

use super::*;
use serde_json::{Value, json};

#[test]
fn old_kubelet_arguments_become_typed_configuration() {
    let reading = small(
        "openshift_node_kubelet_args={'pods-per-core': ['10'], 'image-gc-high-threshold': ['90'], \
         'eviction-hard': ['memory.available<500Mi', 'nodefs.available<10%'], 'kube-reserved': ['cpu=200m,memory=1G'], \
         'serialize-image-pulls': ['false'], 'experimental-allowed-unsafe-sysctls': ['kernel.msg*,net.core.somaxconn'], \
         'feature-gates': ['RotateKubeletClientCertificate=true,MemoryQoS=true'], 'node-labels': ['disk=ssd'], \
         'maximum-dead-containers': ['5'], 'cadvisor-port': ['0'], 'cloud-provider': ['aws']}",
    );
    assert_eq!(reading.findings.iter().map(|finding| &finding.id).collect::<Vec<_>>(), ["flag-dropped"; 3]);
    let cluster = sound(reading);
    let node = node(&cluster, "n1");
    let expected = json!({
        "podsPerCore": 10,
        "imageGCHighThresholdPercent": 90,
        "evictionHard": {"memory.available": "500Mi", "nodefs.available": "10%"},
        "kubeReserved": {"cpu": "200m", "memory": "1G"},
        "serializeImagePulls": false,
        "allowedUnsafeSysctls": ["kernel.msg*", "net.core.somaxconn"],
        "featureGates": {"MemoryQoS": true},
    });
    assert_eq!(Value::from(node.kubelet_config.clone()), expected);
    assert_eq!(json!(node.kubelet_flags), json!({"maximum-dead-containers": ["5"]}));
    assert_eq!(node.labels["disk"], "ssd");
}

#[test]
fn a_hosts_arguments_go_over_its_groups_edits() {
    let reading = small(
        "openshift_node_groups=[{'name': 'big', 'labels': ['zone=a'], 'edits': [\
         {'key': 'kubeletArguments.max-pods', 'value': ['200']}, {'key': 'kubeletArguments.pods-per-core', 'value': ['9']}, \
         {'key': 'dnsIP', 'value': '0.0.0.0'}]}]\n\
         [nodes]\nn1 openshift_node_group_name=big openshift_node_kubelet_args=\"{'max-pods': ['50']}\"",
    );
    assert!(only(&reading, "node-edit-dropped").message.contains("dnsIP"));
    let cluster = sound(reading);
    assert_eq!(json!(node(&cluster, "n1").kubelet_config), json!({"maxPods": 50, "podsPerCore": 9}));
    assert_eq!(json!(node(&cluster, "n1").labels), json!({"zone": "a"}));
}

#[test]
fn flags_that_would_stop_a_program_are_refused() {
    let kubelet = "openshift_node_kubelet_args";
    let cases = [
        (kubelet, "'network-plugin': ['cni']", "flag-removed", "1.24"),
        (kubelet, "'max-pod': ['5']", "flag-unknown", "max-pods?"),
        (kubelet, "'max-pods': ['many']", "invalid-value", "whole number"),
        (kubelet, "'runtime-request-timeout': ['10']", "invalid-value", "duration"),
        (kubelet, "'kube-reserved': ['memory=1GB']", "invalid-value", "memory=1Gi"),
        (kubelet, "'image-gc-high-threshold': ['70']", "invalid-value", "below"),
        (kubelet, "'eviction-soft': ['memory.available<1Gi']", "invalid-value", "grace"),
        (kubelet, "'feature-gates': ['Nonesuch=true']", "flag-unknown", "feature gate Nonesuch"),
        (kubelet, "'feature-gates': ['RotateKubeletServerCertificate=false']", "flag-owned", "needed"),
        (kubelet, "'cgroup-driver': ['cgroupfs']", "flag-owned", "cgroup-driver"),
        (kubelet, "'cloud-provider': ['external']", "cloud-controller-missing", "tainted"),
        ("osm_api_server_args", "'secure-port': ['443']", "flag-owned", "openshift_master_api_port"),
        ("osm_api_server_args", "'etcd-servers': ['x']", "flag-owned", "etcd-servers"),
        ("osm_api_server_args", "'enable-admission-plugins': ['PodPreset']", "flag-unknown", "PodPreset"),
        ("osm_controller_args", "'cluster-cidr': ['x']", "flag-owned", "osm_cluster_network_cidr"),
        ("osm_scheduler_args", "'max-pods': ['5']", "flag-unknown", "has no flag max-pods"),
    ];
    for (variable, flag, id, words) in cases {
        let reading = small(&format!("{variable}={{{flag}}}"));
        assert_eq!(errors(&reading), id, "{flag}");
        let finding = only(&reading, id);
        assert!(format!("{} {}", finding.message, finding.fix).contains(words), "{finding:?}");
    }
}

#[test]
fn flags_are_checked_against_the_chosen_release() {
    let flag = "osm_api_server_args={'coordinated-leadership-retry-period': ['2s']}";
    assert_eq!(errors(&small(flag)), "");
    let older = small(&format!("{flag}\nupshift_kubernetes_version=1.33.4"));
    assert!(only(&older, "flag-unknown").fix.contains("upshift_kubernetes_version=1.34"));
}

#[test]
fn with_no_release_named_a_flag_is_held_against_those_that_lack_it() {
    let cluster = sound(small("osm_api_server_args={'coordinated-leadership-retry-period': ['2s']}"));
    assert_eq!(Vec::from_iter(cluster.unfit_flags.keys()), ["1.33"]);
    assert!(cluster.unfit_flags["1.33"][0].message.starts_with("kube-apiserver 1.33 has no flag"));
}

#[test]
fn enabling_a_plugin_keeps_node_restriction() {
    let enabled = |lines: &str| sound(small(lines)).api.server_flags["enable-admission-plugins"].clone();
    assert_eq!(
        enabled("osm_api_server_args={'enable-admission-plugins': ['AlwaysPullImages', 'PodNodeSelector']}"),
        ["NodeRestriction,AlwaysPullImages,PodNodeSelector"]
    );
    let off = "osm_api_server_args={'disable-admission-plugins': ['NodeRestriction']}\nupshift_accept=admission-weakened";
    assert_eq!(enabled(off), [""]);
}
