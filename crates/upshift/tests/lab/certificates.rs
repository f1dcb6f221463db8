//! Certificates that renew themselves, that are renewed, and that have expired; and new CAs.

use crate::harness::{Ran, TestLab};
use crate::installed::{ALL_IN_ONE, eventually};
use crate::writer::Writer;
use std::collections::BTreeMap;
use std::process::Stdio;

const HA: &str = "[lb]\nlb\n[masters]\nm[1:3]\n[nodes]\nm[1:3]\nn1\n";

fn check(lab: &TestLab, flags: &[&str]) -> Ran {
    lab.on_cluster("certs check", flags)
}

fn change(lab: &TestLab, action: &str, flags: &[&str]) -> Ran {
    lab.change(&format!("certs {action}"), flags)
}

/// By host and path.
pub fn serials(lab: &TestLab, kinds: &[&str]) -> BTreeMap<String, String> {
    let listing = check(lab, &[]).json["certificates"].take();
    let wanted =
        listing.as_array().unwrap().iter().filter(|held| kinds.iter().any(|kind| held["kind"] == *kind));
    wanted.map(|held| (format!("{} {}", held["host"], held["path"]), held["serial"].to_string())).collect()
}

pub fn all_differ(before: &BTreeMap<String, String>, after: &BTreeMap<String, String>) -> bool {
    !before.is_empty() && before.iter().all(|(file, serial)| after[file] != *serial)
}

/// Signs the host's certificates again with an end that has passed, and has upshift's ledger agree. Lab hosts
/// share the machine's clock, so time itself cannot be moved.
fn expire(lab: &TestLab, host: &str, master: &str) {
    let authority = lab.exec(master, "cat /var/lib/upshift/authority.json").json;
    let text = |ca: &str, part: &str| authority[ca][part].as_str().unwrap().to_owned();
    let cas = ["cluster", "etcd", "front_proxy"]
        .map(|ca| format!("echo '{}{}' >/run/{ca}.pem", text(ca, "certificate"), text(ca, "key")));
    let script = r#"for file in $(find /etc/kubernetes/pki -name '*.crt' ! -name '*ca.crt' ! -name signer.crt) /var/lib/kubelet/pki/*-current.pem; do
        case $file in *etcd*) ca=etcd ;; *front-proxy*) ca=front_proxy ;; *) ca=cluster ;; esac
        old=$(sha256sum <$file | cut -c-64)
        openssl x509 -in $file -CA /run/$ca.pem -not_before 20200101000000Z -not_after 20210101000000Z >/run/expired
        sed -n '/BEGIN.*KEY/,$p' $file >>/run/expired
        cat /run/expired >$file
        sed -i "s/$old/$(sha256sum <$file | cut -c-64)/" /var/lib/upshift/ledger.json
    done"#;
    lab.exec(host, &format!("{}\n{script}", cas.join("\n"))).ok();
    lab.stop(host);
    lab.start(host);
}

#[test]
#[ignore = "slow: scripts/test slow"]
fn kubelets_renew_unattended_and_a_cluster_whose_certificates_have_expired_is_brought_back() {
    let short = r#"osm_controller_args={"cluster-signing-duration": ["70s"]}"#;
    let lab = TestLab::from_text(&format!("[masters]\nm1\n[nodes]\nm1\nn1\n[all:vars]\n{short}\n"));
    lab.apply(&[]).exits(0);
    let first = serials(&lab, &["kubelet"]);
    assert_eq!(first.len(), 4);
    let soon = check(&lab, &["-e", "openshift_certificate_expiry_warning_days=800"]).exits(1);
    assert!(
        soon.finding_ids().contains(&"certificate-expiring") && !soon.stdout.contains("PRIVATE"),
        "{soon:?}"
    );
    eventually("each kubelet renews both of its certificates", || {
        all_differ(&first, &serials(&lab, &["kubelet"]))
    });
    lab.kubectl(&["get", "--raw", "/api/v1/nodes/n1/proxy/healthz"]).ok();

    // The master goes first, so that the node cannot renew meanwhile.
    expire(&lab, "m1", "m1");
    expire(&lab, "n1", "m1");
    let expired = check(&lab, &[]).exits(1);
    let states = expired.json["certificates"].as_array().unwrap();
    assert!(states.iter().all(|held| (held["state"] == "expired") == (held["kind"] != "ca")), "{expired:?}");
    assert_ne!(lab.kubectl(&["get", "nodes", "--request-timeout=2s"]).code, 0);
    assert!(change(&lab, "renew", &["--dry-run"]).exits(0).stdout.contains("which has expired"));
    change(&lab, "renew", &[]).exits(0);
    check(&lab, &[]).exits(0);
    assert_eq!(lab.ready_nodes(), ["m1", "n1"]);
    lab.kubectl(&["get", "--raw", "/api/v1/nodes/n1/proxy/healthz"]).ok();
    assert_eq!(lab.apply(&[]).exits(0).json["changed"], 0);
}

#[test]
#[ignore = "slow: scripts/test slow"]
fn renewal_keeps_the_api_in_service() {
    let lab = TestLab::from_text(HA);
    lab.apply(&[]).exits(0);
    let (leaves, cas) = (serials(&lab, &["issued", "kubelet"]), serials(&lab, &["ca"]));
    let writer = Writer::start(&lab, "renewal");
    change(&lab, "renew", &[]).exits(0);
    writer.assert_unbroken("certs renew");
    assert!(all_differ(&leaves, &serials(&lab, &["issued", "kubelet"])));
    assert_eq!(serials(&lab, &["ca"]), cas);
    lab.assert_second_apply_is_idle(&["m1", "n1"], &[]);
}

#[test]
#[ignore = "slow: scripts/test slow"]
fn rotating_the_cas_keeps_the_api_in_service() {
    let lab = TestLab::from_text(HA);
    lab.apply(&[]).exits(0);
    let before = serials(&lab, &["ca", "issued", "kubelet"]);
    let writer = Writer::start(&lab, "rotation");
    change(&lab, "rotate-ca", &[]).exits(0);
    writer.assert_unbroken("certs rotate-ca");
    assert!(all_differ(&before, &serials(&lab, &["ca", "issued", "kubelet"])));
    lab.assert_second_apply_is_idle(&["lb", "m1", "n1"], &[]);
}

#[test]
#[ignore = "slow: scripts/test slow"]
fn a_rotation_that_is_killed_carries_on_and_ends_the_old_cas_authority() {
    let lab = TestLab::from_text(ALL_IN_ONE);
    lab.apply(&[]).exits(0);
    lab.run("cp $KUBECONFIG old.kubeconfig").ok();
    let old =
        |flags: &[&str]| lab.kubectl(&[&["--kubeconfig=old.kubeconfig", "get", "nodes"], flags].concat());
    let ca_file = || lab.exec("m1", "cat /etc/kubernetes/pki/ca.crt").stdout;
    let (old_ca, before) = (ca_file(), serials(&lab, &["ca", "issued", "kubelet"]));
    change(&lab, "rotate-ca", &["--limit", "m1"]).exits(3).root_cause("rotation-needs-all-hosts");

    let mut command = lab.command("upshift");
    command.args(["certs", "rotate-ca", "--yes", "--log-file", "killed.log", "-i", lab.inventory()]);
    let mut killed = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    eventually("both CAs are trusted", || ca_file().matches("BEGIN").count() == 2);
    killed.kill().unwrap();
    killed.wait().unwrap();
    let new_ca = ca_file().replace(&old_ca, "");
    assert!(lab.on_cluster("status", &[]).finding_ids().contains(&"rotation-unfinished"));

    change(&lab, "rotate-ca", &["--keep-old"]).exits(0);
    assert_eq!(ca_file(), format!("{new_ca}{old_ca}"));
    old(&[]).ok();
    change(&lab, "rotate-ca", &[]).exits(0);
    assert!(all_differ(&before, &serials(&lab, &["ca", "issued", "kubelet"])));
    assert_eq!(ca_file(), new_ca);
    assert_eq!(lab.get("configmap kube-root-ca.crt")["data"]["ca.crt"], new_ca);
    assert_eq!(
        lab.get("configmap -nkube-system extension-apiserver-authentication")["data"]["client-ca-file"],
        new_ca
    );
    // It still verifies the server, as a pod that read the old CA at its start does, but is nobody now.
    assert!(old(&[]).exits(1).stderr.contains("You must be logged in"));
    lab.assert_second_apply_is_idle(&["m1"], &[]);
}

#[test]
#[ignore = "slow: scripts/test slow"]
fn a_ca_that_has_expired_is_replaced_by_the_sites_own() {
    let lab = TestLab::from_text(ALL_IN_ONE);
    let make_ca = |name: &str, end: &str| {
        let pem = format!(
            "openssl req -x509 -newkey rsa:2048 -nodes -keyout - -subj /DC=test/DC=lab/CN=Site -not_after $(date -ud '{end}' +%Y%m%d%H%M%SZ)"
        );
        let file = lab.write(name, &lab.exec("m1", &pem).ok());
        format!(r#"{{"openshift_master_ca_certificate": {{"certfile": "{file}", "keyfile": "{file}"}}}}"#)
    };
    let (brief, lasting) = (make_ca("brief.pem", "+60 seconds"), make_ca("lasting.pem", "+3 years"));
    lab.apply(&["-e", &brief]).exits(0);
    eventually("the CA expires", || check(&lab, &[]).finding_ids().contains(&"certificate-expired"));
    change(&lab, "renew", &[]).exits(3).root_cause("ca-expired");
    change(&lab, "rotate-ca", &["-e", &lasting]).exits(0);
    check(&lab, &[]).exits(0);
    assert_eq!(lab.ready_nodes(), ["m1"]);
    lab.assert_second_apply_is_idle(&["m1"], &["-e", &lasting]);
}

#[test]
#[ignore = "slow: scripts/test slow"]
fn certificates_that_last_minutes_are_renewed_through_three_lifetimes_with_nobody_there() {
    let lab = TestLab::from_text(
        "[lb]\nlb\n[masters]\nm[1:2]\n[etcd]\nm[1:2]\ne1\n[nodes]\nm[1:2]\nn1 openshift_node_group_name=node-config-infra\n\
        [all:vars]\nupshift_cert_expire_minutes=6\n",
    );
    lab.apply(&[]).exits(0);
    let writer = Writer::start(&lab, "unattended");
    for _ in 0..3 {
        let before = serials(&lab, &["issued"]);
        std::thread::sleep(std::time::Duration::from_secs(360));
        assert!(all_differ(&before, &serials(&lab, &["issued"])));
        assert!(!check(&lab, &[]).finding_ids().contains(&"certificate-expired"));
    }
    writer.assert_unbroken("three lifetimes");
    eventually("every part is healthy", || lab.on_cluster("status", &[]).code == 0);
    for host in ["m1", "m2", "e1", "n1"] {
        assert_eq!(
            lab.exec(host, "journalctl -o cat -u upshift-upkeep | grep 'going ahead' || true").ok(),
            "",
            "on {host}"
        );
    }
    assert_eq!(
        lab.exec(
            "e1",
            "find /etc /var/lib/upshift -name '*ca.key' -o -name authority.json -o -name signers.json"
        )
        .ok(),
        ""
    );
}

#[test]
#[ignore = "slow: scripts/test slow"]
fn new_keys_end_old_tokens_and_leave_secrets_and_old_backups_readable() {
    let lab = TestLab::from_text(&HA.replace(
        "n1",
        "n1 openshift_node_group_name=node-config-infra\n[all:vars]\nopenshift_master_default_subdomain=apps.test",
    ));
    lab.apply(&[]).exits(0);
    lab.fetch_ca("m1");
    lab.run(
        "kubectl create secret generic canary --from-literal=key=canary; kubectl create token default >stolen
        echo '{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token,
            metadata: {name: lasting, annotations: {kubernetes.io/service-account.name: default}}}' | sed '1i ---' | kubectl create -f -",
    )
    .ok();
    lab.on_cluster("etcd backup before.bak", &[]).exits(0);
    let server = lab.kubectl(&["config", "view", "-ojsonpath={.clusters[0].cluster.server}"]).ok();
    let answer_to = |token: &str| {
        let call = format!("curl -s --cacert ca.crt -o /dev/null -w '%{{http_code}}' -H @- {server}/api");
        lab.run(&format!("echo \"Authorization: Bearer $({token})\" | {call}")).ok()
    };
    let lasting = "kubectl get secret lasting -o go-template='{{.data.token|base64decode}}'";

    let writer = Writer::start(&lab, "before");
    change(&lab, "rotate-keys", &["--keep-old"]).exits(0);
    writer.assert_unbroken("certs rotate-keys --keep-old");
    assert_eq!(answer_to("cat stolen"), "200");
    let writer = Writer::start(&lab, "after");
    change(&lab, "rotate-keys", &[]).exits(0);
    writer.assert_unbroken("the rest of certs rotate-keys");
    assert_eq!([answer_to("cat stolen"), answer_to(lasting)], ["401", "200"]);
    assert!(!lab.exec("m2", "cat /etc/kubernetes/apiserver/encryption.json").ok().contains("key1"));
    assert_eq!(lab.get("secret canary")["data"]["key"], "Y2FuYXJ5");
    lab.publish("n1");
    lab.assert_second_apply_is_idle(&["m1", "n1"], &[]);

    lab.change("etcd restore before.bak", &[]).exits(0);
    assert_eq!(lab.get("secret canary")["data"]["key"], "Y2FuYXJ5");
}
