//! The network filesystems that hosts keep mounted. Pods get directories inside them, which do not
//! exist while a filesystem is not mounted.

use super::{NFS_SERVER, VOLUME_PART, agent_says};
use crate::driver::{Steps, View};
use crate::host::systemd::{self, WRITTEN_BY, quote};
use crate::part::{self, Part};
use crate::plan::{Need, Phase, Task, Wait};
use crate::site::Machine;
use upshift_cluster::{Cluster, Host, RegistryStorage, Remote};
use upshift_findings::{Finding, id};
use upshift_protocol::storage::{MOUNTS, VOLUME, mount_service};
use upshift_protocol::{Change, Condition, paths};

pub const OF_CLAIMS: Part = Part::new("glusterfs mount");
pub const OF_REGISTRY: Part = Part::new("registry mount");
/// Says which volume the claims' mount has, once that has answered. A mistyped one may then be put right.
pub const SOURCE_STAMP: &str = "glusterfs mount source";

#[derive(PartialEq)]
pub struct Mount<'c> {
    name: String,
    pub part: Part,
    pub remote: &'c Remote,
}

impl Mount<'_> {
    pub fn point(&self) -> String {
        format!("{MOUNTS}/{}", self.name)
    }

    pub fn service(&self) -> String {
        mount_service(&self.name)
    }

    pub fn answers(&self) -> Condition {
        agent_says(["mount", "check", &self.name])
    }

    /// `None` while the address of no server is known.
    fn command(&self, view: View) -> Option<Vec<String>> {
        let own = |serves: fn(&Host) -> bool| {
            Vec::from_iter(
                view.storage_servers()
                    .filter(|(host, _)| serves(host))
                    .filter_map(|(_, addresses)| Some(addresses.first()?.to_string())),
            )
        };
        let (servers, name) = match self.remote {
            Remote::OwnGluster => (own(|host| host.bricks.is_some()), VOLUME),
            Remote::Gluster { servers, volume } => (servers.clone(), volume.as_str()),
            Remote::OwnNfs { path, .. } => (own(|host| host.nfs), path.as_str()),
            Remote::Nfs { server, path } => (vec![server.clone()], path.as_str()),
        };
        let export = format!("{}:{name}", servers.first()?);
        let mut words = Vec::new();
        if self.remote.is_gluster() {
            let fixed = "/usr/sbin/glusterfs --no-daemon --log-file=- --log-level=ERROR --fuse-mountopts=nodev,nosuid";
            words.extend(fixed.split(' ').map(str::to_owned).chain([format!("--volfile-id={name}")]));
            words.extend(servers.iter().map(|server| format!("--volfile-server={server}")));
        } else {
            words.extend(
                ["/bin/mount", "-t", "nfs4", "-o", "nodev,nosuid,retry=0", &export].map(str::to_owned),
            );
        }
        words.push(self.point());
        Some(words)
    }

    /// It stops after the pods' runtime does. Nothing waits for it to start, so a dead server holds up no boot.
    pub fn unit(&self, view: View) -> Option<String> {
        let command = Vec::from_iter(self.command(view)?.iter().map(|word| quote(word))).join(" ");
        // GlusterFS's client stays, and `mount` ends once it has succeeded.
        let lasting = if self.remote.is_gluster() {
            "Restart=always"
        } else {
            "Restart=on-failure\nRemainAfterExit=yes"
        };
        let (agent, name) = (paths::AGENT, &self.name);
        Some(format!(
            "{WRITTEN_BY}\n[Unit]\nDescription=Keeps {} mounted\nWants=network-online.target\n\
             After=network-online.target glusterd.service nfs-server.service\nBefore=containerd.service\n\
             StartLimitIntervalSec=0\n\n[Service]\nType=exec\nExecStartPre={agent} mount prepare {name}\n\
             ExecStart={command}\nExecStopPost={agent} mount prepare {name}\n{lasting}\nRestartSec=3\n\
             OOMScoreAdjust=-999\n\n[Install]\nWantedBy=multi-user.target\n",
            self.point()
        ))
    }
}

pub fn of_claims(cluster: &Cluster) -> Option<Mount<'_>> {
    let remote = &cluster.storage.gluster.as_ref()?.volume;
    Some(Mount { name: "glusterfs".to_owned(), part: OF_CLAIMS, remote })
}

/// One of its own is named after what it is, so that other storage is mounted beside it and not in its place.
pub fn of_registry(cluster: &Cluster) -> Option<Mount<'_>> {
    let RegistryStorage::Shared(remote) = &cluster.applications.registry.storage else { return None };
    let own = || Mount {
        name: format!("registry-{:.8}", crate::sha256(describe(remote))),
        part: OF_REGISTRY,
        remote,
    };
    Some(of_claims(cluster).filter(|mount| mount.remote == remote).unwrap_or_else(own))
}

pub fn describe(remote: &Remote) -> String {
    match remote {
        Remote::OwnGluster => "the cluster's GlusterFS".to_owned(),
        Remote::Gluster { volume, .. } => format!("the GlusterFS volume {volume}"),
        Remote::OwnNfs { server, path } | Remote::Nfs { server, path } => {
            format!("the NFS export {server}:{path}")
        }
    }
}

pub fn remotes(cluster: &Cluster) -> impl Iterator<Item = &Remote> {
    of_claims(cluster).into_iter().chain(of_registry(cluster)).map(|mount| mount.remote)
}

pub fn of<'c>(cluster: &'c Cluster, host: &Host) -> Vec<Mount<'c>> {
    let claims = of_claims(cluster).filter(|_| !host.light && (host.node.is_some() || host.bricks.is_some()));
    let registry = of_registry(cluster).filter(|_| host.node.as_ref().is_some_and(|node| node.registry));
    let mut mounts = Vec::from_iter(claims.into_iter().chain(registry));
    mounts.dedup();
    mounts
}

pub fn uses_gluster(cluster: &Cluster, host: &Host) -> bool {
    of(cluster, host).iter().any(|mount| mount.remote.is_gluster())
}

pub fn uses_nfs(cluster: &Cluster, host: &Host) -> bool {
    let for_claims = cluster.storage.nfs.is_some() && host.node.is_some() && !host.light;
    for_claims || of(cluster, host).iter().any(|mount| !mount.remote.is_gluster())
}

pub fn plan(steps: &mut Steps) {
    let view = steps.view;
    for machine in view.machines() {
        allow_in_selinux(steps, machine);
        for mount in of(view.cluster, machine.host) {
            keep(steps, machine, &mount);
        }
    }
}

fn keep<'a>(steps: &mut Steps<'_, 'a>, machine: &'a Machine<'a>, mount: &Mount) {
    let (Some(unit), what) = (mount.unit(steps.view), describe(mount.remote)) else { return };
    let mut step = steps.desire(machine, Phase::Storage, mount.part, &format!("Mount {what}"));
    step.needs([Need::Here(part::PACKAGES), Need::Everywhere(VOLUME_PART), Need::Everywhere(NFS_SERVER)]);
    step.file(&format!("/etc/systemd/system/{}.service", mount.service()), 0o644, unit);
    let stamp =
        |volume: &str| Change::Stamp { step: SOURCE_STAMP.to_owned(), fingerprint: volume.to_owned() };
    let is_new = mount.part == OF_CLAIMS && machine.facts.installed.stamps.get(SOURCE_STAMP) != Some(&what);
    if is_new {
        step.act(stamp(""));
        step.must_verify("it has not answered yet");
    }
    // Running pods hold the mount that there is, so it is never restarted. A client learns of new servers by itself.
    step.keep_running(&mount.service(), "start");
    step.running = false;
    if !steps.live.is_healthy(&machine.host.name, mount.part) {
        step.must_verify("it does not answer");
    }
    let verdict = Finding::error(id::STORAGE_UNREACHABLE, format!("{what} cannot be mounted")).fix(format!(
        "see that its servers run and admit this host; `journalctl -u {}` there has more",
        mount.service()
    ));
    step.until([mount.answers()], Wait::new(&what).or_after(60, verdict));
    if is_new {
        step.then(Task::Change(vec![stamp(&what)]));
    }
    steps.add(step);
}

/// Nodes that kept the old volume and nodes that got the new would each write to their own.
pub fn changed_volume(view: View) -> Option<Finding> {
    let mount = of_claims(view.cluster)?;
    let (new, service) = (describe(mount.remote), mount.service());
    let has_other = |machine: &&Machine| {
        machine.runs(&service)
            && machine
                .facts
                .installed
                .stamps
                .get(SOURCE_STAMP)
                .is_some_and(|old| !old.is_empty() && *old != new)
    };
    let hosts = Vec::from_iter(view.machines().filter(has_other).map(|machine| &machine.host.name));
    let fix = format!(
        "name the old one again; or stop the pods that use it, copy its `volumes`, and stop {service} on these hosts"
    );
    (!hosts.is_empty()).then(|| {
        Finding::error(id::SETTING_FIXED, format!("claims are on another volume than {new}"))
            .on_all(hosts)
            .fix(fix)
    })
}

fn allow_in_selinux<'a>(steps: &mut Steps<'_, 'a>, machine: &'a Machine<'a>) {
    let (cluster, host) = (steps.view.cluster, machine.host);
    let switches =
        [(uses_gluster(cluster, host), "virt_use_fusefs=on"), (uses_nfs(cluster, host), "virt_use_nfs=on")];
    let switches =
        Vec::from_iter(switches.into_iter().filter(|(wanted, _)| *wanted).map(|(_, switch)| switch));
    if host.node.is_some() && machine.facts.system.selinux.is_some() && !switches.is_empty() {
        let mut step = steps.desire(
            machine,
            Phase::Storage,
            Part::new("storage policy"),
            "Let containers use network storage",
        );
        step.needs([Need::Here(part::PACKAGES)]);
        step.depends_on("switches", switches.concat());
        step.run(["setsebool", "-P"].into_iter().chain(switches));
        steps.add(step);
    }
}

/// Once the registry has moved off them. The claims' mount is never taken from under the pods.
pub fn plan_leftovers(steps: &mut Steps, after: [Need<'static>; 2]) {
    let view = steps.view;
    for machine in view.nodes() {
        let mut step = steps.desire(
            machine,
            Phase::Applications,
            Part::new("no mount"),
            "Unmount what the registry has left",
        );
        step.needs(after);
        let stay =
            Vec::from_iter(of(view.cluster, machine.host).iter().map(|mount| mount.service() + ".service"));
        for unit in systemd::retire_units(&mut step, &mount_service("registry-"), &stay) {
            let name = unit.trim_start_matches(&mount_service("")).trim_end_matches(".service");
            step.run([paths::AGENT, "mount", "release", name]);
        }
        steps.add(step);
    }
}
