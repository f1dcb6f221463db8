//! Where the registry's images are, and whose they are.

use crate::components::storage::mounts;
use crate::driver::View;
use crate::pki::Authority;
use crate::site::Machine;
use std::path::Path;
use upshift_cluster::{Cluster, RegistryStorage};
use upshift_protocol::paths;

pub fn host_path(cluster: &Cluster) -> Option<&str> {
    match &cluster.applications.registry.storage {
        RegistryStorage::HostPath(path) => Some(path),
        RegistryStorage::Shared(_) | RegistryStorage::S3(_) => None,
    }
}

/// Distribution keeps all that it stores in a folder named `docker`.
pub fn paths_to_survey(cluster: &Cluster) -> Vec<String> {
    host_path(cluster).into_iter().flat_map(|path| [path.to_owned(), format!("{path}/docker")]).collect()
}

pub fn holds_images(cluster: &Cluster, machine: &Machine) -> bool {
    host_path(cluster).is_some_and(|path| machine.has(&format!("{path}/docker")))
}

/// Whether the images are among upshift's own files, which `uninstall` erases.
pub fn images_go_with_host(cluster: &Cluster, machine: &Machine) -> bool {
    holds_images(cluster, machine)
        && host_path(cluster).is_some_and(|path| Path::new(path).starts_with(paths::STATE))
}

/// An empty file that says whose the storage is. Its dot puts it among the first names, which a survey lists.
pub fn marker(cluster_id: &str) -> String {
    format!(".upshift-{cluster_id}")
}

pub fn is_marked(view: View, machine: &Machine) -> bool {
    let names = host_path(view.cluster).and_then(|path| machine.facts.paths.get(path));
    names.zip(view.cluster_id()).is_some_and(|(names, id)| names.contains(&marker(id)))
}

/// It lies inside the mount, so the pod does not start while that is down.
pub fn shared_folder(cluster: &Cluster, authority: &Authority) -> Option<String> {
    let point = mounts::of_registry(cluster)?.point();
    let own = if cluster.applications.registry.adopt {
        String::new()
    } else {
        format!("/{}", authority.cluster_id)
    };
    Some(format!("{point}{own}/docker"))
}
