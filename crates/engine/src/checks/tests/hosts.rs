use super::*;
use crate::checks::{clocks, disks};
use crate::fixture::{GB, listener, release, running};
use serde_json::json;
use upshift_protocol::{BootSetting, Disk, Facts, Interface, Route, UnitState};

fn own_disk<'f>(facts: &'f mut Facts, path: &str) -> &'f mut Disk {
    let disk = facts.disks.get_mut(path).unwrap();
    disk.mount_point = path.to_owned();
    disk
}

fn link(name: &str, address: &str) -> Interface {
    Interface {
        name: name.into(),
        mtu: 1500,
        addresses: vec![address.parse().unwrap()],
        ..Interface::default()
    }
}

fn route(destination: &str) -> Route {
    Route { destination: destination.parse().unwrap(), interface: "tun0".into() }
}

fn holds(facts: &mut Facts, directory: &str, name: &str) {
    facts.paths.insert(directory.to_owned(), vec![name.to_owned()]);
}

type Case = (&'static str, &'static str, fn(&mut Facts));

/// The finding, what it must name, and the fault. Each is planted on the host that the finding names first.
#[rustfmt::skip]
const FAULTS: &[Case] = &[
    ("Error systemd-missing n1", "Debian", |f| f.system.systemd = false),
    ("Warning os-untested n1", "Debian", |f| _ = f.system.os.insert("VERSION_ID".into(), "11".into())),
    ("Error kernel-old n1", "4.18.0", |f| f.system.kernel = "4.18.0-553.el8_10.x86_64".into()),
    // F17.
    ("Error kernel-module-missing n1", "br_netfilter", |f| f.system.missing_modules.push("br_netfilter".into())),
    ("Warning cgroups-v1 n1", "unified", |f| f.system.cgroup_controllers = None),
    ("Error fapolicyd-denies n1", "/opt/cni/bin/", |f| {
        f.units.insert("fapolicyd".into(), crate::fixture::running());
        f.system.fapolicyd_allows = ["/usr/local/", "/var/", "/run/"].map(Into::into).into();
    }),
    ("Error selinux-policy-unfit n1", "Debian's policy", |f| f.system.selinux = Some("enforcing".into())),
    ("Warning apparmor-stacking n1", "signals", |f| (f.system.apparmor_stacks, f.system.kernel) = (true, "6.17.0-5".into())),
    ("Warning fips-unvalidated n1", "FIPS", |f| f.system.fips = true),
    ("Error cgroups-unusable n1", ": memory", |f| f.system.cgroup_controllers.as_mut().unwrap().retain(|name| name != "memory")),
    ("Error bundle-architecture n1", "aarch64", |f| f.system.arch = "aarch64".into()),
    ("Error memory-low m1", "953 MiB", |f| f.system.memory_bytes = GB),
    ("Warning memory-low n1", "953 MiB", |f| f.system.memory_bytes = GB),
    ("Warning cpus-few m1", "one processor", |f| f.system.cpus = 1),
    // F15.
    ("Info swap-enabled n1", "/swapfile", |f| f.system.swaps.push("/swapfile".into())),
    ("Warning sysctl-overridden n1", "zz.conf", |f| {
        let setting = BootSetting { file: "/etc/sysctl.d/zz.conf".into(), value: "0".into() };
        f.system.boot_sysctls.insert("net.ipv4.ip_forward".into(), setting);
    }),
    ("Error unit-masked lb", "unmask haproxy", |f| _ = f.units.insert("haproxy".into(), UnitState { masked: true, ..UnitState::default() })),
    // F18: under the threshold now, and over it once the images are unpacked.
    ("Error disk-pressure m1", "imagefs.available<15%", |f| own_disk(f, disks::IMAGES).free_bytes = 15 * GB + GB / 10),
    ("Error disk-full n1", "needs 100 MB", |f| own_disk(f, "/usr/local/bin").free_bytes = GB / 20),
    ("Error disk-full n1", "inodes", |f| own_disk(f, disks::IMAGES).free_inodes = Some(100)),
    ("Error etcd-disk-full m1", "90%", |f| own_disk(f, disks::ETCD).free_bytes = 5 * GB),
    ("Warning disk-low n1", "8.0 GB free", |f| { let disk = own_disk(f, disks::IMAGES); (disk.total_bytes, disk.free_bytes) = (9 * GB, 8 * GB) }),
    ("Error filesystem-read-only m1", "/var/lib/etcd", |f| own_disk(f, disks::ETCD).options = vec!["ro".into()]),
    ("Error mount-noexec n1", "/opt/cni/bin", |f| own_disk(f, "/opt/cni/bin").options.push("noexec".into())),
    ("Error storage-driver-unusable n1", "nfs4", |f| own_disk(f, disks::IMAGES).filesystem = "nfs4".into()),
    ("Error disk-volatile m1", "tmpfs", |f| own_disk(f, disks::ETCD).filesystem = "tmpfs".into()),
    ("Warning disk-volatile m1", "fstab", |f| own_disk(f, disks::ETCD).mounted_by_hand = true),
    ("Error port-in-use m1", "8443/tcp is held by nginx", |f| f.network.listeners.push(listener(8443, "nginx"))),
    ("Error leftovers-found n1", "10-flannel.conflist", |f| holds(f, "/etc/cni/net.d", "10-flannel.conflist")),
    ("Error leftovers-found n1", "10-kubeadm.conf", |f| holds(f, "/usr/lib/systemd/system/kubelet.service.d", "10-kubeadm.conf")),
    ("Error leftovers-found n1", "cni0", |f| f.network.interfaces.push(link("cni0", "10.244.1.1/24"))),
    ("Warning runtime-shared n1", "Docker", |f| _ = f.units.insert("docker".into(), running())),
    ("Error node-name-invalid n1", "node_1", |f| f.system.hostname = "Node_1".into()),
    // F06.
    ("Error node-name-duplicate n1,n2", "n1 (10.0.0.14), n2 (10.0.0.15)", |f| f.system.hostname = "N2".into()),
    ("Error mac-duplicate n1,n2", "00:0f", |f| f.network.interfaces[0].mac = "52:54:00:00:00:0f".into()),
    // F24.
    ("Warning machine-id-duplicate n1,n2", "hypervisor", |f| f.system.product_uuid = Some(crate::sha256("n2")[32..].into())),
    ("Info address-ambiguous n1", "not 192.168.56.4", |f| f.network.interfaces.push(link("eth1", "192.168.56.4/24"))),
    // F14.
    ("Error network-range-overlap n1", "docker0", |f| f.network.interfaces.push(link("docker0", "172.30.4.1/24"))),
    ("Error network-range-overlap n1", "10.129.0.0/16 through tun0", |f| f.network.routes.push(route("10.129.0.0/16"))),
    ("Warning network-range-overlap n1", "10.0.0.0/8", |f| f.network.routes.push(route("10.0.0.0/8"))),
    ("Error network-range-overlap n1", "name server", |f| f.network.resolvers[0].servers = vec![[172, 30, 0, 2].into()]),
    ("Error no-default-route n1", "172.30.0.0/16", |f| _ = f.network.routes.remove(0)),
    // F05.
    ("Error dns-no-upstream n1", "127.0.0.53", |f| f.network.resolvers[0].servers = vec![[127, 0, 0, 53].into()]),
    ("Error name-unresolved n1", "api.test", |f| _ = f.network.resolved.insert("api.test".into(), vec![])),
    ("Warning name-unresolved m1", "api.test", |f| _ = f.network.resolved.insert("api.test".into(), vec![])),
    // F04.
    ("Error api-name-misdirected n1", "127.0.1.1", |f| _ = f.network.resolved.insert("api.test".into(), vec![[127, 0, 1, 1].into()])),
    ("Error api-name-misdirected n1", "(n2)", |f| _ = f.network.resolved.insert("api.test".into(), vec![[10, 0, 0, 15].into()])),
];

fn with_fault(mut fixture: Fixture, (head, _, plant): &Case) -> Vec<Finding> {
    plant(fixture.facts(head.split([' ', ',']).nth(2).unwrap()));
    surveyed(&fixture)
}

#[test]
fn each_fault_is_the_one_finding_and_its_id_waives_it() {
    for case @ (head, named, _) in FAULTS {
        assert_only(&with_fault(six_hosts(""), case), head, &[named]);
        for waiver in [head.split(' ').nth(1).unwrap(), "*"] {
            assert_eq!(with_fault(six_hosts(&format!("openshift_disable_check={waiver}")), case), []);
        }
    }
}

#[test]
fn upshifts_own_work_is_accepted_and_no_fault_of_a_member_blocks_a_repair() {
    for members in [&[][..], &HOSTS[..2], &HOSTS] {
        assert_eq!(surveyed(&six_hosts("").installed(members)), []);
    }
    for case in FAULTS {
        let findings = with_fault(six_hosts("").installed(&HOSTS), case);
        assert!(!findings.iter().any(Finding::is_error), "{findings:#?}");
    }
}

#[test]
fn a_members_full_disk_does_block_an_upgrade() {
    let mut fixture = six_hosts("").installed(&HOSTS);
    own_disk(fixture.facts("n1"), disks::IMAGES).free_bytes = GB;
    assert_only(&surveyed(&fixture), "Warning disk-pressure n1", &[]);
    fixture.release = release("1.35.0");
    assert_only(&surveyed(&fixture), "Error disk-pressure n1", &["needs 90 MB"]);
}

#[test]
fn rhel_9_with_selinux_and_firewalld_passes_unless_the_bundle_needs_a_later_glibc() {
    let mut fixture = six_hosts("").on_rhel_9();
    assert_only(&surveyed(&fixture), "Info swap-enabled m1,m2,m3,n1,n2", &[]);
    fixture.release.needs_glibc = Some("2.38".into());
    assert_only(&surveyed(&fixture)[..1], "Error glibc-old m1,m2,m3,n1,n2", &["2.38", "2.34"]);
}

#[test]
fn rhel_before_9_2_is_refused_only_while_selinux_enforces() {
    let mut fixture = six_hosts("openshift_disable_check=swap-enabled").on_rhel_9();
    fixture.facts("n1").system.os.insert("VERSION_ID".into(), "9.1".into());
    assert_only(&surveyed(&fixture), "Error selinux-policy-unfit n1", &["9.2"]);
    fixture.facts("n1").system.selinux = Some("permissive".into());
    assert_eq!(surveyed(&fixture), []);
}

#[test]
fn cgroup_v1_refuses_both_an_install_of_1_35_and_an_upgrade_to_it() {
    for members in [&[][..], &HOSTS] {
        let mut fixture = six_hosts("").installed(members);
        fixture.facts("n1").system.cgroup_controllers = None;
        fixture.release = release("1.35.8");
        assert_only(&surveyed(&fixture), "Error cgroups-v1 n1", &["1.35"]);
    }
}

#[test]
fn only_an_api_that_the_next_minor_removes_stands_in_an_upgrades_way() {
    let mut fixture = six_hosts("").installed(&HOSTS);
    fixture.facts("m1").installed.stamps.insert("release".into(), "1.34.3 3.6.5 2.1.4".into());
    let mut judged = |target: &str, removed: &str| {
        fixture.release = release(target);
        let sample = format!(
            r#"apiserver_requested_deprecated_apis{{group="storage.k8s.io",removed_release="{removed}",resource="classes",subresource="",version="v1alpha1"}} 1"#
        );
        let site = fixture.site();
        Vec::from_iter(crate::checks::removed_apis::judge(&site, super::machine(&site, "m1"), &sample))
    };
    assert_only(
        &judged("1.35.8", "1.35"),
        "Error removed-api-in-use m1",
        &["classes in storage.k8s.io/v1alpha1"],
    );
    for (target, removed) in [("1.35.8", "1.36"), ("1.35.8", ""), ("1.34.11", "1.35"), ("1.34.11", "1.34")] {
        assert_eq!(judged(target, removed), []);
    }
}

#[test]
fn a_flag_is_judged_for_the_release_that_the_bundle_holds() {
    let mut fixture = six_hosts("osm_api_server_args={'feature-gates': ['ImageVolume=true']}");
    let mut refused = |version| {
        fixture.release = release(version);
        Vec::from_iter(fixture.refusals().into_iter().map(|refusal| refusal.id))
    };
    assert_eq!(
        ["1.34.3", "1.36.5", "1.99.0"].map(&mut refused),
        [&[][..], &["flag-unknown"], &["version-unsupported"]]
    );
}

#[test]
fn the_old_thresholds_and_names_work() {
    let cases = [
        ("openshift_check_min_host_memory_gb=9", "memory-low", "memory_availability"),
        ("openshift_check_min_host_disk_gb=95", "disk-full", "disk_availability"),
        ("max_overlay_usage_percent=5", "disk-pressure", "docker_storage"),
        ("etcd_device_usage_threshold_percent=5", "etcd-disk-full", "etcd_volume"),
    ];
    for (threshold, id, old_name) in cases {
        let refused = surveyed(&six_hosts(threshold));
        assert!(refused[0].is_error() && refused.iter().all(|finding| finding.id == id), "{refused:#?}");
        assert_eq!(
            surveyed(&six_hosts(&format!("{threshold}\nopenshift_disable_check=package_version,{old_name}"))),
            []
        );
    }
    let mut small = six_hosts("openshift_check_min_host_memory_gb=1");
    small.facts("m1").system.memory_bytes = GB;
    assert_eq!(surveyed(&small), []);
    let mistyped = surveyed(&six_hosts("openshift_disable_check=foreign-cluster"));
    assert_only(&mistyped, "Info waiver-unknown lb,m1,m2,m3,n1,n2", &["foreign-cluster"]);
}

#[test]
fn the_kubelets_own_eviction_threshold_is_the_one_that_counts() {
    let mut fixture = six_hosts("openshift_node_kubelet_args={'eviction-hard': ['imagefs.available<2Gi']}");
    own_disk(fixture.facts("n1"), disks::IMAGES).free_bytes = 11 * GB;
    own_disk(fixture.facts("n2"), disks::IMAGES).free_bytes = 2 * GB;
    assert_only(&surveyed(&fixture), "Error disk-pressure n2", &["imagefs.available<2Gi"]);
}

#[test]
fn an_address_must_be_the_hosts_own_and_no_others() {
    let mut fixture = Fixture::new("[masters]\nm1 openshift_ip=203.0.113.7\n[nodes]\nm1\nn[1:2]\n");
    for host in ["n1", "n2"] {
        fixture.facts(host).network.interfaces.push(link("nat0", "10.9.2.15/24"));
        fixture.facts(host).network.default_address = Some([10, 9, 2, 15].into());
    }
    let findings = surveyed(&fixture);
    assert_only(
        &findings[..1],
        "Error address-duplicate n1,n2",
        &["10.9.2.15", "default route", "openshift_ip"],
    );
    assert_only(&findings[1..2], "Error address-not-local m1", &["203.0.113.7", "10.0.0.10"]);
}

/// F06, where the other holder of the name was not surveyed.
#[test]
fn a_new_host_cannot_take_a_working_nodes_name() {
    let mut fixture = six_hosts("").installed(&HOSTS[..5]);
    for (ready, head) in
        [("True", "Error node-name-duplicate n2"), ("Unknown", "Warning node-name-duplicate n2")]
    {
        let status = json!({"addresses": [{"type": "InternalIP", "address": "10.0.0.99"}], "conditions": [{"type": "Ready", "status": ready}]});
        fixture.live.nodes.insert("n2".into(), json!({"status": status}));
        assert_only(&surveyed(&fixture), head, &["10.0.0.99", "10.0.0.15"]);
    }
}

/// F09.
#[test]
fn a_wrong_clock_is_told_from_a_slow_answer() {
    let fixture = six_hosts("");
    let site = fixture.site();
    let judge = |offsets: [i64; 6], round_trip| {
        clocks::judge(&site, &Vec::from_iter(site.machines.iter().zip(offsets)), round_trip)
    };
    assert_only(
        &judge([0, -7_200_000, 0, 0, 0, 0], 40),
        "Error clock-skew m1",
        &["120 minutes behind", "systemd-timesyncd runs"],
    );
    assert_only(
        &judge([0, 0, 0, 0, 9000, 0], 40),
        "Warning clock-skew n1",
        &["9 s ahead of the other hosts"],
    );
    assert_eq!(judge([-4000, 0, 0, 0, 4000, 0], 8000), []);
    assert_eq!(judge([60_000; 6], 40), [], "this machine is a little off, and the hosts agree");
    assert_eq!(judge([i64::MAX / 2; 6], 40).len(), 6);
}

/// F19.
#[test]
fn a_hopeless_disk_is_refused_and_a_busy_one_is_not() {
    let fixture = six_hosts("");
    let site = fixture.site();
    let judge = |millis: [u64; 8]| {
        Vec::from_iter(disks::of_syncs(machine(&site, "m1"), millis.map(|ms| ms * 1000).into()))
    };
    assert_only(
        &judge([3, 400, 400, 400, 400, 400, 400, 400]),
        "Error etcd-disk-slow m1",
        &["/dev/vda1", "400 ms", "10 ms"],
    );
    assert_only(&judge([2, 900, 3, 500, 4, 700, 300, 200]), "Warning etcd-disk-slow m1", &[]);
    assert_eq!(judge([1, 1, 2, 900, 1, 3, 1, 1]), []);
}
