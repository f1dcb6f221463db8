//! SELinux enforcing, on a host with RHEL's habits and Debian's policy.

use super::eventually;
use crate::harness::TestLab;
use serde_json::json;

#[test]
#[ignore = "virtual machines: scripts/test vm"]
fn an_enforcing_host_is_balancer_master_and_node() {
    let lab = TestLab::not_yet_up();
    let path = lab.write(
        "hosts",
        "[lb]\nm1\n[masters]\nm1\n[nodes]\nm1\n[all:vars]\nupshift_balancer_port=9443\n\
        openshift_hosted_manage_router=false\nopenshift_hosted_manage_registry=false\n",
    );
    let lab = lab.up(&["-i", &path, "--vm", "m1", "--like", "rhel"]);
    lab.run("sync").ok();
    let on_host = |script: &str| lab.exec("m1", script).ok();
    assert_eq!(on_host("getenforce; systemctl is-active auditd"), "Enforcing\nactive");
    let denials = || on_host("grep -h 'avc: *denied' /var/log/audit/audit.log* || true");
    let at_boot = denials().lines().count();

    lab.apply(&[]).exits(0);
    let domain = |program: &str| on_host(&format!("ps -o label= -C {program} | cut -d: -f3 | sort -u"));
    assert_eq!(["haproxy", "coredns", "containerd"].map(domain), ["haproxy_t", "container_t", "dockerd_t"]);
    let script = "echo kept >/scratch/file; until nslookup kubernetes.default.svc.cluster.local >/dev/null; do sleep 1; done
        cut -d: -f3 /proc/self/attr/current";
    let container = json!({"volumeMounts": [{"name": "scratch", "mountPath": "/scratch"}]});
    lab.start_pod(
        "confined",
        "m1",
        script,
        container,
        json!({"volumes": [{"name": "scratch", "emptyDir": {}}]}),
    );
    assert_eq!(lab.outcome("confined"), "container_t");
    assert!(on_host("firewall-cmd --list-rich-rules").contains(r#"port="9443""#));
    eventually("the cluster is healthy", || lab.on_cluster("status", &[]).code == 0);

    let all = denials();
    let ours = Vec::from_iter(all.lines().skip(at_boot).filter(|denial| matters(denial)));
    assert_eq!((on_host("getenforce").as_str(), ours), ("Enforcing", Vec::new()));
}

/// Whether a part of the cluster was denied something, or another program was denied one of the cluster's files
/// or ports. The rest is between Debian's programs and its policy, as when HAProxy looks for the public CAs.
fn matters(denial: &str) -> bool {
    let type_of = |side: &str| denial.split_once(side).and_then(|(_, context)| context.split(':').nth(2));
    let (source, target) = (type_of(" scontext=").unwrap(), type_of(" tcontext=").unwrap());
    let is_the_clusters = |name: &str| {
        ["container", "spc_", "dockerd_", "kube", "init", "haproxy_conf"]
            .iter()
            .any(|start| name.starts_with(start))
    };
    // setsebool looks at every mount.
    source != "semanage_t"
        && (is_the_clusters(source) || is_the_clusters(target) || target.ends_with("port_t"))
}
