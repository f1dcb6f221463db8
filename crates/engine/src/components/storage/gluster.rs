//! The GlusterFS servers: their disks, and what stands in the way of using them.

use super::arrangement::{Arrangement, Brick, arrange};
use super::servers::{holds_copies, servers};
use super::{GLUSTERD, disks, volume};
use crate::driver::{Steps, View};
use crate::host::systemd::{self, WRITTEN_BY};
use crate::part;
use crate::plan::{Desired, Need, Phase, Wait};
use crate::site::Machine;
use upshift_cluster::Host;
use upshift_findings::{Finding, id};
use upshift_protocol::storage::{DISKS, Format, GLUSTER_VOLUMES};
use upshift_protocol::{Change, Condition};

/// What makes a host part of a pool.
pub const STATE: [&str; 2] = [GLUSTER_VOLUMES, "/var/lib/glusterd/peers"];

/// The server with the newest record of the volume. `None` unless all have answered: a silent one's disks are not lost.
fn leader<'s>(view: View<'s>) -> Option<&'s Machine<'s>> {
    let all = view.cluster.hosts.iter().filter(|host| host.bricks.is_some()).count();
    let version = |server: &&Machine| {
        server.facts.storage.volume.get("version").and_then(|text| text.parse::<u64>().ok())
    };
    servers(view)
        .min_by_key(|server| std::cmp::Reverse(version(server)))
        .filter(|_| servers(view).count() == all)
}

fn brick(server: &Machine, uuid: &str) -> Brick {
    Brick { server: server.storage_address().to_string(), disk: format!("{uuid:.8}") }
}

fn zone(host: &Host) -> &str {
    host.bricks.as_ref().map_or("", |bricks| &bricks.zone)
}

fn new_uuid() -> String {
    let digits = hex::encode(crate::random::<16>());
    [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &digits[part]).join("-")
}

pub fn plan(steps: &mut Steps) {
    let (view, mut held) = (steps.view, Vec::new());
    for server in servers(view) {
        held.extend(prepare(steps, server).iter().map(|uuid| (brick(server, uuid), zone(server.host))));
    }
    if let Some(leader) = leader(view).filter(|_| servers(view).all(|server| steps.is_selected(server))) {
        volume::plan(steps, leader, arranged(leader, &held));
    }
}

fn arranged(leader: &Machine, held: &[(Brick, &str)]) -> Arrangement {
    let volume = &leader.facts.storage.volume;
    arrange(&Brick::listed_in(volume), held, &volume::filling(volume))
}

/// Returns the UUIDs of the filesystems that the server then has.
fn prepare<'a>(steps: &mut Steps<'_, 'a>, server: &'a Machine<'a>) -> Vec<String> {
    let mut step = steps.desire(server, Phase::Storage, GLUSTERD, "Prepare the GlusterFS server");
    step.needs([part::PACKAGES, part::FIREWALL].map(Need::Here));
    step.owns(&["/var/lib/glusterd"]);
    step.owns(&STATE);
    let mut uuids = Vec::new();
    for device in disks::own(steps.view, server) {
        step.must_change_unless(device.busy, format!("mount {}", device.node));
        uuids.push(device.uuid.clone());
    }
    for (path, device) in disks::new(steps.view, server).unwrap_or_default() {
        let erases = |data| format!("ERASE {path}, which holds {data}, and format it");
        match &device.holds {
            Some(data) => step.harms(true, erases(data)),
            None => step.must_change(format!("format {path}, which is blank")),
        }
        let (label, uuid) = (disks::label(&steps.authority.cluster_id), new_uuid());
        step.act(Change::Format(Format {
            device: path.to_owned(),
            label,
            uuid: uuid.clone(),
            seen: device.clone(),
        }));
        uuids.push(uuid);
    }
    let units = Vec::from_iter(uuids.iter().map(|uuid| mount_disk(&mut step, uuid)));
    systemd::retire_units(&mut step, &unit_prefix(), &units);
    step.keep_running(GLUSTERD.name(), "start");
    step.running = false;
    step.until([Condition::succeeds(["gluster", "pool", "list"])], Wait::new("glusterd"));
    steps.add(step);
    uuids
}

fn unit_prefix() -> String {
    format!("{}-", DISKS[1..].replace('/', "-"))
}

/// With `nofail`, a dead disk does not stop the boot. The first mount with quotas counts every file, which takes long.
fn mount_disk(step: &mut Desired, uuid: &str) -> String {
    let unit = format!("{}{uuid:.8}.mount", unit_prefix());
    let text = format!(
        "{WRITTEN_BY}\n[Unit]\nDescription=A disk of GlusterFS\nBefore={GLUSTERD}.service\n\n\
         [Mount]\nWhat=/dev/disk/by-uuid/{uuid}\nWhere={DISKS}/{uuid:.8}\nType=xfs\n\
         Options=noatime,nodev,nosuid,nofail,prjquota\nTimeoutSec=1h\nDirectoryMode=0700\nLazyUnmount=yes\n\n[Install]\nWantedBy={GLUSTERD}.service\n"
    );
    step.file(&format!("/etc/systemd/system/{unit}"), 0o644, text);
    step.act(Change::Enable { unit: unit.clone() });
    step.run(["systemctl", "start", &unit]);
    unit
}

pub fn findings(view: View) -> Vec<Finding> {
    let (mut findings, mut held) = (Vec::new(), Vec::new());
    let leader = leader(view);
    let volume = leader.map(|leader| Brick::listed_in(&leader.facts.storage.volume)).unwrap_or_default();
    for server in servers(view) {
        findings.extend(of_server(server, &volume).map(|finding| finding.on(&server.host.name)));
        let new = disks::new(view, server).unwrap_or_else(|refusals| {
            findings.extend(refusals);
            Vec::new()
        });
        let own = disks::own(view, server).into_iter().map(|device| brick(server, &device.uuid));
        let new = new.into_iter().map(|(path, _)| Brick { disk: path.to_owned(), ..brick(server, "") });
        held.extend(own.chain(new).map(|brick| (brick, zone(server.host))));
    }
    let Some(leader) = leader.filter(|_| findings.is_empty()) else { return findings };
    let Arrangement { lost, unused, .. } = arranged(leader, &held);
    if !lost.is_empty() {
        let finding = Finding::warning(
            id::GLUSTER_DEGRADED,
            "the volume has bricks that no listed host holds, so some files have fewer than three copies",
        );
        let fix = "list the host again, or list an empty disk on a host that has no other copy; docs/storage.md has more";
        findings.push(finding.evidence(lost.iter().map(ToString::to_string)).fix(fix));
    } else if !unused.is_empty() {
        let has_one = |server: &&Machine| {
            unused.iter().any(|brick| brick.server == server.storage_address().to_string())
        };
        let finding = Finding::info(
            id::GLUSTER_DISK_SPARE,
            "GlusterFS takes disks in threes, from three hosts, so a disk here is kept spare",
        );
        findings.push(
            finding
                .on_all(servers(view).filter(has_one).map(|server| &server.host.name))
                .fix("nothing needs doing: it will replace one that is lost"),
        );
    }
    findings
}

fn of_server(server: &Machine, volume: &[Option<Brick>]) -> Option<Finding> {
    let address = server.storage_address();
    let in_a_pool =
        STATE.iter().any(|path| server.facts.paths.get(*path).is_some_and(|names| !names.is_empty()));
    let is_listed = volume.iter().flatten().any(|brick| brick.server == address.to_string());
    Some(if server.facts.network.find(address).is_none() {
        Finding::error(
            id::ADDRESS_NOT_LOCAL,
            format!("glusterfs_ip is {address}, which the host does not have"),
        )
        .at(server.host.source.clone())
        .fix("name one of its own addresses, or remove glusterfs_ip")
    } else if in_a_pool && server.stamp(GLUSTERD).is_none() {
        Finding::error(id::GLUSTER_FOREIGN, "the host is part of a GlusterFS pool that upshift did not make")
            .fix("use that pool's volume through upshift_glusterfs_servers, or remove /var/lib/glusterd if the pool is gone")
    } else if holds_copies(server) && !is_listed && !volume.is_empty() {
        Finding::error(id::ADDRESS_CHANGE, format!("the volume has no brick at {address}, and the host's own record says that it holds one"))
            .fix("set glusterfs_ip back to the address that it joined with; if another host has taken its place since, reinstall it")
    } else if is_listed && server.facts.storage.volume.is_empty() {
        Finding::error(
            id::GLUSTER_SERVER_REINSTALLED,
            format!("the volume has bricks at {address}, and the host there knows nothing of it"),
        )
        .fix("give the host another address, so that it joins as a new server")
    } else {
        return None;
    })
}
