//! Claims that keep to their sizes, and a GlusterFS volume that grows. The servers' own mounts stand for pods'.

use super::eventually;
use crate::harness::TestLab;
use serde_json::json;

const INVENTORY: &str = r#"[masters]
m1
[nodes]
m1
[nfs]
g1
[glusterfs]
g[1:3] glusterfs_devices='["/dev/sdb", "/dev/sdc"]'
[all:vars]
openshift_hosted_manage_router=false
openshift_hosted_manage_registry=false
"#;
const SERVERS: [&str; 3] = ["g1", "g2", "g3"];
const VOLUMES: &str = "/srv/upshift/mounts/glusterfs/volumes";

impl TestLab {
    /// Waits until each of the directories that `pattern` matches on the host has this size.
    fn await_limits(&self, host: &str, pattern: &str, sizes: &str) {
        let measure = format!("echo $(df -m --output=size {pattern} | tail -n+2)");
        eventually("the claim is limited", || self.exec(host, &measure).stdout.trim() == sizes);
    }

    fn takes(&self, mebibytes: u32, directory: &str) -> bool {
        let write = format!("dd if=/dev/zero of={directory}/file bs=1M count={mebibytes} conv=fsync");
        let written = self.exec("g1", &write);
        assert!(written.code == 0 || written.stderr.contains("No space left"), "{written:?}");
        written.code == 0
    }
}

#[test]
#[ignore = "virtual machines: scripts/test vm"]
fn claims_keep_to_their_sizes_and_bricks_are_added() {
    let lab = super::lab(INVENTORY, "g*");
    let first = lab.apply(&["-e", r#"{"glusterfs_devices": ["/dev/sdb"]}"#]).exits(0);
    let findings = first.json["findings"].as_array().unwrap();
    let unenforced = findings.iter().filter(|finding| finding["id"] == "claim-sizes-unenforced");
    assert_eq!(Vec::from_iter(unenforced.map(|finding| &finding["hosts"])), [&json!(["g1"])], "{first:?}");

    let [small, other] = ["small", "other"].map(|name| lab.claim_of("16Mi", name, Some("glusterfs-storage")));
    let copies = |volume: &str| format!("/srv/upshift/bricks/*/brick/volumes/{volume}");
    let on_bricks = copies(&small);
    SERVERS.iter().for_each(|server| lab.await_limits(server, &on_bricks, "16"));
    lab.await_limits("g1", &copies(&other), "16");
    let (small, other) = (format!("{VOLUMES}/{small}"), format!("{VOLUMES}/{other}"));
    assert_eq!([lab.takes(24, &small), lab.takes(8, &other), lab.takes(8, &small)], [false, true, true]);
    lab.exec(
        "g1",
        &format!("cd {other}; mkdir in; echo kept >in/note; ln in/note link; ln -s link soft; mv soft in"),
    )
    .ok();
    eventually("every copy is whole", || lab.exec("g1", "upshift-agent gluster whole").code == 0);

    lab.exec(
        "g1",
        "truncate -s 400M /exports.xfs; mkfs.xfs -q /exports.xfs; mount -o loop,prjquota /exports.xfs /exports",
    )
    .ok();
    assert!(!lab.apply(&[]).exits(0).finding_ids().contains(&"claim-sizes-unenforced"));
    assert!(lab.exec("g2", "gluster volume info upshift").ok().contains("2 x 3 = 6"));
    assert_eq!(lab.apply(&[]).exits(0).json["changed"], 0);
    SERVERS.iter().for_each(|server| lab.await_limits(server, &on_bricks, "16 16"));
    let spread = format!("for number in $(seq 20); do echo $number >{small}/new-$RANDOM$number; done");
    eventually("new files use both sets", || {
        lab.exec("g2", &format!("bash -ec '{spread}'")).ok();
        lab.exec("g3", &format!("for brick in {on_bricks}; do ls $brick/new-* || exit; done")).code == 0
    });
    assert_eq!(
        lab.exec("g3", &format!("cd {other}; cat link in/note; stat -c %s {small}/file")).ok(),
        "kept\nkept\n8388608"
    );

    let notes = lab.claim_of("16Mi", "notes", Some("nfs-storage"));
    let exported = format!("/exports/volumes/{notes}");
    lab.await_limits("g1", &exported, "16");
    lab.exec("g1", &format!("mount -t nfs4 {}:{exported} /mnt", lab.address("g1"))).ok();
    lab.exec("g1", "mkdir -m 2775 /mnt/group").ok();
    assert!(!lab.takes(24, "/mnt"));
    lab.kubectl(&["patch", "pv", &notes, "-p", r#"{"spec": {"capacity": {"storage": "64Mi"}}}"#]).ok();
    lab.await_limits("g1", &exported, "64");
    assert!(lab.takes(24, "/mnt"));
    assert_eq!(lab.exec("g1", &format!("umount /mnt; stat -c %a {exported}/group")).ok(), "2775");
    lab.on_cluster("status", &[]).exits(0);
}
