//! Protections that cannot be kept. Each refuses the run until `upshift_accept` names it.

use crate::reader::Reader;
use crate::table::nearest;
use std::collections::BTreeSet;
use upshift_findings::{Finding, Id, Severity, id, table};

/// Looks at the variables that are read only for what they protected.
pub fn find(reader: &Reader) {
    isolation(reader);
    let allowed = reader.shared("openshift_master_external_ip_network_cidrs");
    if !allowed.items().is_empty() && !allowed.items().iter().eq(["0.0.0.0/0"].iter()) {
        reader.lose(
            (allowed.error(id::ADMISSION_LOST, "Services may claim any external address, not only these"))
                .fix("Forbid them all with enable-admission-plugins: DenyServiceExternalIPs in osm_api_server_args."),
        );
    }
}

fn isolation(reader: &Reader) {
    const INSTEAD: &str = "Keep workloads that must not meet in separate clusters.";
    let plugin = reader.shared("os_sdn_network_plugin_name");
    match plugin.text().unwrap_or_default().to_lowercase().as_str() {
        "redhat/openshift-ovs-subnet" => {}
        "redhat/openshift-ovs-multitenant" => reader.lose(
            (plugin.error(
                id::TENANT_ISOLATION_LOST,
                "Projects were isolated; now every pod can reach every other",
            ))
            .fix(INSTEAD),
        ),
        "redhat/openshift-ovs-networkpolicy" => reader.lose(
            plugin
                .error(id::NETWORK_POLICY_LOST, "NetworkPolicies will be stored, but not enforced")
                .fix(INSTEAD),
        ),
        // The switch of the plugin itself, such as openshift_use_calico, says what is lost.
        "cni" if reader.shared("upshift_cni_manifests").is_set() => {}
        "cni" => reader.report(
            (plugin.warning(
                id::NO_EQUIVALENT,
                "No plugin's manifests are named, so upshift's own pod network is used",
            ))
            .fix("Name the plugin's files in upshift_cni_manifests."),
        ),
        _ => reader.report(plugin.invalid("os_sdn_network_plugin_name names no known plugin").fix(
            "Use redhat/openshift-ovs-subnet, redhat/openshift-ovs-multitenant, \
             redhat/openshift-ovs-networkpolicy or cni.",
        )),
    }
}

/// Turns the accepted losses into warnings, and gives the others the line that accepts them all.
pub fn settle(reader: &Reader) -> Vec<Finding> {
    let accept = reader.shared("upshift_accept");
    // The engine finds the slips, and refuses them in the same way.
    let known = Vec::from_iter(table::LOSSES.ids().chain(table::SLIPS.ids()).map(Id::as_str));
    let (accepted, unknown): (BTreeSet<_>, BTreeSet<_>) =
        accept.list().into_iter().partition(|id| known.contains(&id.as_str()));
    for id in unknown {
        let fix = match nearest(&id, known.iter().copied()) {
            Some(meant) => format!("Did you mean {meant}?"),
            None => format!("The losses are {}.", known.join(", ")),
        };
        reader.report(
            accept.warning(id::ACCEPT_UNKNOWN, format!("{} is not a loss", accept.show(id))).fix(fix),
        );
    }

    let mut losses = reader.losses.take();
    // `-e upshift_accept=` replaces the inventory's value, so the line repeats what that accepts.
    let all: BTreeSet<_> = losses.iter().map(|loss| loss.id.clone()).chain(accepted.clone()).collect();
    let line = format!("upshift_accept={}", Vec::from_iter(all).join(","));
    for loss in &mut losses {
        if accepted.contains(&loss.id) {
            loss.severity = Severity::Warning;
            loss.message += " (accepted)";
        } else {
            loss.fix +=
                &format!(" To go ahead with the loss, put this under [OSEv3:vars] or after -e:\n{line}");
        }
    }
    losses
}
