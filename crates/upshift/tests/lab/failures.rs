//! Faults that show only once a cluster is partly running. Times are printed, never asserted.

use crate::harness::TestLab;
use crate::installed::{ALL_IN_ONE, eventually};
use serde_json::json;

/// Red Hat bug 1596772, with the check that would have caught it waived.
#[test]
fn a_missing_etcd_image_stops_the_run_at_its_first_failed_pull() {
    let lab = TestLab::from_text(&format!(
        "{ALL_IN_ONE}[all:vars]\noreg_url=registry.lab.test:5000/cluster/${{component}}:${{version}}\n\
        openshift_disable_check=docker_image_availability\n"
    ));
    let tag = lab.image_tag("etcd");
    lab.run(&format!(
        "url=http://registry.lab.test:5000/v2/cluster/etcd/manifests
        digest=$(curl -sfI -H 'Accept: application/vnd.oci.image.manifest.v1+json' $url/{tag} | grep -io 'sha256:[0-9a-f]*' | head -1)
        curl -sf -X DELETE $url/$digest"
    ))
    .ok();
    let failed = lab.apply(&[]).exits(1);
    let since = "echo $(( $(date +%s) - $(journalctl -o short-unix -u containerd | grep -m1 'PullImage.*failed' | cut -d. -f1) ))";
    eprintln!("stopped {} s after the first failed pull", lab.exec("m1", since).ok());
    let cause = failed.root_cause("image-missing");
    assert!(cause["message"].as_str().unwrap().contains(&format!("cluster/etcd:{tag}")), "{cause}");
    assert!(cause["message"].as_str().unwrap().contains("registry.lab.test:5000"), "{cause}");
    assert_eq!(cause["hosts"], json!(["m1"]));
    assert!(lab.run("cat apply.log").ok().contains("carry on with:"));

    lab.on_cluster("diagnose", &[]).exits(1).root_cause("image-missing");
    let journal = lab.write("journal", &lab.exec("m1", "journalctl -q --no-pager").ok());
    lab.upshift(&["diagnose", "--log", &journal]).exits(1).root_cause("image-missing");

    // With the bundle's own images in place of the mirror's, the same command carries on.
    lab.apply(&["-e", "oreg_url="]).exits(0);
    assert_eq!(lab.ready_nodes(), ["m1"]);

    // An import that failed leaves the image's name without its layers.
    let lose_layer = "ctr() { command ctr -n k8s.io \"$@\"; }
        manifest=$(ctr images list | awk '/^upshift.local.coredns/ { print $3 }')
        ctr content rm $(ctr content get $manifest | grep -o 'sha256:[0-9a-f]*' | tail -1)";
    lab.exec("m1", lose_layer).ok();
    assert_eq!(lab.apply(&["-e", "oreg_url="]).exits(0).json["changed"], 1);
    assert!(!lab.exec("m1", "ctr -n k8s.io images check").ok().contains("incomplete"));
}

#[test]
#[ignore = "slow: scripts/test slow"]
fn a_sick_cluster_is_diagnosed_and_repaired() {
    let lab = TestLab::from_text("[lb]\nlb\n[masters]\nm1\n[nodes]\nm1\nn1\n");
    // F23: the balancer does not let a master reach itself.
    let hairpin = format!("nft add table ip hairpin; nft add chain ip hairpin in '{{ type filter hook prerouting priority 0; }}'
        nft add rule ip hairpin in ip saddr {} tcp dport 8443 drop", lab.address("m1"));
    lab.exec("lb", &hairpin).ok();
    // A failed unit of the site's own, on a host that is no balancer, is no cause.
    let foreign =
        "printf '[Service]\\nType=oneshot\\nExecStart=/bin/false\\n' > /etc/systemd/system/haproxy.service
        systemctl daemon-reload; ! systemctl start haproxy";
    lab.exec("m1", foreign).ok();
    lab.apply(&[]).exits(0);
    lab.on_cluster("diagnose", &[]).exits(0);

    let manifest = |name: &str, edit: &str| format!("sed -i '{edit}' /etc/kubernetes/manifests/{name}.yaml");
    // Otherwise the kubelet would first wait minutes for an API server that has no etcd.
    let restart_pods = "; systemctl stop kubelet; pkill -9 -x 'etcd|kube-apiserver'; systemctl start kubelet";
    let faults = [
        // F29.
        ("n1", "sed -i 's/--v=/--network-plugin=cni &/' /etc/systemd/system/kubelet.service; systemctl daemon-reload; systemctl restart kubelet".to_owned(), "--network-plugin"),
        // F03.
        ("n1", "sed -i '1i disabled_plugins = [\"io.containerd.grpc.v1.cri\"]' /etc/containerd/config.toml; systemctl restart containerd kubelet".to_owned(), "CRI"),
        ("m1", manifest("kube-controller-manager", "s/--profiling/--no-such-flag/"), "--no-such-flag"),
        // The API server's failure is only a consequence.
        ("m1", manifest("etcd", "s|--key-file=/etc|--key-file=/gone|") + restart_pods, "/gone/kubernetes/pki/etcd/server.key"),
    ];
    for (host, fault, named) in faults {
        lab.exec(host, &fault).ok();
        eventually(&format!("diagnose names {named}"), || {
            let diagnosed = lab.on_cluster("diagnose", &[]);
            let root = &diagnosed.json["findings"][0];
            diagnosed.code == 1
                && root["hosts"] == json!([host])
                && root["message"].as_str().unwrap().contains(named)
        });
        lab.apply(&[]).exits(0);
        lab.on_cluster("status", &[]).exits(0);
    }
}
