//! What would lose the registry's images, or mix them with another's.

use super::store::{holds_images, host_path, images_go_with_host, is_marked};
use super::{PART, SERVICE, runs_on};
use crate::components::storage;
use crate::driver::{View, unless_accepted};
use crate::live::Live;
use crate::plan::Selection;
use crate::site::Machine;
use upshift_findings::{Finding, id};

pub fn before_a_run(view: View, live: &Live, is_selected: Selection) -> Vec<Finding> {
    [foreign_storage(view), foreign_export(view), moved(view), second(view, live, is_selected)]
        .into_iter()
        .flatten()
        .collect()
}

pub fn before_removing(view: View, machine: &Machine) -> Option<Finding> {
    let is_in_use = SERVICE.is_placed_on(machine) && !view.cluster.applications.registry.turned_off;
    (is_in_use && images_go_with_host(view.cluster, machine)).then(|| {
        let finding =
            Finding::error(id::IMAGES_LOST, "this would erase the registry's images").on(&machine.host.name);
        unless_accepted(
            view.cluster,
            finding.fix("first move the registry with its images, as docs/storage.md describes"),
        )
    })
}

fn foreign(path: &str, holder: &Machine) -> Finding {
    Finding::error(id::REGISTRY_STORAGE_FOREIGN, format!("{path} holds another registry's data"))
        .on(&holder.host.name)
}

fn foreign_storage(view: View) -> Option<Finding> {
    let path = host_path(view.cluster).filter(|_| !view.cluster.applications.registry.adopt)?;
    let host = view.nodes().find(|node| runs_on(view, node))?;
    (holds_images(view.cluster, host) && !is_marked(view, host)).then(|| {
        foreign(path, host)
            .at(view.cluster.source_of("openshift_hosted_registry_storage_hostpath_path"))
            .fix("name an empty directory, or stop that registry and set upshift_registry_adopt_storage=true")
    })
}

/// upshift's own images are in a folder named after the cluster.
fn foreign_export(view: View) -> Option<Finding> {
    let path =
        storage::registry_export(view.cluster).filter(|_| !view.cluster.applications.registry.adopt)?;
    let server =
        view.machines().find(|machine| machine.host.nfs && machine.has(&format!("{path}/docker")))?;
    let fix = "set another openshift_hosted_registry_storage_volume_name, or stop that registry and set upshift_registry_adopt_storage=true";
    Some(foreign(path, server).fix(fix))
}

fn moved(view: View) -> Option<Finding> {
    let path = host_path(view.cluster)?;
    let new = view.nodes().find(|node| runs_on(view, node) && !holds_images(view.cluster, node))?;
    let old = view.nodes().find(|node| holds_images(view.cluster, node) && SERVICE.is_placed_on(node))?;
    let (new, old) = (&new.host.name, &old.host.name);
    let message = format!("the registry would move to {new}, and its images are on {old}");
    let fix =
        format!("copy {path} there with its hidden files, or let the registry's selector match {old} again");
    Some(Finding::error(id::REGISTRY_WOULD_MOVE, message).on(old).fix(fix))
}

/// Each would answer for the same Service, with images of its own.
fn second(view: View, live: &Live, is_selected: Selection) -> Option<Finding> {
    let path = host_path(view.cluster)?;
    let new =
        view.nodes().find(|node| !SERVICE.is_placed_on(node) && is_selected(node) && runs_on(view, node))?;
    let left_running = view.nodes().filter(|node| SERVICE.is_placed_on(node) && !is_selected(node));
    let unseen = live.nodes_running(PART).filter(|node| !view.sees(node));
    let old = left_running.map(|node| node.name.as_str()).chain(unseen).next()?;
    let message = format!(
        "a second registry would start on {}, beside the one on {old} that has the images",
        new.host.name
    );
    let fix = format!(
        "list {old} and take it into this run; if it is gone for good, and {path} with it, `upshift remove {old}` first"
    );
    Some(Finding::error(id::REGISTRY_WOULD_MOVE, message).on(old).fix(fix))
}
