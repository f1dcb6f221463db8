//! The service, beside each registry, that deletes the images that nothing names.

use super::registry;
use crate::components::addons::Object;
use crate::components::addons::access::{bind, cluster_role, rule};
use crate::components::{api_proxy, systemd};
use crate::pki::Request;
use crate::plan::{Need, Phase, Planner, Signer};
use crate::site::Machine;
use serde_json::json;
use upshift_findings::Finding;
use upshift_protocol::paths;
use upshift_protocol::registry::{COLLECTOR_SETTINGS, CollectorSettings, WORKLOADS};
use upshift_protocol::services::SETTINGS_VERSION;
use upshift_protocol::storage::MOUNTS;

pub const NAME: &str = "upshift-collector";
const GROUP: &str = "upshift:collectors";

pub fn objects() -> [Object; 2] {
    let rules = WORKLOADS.map(|(group, resources)| rule(group, resources, &["list"]));
    [cluster_role(GROUP, &rules), bind(GROUP, GROUP, json!({"kind": "Group", "name": GROUP}))]
}

/// `None` where nothing is collected: in a bucket, or in storage that another registry may still count on.
fn settings(planner: &Planner, machine: &Machine) -> Option<CollectorSettings> {
    let (site, wishes) = (planner.site, &planner.site.cluster.applications.registry);
    let (directory, settle_seconds) = match registry::host_path(site.cluster) {
        Some(path) => (format!("{path}/docker"), 10),
        // An NFS client believes what it has seen of a directory for a minute.
        None => (registry::shared_folder(site, planner.authority)?, 120),
    };
    let (server, keep_days) = (site.api_url_for(machine), wishes.keep_unnamed_days);
    (keep_days > 0 && !wishes.adopt).then_some(CollectorSettings {
        version: SETTINGS_VERSION,
        server,
        directory,
        keep_days,
        settle_seconds,
    })
}

pub fn plan<'a>(
    planner: &mut Planner<'a>,
    machine: &'a Machine<'a>,
    has_registry: bool,
) -> Result<(), Finding> {
    let Some(settings) = settings(planner, machine).filter(|_| has_registry) else {
        let mut step = planner.desire(machine, Phase::Applications, "no collector", "Stop collecting images");
        systemd::retire_units(&mut step, NAME, &[]);
        for path in [COLLECTOR_SETTINGS, &paths::certificate(NAME), &paths::key(NAME)] {
            step.nothing_else_under(path);
        }
        planner.add(step);
        return Ok(());
    };
    let mut step =
        planner.desire(machine, Phase::Applications, NAME, "Collect the images that nothing names");
    step.needs([registry::NAME, api_proxy::NAME].map(Need::Here));
    step.credential(
        NAME,
        Signer::Cluster,
        &Request::client(format!("upshift:collector:{}", machine.name), GROUP),
    )?;
    step.file(COLLECTOR_SETTINGS, 0o644, format!("{:#}\n", json!(settings)));
    step.depends_on("agent", planner.agent_sha256(machine));
    let place = registry::host_path(planner.site.cluster).unwrap_or(MOUNTS);
    let writes = format!("ReadWritePaths={}", systemd::quote_path(place));
    let own = ["ProtectSystem=strict", "NoNewPrivileges=yes", "Nice=10", &writes];
    let description = "Deletes the registry's images that nothing names";
    step.service(NAME, systemd::agent(description, &["collector"], NAME, "CAP_DAC_OVERRIDE", &own));
    // Nothing depends on it.
    step.running = false;
    planner.add(step);
    Ok(())
}
