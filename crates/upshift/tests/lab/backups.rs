//! Snapshots on a timer, backups, and restores.

use crate::harness::{Ran, TestLab};
use serde_json::{Value, json};

/// `upshift WORDS -i INVENTORY`.
fn on(lab: &TestLab, inventory: &str, words: &str) -> Ran {
    lab.upshift(&words.split(' ').chain(["-i", inventory]).collect::<Vec<_>>())
}

const QUIETLY: &str = "--yes --log-file run.log";

fn add_secret(lab: &TestLab, name: &str) {
    lab.kubectl(&["create", "secret", "generic", name, "--from-literal=key=canary"]).ok();
}

/// The names of the Secrets, each of which must still be readable.
fn secrets(lab: &TestLab) -> Vec<Value> {
    let items = lab.get("secrets")["items"].as_array().unwrap().clone();
    assert!(items.iter().all(|secret| secret["data"]["key"] == "Y2FuYXJ5"));
    items.iter().map(|secret| secret["metadata"]["name"].clone()).collect()
}

#[test]
#[ignore = "slow: scripts/test slow"]
fn a_backup_brings_the_cluster_back_after_all_masters_are_destroyed() {
    let lab = TestLab::from_text(
        "[lb]\nlb\n[masters]\nm[1:3]\nr[1:3]\n[nodes]\nm[1:3]\nr[1:3]\nn[1:2]\n[all:vars]\nopenshift_master_cluster_hostname=api.test\nupshift_etcd_snapshots_kept=2\n",
    );
    let with = |masters: &[&str]| {
        lab.part(&[("lb", &["lb"]), ("masters", masters), ("nodes", &[masters, &["n1", "n2"]].concat())])
    };
    let old = with(&["m1", "m2", "m3"]);
    on(&lab, &old, &format!("apply {QUIETLY}")).exits(0);
    add_secret(&lab, "before");
    let image = format!("--image=registry.lab.test:5000/cluster/pause:{}", lab.image_tag("pause"));
    lab.kubectl(&["run", "survivor", &image, r#"--overrides={"spec":{"nodeName":"n1"}}"#]).ok();
    lab.kubectl(&["wait", "--for=condition=Ready", "pod/survivor"]).ok();
    let container = || lab.get("pod survivor")["status"]["containerStatuses"][0]["containerID"].clone();
    let running = container();

    assert!(lab.exec("m2", "systemctl list-timers").ok().contains("upshift-snapshot.service"));
    lab.exec("m2", "for round in 1 2 3; do systemctl start upshift-snapshot; sleep 1; done").ok();
    let status = on(&lab, &old, "status").exits(0);
    assert_eq!(status.json["status"]["snapshots"].as_array().unwrap().len(), 2, "{status:?}");

    lab.write("passphrase", "\u{feff}open sesame\r\n");
    on(&lab, &old, "etcd backup saved --dry-run").exits(0);
    on(&lab, &old, "etcd backup saved --passphrase-file passphrase").exits(0);
    assert_eq!(lab.run("stat -c %a saved; head -n1 saved").ok(), "600\nage-encryption.org/v1");
    add_secret(&lab, "after");
    let list_version = || {
        let list = lab.kubectl(&["get", "--raw", "/api/v1/namespaces"]).exits(0).json;
        list["metadata"]["resourceVersion"].as_str().unwrap().parse::<u64>().unwrap()
    };
    let seen = list_version();
    ["m1", "m2", "m3"].into_iter().for_each(|master| lab.stop(master));

    let new = with(&["r1", "r2", "r3"]);
    let restore = |file: &str, flags: &str| {
        on(&lab, &new, &format!("etcd restore {file} --passphrase-file passphrase {QUIETLY}{flags}"))
    };
    lab.run("head -c -1 saved >cut").ok();
    restore("cut", " --dead m1,m2,m3").exits(3).root_cause("backup-damaged");
    assert_eq!(
        restore("saved", " --dead m2").exits(3).root_cause("restore-needs-all-hosts")["hosts"],
        json!(["m1", "m3"])
    );
    on(&lab, &new, &format!("apply {QUIETLY}")).exits(3).root_cause("authority-lost");
    restore("saved", " --dead m1,m2,m3 --dry-run").exits(0);
    lab.assert_untouched("r1");

    restore("saved", " --dead m1,m2,m3").exits(0);
    assert_eq!(secrets(&lab), ["before"]);
    assert_eq!(lab.ready_nodes(), ["n1", "n2", "r1", "r2", "r3"]);
    assert_eq!(container(), running);
    assert!(list_version() > seen + 1_000_000);
    let watch = lab.kubectl(&[
        "get",
        "--raw",
        &format!("/api/v1/secrets?watch=1&timeoutSeconds=2&resourceVersion={seen}"),
    ]);
    assert!(watch.stdout.contains("too old resource version"), "{watch:?}");
    assert_eq!(on(&lab, &new, &format!("apply {QUIETLY}")).exits(0).json["changed"], 0);
    on(&lab, &new, "status").exits(0);
}

#[test]
#[ignore = "slow: scripts/test slow"]
fn dedicated_etcd_hosts_recover_from_lost_quorum_and_from_a_scheduled_snapshot() {
    let lab = TestLab::from_text("[masters]\nm1\n[etcd]\ne[1:3]\n[nodes]\nm1\nn1\n");
    let run = |words: &str| on(&lab, lab.inventory(), words);
    lab.apply(&[]).exits(0);
    add_secret(&lab, "first");
    lab.exec("e2", "systemctl start upshift-snapshot").ok();
    add_secret(&lab, "second");
    run("etcd backup early --snapshot latest").exits(0);
    run("etcd backup other --snapshot no-such.db").exits(1).root_cause("snapshot-missing");

    lab.exec("e2", "systemctl stop etcd; rm -rf /var/lib/etcd/*").ok();
    lab.stop("e3");
    let survivor = run("etcd backup survivor").exits(0);
    assert!(survivor.finding_ids().contains(&"snapshot-without-quorum"), "{survivor:?}");
    assert!(
        run(&format!("etcd restore survivor {QUIETLY}"))
            .exits(3)
            .finding_ids()
            .contains(&"restore-needs-all-hosts")
    );
    run(&format!("etcd restore survivor --dead e1,e3 {QUIETLY}")).exits(3).root_cause("not-dead");
    run(&format!("etcd restore survivor --dead e3 {QUIETLY}")).exits(0);
    assert_eq!(secrets(&lab), ["first", "second"]);
    lab.exec("e1", "test -s /var/lib/etcd/member.before-*/snap/db").ok();

    // The dead member comes back after all. It is a stranger to the others, until a restore takes it in.
    lab.start("e3");
    lab.apply(&[]).exits(3).root_cause("etcd-member-stale");
    run(&format!("etcd restore early {QUIETLY}")).exits(0);
    assert_eq!(secrets(&lab), ["first"]);
    assert_eq!(run("status").exits(0).json["status"]["etcd"].as_array().unwrap().len(), 3);
    lab.assert_second_apply_is_idle(&["e1", "e2", "e3"], &[]);

    lab.apply(&["-e", "upshift_etcd_snapshot_hours=0"]).exits(0);
    assert!(!lab.exec("e1", "systemctl list-timers --all").ok().contains("upshift-snapshot"));

    assert!(lab.exec("e1", "ps -o args= -C etcd").ok().contains("--quota-backend-bytes=4294967296"));
    run(&format!("remove e1 {QUIETLY}")).exits(0);
    assert_eq!(lab.exec("e1", "find /var/lib -path '/var/lib/etcd/*'").ok(), "", "a restore set data aside");
}
