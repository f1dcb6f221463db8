//! The service, beside each registry, that deletes the images that nothing names.

use super::store::{host_path, shared_folder};
use crate::driver::{Form, Removal, Service, View};
use crate::host::systemd;
use crate::kube::Object;
use crate::kube::build::{grant, group, rule};
use crate::part::{self, Part};
use crate::pki::{Authority, Request, Signer};
use crate::plan::{Desired, Need, Phase};
use crate::site::Machine;
use serde_json::json;
use upshift_cluster::RegistryStorage;
use upshift_findings::Finding;
use upshift_protocol::registry::{COLLECTOR_SETTINGS, CollectorSettings, WORKLOADS};
use upshift_protocol::services::SETTINGS_VERSION;
use upshift_protocol::storage::MOUNTS;

const NAME: &str = "upshift-collector";
const GROUP: &str = "upshift:collectors";

pub const SERVICE: Service = Service {
    part: Part::new(NAME),
    phase: Phase::Applications,
    title: "Collect the images that nothing names",
    needs: &[Need::Here(super::PART), Need::Here(part::API_PROXY)],
    on: runs_on,
    held_back: super::may_have_rival,
    form: Form::Controller { unit: NAME, files: COLLECTOR_SETTINGS, configure, health: None },
    removal: Removal {
        part: Part::new("no collector"),
        title: "Stop collecting images",
        needs: &[],
        harm: None,
    },
};

pub fn objects() -> [Object; 2] {
    grant(GROUP, &WORKLOADS.map(|(group, resources)| rule(group, resources, &["list"])), group(GROUP))
}

/// Nothing is collected in a bucket, or in storage that another registry may still count on.
fn runs_on(view: View, machine: &Machine) -> bool {
    let wishes = &view.cluster.applications.registry;
    wishes.keep_unnamed_days > 0
        && !wishes.adopt
        && !matches!(wishes.storage, RegistryStorage::S3(_))
        && super::runs_on(view, machine)
}

fn configure(view: View, authority: &Authority, step: &mut Desired) -> Result<String, Finding> {
    let (cluster, machine) = (view.cluster, step.machine);
    let (directory, settle_seconds) = match shared_folder(cluster, authority) {
        // An NFS client believes what it has seen of a directory for a minute.
        Some(folder) => (folder, 120),
        None => (format!("{}/docker", host_path(cluster).unwrap_or_default()), 10),
    };
    let (server, keep_days) = (view.api_url_for(machine), cluster.applications.registry.keep_unnamed_days);
    let settings =
        CollectorSettings { version: SETTINGS_VERSION, server, directory, keep_days, settle_seconds };
    step.credential(
        NAME,
        Signer::Cluster,
        &Request::client(format!("upshift:collector:{}", machine.name), GROUP),
    )?;
    step.file(COLLECTOR_SETTINGS, 0o644, format!("{:#}\n", json!(settings)));
    let writes = format!("ReadWritePaths={}", systemd::quote_path(host_path(cluster).unwrap_or(MOUNTS)));
    let own = ["ProtectSystem=strict", "NoNewPrivileges=yes", "Nice=10", &writes];
    let description = "Deletes the registry's images that nothing names";
    Ok(systemd::controller(description, &["collector"], NAME, "CAP_DAC_OVERRIDE", &own))
}
