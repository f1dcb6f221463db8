//! A node as production has them: cgroups, modules, swap, AppArmor and firewalld. Its master is a light host,
//! since an emulated one takes ten minutes to install, and the test of SELinux has one.

use super::eventually;
use serde_json::json;

#[test]
#[ignore = "virtual machines: scripts/test vm"]
fn production_settings_install_enforce_a_memory_limit_and_survive_a_reboot() {
    let lab = super::lab(
        "[masters]\nm1\n[nodes]\nm1\nn1\n[all:vars]\nopenshift_hosted_manage_router=false\nopenshift_hosted_manage_registry=false\n",
        "n1",
    );
    let on_host = |script: &str| lab.exec("n1", script).ok();
    on_host(
        "fallocate -l 512M /swap; chmod 600 /swap; mkswap /swap; echo '/swap none swap sw 0 0' >>/etc/fstab; swapon -a
        apt-get -q update; apt-get -qy install --no-install-recommends firewalld; systemctl start firewalld",
    );
    assert_eq!(
        on_host("stat -fc %T /sys/fs/cgroup; swapon --noheadings --show=NAME; firewall-cmd --state"),
        "cgroup2fs\n/swap\nrunning"
    );

    assert!(lab.apply(&[]).exits(0).finding_ids().contains(&"swap-enabled"));
    let kubelet =
        lab.kubectl(&["get", "--raw", "/api/v1/nodes/n1/proxy/configz"]).exits(0).json["kubeletconfig"]
            .take();
    assert_eq!((&kubelet["cgroupDriver"], &kubelet["cgroupsPerQOS"]), (&json!("systemd"), &json!(true)));
    assert_eq!(on_host("grep -c disable_ /etc/containerd/config.toml || true"), "0");

    let ending = |name: &str, script: &str| {
        lab.start_pod(name, "n1", script, json!({"resources": {"limits": {"memory": "64Mi"}}}), json!({}));
        let code = || lab.pod_status(name)["containerStatuses"][0]["state"]["terminated"]["exitCode"].clone();
        eventually("the pod ends", || code().is_number());
        code()
    };
    assert_eq!(
        ending(
            "modest",
            "dd if=/dev/zero of=/dev/null bs=16M count=1 2>/dev/null; cat /proc/self/attr/current"
        ),
        0
    );
    assert_eq!(
        lab.kubectl(&["logs", "modest"]).ok().lines().last(),
        Some("cri-containerd.apparmor.d (enforce)")
    );
    // containerd can miss the event that would make the reason `OOMKilled`, so the signal is what counts.
    assert_eq!(ending("greedy", "exec dd if=/dev/zero of=/dev/null bs=200M count=1"), 128 + 9);

    let boot = || lab.exec("n1", "cat /proc/sys/kernel/random/boot_id");
    let before = boot().ok();
    lab.exec("n1", "systemctl reboot");
    eventually("the host is back", || {
        Some(boot()).is_some_and(|now| now.code == 0 && now.stdout.trim() != before)
    });
    eventually("the kubelet is back", || {
        lab.get("node n1")["status"]["nodeInfo"]["bootID"] == boot().stdout.trim()
    });
    eventually("the cluster is healthy", || lab.on_cluster("status", &[]).code == 0);
    let lookup = "until nslookup kubernetes.default.svc.cluster.local; do sleep 1; done";
    assert_eq!(ending("after", lookup), 0);
    assert_eq!(on_host("swapon --noheadings; firewall-cmd --state"), "running");
    assert_eq!(lab.apply(&[]).exits(0).json["changed"], 0);
}
