//! Mistakes in the inventory, on a cluster that meanwhile renews its own certificates.

use crate::certificates::{all_differ, serials};
use crate::harness::TestLab;
use crate::installed::within;

const INVENTORY: &str = "[masters]\nm1\n[nodes]\nm1\ni[1:2] openshift_node_group_name=node-config-infra\n[all:vars]
openshift_master_cluster_hostname=old.test\nupshift_cert_expire_minutes=8\nopenshift_master_htpasswd_file=users
openshift_master_identity_providers=[{'kind': 'HTPasswdPasswordIdentityProvider'}]\n";

#[test]
fn slips_are_refused_or_harmless_and_hosts_renew_their_own_certificates() {
    let lab = TestLab::from_text(INVENTORY);
    lab.run("htpasswd -cbB users alice wonder").ok();
    lab.apply(&[]).exits(0);
    let first = serials(&lab, &["issued"]);
    let slip = |groups: &[(&str, &[&str])], flags: &[&str]| {
        let inventory = lab.part(&[&[("masters", &["m1"][..])], groups].concat());
        lab.upshift(&[&["apply", "--yes", "--log-file", "slip.log", "-i", &inventory], flags].concat())
    };

    let misspelt: [(&str, &[&str]); 1] = [("node", &["m1", "i1", "i2"])];
    slip(&misspelt, &[]).exits(3).root_cause("master-opened");
    let as_master = ["-e", "openshift_node_group_name=node-config-master"];
    let refused = slip(&misspelt, &as_master).exits(3);
    assert_eq!(refused.finding_ids()[..2], ["registry-ended", "router-ended"], "{refused:?}");
    let accepted = ["--dry-run", "-e", "upshift_accept=router-ended,registry-ended"];
    let meant = slip(&misspelt, &[&as_master[..], &accepted].concat()).exits(0);
    let steps = meant.json["steps"].as_array().unwrap();
    assert!(steps.iter().any(|step| step["harms"].to_string().contains("ingressclasses")), "{meant:?}");
    assert!(steps.iter().all(|step| step["part"] != "join"), "the master keeps its taint: {meant:?}");
    let shown = lab
        .run(&format!(
            "upshift plan -e openshift_hosted_manage_router=false -i {} 2>/dev/null",
            lab.inventory()
        ))
        .ok();
    assert!(shown.contains("What this ends or erases\n  DELETE /apis/networking"), "{shown}");

    assert_eq!(
        slip(&[("nodes", &["m1", "i2"])], &[]).exits(3).root_cause("registry-would-move")["hosts"][0],
        "i1"
    );
    lab.change("remove", &["i1"]).exits(3).root_cause("registry-ended");
    lab.run("mv users users.saved; touch users").ok();
    lab.apply(&[]).exits(3).root_cause("login-ended");
    lab.run("mv users.saved users").ok();

    within(480, "every host renews its certificates", || {
        std::thread::sleep(std::time::Duration::from_secs(5));
        all_differ(&first, &serials(&lab, &["issued"]))
    });
    for host in ["m1", "i1", "i2"] {
        within(120, "its programs are back", || {
            lab.exec(host, "test $(systemctl is-active upshift-upkeep) = inactive").code == 0
        });
    }
    assert_eq!(lab.on_cluster("plan", &[]).exits(0).json["changed"], 0);
    let serial = "openssl x509 -noout -serial";
    assert_eq!(
        lab.run(&format!("openssl s_client -connect old.test:8443 </dev/null 2>/dev/null | {serial}")).ok(),
        lab.exec("m1", &format!("{serial} </etc/kubernetes/pki/apiserver.crt")).ok()
    );

    let renamed = ["-e", "openshift_master_cluster_hostname=m1", "-e", "upshift_api_extra_names=new.test"];
    assert!(lab.apply(&[&renamed[..], &["--limit", "masters"]].concat()).exits(0).json["changed"] != 0);
    assert!(lab.on_cluster("status", &renamed).finding_ids().contains(&"api-names-kept"));
    lab.kubectl(&["--server=https://old.test:8443", "get", "nodes"]).ok();
}
