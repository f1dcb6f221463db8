//! StorageClasses, and the agent's service that answers their claims. Kubernetes has no driver for
//! GlusterFS, so its volumes are host paths: a directory in the mount that every node has. They are not `local`
//! volumes, which containerd would fail to relabel under SELinux.

use super::{is_active, mounts, nfs};
use crate::components::addons::Object;
use crate::components::addons::access::{bind, cluster_role, rule};
use crate::components::{applications, systemd};
use crate::pki::Request;
use crate::plan::{Need, Phase, Planner, Signer, Wait};
use crate::site::{Machine, Site};
use crate::survey::Live;
use serde_json::json;
use upshift_cluster::{Cluster, GLUSTER_LABEL, Host, Remote};
use upshift_findings::{Finding, id};
use upshift_protocol::paths;
use upshift_protocol::services::SETTINGS_VERSION;
use upshift_protocol::storage::{CLAIMS_LOCK, DISKS, MOUNTS, ProvisionerSettings};

const GROUP: &str = "upshift:provisioners";
const SERVICE_PREFIX: &str = "upshift-claims-";
/// More would only repeat each other's work.
const MOST_KEEPERS: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub struct Class {
    kind: &'static str,
    pub part: &'static str,
}

const GLUSTER: Class = Class { kind: "glusterfs", part: "glusterfs claims" };
const NFS: Class = Class { kind: "nfs", part: "nfs claims" };

impl Class {
    pub fn service(self) -> String {
        format!("{SERVICE_PREFIX}{}", self.kind)
    }

    fn provisioner(self) -> String {
        format!("upshift/{}", self.kind)
    }

    fn object(self, is_default: bool) -> Object {
        let fields = json!({
            "metadata": {"annotations": {"storageclass.kubernetes.io/is-default-class": is_default.to_string()}},
            "provisioner": self.provisioner(), "reclaimPolicy": "Delete", "volumeBindingMode": "Immediate",
        });
        Object::new("storage.k8s.io/v1", "StorageClass", "", &format!("{}-storage", self.kind), fields)
    }

    fn settings(self, site: &Site, machine: &Machine) -> ProvisionerSettings {
        let (directory, mount, source, spec) = match (
            &site.cluster.storage.nfs,
            mounts::of_claims(site.cluster),
        ) {
            (Some(server), _) if self == NFS => {
                let spec = json!({"nfs": {"server": machine.storage_address()}, "mountOptions": ["vers=4"]});
                (nfs::volumes(server), None, "nfs", spec)
            }
            (_, mount) => {
                let point = mount.map(|mount| mount.point()).unwrap_or_default();
                let mounted = json!({"key": GLUSTER_LABEL.0, "operator": "In", "values": [GLUSTER_LABEL.1]});
                let spec = json!({
                    "hostPath": {"type": "Directory"},
                    "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [mounted]}]}},
                });
                (format!("{point}/volumes"), Some(point), "hostPath", spec)
            }
        };
        let (server, name) = (site.api_url_for(machine), self.provisioner());
        ProvisionerSettings {
            version: SETTINGS_VERSION,
            server,
            name,
            directory,
            mount,
            spec,
            source: source.to_owned(),
        }
    }
}

/// The storage's own servers answer claims. For someone else's, masters do, or failing those other nodes.
pub fn kept_by(cluster: &Cluster, host: &Host) -> impl Iterator<Item = Class> {
    let keeps = |volume: &Remote| match volume {
        Remote::OwnGluster => host.bricks.is_some(),
        _ => {
            let able = cluster
                .masters()
                .chain(cluster.nodes().filter(|node| !node.master))
                .filter(|node| !node.light);
            able.take(MOST_KEEPERS).any(|keeper| keeper.name == host.name)
        }
    };
    let gluster = cluster.storage.gluster.as_ref().is_some_and(|gluster| keeps(&gluster.volume));
    gluster.then_some(GLUSTER).into_iter().chain(host.nfs.then_some(NFS))
}

/// Each group of objects, and whether it is wanted.
fn groups(cluster: &Cluster) -> [(&'static str, bool, Vec<Object>); 3] {
    let rules = [
        rule("", &["persistentvolumeclaims"], &["list", "watch"]),
        rule("", &["persistentvolumes"], &["get", "list", "watch", "create", "delete"]),
        rule("", &["events"], &["create"]),
        rule("storage.k8s.io", &["storageclasses"], &["get"]),
    ];
    let access =
        vec![cluster_role(GROUP, &rules), bind(GROUP, GROUP, json!({"kind": "Group", "name": GROUP}))];
    let (nfs, gluster) = (cluster.storage.nfs.as_ref(), cluster.storage.gluster.as_ref());
    [
        ("the role that answers claims", nfs.is_some() || gluster.is_some(), access),
        (
            "the StorageClass for NFS",
            nfs.is_some(),
            vec![NFS.object(nfs.is_some_and(|nfs| nfs.default_class))],
        ),
        (
            "the StorageClass for GlusterFS",
            gluster.is_some_and(|gluster| gluster.class),
            vec![GLUSTER.object(gluster.is_some_and(|gluster| gluster.default_class))],
        ),
    ]
}

pub fn objects(site: &Site) -> impl Iterator<Item = Object> {
    groups(site.cluster).into_iter().flat_map(|(.., objects)| objects)
}

/// The classes that the cluster has, and that the inventory no longer has the storage for.
pub fn ending(site: &Site, live: &Live) -> Vec<String> {
    let storage = &site.cluster.storage;
    let unwanted = [(NFS, storage.nfs.is_none()), (GLUSTER, storage.gluster.is_none())];
    let is_kept = |class: Class| {
        let unit = format!("/etc/systemd/system/{}.service", class.service());
        live.has_own(&class.object(false))
            || site.machines.iter().any(|machine| machine.facts.installed.files.contains_key(&unit))
    };
    let ending = unwanted.into_iter().filter(|(class, is_unwanted)| *is_unwanted && is_kept(*class));
    ending.map(|(class, _)| format!("{}-storage", class.kind)).collect()
}

/// Where one claim can fill the storage for all.
pub fn unlimited(site: &Site) -> Vec<Finding> {
    let warn = |place: &str, fix: &str| {
        let message = format!("claims' sizes are not enforced on {place}, so one claim can fill it for all");
        Finding::warning(id::CLAIM_SIZES_UNENFORCED, message).fix(fix)
    };
    let mut findings = Vec::new();
    for machine in &site.machines {
        let lacking = machine.facts.storage.quotas.iter().filter(|(_, enforces)| !**enforces);
        findings.extend(lacking.map(|(place, _)| {
            let fix = if place.starts_with(DISKS) {
                "the brick gets quotas when it is next mounted: after `upshift apply`, run `upshift restart --reboot --limit glusterfs`"
            } else {
                "put that directory on an XFS filesystem that is mounted with the option prjquota"
            };
            warn(place, fix).on(&machine.host.name)
        }));
    }
    let foreign = site
        .cluster
        .storage
        .gluster
        .iter()
        .filter(|gluster| gluster.class && gluster.volume != Remote::OwnGluster);
    let fix = "its owner can limit each directory under /volumes";
    findings.extend(foreign.map(|gluster| warn(&mounts::describe(&gluster.volume), fix)));
    findings
}

pub fn plan(planner: &mut Planner) -> Result<(), Finding> {
    let site = planner.site;
    for (what, wanted, objects) in groups(site.cluster) {
        let mut step = planner.desire_in_cluster(Phase::Storage, what, &format!("Set up {what}"));
        step.needs([Need::Everywhere("foundations")]);
        applications::keep_objects(planner, step, wanted, &objects);
    }
    for machine in &site.machines {
        let classes = Vec::from_iter(kept_by(site.cluster, machine.host));
        classes.iter().try_for_each(|class| run(planner, machine, *class))?;

        let mut step = planner.desire(machine, Phase::Storage, "no claims", "Stop answering claims");
        let stay = Vec::from_iter(classes.iter().map(|class| class.service() + ".service"));
        for unit in systemd::retire_units(&mut step, SERVICE_PREFIX, &stay) {
            let name = unit.trim_end_matches(".service");
            [settings_path(name), paths::certificate(name), paths::key(name)]
                .iter()
                .for_each(|path| step.nothing_else_under(path));
        }
        planner.add(step);
    }
    Ok(())
}

fn settings_path(service: &str) -> String {
    format!("/etc/upshift/{service}.json")
}

fn run<'a>(planner: &mut Planner<'a>, machine: &'a Machine<'a>, class: Class) -> Result<(), Finding> {
    let (name, settings) = (class.service(), class.settings(planner.site, machine));
    let mut step = planner.desire(
        machine,
        Phase::Storage,
        class.part,
        &format!("Answer claims for {}-storage", class.kind),
    );
    step.needs(["packages", crate::components::api_proxy::NAME, nfs::PART, mounts::PARTS[0]].map(Need::Here));
    step.needs([Need::Everywhere("foundations")]);
    step.credential(
        &name,
        Signer::Cluster,
        &Request::client(format!("upshift:provisioner:{}", machine.name), GROUP),
    )?;
    step.file(&settings_path(&name), 0o644, format!("{:#}\n", json!(settings)));
    step.depends_on("agent", planner.agent_sha256(step.machine));
    if class == NFS {
        // The service keeps the filesystem that it started with, though another be mounted over it.
        step.depends_on("quotas", format!("{:?}", machine.facts.storage.quotas.get(&settings.directory)));
    }
    if let Some(mount) = &settings.mount {
        // One host after another, since the lock cannot guard its own making.
        step.needs([Need::Everywhere(class.part)]);
        step.run(["touch", &format!("{mount}/{CLAIMS_LOCK}")]);
    }
    // It deletes what any user has written, so it is root, but can write nowhere else.
    let places = if class == NFS { settings.directory.clone() } else { format!("{MOUNTS} -{DISKS}") };
    let writes = format!("ReadWritePaths={places}");
    // Quotas take CAP_SYS_ADMIN, with which the filter lets it mount nothing. Without CAP_FSETID, putting a
    // directory in a project would take its setgid bit.
    let own =
        ["ProtectSystem=strict", "NoNewPrivileges=yes", &writes, "SystemCallFilter=quotactl quotactl_fd"];
    let command = ["provisioner", &settings_path(&name)];
    step.service(
        &name,
        systemd::agent(
            "Makes and deletes claims' volumes",
            &command,
            &name,
            "CAP_DAC_OVERRIDE CAP_FOWNER CAP_FSETID CAP_SYS_ADMIN",
            &own,
        ),
    );
    step.until([is_active(&name)], Wait::new("the service"));
    planner.add(step);
    Ok(())
}
