//! Installs on hosts as sites really have them: guarded, customised, and full of old traps.

use crate::harness::TestLab;
use crate::installed::{ALL_IN_ONE, eventually};

const SITE_FIREWALL: &str = "flush ruleset
table inet site {
    chain in { type filter hook input priority 0; policy drop
        ct state established,related accept; iif lo accept; meta l4proto icmp accept
        ip saddr BASTION tcp dport 22 accept
        tcp dport 7777 accept comment \"the site's own\"
    }
    chain through { type filter hook forward priority 0; policy drop; }
}";

#[test]
fn through_a_bastion_and_sudo_with_the_sites_own_cas_firewalls_and_proxy() {
    let lab = TestLab::from_text(
        "[jump]\nbastion\n[masters]\nm1\n[nodes]\nm1\nn1 openshift_node_group_name=big\nn2\n[all:vars]\nansible_user=ops\n\
        openshift_node_bootstrap=false\nopenshift_master_cluster_public_hostname=api.example.test\n\
        openshift_node_groups=[{'name': 'big', 'labels': ['node-role.kubernetes.io/compute=true', 'zone=a'], \
            'edits': [{'key': 'kubeletArguments.max-pods', 'value': ['42']}]}]\n",
    );
    let rules = SITE_FIREWALL.replace("BASTION", lab.address("bastion"));
    for host in ["m1", "n1", "n2"] {
        let password = "echo 'ops:sudo-$ecret' | chpasswd; rm -f /etc/sudoers.d/*; echo 'ops ALL=(ALL) ALL' >/etc/sudoers.d/ops";
        lab.exec(host, password).ok();
    }
    lab.exec(
        "m1",
        &format!("cat >/etc/nftables.conf <<'END'\n{rules}\nEND\nsystemctl enable --now nftables"),
    )
    .ok();
    // F11.
    lab.exec("n1", "iptables -P FORWARD DROP; iptables -A INPUT -p tcp --dport 10250 -j REJECT; iptables -A INPUT -p udp --dport 4789 -j DROP").ok();
    lab.run(
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /DC=test/DC=example/CN=Site -keyout ca.key -out ca.crt
        openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=Public -keyout public-ca.key -out public-ca.crt
        openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=api.example.test -CA public-ca.crt -CAkey public-ca.key \
            -addext subjectAltName=DNS:api.example.test -addext basicConstraints=CA:false -keyout named.key -out named.crt",
    )
    .ok();
    let settings = format!(
        "ansible_ssh_common_args: -o ProxyJump=root@{}
ansible_become_password: sudo-$ecret
openshift_master_ca_certificate: {{certfile: ca.crt, keyfile: ca.key}}
openshift_master_named_certificates: [{{certfile: named.crt, keyfile: named.key, cafile: public-ca.crt}}]
upshift_site_ca_files: [public-ca.crt]
openshift_master_audit_config: {{enabled: true, auditFilePath: /var/log/origin/audit.log}}
openshift_https_proxy: http://user:proxy-%24ecret@bastion:3128
openshift_additional_registry_credentials: [{{host: quay.example.test, user: u, password: 'pull-$ecret\"'}}]
os_firewall_use_firewalld: \"{{{{ inventory_hostname == 'n2' }}}}\"
",
        lab.address("bastion")
    );
    // Something listens there, and denies everything.
    lab.exec("bastion", "busybox httpd -p 3128").ok();
    let flags = ["-e", &format!("@{}", lab.write("site.yml", &settings))];
    lab.on_cluster("check", &["-T", "1"]).exits(3).root_cause("ssh-unreachable");

    let applied = lab.apply(&flags).exits(0);
    assert_eq!(lab.ready_nodes(), ["m1", "n1", "n2"]);
    let bundle = [&flags[..], &["--support-bundle", "support.json"]].concat();
    let diagnosed = lab.on_cluster("diagnose", &bundle).exits(0);
    let told = format!("{applied:?}{diagnosed:?}{}", lab.run("cat apply.log support.json").ok());
    assert!(!["$ecret", "%24ecret", "PRIVATE KEY"].iter().any(|secret| told.contains(secret)));
    assert_eq!(
        lab.exec("m1", "cat /proc/[0-9]*/cmdline 2>/dev/null | grep -ac '[$4]ecre[t]' || true").ok(),
        "0"
    );

    let node = lab.get("node n1");
    assert_eq!([&node["metadata"]["labels"]["zone"], &node["status"]["capacity"]["pods"]], ["a", "42"]);
    lab.run(&format!("curl -f --cacert ca.crt https://{}:8443/readyz; curl -f --cacert public-ca.crt https://api.example.test:8443/readyz", lab.address("m1"))).ok();
    assert!(lab.exec("m1", "cat /var/log/origin/audit*.log").ok().contains(r#""username":"lab-admin""#));
    let trusted = lab.run("sed -n 2p public-ca.crt").ok();
    lab.exec("n1", &format!("grep -qF '{trusted}' /etc/ssl/certs/ca-certificates.crt")).ok();
    // F08.
    let exceptions =
        lab.exec("n1", "tr '\\0' '\\n' </proc/$(pidof containerd)/environ | grep ^NO_PROXY=").ok();
    for needed in
        [lab.address("m1"), "10.77.0.0/22", "10.128.0.0/14", "172.30.0.0/16", ".svc", ".cluster.local"]
    {
        assert!(exceptions.split(['=', ',']).any(|entry| entry == needed), "{needed} is not in {exceptions}");
    }
    assert!(lab.exec("n1", "iptables -S").ok().contains("--dport 10250 -j REJECT"));
    assert!(
        lab.exec("n2", "firewall-cmd --permanent --list-rich-rules")
            .ok()
            .contains(r#"port="4789" protocol="udp""#)
    );

    // The site's reload flushes every rule, and upshift's come back beside its own.
    lab.exec("m1", "systemctl reload nftables").ok();
    eventually("the rules are back", || {
        lab.exec("m1", "nft list table inet site | grep -q 'dport 8443 accept'").code == 0
    });
    assert!(lab.exec("m1", "nft list ruleset").ok().contains("the site's own"));
    lab.assert_second_apply_is_idle(&["m1", "n1", "n2"], &flags);
    lab.assert_untouched("bastion");

    // Rules that were there before are the site's, and not upshift's to remove.
    let own = || lab.exec("n2", "cat /var/lib/upshift/firewalld.json").ok();
    assert!(own().contains("rich-rule=") && own().contains("source=10.128."));
    lab.exec("n2", "rm /var/lib/upshift/firewalld.json; upshift-agent firewall").ok();
    assert!(!own().contains('='), "{}", own());
}

#[test]
fn old_traps_on_the_hosts_are_put_right_and_images_come_from_the_mirror_alone() {
    let lab = TestLab::from_text(
        "[masters]\nm1.example.test openshift_kubelet_name_override=renamed.example.test\n\
        [nodes]\nm1.example.test\nn1.example.test openshift_node_bootstrap=false\nn2.example.test openshift_hostname=named.example.test\n\
        [all:vars]\noreg_url=registry.lab.test:5000/cluster/${component}:${version}\n",
    );
    let traps = r#"
        # F01, F03, F16
        mkdir -p /etc/containerd
        printf '%s\n' 'disabled_plugins = ["cri"]' 'sandbox_image = "registry.invalid/pause:3"' 'SystemdCgroup = true' >/etc/containerd/config.toml
        # F04, F07
        echo "127.0.1.1 $(hostname)" >>/etc/hosts; hostname "$(hostname -s)"; hostname >/etc/hostname
        # F05
        mkdir -p /run/systemd/resolve; cp /etc/resolv.conf /run/systemd/resolve; echo 'nameserver 127.0.0.53' >/etc/resolv.conf
        dnsmasq --listen-address=127.0.0.53 --bind-interfaces --resolv-file=/run/systemd/resolve/resolv.conf
        # F08
        echo HTTPS_PROXY=http://127.0.0.1:9 >>/etc/environment
        # F15
        printf 'Filename Type Size Used Priority\n/swapfile file 1024 0 -2\n' >/root/swaps; mount --bind /root/swaps /proc/swaps
        # F17
        sysctl -qw net.bridge.bridge-nf-call-iptables=0; echo net.ipv4.ip_forward=0 >/etc/sysctl.d/99-hardening.conf
        # F26
        mount -t tmpfs -o noexec tmpfs /tmp; usermod -s /usr/bin/tcsh root"#;
    for host in ["m1.example.test", "n1.example.test"] {
        lab.exec(host, traps).ok();
    }
    lab.apply(&[]).exits(0);
    assert_eq!(lab.ready_nodes(), ["n1", "named.example.test", "renamed.example.test"]);
    let images = lab.exec("m1.example.test", "ctr -n k8s.io images list -q | grep -v ^sha256:").ok();
    assert!(
        images.contains("/pause:")
            && images.lines().all(|image| image.starts_with("registry.lab.test:5000/cluster/")),
        "{images}"
    );
    assert!(
        lab.exec("n1.example.test", "cat /var/lib/upshift/originals/etc/containerd/config.toml")
            .ok()
            .contains("disabled_plugins")
    );
    lab.assert_second_apply_is_idle(&["m1.example.test", "n1.example.test"], &[]);

    lab.stop("n1.example.test");
    lab.start("n1.example.test");
    let forwards = || {
        lab.exec("n1.example.test", "sysctl -n net.ipv4.ip_forward net.bridge.bridge-nf-call-iptables").ok()
            == "1\n1"
    };
    eventually("the settings survive a reboot", forwards);
}

#[test]
fn a_host_installs_itself_and_a_login_may_have_a_password() {
    let lab = TestLab::from_text(&format!("{ALL_IN_ONE}[all:vars]\nansible_user=ops\n"));
    lab.exec("m1", "echo ops:log-in | chpasswd; sed -i '1i PasswordAuthentication yes' /etc/ssh/sshd_config; systemctl reload ssh").ok();
    let with_password = |password: &str| {
        let settings = serde_json::json!({"ansible_password": password, "ansible_ssh_common_args": "-o PreferredAuthentications=password -o PasswordAuthentication=yes -o BatchMode=no"});
        lab.on_cluster("check", &["-e", &settings.to_string()])
    };
    with_password("log-in").exits(0);
    with_password("wrong").exits(3).root_cause("ssh-auth-failed");

    // From the lab's network, "local" is the operator's own machine.
    lab.apply(&["-e", "ansible_connection=local"]).exits(3).root_cause("lab-escape");
    let bundle = lab.on_cluster("inventory", &["--host", "m1"]).json["upshift_bundle"].clone();
    lab.run(&format!(
        "tar -cC {bundle} . | ssh root@m1 'mkdir /opt/bundle; tar -xC /opt/bundle; chmod -R a+rX /opt/bundle'"
    ))
    .ok();
    let local = "cd ~ops; printf '[masters]\\nm1 ansible_connection=local\\n' >hosts
        runuser -u ops -- upshift apply -yb -i hosts -e upshift_lab=true --bundle /opt/bundle >&2; kubectl get nodes";
    assert!(lab.exec_with_upshift("m1", local).ok().contains("m1     Ready"));
}
