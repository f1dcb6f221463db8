//! An etcd that fills up, members that go back in time, and restores that meet both.

use crate::harness::TestLab;
use crate::installed::eventually;
use crate::writer::Writer;
use serde_json::{Value, json};

impl TestLab {
    /// Writes nearly a mebibyte to each of these ConfigMaps, until a write fails. Returns what kubectl said.
    fn write_ballast(&self, names: impl Iterator<Item = String>) -> String {
        let script = format!(
            "for name in {}; do
                printf '{{\"apiVersion\": \"v1\", \"kind\": \"ConfigMap\", \"metadata\": {{\"name\": \"%s\"}}, \"data\": {{\"text\": \"%s\"}}}}' \
                    $name $(openssl rand -hex 480000) | kubectl apply --server-side --validate=false -f -
            done",
            Vec::from_iter(names).join(" ")
        );
        self.run(&script).stderr
    }

    fn database_mib(&self) -> Vec<u64> {
        let members = self.on_cluster("status", &[]).json["status"]["etcd"].take();
        members.as_array().unwrap().iter().map(|member| member["bytes"].as_u64().unwrap() >> 20).collect()
    }

    fn takes_writes(&self) -> bool {
        self.kubectl(&["create", "configmap", &format!("probe-{}", fastrand::u32(..))]).code == 0
    }
}

fn same(times: usize) -> impl Iterator<Item = String> {
    std::iter::repeat_n("ballast".to_owned(), times)
}

#[test]
fn a_full_etcd_is_named_backed_up_mended_and_restored_and_uninstall_leaves_no_database() {
    let lab = TestLab::from_text(
        "[lb]\nlb\n[masters]\nm1\n[etcd]\nm1\ne[1:2]\n[nodes]\nm1\n[all:vars]\netcd_quota_backend_bytes=25165824\n\
        upshift_etcd_args={'max-snapshots': 3}\n",
    );
    lab.apply(&[]).exits(0);
    assert!(lab.exec("e1", "ps -o args= -C etcd").ok().contains("--max-snapshots=3"));

    // As when a virtual machine is reverted. The leader would have to be told, so another member is chosen.
    let leads = |host: &&str| {
        lab.exec(host, "curl -s 127.0.0.1:2381/metrics | grep -qx 'etcd_server_is_leader 1'").code == 0
    };
    let reverted = ["e1", "e2"].into_iter().find(|host| !leads(host)).unwrap();
    lab.exec(reverted, "systemctl stop etcd; cp -a /var/lib/etcd/member /root/earlier; systemctl start etcd")
        .ok();
    eventually("the member is back", || lab.takes_writes() && lab.on_cluster("status", &[]).code == 0);
    lab.exec(
        reverted,
        "systemctl stop etcd; cd /var/lib/etcd; rm -r member; mv /root/earlier member; systemctl start etcd",
    )
    .ok();
    eventually("it cannot go on", || {
        lab.exec(reverted, "journalctl -u etcd | grep -q 'is out of range'").code == 0
    });
    lab.apply(&[]).exits(0);
    lab.exec(reverted, "test -s /var/lib/etcd/member.before-*/snap/db").ok();
    lab.on_cluster("status", &[]).exits(0);

    lab.run("kubectl delete $(kubectl get configmaps -oname | grep probe)").ok();
    lab.write_ballast(same(18));
    assert!(
        lab.on_cluster("status", &[])
            .finding_ids()
            .iter()
            .any(|id| ["etcd-filling", "etcd-full"].contains(id))
    );
    assert!(lab.write_ballast(same(20)).contains("database space exceeded"));

    let status = lab.on_cluster("status", &[]).exits(1);
    status.root_cause("etcd-full");
    assert_eq!(status.json["status"]["etcd_alarms"], json!(["NOSPACE"]));
    let diagnosis = lab.on_cluster("diagnose", &[]).exits(1);
    assert!(
        diagnosis.json["findings"][0]["fix"].as_str().unwrap().contains("upshift apply"),
        "{diagnosis:?}"
    );
    lab.exec("e2", "systemctl start upshift-snapshot").ok();
    lab.exec(
        "e1",
        "mkdir -p /var/lib/etcd-snapshots; mount -t tmpfs -o size=1m full /var/lib/etcd-snapshots",
    )
    .ok();
    assert_eq!(lab.on_cluster("etcd backup full.bak", &[]).exits(0).finding_ids(), ["snapshot-failed"]);

    lab.apply(&[]).exits(0);
    assert!(lab.takes_writes() && lab.database_mib().iter().all(|size| *size < 8));

    lab.change("etcd restore full.bak", &[]).exits(0);
    assert_eq!(lab.on_cluster("status", &[]).exits(0).json["status"]["etcd_alarms"], json!([]));
    assert!(!lab.kubectl(&["get", "configmaps", "-oname"]).ok().contains("probe") && lab.takes_writes());

    lab.change("uninstall", &["--limit", "lb"]).exits(3).root_cause("host-in-service");
    lab.change("uninstall", &["--limit", "m1"]).exits(3).root_cause("hosts-stranded");
    let ending =
        lab.run(&format!("upshift uninstall --yes --log-file apply.log -i {}", lab.inventory())).ok();
    assert!(ending.contains("in /var/lib/etcd-snapshots: e2") && !ending.contains("Nothing"), "{ending}");
    for host in ["m1", "e1", "e2"] {
        assert_eq!(lab.exec(host, "find /var/lib -path '/var/lib/etcd/*'").ok(), "");
        lab.assert_untouched(host);
    }
}

#[test]
#[ignore = "slow: scripts/test slow"]
fn members_defragment_in_turn_and_a_restore_that_cannot_come_up_is_undone() {
    let lab = TestLab::from_text("[lb]\nlb\n[masters]\nm[1:3]\n[nodes]\nm[1:3]\n");
    let masters = ["m1", "m2", "m3"];
    let often = ["-e", r#"{"osm_api_server_args": {"etcd-compaction-interval": ["10s"]}}"#];
    lab.apply(&often).exits(0);
    assert_eq!(lab.write_ballast((0..70).map(|number| format!("ballast-{number}"))), "");
    lab.on_cluster("etcd backup large.bak", &[]).exits(0);
    lab.run("kubectl delete --wait=false $(kubectl get configmaps -oname | grep ballast)").ok();
    eventually("the API server has dropped the old revisions", || {
        let members = lab.on_cluster("status", &[]).json["status"]["etcd"].take();
        members
            .as_array()
            .unwrap()
            .iter()
            .all(|member: &Value| member["bytes_in_use"].as_u64() < Some(10 << 20))
    });
    assert!(lab.database_mib().iter().all(|size| *size > 60));

    let writer = Writer::start(&lab, "defrag");
    std::thread::scope(|scope| {
        for master in masters {
            scope.spawn(|| lab.exec(master, "systemctl start upshift-upkeep").ok());
        }
    });
    assert!(lab.database_mib().iter().all(|size| *size < 10));
    assert_eq!(lab.change("etcd defrag", &[]).exits(0).json["changed"], 3);
    writer.assert_unbroken("defragmenting");

    lab.kubectl(&["create", "configmap", "later"]).ok();
    let small = ["-e", "etcd_quota_backend_bytes=33554432"];
    let failed = lab.change("etcd restore large.bak", &[often, small].concat()).exits(1);
    failed.root_cause("etcd-full");
    assert!(failed.finding_ids().contains(&"rolled-back"), "{failed:?}");
    lab.kubectl(&["get", "configmap", "later"]).ok();
    assert!(lab.takes_writes());

    // A master's member, which is a pod, goes back in time.
    let follows = |host: &&str| {
        lab.exec(host, "curl -s 127.0.0.1:2381/metrics | grep -qx 'etcd_server_is_leader 0'").code == 0
    };
    let reverted = masters.into_iter().find(follows).unwrap();
    lab.exec(reverted, "pkill -STOP -x etcd; cp -a /var/lib/etcd/member /root/earlier; pkill -CONT -x etcd")
        .ok();
    assert!(lab.takes_writes());
    lab.exec(reverted, "sleep 3; pkill -STOP -x etcd; cd /var/lib/etcd; rm -r member; mv /root/earlier member; pkill -KILL -x etcd").ok();
    eventually("it cannot go on", || {
        lab.exec(reverted, "grep -rq 'is out of range' /var/log/pods").code == 0
    });
    lab.apply(&often).exits(0);
    lab.on_cluster("status", &[]).exits(0);

    lab.freeze("m2");
    lab.freeze("m3");
    lab.change("uninstall", &["--limit", "m1", "-T", "2"]).exits(3).root_cause("host-in-service");
}
