//! The loss of a balancer: for nodes, which need none, and for callers outside, who have a virtual address.

use crate::harness::TestLab;
use crate::installed::eventually;
use crate::writer::Writer;
use std::time::{Duration, Instant};

const API: &str = "10.77.3.200";
const ROUTER: &str = "10.77.3.201";

impl TestLab {
    #[track_caller]
    fn holder_of<'h>(&self, address: &str, hosts: &[&'h str]) -> &'h str {
        let holds = |host: &&&str| self.exec(host, &format!("ip -br address | grep -q {address}/")).code == 0;
        let holders = Vec::from_iter(hosts.iter().filter(holds));
        assert_eq!(holders.len(), 1, "{holders:?}");
        holders[0]
    }

    fn master_in_use(&self, node: &str) -> String {
        let chosen = self
            .exec(node, "journalctl -o cat -u upshift-api-proxy | sed -n 's/^calls go to //p' | tail -n1")
            .ok();
        chosen.trim_end_matches(":8443").to_owned()
    }
}

#[test]
#[ignore = "slow: scripts/test slow"]
fn nodes_outlast_the_only_balancer_and_learn_of_new_masters() {
    let lab = TestLab::from_text("[lb]\nlb\n[masters]\nm[1:3]\n[nodes]\nm[1:3]\nn[1:2]\n");
    let small = lab.part(&[("lb", &["lb"]), ("masters", &["m1"]), ("nodes", &["m1", "n1", "n2"])]);
    lab.upshift(&["apply", "--yes", "--log-file", "apply.log", "-i", &small]).exits(0);
    lab.apply(&["--limit", "masters:lb"]).exits(0);
    assert!(!lab.exec("n1", "cat /etc/upshift/api-proxy.json").ok().contains(lab.address("m2")));
    for node in ["n1", "n2"] {
        eventually("the node learns of the masters", || {
            let learned = lab.exec(node, "cat /var/lib/upshift/api-proxy/masters.json").stdout;
            ["m2", "m3"].iter().all(|master| learned.contains(lab.address(master)))
        });
    }

    lab.stop("lb");
    lab.freeze("m1");
    let began = Instant::now();
    eventually("the nodes leave the master that hangs", || {
        ["n1", "n2"].iter().all(|node| lab.master_in_use(node) != lab.address("m1"))
    });
    eprintln!("the nodes had left a frozen master after {:.1?}", began.elapsed());
    let dns = "for try in $(seq 15); do busybox timeout 1 busybox nslookup -type=a kubernetes.default.svc.cluster.local 172.30.0.10 && exit; done; false";
    let ready =
        r#"kubectl get nodes n1 n2 -ojsonpath='{.items[*].status.conditions[?(@.type=="Ready")].status}'"#;
    while began.elapsed() < Duration::from_secs(300) {
        std::thread::sleep(Duration::from_secs(10));
        assert_eq!(lab.exec("m2", ready).ok(), "True True");
        lab.exec("n1", dns).ok();
    }
}

#[test]
#[ignore = "slow: scripts/test slow"]
fn virtual_addresses_outlast_their_holders() {
    let lab = TestLab::from_text(&format!(
        "[lb]\nlb[1:2]\n[masters]\nm1\n[nodes]\nm1\ni[1:2] openshift_node_group_name=node-config-infra\n\
        [all:vars]\nupshift_api_vip={API}\nupshift_router_vip={ROUTER}\n"
    ));
    lab.apply(&["-e", "upshift_api_vip=192.0.2.1"]).exits(3).root_cause("vip-unusable");
    for host in ["lb1", "lb2"] {
        let rules = "type filter hook input priority 0; policy drop; ct state established,related accept; iif lo accept; tcp dport 22 accept";
        lab.exec(host, &format!("nft 'table inet site {{ chain input {{ {rules}; }}; }}'")).ok();
    }
    lab.apply(&[]).exits(0);
    lab.assert_second_apply_is_idle(&["lb1", "lb2", "i1"], &[]);
    lab.on_cluster("status", &[]).exits(0);

    let writer = Writer::start(&lab, "failover");
    let first = lab.holder_of(API, &["lb1", "lb2"]);
    lab.freeze(first);
    lab.run(&format!("ip link set {} down; sleep 6", lab.link(first))).ok();
    lab.thaw(first);
    lab.run(&format!("ip link set {} up; sleep 8", lab.link(first))).ok();
    lab.exec(lab.holder_of(API, &["lb1", "lb2"]), "systemctl stop haproxy; sleep 6; systemctl start haproxy")
        .ok();
    writer.assert_unbroken("losing the balancer that holds the address, and then the other's HAProxy");

    lab.stop(lab.holder_of(ROUTER, &["i1", "i2"]));
    eventually("the other router answers", || {
        lab.run(&format!("curl -s -m 1 -o /dev/null http://{ROUTER}/")).code == 0
    });
}

#[test]
#[ignore = "slow: scripts/test slow"]
fn masters_share_a_virtual_address_with_no_balancer() {
    let lab = TestLab::from_text(&format!(
        "[masters]\nm[1:3]\n[nodes]\nm[1:3]\nn1\n[all:vars]\nupshift_api_vip={API}\n"
    ));
    lab.apply(&[]).exits(0);
    let writer = Writer::start(&lab, "failover");
    let holder = lab.holder_of(API, &["m1", "m2", "m3"]);
    lab.run(&format!("ip link set {} down; sleep 10", lab.link(holder))).ok();
    writer.assert_unbroken("losing the master that holds the address");
    lab.run(&format!("ip link set {} up", lab.link(holder))).ok();
    eventually("the master is back", || lab.on_cluster("status", &[]).code == 0);

    let holder = lab.holder_of(API, &["m1", "m2", "m3"]);
    let is_known =
        || lab.exec("n1", "cat /var/lib/upshift/api-proxy/masters.json").stdout.contains(lab.address(holder));
    eventually("the node knows of that master", is_known);
    lab.change("remove", &[holder]).exits(0);
    eventually("the node forgets it", || !is_known());
    assert_eq!(lab.exec(holder, &format!("ip -br address | grep -c {API}/ || true")).ok(), "0");
    eventually("the others serve", || lab.ready_nodes().len() == 3);
}
