//! metrics-server. Light hosts have no cgroup controllers, so their kubelets have nothing to report.

use super::eventually;
use crate::harness::TestLab;
use crate::installed::{bundle_from, programs};

const INVENTORY: &str = "[masters]\nm1\n[nodes]\nm1\nn1\n[all:vars]\n\
    openshift_hosted_manage_router=false\nopenshift_hosted_manage_registry=false\n";

#[test]
#[ignore = "virtual machines: scripts/test vm"]
fn top_answers_and_an_autoscaler_adds_a_pod() {
    let Some(bundle) = programs("metrics-server").map(|dir| bundle_from(&dir)) else { return };
    let lab = TestLab::not_yet_up();
    let path = lab.write("hosts", INVENTORY);
    let lab = lab.up(&["-i", &path, "--vm", "n1", "--bundle", bundle.to_str().unwrap()]);
    let on = ["-e", "openshift_metrics_install_metrics=true"];
    lab.apply(&on).exits(0);
    eventually("top answers", || lab.kubectl(&["top", "node", "n1"]).code == 0);
    eprintln!("{}", lab.kubectl(&["top", "node", "n1"]).ok());
    let status = lab.on_cluster("status", &on).exits(0).json;
    assert_eq!(status["status"]["services"]["metrics"], "metrics-server; healthy on m1");
    lab.change("certs renew", &on).exits(0);
    lab.kubectl(&["top", "node", "n1"]).ok();
    lab.assert_second_apply_is_idle(&["m1"], &on);

    lab.run(&format!(
        "kubectl create deployment busy --image=registry.lab.test:5000/cluster/busybox:{} --dry-run=client -oyaml -- \
            sh -c 'while :; do :; done' |
            kubectl set resources --local -f - --requests=cpu=20m --limits=cpu=100m -oyaml | kubectl create -f -
        kubectl autoscale deployment busy --max=2",
        lab.image_tag("busybox")
    ))
    .ok();
    eventually("a second pod runs", || lab.get("deployment busy")["status"]["readyReplicas"] == 2);
    eventually("top has the pods", || lab.kubectl(&["top", "pods"]).stdout.contains("busy-"));

    lab.apply(&[]).exits(3).root_cause("metrics-ended");
    lab.apply(&["-e", "openshift_metrics_server_install=false"]).exits(0);
    assert!(!lab.kubectl(&["get", "apiservices,clusterroles", "-oname"]).ok().contains("metrics"));
    assert_eq!(lab.exec("m1", "find /etc/kubernetes /etc/upshift -type f -path '*metrics*'").ok(), "");
}
