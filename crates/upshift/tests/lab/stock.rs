//! Hosts as distributions and hardening guides leave them.

use crate::harness::TestLab;
use crate::installed::eventually;
use serde_json::json;

/// The API's name is in no host's `/etc/hosts`.
const INVENTORY: &str = "[lb]\nlb\n[masters]\nm[1:3]\n[nodes]\nm[1:3]\nn[1:4]\n\
    [all:vars]\nansible_user=ops\nopenshift_master_cluster_hostname=api.lab.test\n";
const KINDS: [&str; 7] = [
    "lb=debian-12",
    "m1:n1=debian-13",
    "m2=ubuntu-ufw",
    "m3=rhel",
    "n2=ubuntu",
    "n3=hardened",
    "n4=rhel-fapolicyd",
];

/// Makes `/sys` show a device with VMware's driver.
const ON_VMWARE: &str = "mkdir -p /run/net/vmx0/device; ln -s ../vmxnet3 /run/net/vmx0/device/driver
    for link in lo eth0 upshift0 cni0; do ln -s /sys/devices/virtual/net/$link /run/net; done
    mount --bind /run/net /sys/class/net";

impl TestLab {
    /// From the lab's network, as another host would.
    fn kubelet_answers(&self, host: &str) -> bool {
        let call = format!("curl -sk -m 2 -o /dev/null https://{}:10250/", self.address(host));
        self.exec("m1", &call).code == 0
    }
}

#[test]
fn a_cluster_of_mixed_stock_hosts_installs_with_the_apis_name_only_in_dns() {
    let lab = TestLab::not_yet_up();
    let path = lab.write("hosts", INVENTORY);
    let lab = lab
        .up(&Vec::from_iter(["-i", &path].into_iter().chain(KINDS.iter().flat_map(|kind| ["--like", kind]))));
    the_hosts_are_what_they_are_said_to_be(&lab);
    lab.exec("n1", ON_VMWARE).ok();

    let refused = lab.on_cluster("check", &[]).exits(3);
    let denial = refused.root_cause("fapolicyd-denies");
    assert_eq!(denial["hosts"], json!(["n4"]));
    assert!(refused.finding_ids().contains(&"mount-noexec"), "{refused:?}");
    let remedy = denial["fix"].as_str().unwrap().strip_prefix("on the host: ").unwrap();
    lab.exec("n4", remedy.split("; to go on").next().unwrap()).ok();

    let holds_lists =
        "apt-get -q -o 'APT::Update::Pre-Invoke::=touch /run/held; sleep 30' update >/dev/null 2>&1";
    lab.exec(
        "n1",
        &format!("systemctl stop unattended-upgrades; rm -r /var/lib/apt/lists/*; {holds_lists} &"),
    )
    .ok();
    eventually("apt is locked", || lab.exec("n1", "test -e /run/held").code == 0);
    lab.apply(&[]).exits(0);
    assert_eq!(lab.ready_nodes().len(), 7);
    assert_eq!(lab.exec("n1", "systemctl show -P NRestarts upshift-network").ok(), "0");
    assert!(lab.exec("n1", "ethtool -k upshift0").ok().contains("tx-checksum-ip-generic: off"));
    assert_eq!(lab.exec("m3", "rpm -q --qf '%{NAME}' iptables-nft").ok(), "iptables-nft");
    assert_eq!(lab.run("ssh m3 sudo kubectl get node m3 -oname").ok(), "node/m3");
    assert!(lab.exec("n4", "NetworkManager --print-config").ok().contains("interface-name:upshift0"));
    let limit = "awk '/open files/ { print $4 }' /proc/$(pgrep -of '^/pause')/limits";
    assert!(lab.exec("n3", limit).ok().parse::<u32>().unwrap() > 1024);

    firewalls_that_change_behind_systemds_back_are_opened_again(&lab);
    a_service_that_keeps_dying_is_reported(&lab);
    lab.on_cluster("status", &[]).exits(0);
    lab.assert_second_apply_is_idle(&["m1", "m3", "n2", "n3"], &[]);
}

fn the_hosts_are_what_they_are_said_to_be(lab: &TestLab) {
    for (host, question, answer) in [
        ("lb", "cut -c-2 /etc/debian_version", "12"),
        (
            "n1",
            "grep -c 'myhostname resolve' /etc/nsswitch.conf; grep ^nameserver /etc/resolv.conf",
            "1\nnameserver 127.0.0.53",
        ),
        ("m2", "ufw status | head -1", "Status: active"),
        ("n2", "ufw status", "Status: inactive"),
        (
            "m3",
            "command -v apt-get || firewall-cmd --state; systemctl is-active NetworkManager",
            "running\nactive",
        ),
        ("n3", "findmnt -no OPTIONS /var/lib/containerd | grep -o noexec; ip -6 address", "noexec"),
    ] {
        assert_eq!(lab.exec(host, question).ok(), answer, "on {host}");
    }
    assert_eq!(lab.run("ssh n3 'umask; sudo sh -c umask'").ok(), "0077\n0077");
}

fn firewalls_that_change_behind_systemds_back_are_opened_again(lab: &TestLab) {
    lab.exec("n2", "systemctl kill --signal=STOP upshift-firewall; ufw allow 22/tcp; ufw --force enable")
        .ok();
    assert!(lab.kubelet_answers("n2"), "enabling ufw leaves no gap to repair");
    lab.exec("n2", "systemctl kill --signal=CONT upshift-firewall; iptables -D INPUT -j UPSHIFT-INPUT").ok();
    let closed = "add table inet site; add chain inet site in { type filter hook input priority 0; policy drop; }
        add rule inet site in ct state established accept; add rule inet site in tcp dport 22 accept; add rule inet site in iif lo accept";
    lab.exec("n3", &format!("nft 'delete table inet upshift; {closed}'")).ok();
    eventually("the ports are open again", || lab.kubelet_answers("n2") && lab.kubelet_answers("n3"));
    lab.exec("n3", "nft list table inet upshift").ok();

    // Long enough for the service to look twice.
    let ban = format!("INPUT -s {} -p tcp --dport 10250 -j DROP", lab.address("m1"));
    lab.exec("n2", &format!("iptables -I {ban}; sleep 11")).ok();
    assert!(!lab.kubelet_answers("n2"), "the site's own ban stays in force");
    lab.exec("n2", &format!("iptables -D {ban}")).ok();
}

fn a_service_that_keeps_dying_is_reported(lab: &TestLab) {
    let settings = "/run/systemd/system/upshift-network.service.d";
    let restart = "systemctl daemon-reload; systemctl restart upshift-network";
    let dies = "[Service]\nExecStart=\nExecStart=/bin/false\nRestartSec=60";
    lab.exec("n1", &format!("mkdir {settings}; echo '{dies}' >{settings}/dies.conf; {restart}")).ok();
    assert!(lab.on_cluster("check", &["--limit", "n1"]).exits(0).finding_ids().contains(&"service-failing"));
    lab.exec("n1", &format!("rm -r {settings}; {restart}")).ok();
}

#[test]
#[ignore = "slow: scripts/test slow"]
fn a_host_of_another_architecture_gets_its_own_agent() {
    let (emulator, own) = ("/usr/bin/qemu-aarch64-static", std::env::consts::ARCH);
    if option_env!("UPSHIFT_OTHER_AGENT").is_none()
        || own != "x86_64"
        || !std::path::Path::new(emulator).exists()
    {
        return eprintln!(
            "skipped: this needs amd64, qemu-user-static, and a build with UPSHIFT_OTHER_AGENT"
        );
    }
    let lab = TestLab::from_text(
        "[lb]\nlb\n[masters]\nm1\n[nodes]\nm1\n[all:vars]\nopenshift_master_cluster_hostname=api.lab.test\n",
    );
    lab.run(&format!("ssh lb 'cat >/emulator' <{emulator}")).ok();
    // From Linux 6.7 a user namespace has binary formats of its own. Earlier, this mount is refused.
    let as_arm64 = r#"chmod 755 /emulator; mkdir /run/formats; mount -t binfmt_misc none /run/formats
        printf %s ':arm64:M:18:\xb7\x00::/emulator:F' >/run/formats/register
        mv /usr/bin/uname /usr/bin/uname.real
        printf '#!/bin/sh\nuname.real "$@" | sed s/x86_64/aarch64/\n' >/usr/bin/uname; chmod 755 /usr/bin/uname"#;
    lab.exec("lb", as_arm64).ok();
    lab.apply(&[]).exits(0);
    let machine = |host| lab.exec(host, "od -An -j18 -N1 -tx1 /usr/local/bin/upshift-agent").ok();
    assert_eq!([machine("lb"), machine("m1")], ["b7", "3e"]);
    assert_eq!(lab.exec("lb", "systemctl is-active upshift-firewall").ok(), "active");
    assert_eq!(lab.apply(&[]).exits(0).json["changed"], 0);
}
