//! Faults that are found before anything is changed. Each is planted on a bare lab, named, and taken away again.

use crate::harness::{Ran, TestLab};
use serde_json::{Value, json};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

const MIRROR: &str = "oreg_url=registry.lab.test:5000/cluster/${component}:${version}";

impl Ran {
    /// The first finding has this id, and says each of these things.
    #[track_caller]
    fn names(&self, id: &str, words: &[&str]) -> &Value {
        let cause = self.root_cause(id);
        words.iter().for_each(|word| assert!(cause.to_string().contains(word), "{word} is not in {cause:#}"));
        cause
    }

    /// Without the inventory's own notices, or the speed of a disk that other tests' labs share.
    fn complaints(&self) -> Vec<&str> {
        let expected = ["inventory-name-clash", "etcd-on-masters", "host-without-role", "etcd-disk-slow"];
        self.finding_ids().into_iter().filter(|id| !expected.contains(id)).collect()
    }
}

impl TestLab {
    fn check(&self, variables: &[&str]) -> Ran {
        self.on_cluster("check", &Vec::from_iter(variables.iter().flat_map(|variable| ["-e", variable])))
    }

    #[track_caller]
    fn check_with(&self, host: &str, [plant, undo]: [&str; 2], variables: &[&str]) -> Ran {
        self.exec(host, plant).ok();
        let checked = self.check(variables);
        self.exec(host, undo).ok();
        checked
    }

    /// Runs `command` as a service on the host, until something listens on `port`.
    #[track_caller]
    fn serve(&self, host: &str, port: u16, command: &str) {
        let listens =
            format!("timeout 60 sh -c 'until ss -Htln sport :{port} | grep -q .; do sleep 0.1; done'");
        self.exec(
            host,
            &format!("systemd-run -q --working-directory=/root -u port{port} {command}; {listens}"),
        )
        .ok();
    }
}

fn nft(hook: &str, rule: &str) -> String {
    format!("nft 'add table ip fault; add chain ip fault c {{ type {hook}; }}; add rule ip fault c {rule}'")
}

const NO_RULES: &str = "nft delete table ip fault";

#[test]
fn thirteen_healthy_hosts_pass_also_under_load_and_are_left_as_they_were() {
    let lab = TestLab::from_text(&format!(
        "[lb]\nlb\n[masters]\nm[1:3]\n[etcd]\ne[1:3]\n[nodes]\nm[1:3]\nn[1:6]\n[all:vars]\n{MIRROR}\n"
    ));
    lab.exec("lb", "rm /usr/sbin/haproxy; dpkg --purge haproxy").ok();
    let state = || {
        let script = "ss -Htuln; ss -H0a | grep -v systemd || true; nft list ruleset
            find /etc /opt /root /tmp /usr/local /var -not -path '/var/log/journal/*' -not -path '*/systemd*' | sort";
        ["lb", "m1", "e2", "n6"].map(|host| lab.exec(host, script).ok())
    };
    let (before, began) = (state(), Instant::now());
    assert_eq!(lab.check(&[]).exits(0).complaints(), [""; 0]);
    eprintln!("checked 13 hosts in {:.1?}", began.elapsed());
    assert!(state() == before, "{before:#?} became {:#?}", state());

    let done = AtomicBool::new(false);
    let loaded = std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            scope.spawn(|| while !done.load(Ordering::Relaxed) {});
        }
        let checked = lab.check(&[]);
        done.store(true, Ordering::Relaxed);
        checked
    });
    assert_eq!(loaded.exits(0).complaints(), [""; 0]);
}

#[test]
fn every_fault_of_the_hosts_is_named_in_one_run() {
    let lab = TestLab::from_text(
        "[lb]\nlb\n[masters]\nm1\n[nodes]\nm1\nn[1:5]\n[all:vars]\nopenshift_master_cluster_hostname=api.test\n",
    );
    let id = lab.exec("m1", "cat /etc/machine-id").ok();
    let small_disk = "mount -t tmpfs -o size=10m tmpfs /var/lib/containerd
        fallocate -l 9m /var/lib/containerd/filler";
    let faults = [
        // F10, as it shows on a live host.
        ("m1", "busybox httpd -p 8443", "port-in-use", "8443/tcp is held by busybox"),
        (
            "n1",
            "ip link add old0 type vxlan id 7 dstport 4789; ip link set old0 up",
            "port-in-use",
            "4789/udp is held by the kernel",
        ),
        // F04.
        ("n1", "echo 127.0.1.1 api.test >>/etc/hosts", "api-name-misdirected", "127.0.1.1"),
        // F05.
        ("n2", "echo nameserver 127.0.0.53 >/etc/resolv.conf", "dns-no-upstream", "127.0.0.53"),
        // F06.
        ("n3", "hostname n4", "node-name-duplicate", "node name n4"),
        // F14.
        (
            "n4",
            "ip link add docker0 type bridge; ip address add 10.129.0.1/16 dev docker0",
            "network-range-overlap",
            "docker0",
        ),
        // F18.
        ("n4", small_disk, "disk-full", "imagefs.available<15%"),
        // F24.
        ("n5", &format!("echo {id} >/etc/machine-id"), "machine-id-duplicate", &id),
        // F26.
        ("n5", "mount -t tmpfs -o noexec tmpfs /opt", "mount-noexec", "/opt is mounted noexec"),
        (
            "n5",
            "mkdir -p /etc/cni/net.d; touch /etc/cni/net.d/10-calico.conflist",
            "leftovers-found",
            "10-calico.conflist",
        ),
        ("n3", "ip route delete default", "no-default-route", "172.30.0.0/16"),
        ("lb", "dpkg --purge haproxy; echo >/etc/apt/sources.list", "package-missing", "haproxy"),
    ];
    faults.iter().for_each(|(host, fault, ..)| drop(lab.exec(host, fault).ok()));
    let refused = lab.apply(&[]).exits(3);
    for (host, _, id, named) in faults {
        let is_it = |finding: &Value| {
            let on_host = finding["hosts"].as_array().unwrap().contains(&json!(host));
            finding["id"] == id && on_host && finding["message"].as_str().unwrap().contains(named)
        };
        assert!(
            refused.json["findings"].as_array().unwrap().iter().any(is_it),
            "no {id} on {host}: {refused:?}"
        );
        lab.assert_untouched(host);
    }
    assert_eq!(lab.check(&["openshift_disable_check=*"]).exits(0).complaints(), [""; 0]);

    lab.exec("lb", "echo 'deb [trusted=yes] http://apt.lab.test:81/ ./' >/etc/apt/sources.list").ok();
    assert!(lab.check(&[]).exits(3).finding_ids().contains(&"repository-unreachable"));
}

#[test]
fn faults_of_the_network_are_told_apart() {
    let lab = TestLab::from_text(
        "[jump]\nfront\n[masters]\nm[1:3]\n[nodes]\nm[1:3]\nn1\n[all:vars]\nopenshift_master_cluster_hostname=api.test\n",
    );
    // F11: upshift opens the host's firewall, unless it is told not to.
    lab.exec("m2", "iptables -I INPUT -p tcp --dport 2379:2380 -j REJECT --reject-with icmp-host-prohibited")
        .ok();
    assert_eq!(lab.check(&[]).exits(0).complaints(), ["balancer-absent"]);
    let unmanaged = lab.check(&["os_firewall_enabled=false"]).exits(3);
    unmanaged
        .names("connection-blocked", &["m1 cannot reach m2", "2380/tcp", "rejected", "the firewall on m2"]);
    // That firewall does not hide what stops packets before it.
    let outgoing =
        nft("filter hook output priority 0", &format!("ip daddr {} tcp dport 2380 drop", lab.address("m2")));
    let blocked = lab.check_with("m3", [&outgoing, NO_RULES], &[]).exits(3);
    assert_eq!(
        blocked.names("connection-blocked", &["2380/tcp", "dropped before"])["hosts"],
        json!(["m2", "m3"])
    );
    lab.exec("m2", "iptables -F INPUT").ok();

    let no_vxlan = nft("filter hook prerouting priority 0", "udp dport 4789 drop");
    lab.check_with("n1", [&no_vxlan, NO_RULES], &[])
        .exits(3)
        .names("connection-blocked", &["n1", "4789/udp"]);
    let nat = nft("nat hook postrouting priority 100", "tcp dport 2380 snat to 10.77.3.9");
    let nat = [
        &format!("ip address add 10.77.3.9/32 dev eth0; {nat}"),
        "nft flush ruleset; ip address delete 10.77.3.9/32 dev eth0",
    ];
    lab.check_with("m1", nat, &[]).exits(3).names("address-translated", &["seen as 10.77.3.9"]);

    // F12. The operator's own path knows the narrow link's size, or SSH might stall on it.
    lab.run(&format!("ip route change $(ip route show {}) mtu 1300", lab.address("m3"))).ok();
    lab.run(&format!("ip link set {} mtu 1300", lab.link("m3"))).ok();
    lab.check(&[]).exits(3).names("path-mtu", &["m3", "1500 and 1500", "1300 bytes"]);
    lab.run(&format!("ip link set {} mtu 1500", lab.link("m3"))).ok();

    // F13: the default route's address is passed over for the one that the host is known by.
    let second_network = "ip link add nat0 type bridge; ip address add 198.51.100.15/24 dev nat0; ip link set nat0 up; ip route replace default dev nat0";
    lab.exec("m2", second_network).ok();
    assert!(lab.check(&[]).exits(0).finding_ids().contains(&"address-ambiguous"));
    let misnamed = ["echo 198.51.100.15 m2 >>/etc/hosts", "sed -i /198.51.100.15/d /etc/hosts"];
    let fix = format!("openshift_ip={}", lab.address("m2"));
    lab.check_with("m2", misnamed, &[]).exits(3).names("address-unreachable", &["198.51.100.15", &fix]);

    // The operator's own balancer: silent, then passing TCP on, then in front of an old cluster.
    let front = format!("openshift_master_cluster_hostname={}", lab.address("front"));
    let unverified = lab.check(&[&front]).exits(0);
    assert!(
        unverified.finding_ids().contains(&"balancer-unverified")
            && unverified.stdout.contains("GET /readyz")
    );
    lab.exec(
        "front",
        &format!(
            "printf 'listen api\\n mode tcp\\n bind :8443\\n server m1 {}:8443\\n' >/root/api.cfg",
            lab.address("m1")
        ),
    )
    .ok();
    lab.serve("front", 8443, "haproxy -f api.cfg");
    assert!(!lab.check(&[&front]).exits(0).finding_ids().contains(&"balancer-unverified"));
    lab.exec("front", &format!("systemctl stop port8443; cd /root; {NEW_KEY} -subj /CN=openshift-signer -keyout old.key -out old.crt")).ok();
    lab.serve("front", 8443, "openssl s_server -www -accept 8443 -key old.key -cert old.crt");
    lab.check(&[&front]).exits(3).names("api-name-taken", &["openshift-signer"]);
}

const NEW_KEY: &str = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";

/// Red Hat bug 1596772, and the other ways in which a pull fails.
#[test]
fn images_are_looked_up_as_containerd_will_pull_them() {
    let lab = TestLab::from_text(&format!(
        "[jump]\nmirror.test\n[lb]\nlb\n[masters]\nm[1:3]\n[nodes]\nm[1:3]\nn1\n[all:vars]\n{MIRROR}\n"
    ));
    lab.check(&["openshift_docker_insecure_registries="])
        .exits(3)
        .names("registry-plain-http", &["registry.lab.test:5000"]);

    // F02: the same images behind TLS and a login, and a proxy that admits only its own user.
    let settings = r#"
        userlist people
            user puller insecure-password pull-secret
        defaults
            mode http
            default-server init-addr libc
        listen mirror
            bind :5443 ssl crt signed.pem
            bind :5444 ssl crt own.pem
            http-request auth if { dst_port 5443 } !{ http_auth(people) }
            server registry registry.lab.test:5000
        listen proxy
            bind :3128
            http-request deny unless { hdr(proxy-authorization) -m end dTpw }
            server registry registry.lab.test:5000"#;
    let server = "-subj /CN=mirror.test -addext subjectAltName=DNS:mirror.test";
    let certificates = format!(
        "cd /root; cat >mirror.cfg <<'END'\n{settings}\nEND
        {NEW_KEY} -subj /CN=SiteCA -keyout ca.key -out ca.crt
        {NEW_KEY} {server} -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:false -keyout signed.pem.key -out signed.pem
        {NEW_KEY} {server} -keyout own.pem.key -out own.pem"
    );
    lab.exec("mirror.test", &certificates).ok();
    lab.serve("mirror.test", 5443, "haproxy -f mirror.cfg");
    let trust = |file: &str| {
        format!(
            "upshift_site_ca_files={}",
            lab.write(file, &lab.exec("mirror.test", &format!("cat /root/{file}")).stdout)
        )
    };
    let at = |port: u16| format!("oreg_url=mirror.test:{port}/cluster/${{component}}:${{version}}");
    let for_another_port = "openshift_docker_insecure_registries=mirror.test";
    let untrusted = lab.check(&[&at(5443), for_another_port]).exits(3);
    untrusted
        .names("registry-untrusted", &["mirror.test:5443/cluster/pause", "SiteCA", "upshift_site_ca_files"]);
    let login = |password: &str| {
        lab.check(&[
            &at(5443),
            &trust("ca.crt"),
            "oreg_auth_user=puller",
            &format!("oreg_auth_password={password}"),
        ])
    };
    let denied = login("wrong-secret").exits(3);
    assert!(
        !format!("{denied:?}").contains("wrong-secret")
            && denied.names("image-denied", &[])["hosts"][3] == "n1"
    );
    assert_eq!(login("pull-secret").exits(0).complaints(), [""; 0]);
    lab.check(&[&at(5444)]).exits(3).root_cause("registry-untrusted");
    assert_eq!(lab.check(&[&at(5444), &trust("own.pem")]).exits(0).complaints(), [""; 0]);

    let denying = "openshift_http_proxy=http://mirror.test:3128";
    lab.check(&[denying]).exits(3).names("registry-unreachable", &["HTTP 403", "proxy mirror.test:3128"]);
    lab.check(&[denying, "openshift_no_proxy=.lab.test"]).exits(0);
    let proxied =
        ["openshift_http_proxy=http://u:p@mirror.test:3128", "openshift_https_proxy=http://mirror.test:3128"];
    assert_eq!(lab.check(&proxied).exits(0).complaints(), [""; 0]);

    let tag = lab.image_tag("etcd");
    let manifest = format!("url=http://registry.lab.test:5000/v2/cluster/etcd
        manifest() {{ curl -sf -H 'Accept: application/vnd.oci.image.manifest.v1+json' \"$@\" $url/manifests/{tag} | grep -io 'sha256:[0-9a-f]*' | tail -1; }}");
    lab.run(&format!("{manifest}; curl -sf -X DELETE $url/blobs/$(manifest)")).ok();
    lab.check(&[]).exits(3).names("image-missing", &["every layer", "cluster/etcd"]);
    lab.run(&format!("{manifest}; curl -sf -X DELETE $url/manifests/$(manifest -I)")).ok();
    let began = Instant::now();
    let refused = lab.apply(&[]).exits(3);
    eprintln!("refused in {:.1?}", began.elapsed());
    let cause = refused.names("image-missing", &[&format!("registry.lab.test:5000/cluster/etcd:{tag}")]);
    assert_eq!(cause["hosts"], json!(["m1", "m2", "m3"]));
    ["lb", "m1", "n1"].iter().for_each(|host| lab.assert_untouched(host));
    lab.check(&["openshift_disable_check=docker_image_availability"]).exits(0);
}

#[test]
fn faults_of_access_are_told_apart() {
    let lab = TestLab::from_text(
        "[masters]\nm1\n[nodes]\nm1\nn[1:4]\n[all:vars]\nansible_user=ops\nansible_become=true\n",
    );
    // F27: sshd offers key types that the client prefers to the one on record.
    let more_keys = "ssh-keygen -qN '' -t ecdsa -f /etc/ssh/ecdsa; echo HostKey /etc/ssh/ecdsa >/etc/ssh/sshd_config.d/a.conf; systemctl restart ssh";
    lab.exec("m1", more_keys).ok();
    lab.check(&[r#"{"ansible_ssh_common_args": "-o HostKeyAlgorithms=+ecdsa-sha2-nistp256"}"#]).exits(0);

    let new_key = "cd /etc/ssh; rm ssh_host_ed25519_key*; ssh-keygen -qN '' -t ed25519 -f ssh_host_ed25519_key; systemctl restart ssh";
    let faults = [
        // F25.
        ("n1", "echo Defaults requiretty >/etc/sudoers.d/tty", "sudo-requires-tty"),
        ("n2", "sed -i s/NOPASSWD:// /etc/sudoers.d/lab", "sudo-password-needed"),
        ("n3", new_key, "ssh-host-key-changed"),
        ("n4", "mount -t tmpfs -o noexec,mode=755 tmpfs /usr/local/bin", "mount-noexec"),
    ];
    faults.iter().for_each(|(host, fault, _)| drop(lab.exec(host, fault).ok()));
    let refused = lab.check(&[]).exits(3);
    for (host, _, id) in faults {
        let mut findings = refused.json["findings"].as_array().unwrap().iter();
        assert!(
            findings.any(|finding| finding["id"] == id && finding["hosts"] == json!([host])),
            "{id}: {refused:?}"
        );
    }
}

#[test]
fn a_strict_bastion_and_a_low_file_limit_turn_no_host_away() {
    let lab = TestLab::from_text("[jump]\nbastion\n[masters]\nm1\n[nodes]\nm1\nn[1:11]\n");
    lab.exec("bastion", "sed -i '1i MaxStartups 2' /etc/ssh/sshd_config; systemctl restart ssh").ok();
    let jump = format!("ansible_ssh_common_args=-oProxyJump=root@{}", lab.address("bastion"));
    lab.run(&format!("ulimit -Sn 24; upshift check -i '{}' -e {jump}", lab.inventory())).ok();
    let journal = lab.exec("bastion", "journalctl -u ssh").ok();
    assert!(journal.to_lowercase().contains("maxstartups"), "{journal}");
}
