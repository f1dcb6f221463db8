//! What the lab promises, with no cluster installed.

use crate::harness::{Ran, TestLab, shared_sample, upshift};
use serde_json::{Value, json};
use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

const TWO_SUBNETS: &str = "\
[masters]
10.0.1.1 openshift_hostname=master.internal openshift_public_ip=192.0.2.7
[nodes]
node.example.com openshift_ip=10.9.0.5
[all:vars]
openshift_master_cluster_hostname=api.example.com
";

#[test]
fn hosts_are_bare_unprivileged_and_each_their_own() {
    let lab = TestLab::not_yet_up().up(&[]);
    let names: Vec<_> =
        lab.report["hosts"].as_array().unwrap().iter().map(|h| h["name"].as_str().unwrap()).collect();
    assert_eq!(names.len(), 6);
    for identity in ["/etc/machine-id", "/sys/class/net/eth0/address", "/etc/ssh/ssh_host_ed25519_key.pub"] {
        let mut values: Vec<_> =
            names.iter().map(|host| lab.exec(host, &format!("cat {identity}")).ok()).collect();
        values.sort();
        values.dedup();
        assert_eq!(values.len(), 6, "{identity}");
    }

    let on_host = |script| lab.exec("master-0.lab.test", script).ok();
    assert_eq!(on_host("hostname; systemctl is-system-running --wait"), "master-0.lab.test\nrunning");
    assert_eq!(on_host("for p in containerd runc kubelet etcd; do command -v $p || true; done"), "");
    assert_eq!(on_host("systemctl is-active haproxy docker-registry || true"), "inactive\ninactive");
    assert_eq!(
        on_host("xargs </proc/self/uid_map; cat /sys/fs/cgroup/cgroup.controllers"),
        "0 1000000 65536"
    );
    assert_eq!(on_host("test -e /etc/upshift-lab-host; findmnt -no OPTIONS /sys | cut -c -2"), "rw");
    assert_ne!(on_host("findmnt -no FSTYPE /var/lib/containerd"), "overlay");
    assert!(lab.exec_with_upshift("lb.lab.test", "upshift --version").ok().starts_with("upshift "));
    assert_eq!(lab.upshift(&["validate", "-i", lab.inventory()]).exits(0).json["ok"], true);
}

#[test]
fn the_network_keeps_the_inventorys_addresses_and_has_no_way_out() {
    let lab = TestLab::from_text(TWO_SUBNETS);
    let mut links: Vec<_> = (lab.run("ip -json link").json.as_array().unwrap().iter())
        .filter(|link| link["flags"].as_array().unwrap().contains(&json!("UP")))
        .map(|link| link["ifname"].as_str().unwrap().to_owned())
        .collect();
    links.sort();
    assert_eq!(links, ["br0", lab.link("10.0.1.1"), lab.link("node.example.com"), "lo"]);
    assert_eq!(lab.run("ip route show default; ip -6 route show default").ok(), "");
    // This asks the routing table, and sends nothing.
    assert!(lab.run("ip route get 198.51.100.1").stderr.contains("unreachable"));

    assert_eq!(lab.exec("10.0.1.1", "hostname").ok(), "ip-10-0-1-1");
    let resolve = "for n in master.internal api.example.com node.example.com; do getent ahostsv4 $n; done";
    let resolve = format!("{resolve} | grep STREAM | cut -d' ' -f1");
    assert_eq!(lab.run(&resolve).ok(), "10.0.1.1\n10.0.1.1\n10.9.0.5");
    assert_eq!(lab.exec("node.example.com", &resolve).ok(), "10.0.1.1\n10.0.1.1\n10.9.0.5");
    assert!(lab.exec("10.0.1.1", "busybox nslookup unknown.example.com").stdout.contains("NXDOMAIN"));
    assert!(
        !lab.exec("10.0.1.1", "busybox nslookup -type=aaaa node.example.com").stdout.contains("NXDOMAIN")
    );

    // The far end sees the sender's own address, so nothing translates it.
    let client = "echo \\$SSH_CONNECTION";
    let jumped = lab.run(&format!("ssh -J node.example.com 192.0.2.7 {client}")).ok();
    assert!(jumped.starts_with("10.9.0.5 ") && jumped.ends_with(" 192.0.2.7 22"), "{jumped}");
    let proxied =
        lab.run(&format!("ssh -o 'ProxyCommand ssh -W %h:%p 10.0.1.1' node.example.com {client}")).ok();
    assert!(proxied.starts_with("10.0.1.1 "), "{proxied}");

    lab.run(&format!("ip link set {} down", lab.link("10.0.1.1"))).ok();
    lab.exec("node.example.com", "busybox ping -c1 -W1 10.0.1.1").exits(1);
}

#[test]
fn every_connection_variable_is_overridden() {
    let lab = TestLab::not_yet_up().named("an \"odd\" {{ 100% }} $name");
    let source = lab.write(
        "hosts",
        "[nodes]\nlocalhost ansible_connection=local\n\
         far ansible_ssh_host=127.0.0.1 ansible_ssh_port=2222 ansible_ssh_user=operator\n\
         [all:vars]\nansible_ssh_pass=leaked\nansible_sudo_pass=leaked\nansible_become_exe=leaked\n\
         ansible_ssh_common_args='-o ProxyCommand=leaked'\nansible_private_key_file=/leaked\n\
         oreg_url=leaked.example.com/${component}:${version}\nhome=/home/{{ ansible_ssh_user }}\n\
         openshift_docker_insecure_registries=10.0.0.0/8\n",
    );
    let lab = lab.up(&["-i", &source, "-e", "ansible_ssh_executable=leaked"]);
    assert_eq!(lab.report["findings"][0]["id"], "lab-mirror-dropped");
    assert!(!fs::read_to_string(lab.inventory()).unwrap().contains("leaked"));
    assert_eq!(fs::metadata(lab.inventory()).unwrap().permissions().mode() & 0o777, 0o600);

    let variables =
        |host| lab.upshift(&["inventory", "-i", lab.inventory(), "--host", host, "--rendered"]).json;
    let (local, far) = (variables("localhost"), variables("far"));
    assert_eq!([&local["ansible_connection"], &local["ansible_host"]], ["ssh", lab.address("localhost")]);
    assert_eq!([&far["ansible_user"], &far["home"]], ["operator", "/home/operator"]);
    assert_eq!([&far["ansible_become"], &far["upshift_lab"], &local["ansible_become"]], [true, true, false]);
    assert_eq!(far["openshift_docker_insecure_registries"], "10.0.0.0/8,registry.lab.test:5000");

    // The inventory's ssh reaches the lab from outside `lab run` too, and checks host keys.
    let ssh =
        |args: &[&str]| Ran::of(Command::new(far["ansible_ssh_executable"].as_str().unwrap()).args(args), "");
    assert_eq!(ssh(&["far", "id -un; sudo -n id -un; hostname"]).ok(), "operator\nroot\nfar");
    assert_eq!(ssh(&["-J", lab.address("localhost"), "root@far", "id -un"]).ok(), "root");
    let settings = ssh(&["-G", "-o", "ControlPath=/leaked", "-o", "ControlMaster=auto", "far"]).ok();
    assert!(!settings.contains("leaked") && settings.contains("identityagent none"), "{settings}");
    fs::write(lab.dir().join("known_hosts"), "").unwrap();
    assert!(ssh(&["far", "true"]).exits(255).stderr.contains("Host key verification failed"));
}

#[test]
fn run_and_exec_pass_on_input_and_exit_codes_but_no_outside_settings() {
    let lab = TestLab::from_text("only\n");
    let script = ["sh", "-c", "cat; exit 7"];
    assert_eq!(Ran::of(lab.lab("run").arg("--").args(script), "text").exits(7).stdout, "text");
    assert_eq!(Ran::of(lab.lab("exec").args(["only", "--"]).args(script), "text").exits(7).stdout, "text");

    assert_eq!(lab.run("umask 077; upshift lab exec --dir $UPSHIFT_LAB only -- sh -c umask").ok(), "0022");

    let outside = ["https_proxy", "ALL_PROXY", "AWS_PROFILE", "OS_CLOUD", "SSH_AUTH_SOCK", "KUBECONFIG"];
    let environment = Ran::of(lab.command("env").envs(outside.map(|name| (name, "leaked"))), "").ok();
    assert!(!environment.contains("leaked"));
    let dir = lab.dir().display();
    assert_eq!(lab.run("echo $UPSHIFT_LAB $KUBECONFIG").ok(), format!("{dir} {dir}/kubeconfig"));
    lab.write("here", "the caller's directory");
    assert_eq!(lab.run("cat here").ok(), "the caller's directory");
    assert!(lab.kubectl(&["version", "--client"]).ok().contains("v1.34"));

    let unknown = Ran::of(lab.lab("exec").args(["--json", "other", "--", "true"]), "").exits(2);
    assert_eq!(unknown.finding_ids(), ["lab-unknown-host"]);
    let from_inside = lab.upshift(&["lab", "down", "--dir", &dir.to_string()]).exits(3);
    assert_eq!(from_inside.finding_ids(), ["lab-down-from-inside"]);
}

#[test]
fn the_apt_repository_restores_a_purged_package() {
    let lab = TestLab::from_text("lb\n");
    lab.exec("lb", "apt-get purge -y --autoremove haproxy; ! command -v haproxy").ok();
    lab.exec("lb", "apt-get update; apt-get install -y haproxy; systemctl is-active haproxy").ok();
    lab.exec("lb", "apt-get install -y --download-only firewalld chrony").ok();
}

#[test]
fn two_labs_with_the_same_addresses_share_nothing() {
    let (first, second) = (TestLab::from_text(TWO_SUBNETS), TestLab::from_text(TWO_SUBNETS));
    first.run("ssh 10.0.1.1 touch /root/first").ok();
    second.run("ssh 10.0.1.1 test ! -e /root/first").ok();

    let images = "http://registry.lab.test:5000/v2/cluster/pause";
    let tag =
        first.run(&format!("curl -fsS {images}/tags/list")).json["tags"][0].as_str().unwrap().to_owned();
    let accept = "Accept: application/vnd.oci.image.manifest.v1+json, application/vnd.docker.distribution.manifest.v2+json";
    let fetch = format!("curl -fsS -H '{accept}' {images}/manifests/{tag}");
    first
        .run(&format!("curl -fsS -X DELETE {images}/manifests/sha256:$({fetch} | sha256sum | cut -c -64)"))
        .ok();
    assert!(first.exec("10.0.1.1", &fetch).stderr.contains("404"));
    second.exec("10.0.1.1", &fetch).ok();

    drop(first);
    assert_eq!(second.run("ssh node.example.com hostname").ok(), "node.example.com");
}

#[test]
fn a_host_can_be_frozen_and_can_lose_power() {
    let lab = TestLab::from_text("only\n");
    let answers = || lab.run("ssh -o ConnectTimeout=1 only true").code == 0;
    let refusal = || Ran::of(lab.lab("exec").args(["--json", "only", "--", "true"]), "").exits(3);
    lab.freeze("only");
    assert!(!answers());
    assert_eq!(refusal().finding_ids(), ["lab-host-not-running"]);
    lab.thaw("only");

    let marks = "/etc/mark /var/lib/etcd/mark";
    lab.run(&format!("ssh only 'touch {marks} /run/mark; ip link add mark type bridge'")).ok();
    lab.exec("only", "logger before the cut; journalctl --flush; journalctl --sync").ok();
    lab.stop("only");
    assert!(!answers());
    assert_eq!(refusal().finding_ids(), ["lab-host-not-running"]);
    lab.start("only");
    lab.run(&format!("ssh only 'ls {marks} && test ! -e /run/mark && test ! -e /sys/class/net/mark'")).ok();
    lab.exec("only", "journalctl | grep 'before the cut'").ok();
}

/// The state directory, cgroup and processes of the lab in `dir`, as far as they exist.
fn traces(dir: &Path) -> Vec<PathBuf> {
    let digest = Ran::of(&mut Command::new("sha256sum"), dir.to_str().unwrap()).ok();
    let name = format!("upshift-lab-{}", &digest[..16]);
    let mut traces = vec![Path::new("/var/lib/upshift-lab").join(&digest[..16])];
    traces.extend(["/sys/fs/cgroup", "/sys/fs/cgroup/unified"].map(|root| Path::new(root).join(&name)));
    traces.retain(|path| path.exists());
    let is_member = |process: &PathBuf| {
        let read = |file| fs::read_to_string(process.join(file)).unwrap_or_default();
        // A process that has exited has no command line.
        read("cgroup").contains(&name) && !read("cmdline").is_empty()
    };
    traces.extend(fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path()).filter(is_member));
    traces
}

#[test]
fn down_removes_all_that_the_lab_made_and_nothing_else() {
    let lab = TestLab::not_yet_up();
    let source = lab.write("hosts", "only\n");
    let mine = lab.dir().join("inventory");
    fs::create_dir(lab.dir()).unwrap();
    fs::write(&mine, "mine").unwrap();
    let refusal = |lab: &TestLab| Ran::of(lab.lab("up").args(["--json", "-i", &source]), "").exits(3);
    assert_eq!(refusal(&lab).finding_ids(), ["lab-dir-in-use"]);
    assert_eq!(lab.down().exits(0).json["changed"], 0);
    fs::rename(mine, lab.dir().join("notes")).unwrap();

    let lab = lab.up(&["-i", &source]);
    assert_eq!(refusal(&lab).finding_ids(), ["lab-dir-in-use"]);
    lab.run("setsid -f sleep 600 >/dev/null 2>&1").ok();
    lab.exec("only", "setsid -f sleep 600 >/dev/null 2>&1").ok();
    lab.freeze("only");
    assert!(traces(lab.dir()).len() > 8);

    assert_eq!(lab.down().exits(0).json["changed"], 1);
    assert_eq!(traces(lab.dir()), [] as [PathBuf; 0]);
    let left: Vec<_> = fs::read_dir(lab.dir()).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert_eq!(left, ["notes"]);
    assert!(lab.run("true").exits(2).stderr.contains("lab-missing"));
}

#[test]
fn a_hint_keeps_a_directory_with_spaces_one_word() {
    let lab = TestLab::not_yet_up().named("my lab");
    let said = lab.run("true").exits(2).stderr;
    assert!(said.contains(&format!("upshift lab up --dir '{}'", lab.dir().display())), "{said}");
}

#[test]
fn down_finds_a_lab_whose_directory_was_replaced_and_spares_the_new_files() {
    let lab = TestLab::from_text("only\n");
    fs::remove_dir_all(lab.dir()).unwrap();
    fs::create_dir(lab.dir()).unwrap();
    fs::write(lab.inventory(), "mine").unwrap();
    lab.down().ok();
    assert_eq!(traces(lab.dir()), [] as [PathBuf; 0]);
    assert_eq!(fs::read_to_string(lab.inventory()).unwrap(), "mine");
}

#[test]
fn down_removes_a_lab_that_was_killed_at_any_point() {
    let lab = TestLab::not_yet_up();
    for milliseconds in [0, 5, 15, 30, 60, 100, 200, 400, 800] {
        let mut up = lab.lab("up").stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let mut progress = BufReader::new(up.stderr.take().unwrap()).lines();
        assert!(progress.any(|line| line.unwrap().starts_with("Booting")));
        std::thread::sleep(Duration::from_millis(milliseconds));
        up.kill().unwrap();
        up.wait().unwrap();
        assert!(!traces(lab.dir()).is_empty());
        lab.down().ok();
        assert_eq!(traces(lab.dir()), [] as [PathBuf; 0], "killed after {milliseconds} ms");
        assert!(!lab.dir().exists(), "killed after {milliseconds} ms");
    }
}

#[test]
fn a_machine_that_cannot_hold_a_lab_is_told_what_it_lacks() {
    let lab = TestLab::from_text("only\n");
    // A test host serves as that machine, since things can be taken away from it.
    lab.exec_with_upshift("only", "rm /usr/bin/nsenter; umount --lazy /sys/fs/cgroup").ok();
    let refused = lab.exec("only", "setpriv --reuid=nobody upshift lab up --json --dir /tmp/lab").exits(3);
    assert_eq!(refused.finding_ids(), ["lab-needs-program", "lab-needs-root", "lab-needs-cgroup2"]);
    lab.exec("only", "test ! -e /tmp/lab").ok();
}

#[test]
fn a_bad_request_changes_nothing() {
    let lab = TestLab::not_yet_up();
    let source = lab.write("hosts", "only ansible_user='two words'\n");
    for (args, id) in [
        (["-i", &source], "lab-bad-user"),
        (["--limit", "lb"], "lab-no-limit"),
        (["--bundle", "/"], "bundle-missing"),
    ] {
        assert_eq!(Ran::of(lab.lab("up").arg("--json").args(args), "").exits(2).finding_ids(), [id]);
        assert!(!lab.dir().exists() && traces(lab.dir()).is_empty());
    }
    Ran::of(upshift().args(["lab", "up"]), "").exits(2);
}

#[test]
fn a_public_inventory_boots_unedited() {
    let Some(sample) = shared_sample("ha-lb-311.ini") else { return };
    let lab = TestLab::from_path(&sample);
    assert_eq!(lab.report["hosts"].as_array().map(Vec::len), Some(8));
    assert_eq!(lab.run("ssh openshift-internal.corp.example hostname").ok(), "lb.corp.example");
    assert_eq!(lab.upshift(&["validate", "-i", lab.inventory()]).json["ok"], Value::Bool(true));
}
