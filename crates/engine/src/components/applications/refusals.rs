//! What the services would lose, mix up or fail at, found before anything is changed.

use super::{images, login, pod, registry};
use crate::components::runtime::CNI_TEMPLATE;
use crate::components::storage;
use crate::site::Site;
use std::collections::BTreeSet;
use upshift_bundle::ROUTER_IMAGE;
use upshift_findings::{Finding, id};

pub fn refusals(site: &Site) -> Vec<Finding> {
    if !site.intent.converges() {
        return Vec::new();
    }
    let others = [foreign_export(site), moved_registry(site), changed_network(site), lost_accounts(site)];
    missing_images(site)
        .into_iter()
        .chain(foreign_storage(site))
        .chain(others.into_iter().flatten())
        .collect()
}

fn missing_images(site: &Site) -> Vec<Finding> {
    let needed: BTreeSet<_> =
        site.cluster.hosts.iter().flat_map(|host| &host.node).flat_map(images).collect();
    let refusal = |image| {
        let service = if image == ROUTER_IMAGE { "router" } else { "registry" };
        Finding::error(id::BUNDLE_LACKS_IMAGE, format!("the bundle has no {image} image, which the {service} needs"))
            .at(site.cluster.source_of("upshift_bundle"))
            .fix(format!("make one with `upshift bundle create -i INVENTORY`, or set openshift_hosted_manage_{service}=false"))
    };
    needed.into_iter().filter(|image| site.release().image(image).is_none()).map(refusal).collect()
}

fn foreign_storage(site: &Site) -> Option<Finding> {
    let path = registry::host_path(site.cluster).filter(|_| !site.cluster.applications.registry.adopt)?;
    let host = site.nodes().find(|node| registry::runs_on(site, node))?;
    (registry::holds_images(site, host) && !registry::is_marked(site, host)).then(|| {
        Finding::error(id::REGISTRY_STORAGE_FOREIGN, format!("{path} holds another registry's data"))
            .on(&host.host.name)
            .at(site.cluster.source_of("openshift_hosted_registry_storage_hostpath_path"))
            .fix("name an empty directory, or stop that registry and set upshift_registry_adopt_storage=true")
    })
}

/// upshift's own images are in a folder named after the cluster.
fn foreign_export(site: &Site) -> Option<Finding> {
    let path =
        storage::registry_export(site.cluster).filter(|_| !site.cluster.applications.registry.adopt)?;
    let server =
        site.machines.iter().find(|machine| machine.host.nfs && machine.has(&format!("{path}/docker")))?;
    let fix = "set another openshift_hosted_registry_storage_volume_name, or stop that registry and set upshift_registry_adopt_storage=true";
    Some(
        Finding::error(id::REGISTRY_STORAGE_FOREIGN, format!("{path} holds another registry's data"))
            .on(&server.host.name)
            .fix(fix),
    )
}

fn moved_registry(site: &Site) -> Option<Finding> {
    let path = registry::host_path(site.cluster)?;
    let new =
        site.nodes().find(|node| registry::runs_on(site, node) && !registry::holds_images(site, node))?;
    let old = site
        .nodes()
        .find(|node| registry::holds_images(site, node) && pod::is_placed(node, registry::NAME))?;
    let message =
        format!("the registry would move to {}, and its images are on {}", new.host.name, old.host.name);
    let fix = format!(
        "copy {path} there with its hidden files, or let the registry's selector match {} again",
        old.host.name
    );
    Some(Finding::error(id::REGISTRY_WOULD_MOVE, message).on(&old.host.name).fix(fix))
}

fn changed_network(site: &Site) -> Option<Finding> {
    let own = site.uses_own_network();
    let mut joined = site.nodes().filter(|node| node.has_joined() && node.record.is_some()).peekable();
    joined.peek()?;
    // One node's template may have been deleted by hand, and is then restored.
    let had_own = joined.any(|node| {
        node.facts.installed.files.contains_key(CNI_TEMPLATE)
            || node.facts.units.contains_key("upshift-network")
    });
    (had_own != own).then(|| {
        Finding::error(
            id::SETTING_FIXED,
            "a cluster cannot change between upshift's pod network and another plugin",
        )
        .at(site.cluster.source_of("upshift_cni_manifests"))
        .fix(if own { "set upshift_cni_manifests again" } else { "remove upshift_cni_manifests" })
    })
}

fn lost_accounts(site: &Site) -> Option<Finding> {
    (site.cluster.login.lacks_file
        && site.masters().any(|master| master.facts.units.contains_key(login::NAME)))
    .then(|| {
        Finding::error(
            id::ACCOUNTS_UNREADABLE,
            "the htpasswd file cannot be read, and going on would lock its users out",
        )
        .at(site.cluster.source_of("openshift_master_htpasswd_file"))
        .fix("put the file on this machine, or remove openshift_master_htpasswd_file")
    })
}
