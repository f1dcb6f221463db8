//! `openshift_disable_check`: every check's id, and the names that openshift-ansible had for some.

use crate::site::Site;
use upshift_cluster::Host;
use upshift_findings::Finding;

/// Each old name, with the checks that it waives.
pub const OLD_NAMES: [(&str, &str); 6] = [
    ("memory_availability", "memory-low"),
    ("disk_availability", "disk-full disk-low disk-pressure etcd-disk-full"),
    ("docker_storage", "disk-pressure storage-driver-unusable"),
    ("etcd_volume", "etcd-disk-full"),
    ("docker_image_availability", IMAGES),
    ("package_availability", PACKAGES),
];

pub const IMAGES: &str = "image-missing image-wrong-platform image-denied image-unverified \
    registry-untrusted registry-plain-http registry-unreachable";
pub const PACKAGES: &str = "package-missing repository-unreachable package-unverified";
pub const PATHS: &str =
    "address-unreachable connection-blocked connection-intercepted address-translated path-mtu";
pub const CLOUD: &str = "cloud-credentials-missing cloud-endpoint-unresolved cloud-tag-missing \
    cloud-unreachable cloud-login-refused cloud-refused";

const OTHERS: &str = "systemd-missing os-untested kernel-old kernel-module-missing cgroups-unusable cgroups-v1 \
    bundle-architecture glibc-old cpus-few swap-enabled sysctl-overridden unit-masked \
    filesystem-read-only mount-noexec disk-volatile etcd-disk-slow port-in-use leftovers-found runtime-shared \
    node-name-invalid node-name-duplicate address-duplicate mac-duplicate machine-id-duplicate clock-skew \
    address-not-local address-ambiguous network-range-overlap no-default-route pod-mtu dns-no-upstream \
    name-unresolved api-name-misdirected api-name-taken balancer-unverified balancer-absent \
    fapolicyd-denies selinux-policy-unfit apparmor-stacking fips-unvalidated service-failing removed-api-in-use \
    check-incomplete waiver-unknown";

/// Old checks of what upshift does not install.
const WITHOUT_SUCCESSOR: &str = "package_version package_update docker_storage_driver etcd_traffic \
    etcd_imagedata_size sdn diagnostics curator elasticsearch fluentd fluentd_config kibana logging_index_time \
    ovs_version";

pub fn ids() -> impl Iterator<Item = &'static str> {
    OLD_NAMES.into_iter().map(|(_, ids)| ids).chain([PATHS, CLOUD, OTHERS]).flat_map(str::split_whitespace)
}

pub fn waives(host: &Host, id: &str) -> bool {
    let covers =
        |name: &str| OLD_NAMES.iter().any(|(old, ids)| *old == name && ids.split(' ').any(|own| own == id));
    host.checks.disabled.iter().any(|name| name == "*" || name == id || covers(name))
}

/// Whether a probe is worth running, for the findings that it could lead to.
pub fn wants_any(host: &Host, ids: &str) -> bool {
    ids.split_whitespace().any(|id| !waives(host, id))
}

/// A finding about several hosts is one fault between them, which any of them can waive.
pub fn apply(site: &Site, findings: Vec<Finding>) -> Vec<Finding> {
    let hosts = || site.machines.iter().map(|machine| machine.host);
    let judge = |mut finding: Finding| {
        if ids().any(|id| id == finding.id) {
            if hosts().any(|host| waives(host, &finding.id) && finding.hosts.contains(&host.name)) {
                return None;
            }
            if finding.is_error() {
                finding.fix +=
                    &format!("; to go on regardless, add {} to openshift_disable_check", finding.id);
            }
        }
        Some(finding)
    };
    findings.into_iter().chain(hosts().flat_map(|host| unknown(site, host))).filter_map(judge).collect()
}

fn unknown(site: &Site, host: &Host) -> Vec<Finding> {
    let known = || ids().chain(OLD_NAMES.map(|(name, _)| name)).chain(WITHOUT_SUCCESSOR.split_whitespace());
    let notice = |name| {
        Finding::info(
            "waiver-unknown",
            format!("openshift_disable_check names {name}, which is no check that can be waived"),
        )
        .on(&host.name)
        .at(site.cluster.source_of("openshift_disable_check"))
        .fix("correct it from the list in docs/checks.md, or remove it")
    };
    host.checks.disabled.iter().filter(|name| !known().any(|id| id == *name)).map(notice).collect()
}
