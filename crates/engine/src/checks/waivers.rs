//! `openshift_disable_check`, which can name any row of the table of checks.

use crate::site::Site;
use upshift_cluster::Host;
use upshift_findings::{Finding, Id, Row, id, table};

pub const IMAGES: &[Id] = &[
    id::IMAGE_MISSING,
    id::IMAGE_WRONG_PLATFORM,
    id::IMAGE_DENIED,
    id::IMAGE_UNVERIFIED,
    id::REGISTRY_UNTRUSTED,
    id::REGISTRY_PLAIN_HTTP,
    id::REGISTRY_UNREACHABLE,
];
pub const PACKAGES: &[Id] = &[id::PACKAGE_MISSING, id::REPOSITORY_UNREACHABLE, id::PACKAGE_UNVERIFIED];
pub const PATHS: &[Id] = &[
    id::ADDRESS_UNREACHABLE,
    id::CONNECTION_BLOCKED,
    id::CONNECTION_INTERCEPTED,
    id::ADDRESS_TRANSLATED,
    id::PATH_MTU,
];
pub const CLOUD: &[Id] = &[
    id::CLOUD_CREDENTIALS_MISSING,
    id::CLOUD_ENDPOINT_UNRESOLVED,
    id::CLOUD_TAG_MISSING,
    id::CLOUD_UNREACHABLE,
    id::CLOUD_LOGIN_REFUSED,
    id::CLOUD_REFUSED,
];

/// Old checks of what upshift does not install.
const WITHOUT_SUCCESSOR: &str = "package_version package_update docker_storage_driver etcd_traffic \
    etcd_imagedata_size sdn diagnostics curator elasticsearch fluentd fluentd_config kibana logging_index_time \
    ovs_version";

/// The names that waive a check: its id, and those in the table's last column, which openshift-ansible had.
fn names_of(check: &Row) -> impl Iterator<Item = &'static str> {
    let old = check.cells.last().into_iter().flat_map(|cell| cell.split(", "));
    check.ids.iter().map(|id| id.as_str()).chain(old.map(|name| name.trim_matches('`')))
}

pub fn waives(host: &Host, id: Id) -> bool {
    let names = || table::CHECKS.rows.iter().filter(|check| check.ids.contains(&id)).flat_map(names_of);
    host.checks.disabled.iter().any(|name| name == "*" || names().any(|own| own == name))
}

/// Whether a probe is worth running, for the findings that it could lead to.
pub fn wants_any(host: &Host, ids: &[Id]) -> bool {
    ids.iter().any(|id| !waives(host, *id))
}

/// A finding about several hosts is one fault between them, which any of them can waive.
pub fn apply(site: &Site, findings: Vec<Finding>) -> Vec<Finding> {
    let hosts = || site.machines.iter().map(|machine| machine.host);
    let judge = |mut finding: Finding| {
        if let Some(check) = table::CHECKS.ids().find(|id| finding.id == *id) {
            if hosts().any(|host| waives(host, check) && finding.hosts.contains(&host.name)) {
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
    let known = || table::CHECKS.rows.iter().flat_map(names_of).chain(WITHOUT_SUCCESSOR.split_whitespace());
    let notice = |name| {
        Finding::info(
            id::WAIVER_UNKNOWN,
            format!("openshift_disable_check names {name}, which is no check that can be waived"),
        )
        .on(&host.name)
        .at(site.cluster.source_of("openshift_disable_check"))
        .fix("correct it from the list in docs/checks.md, or remove it")
    };
    host.checks.disabled.iter().filter(|name| !known().any(|id| id == *name)).map(notice).collect()
}
