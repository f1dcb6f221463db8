//! StorageClasses, and the agent's service that answers their claims. Kubernetes has no driver for
//! GlusterFS, so its volumes are host paths: a directory in the mount that every node has. They are not `local`
//! volumes, which containerd would fail to relabel under SELinux.

use super::{NFS_SERVER, is_active, mounts, nfs};
use crate::driver::{Form, Objects, Removal, Service, View, unless_accepted};
use crate::host::systemd;
use crate::kube::build::{annotated, grant, group, rule, text};
use crate::kube::{Object, is_managed};
use crate::live::Live;
use crate::part::{self, Part};
use crate::pki::{Request, Signer};
use crate::plan::{Desired, Need, Phase};
use crate::site::Machine;
use k8s_openapi::api::storage::v1::StorageClass;
use serde_json::json;
use upshift_cluster::{GLUSTER_LABEL, Remote};
use upshift_findings::{Finding, id};
use upshift_protocol::services::SETTINGS_VERSION;
use upshift_protocol::storage::{CLAIMS_LOCK, DISKS, MOUNTS, ProvisionerSettings};

const GROUP: &str = "upshift:provisioners";
/// More would only repeat each other's work.
const MOST_KEEPERS: usize = 3;

struct Class {
    kind: &'static str,
    unit: &'static str,
    settings: &'static str,
}

const GLUSTER: Class = Class {
    kind: "glusterfs",
    unit: "upshift-claims-glusterfs",
    settings: "/etc/upshift/upshift-claims-glusterfs.json",
};
const NFS: Class =
    Class { kind: "nfs", unit: "upshift-claims-nfs", settings: "/etc/upshift/upshift-claims-nfs.json" };
const GLUSTER_PART: Part = Part::new("glusterfs claims");

pub const ROLE: Objects = Objects {
    part: Part::new("the role that answers claims"),
    phase: Phase::Storage,
    title: "Set up the role that answers claims",
    needs: &[Need::Everywhere(part::FOUNDATIONS)],
    wanted: |cluster| cluster.storage.nfs.is_some() || cluster.storage.gluster.is_some(),
    make: |_, _| role().into(),
    awaited: None,
};

pub const NFS_CLASS: Objects = Objects {
    part: Part::new("the StorageClass for NFS"),
    title: "Set up the StorageClass for NFS",
    wanted: |cluster| cluster.storage.nfs.is_some(),
    make: |view, _| vec![NFS.object(view.cluster.storage.nfs.as_ref().is_some_and(|nfs| nfs.default_class))],
    ..ROLE
};

pub const GLUSTER_CLASS: Objects = Objects {
    part: Part::new("the StorageClass for GlusterFS"),
    title: "Set up the StorageClass for GlusterFS",
    wanted: |cluster| cluster.storage.gluster.as_ref().is_some_and(|gluster| gluster.class),
    make: |view, _| {
        vec![
            GLUSTER
                .object(view.cluster.storage.gluster.as_ref().is_some_and(|gluster| gluster.default_class)),
        ]
    },
    ..ROLE
};

pub const NFS_PROVISIONER: Service = Service {
    part: Part::new("nfs claims"),
    phase: Phase::Storage,
    title: "Answer claims for nfs-storage",
    needs: &[
        Need::Here(part::PACKAGES),
        Need::Here(part::API_PROXY),
        Need::Here(NFS_SERVER),
        Need::Here(mounts::OF_CLAIMS),
        Need::Everywhere(part::FOUNDATIONS),
    ],
    on: super::exports,
    held_back: |_, _, _| false,
    form: Form::Controller {
        unit: NFS.unit,
        files: NFS.settings,
        configure: |view, _, step| configure_nfs(view, step),
        health: Some(|_| is_active(NFS.unit)),
    },
    removal: Removal { part: Part::new("no claims"), title: "Stop answering claims", needs: &[], harm: None },
};

pub const GLUSTER_PROVISIONER: Service = Service {
    part: GLUSTER_PART,
    title: "Answer claims for glusterfs-storage",
    on: keeps_gluster_claims,
    form: Form::Controller {
        unit: GLUSTER.unit,
        files: GLUSTER.settings,
        configure: |view, _, step| configure_gluster(view, step),
        health: Some(|_| is_active(GLUSTER.unit)),
    },
    ..NFS_PROVISIONER
};

fn role() -> [Object; 2] {
    let rules = [
        rule("", &["persistentvolumeclaims"], &["list", "watch"]),
        rule("", &["persistentvolumes"], &["get", "list", "watch", "create", "delete"]),
        rule("", &["events"], &["create"]),
        rule("storage.k8s.io", &["storageclasses"], &["get"]),
    ];
    grant(GROUP, &rules, group(GROUP))
}

/// The storage's own servers answer claims. For someone else's, masters do, or failing those other nodes.
fn keeps_gluster_claims(View { cluster, .. }: View, machine: &Machine) -> bool {
    cluster.storage.gluster.as_ref().is_some_and(|gluster| match gluster.volume {
        Remote::OwnGluster => machine.host.bricks.is_some(),
        _ => {
            let able = cluster
                .masters()
                .chain(cluster.nodes().filter(|node| !node.master))
                .filter(|node| !node.light);
            able.take(MOST_KEEPERS).any(|keeper| keeper.name == machine.host.name)
        }
    })
}

fn configure_nfs(view: View, step: &mut Desired) -> Result<String, Finding> {
    let directory = view.cluster.storage.nfs.as_ref().map(nfs::volumes).unwrap_or_default();
    // The service keeps the filesystem that it started with, though another be mounted over it.
    step.depends_on("quotas", format!("{:?}", step.machine.facts.storage.quotas.get(&directory)));
    let settings = ProvisionerSettings {
        version: SETTINGS_VERSION,
        server: view.api_url_for(step.machine),
        name: NFS.provisioner(),
        directory,
        mount: None,
        spec: json!({"nfs": {"server": step.machine.storage_address()}, "mountOptions": ["vers=4"]}),
        source: "nfs".to_owned(),
    };
    NFS.configure(step, &settings, &settings.directory)
}

fn configure_gluster(view: View, step: &mut Desired) -> Result<String, Finding> {
    let point = mounts::of_claims(view.cluster).map(|mount| mount.point()).unwrap_or_default();
    // One host after another, since the lock cannot guard its own making.
    step.needs([Need::Everywhere(GLUSTER_PART)]);
    step.run(["touch", &format!("{point}/{CLAIMS_LOCK}")]);
    let mounted = json!({"key": GLUSTER_LABEL.0, "operator": "In", "values": [GLUSTER_LABEL.1]});
    let settings = ProvisionerSettings {
        version: SETTINGS_VERSION,
        server: view.api_url_for(step.machine),
        name: GLUSTER.provisioner(),
        directory: format!("{point}/volumes"),
        mount: Some(point),
        spec: json!({
            "hostPath": {"type": "Directory"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [mounted]}]}},
        }),
        source: "hostPath".to_owned(),
    };
    GLUSTER.configure(step, &settings, &format!("{MOUNTS} -{DISKS}"))
}

impl Class {
    fn provisioner(&self) -> String {
        format!("upshift/{}", self.kind)
    }

    fn object(&self, is_default: bool) -> Object {
        let class = StorageClass {
            metadata: annotated("storageclass.kubernetes.io/is-default-class", is_default),
            provisioner: self.provisioner(),
            reclaim_policy: text("Delete"),
            volume_binding_mode: text("Immediate"),
            ..StorageClass::default()
        };
        Object::global(&format!("{}-storage", self.kind), class)
    }

    /// It deletes what any user has written, so it is root, but can write only in `places`.
    fn configure(
        &self,
        step: &mut Desired,
        settings: &ProvisionerSettings,
        places: &str,
    ) -> Result<String, Finding> {
        let request = Request::client(format!("upshift:provisioner:{}", step.machine.name), GROUP);
        step.credential(self.unit, Signer::Cluster, &request)?;
        step.file(self.settings, 0o644, format!("{:#}\n", json!(settings)));
        let writes = format!("ReadWritePaths={places}");
        // Quotas take CAP_SYS_ADMIN, with which the filter lets it mount nothing. Without CAP_FSETID, putting a
        // directory in a project would take its setgid bit.
        let own =
            ["ProtectSystem=strict", "NoNewPrivileges=yes", &writes, "SystemCallFilter=quotactl quotactl_fd"];
        let capabilities = "CAP_DAC_OVERRIDE CAP_FOWNER CAP_FSETID CAP_SYS_ADMIN";
        let words = ["provisioner", self.settings];
        Ok(systemd::controller("Makes and deletes claims' volumes", &words, self.unit, capabilities, &own))
    }
}

/// Refuses the end of a class that the cluster has, and that the inventory no longer has the storage for.
pub fn ended(view: View, live: &Live) -> Option<Finding> {
    let storage = &view.cluster.storage;
    let unwanted = [(NFS, storage.nfs.is_none()), (GLUSTER, storage.gluster.is_none())];
    let is_kept = |class: &Class| {
        let unit = format!("/etc/systemd/system/{}.service", class.unit);
        live.objects.get(&class.object(false).path).is_some_and(is_managed)
            || view.machines().any(|machine| machine.facts.installed.files.contains_key(&unit))
    };
    let ending = unwanted.iter().filter(|(class, is_unwanted)| *is_unwanted && is_kept(class));
    let classes = Vec::from_iter(ending.map(|(class, _)| format!("{}-storage", class.kind))).join(" and ");
    (!classes.is_empty()).then(|| {
        let message = format!("this would end {classes}, since the inventory has no servers for it");
        let finding =
            Finding::error(id::STORAGE_ENDED, message).fix("check the inventory's [nfs] and [glusterfs]");
        unless_accepted(view.cluster, finding)
    })
}

/// Where one claim can fill the storage for all.
pub fn unlimited(view: View) -> Vec<Finding> {
    let warn = |place: &str, fix: &str| {
        let message = format!("claims' sizes are not enforced on {place}, so one claim can fill it for all");
        Finding::warning(id::CLAIM_SIZES_UNENFORCED, message).fix(fix)
    };
    let mut findings = Vec::new();
    for machine in view.machines() {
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
    let foreign = view
        .cluster
        .storage
        .gluster
        .iter()
        .filter(|gluster| gluster.class && gluster.volume != Remote::OwnGluster);
    let fix = "its owner can limit each directory under /volumes";
    findings.extend(foreign.map(|gluster| warn(&mounts::describe(&gluster.volume), fix)));
    findings
}
