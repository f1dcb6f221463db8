//! The GlusterFS servers: their disks, and what stands in the way of using them.

use super::arrangement::{Arrangement, Brick, arrange};
use super::{agent_says, disks, volume};
use crate::components::systemd::{self, WRITTEN_BY};
use crate::plan::{Desired, Need, Phase, Planner, Wait};
use crate::site::{Machine, Site};
use upshift_cluster::Host;
use upshift_findings::{Finding, id};
use upshift_protocol::storage::{DISKS, Format, GLUSTER_VOLUMES, VOLUME};
use upshift_protocol::{Change, Condition};

pub const PART: &str = "glusterd";
/// What makes a host part of a pool.
pub const STATE: [&str; 2] = [GLUSTER_VOLUMES, "/var/lib/glusterd/peers"];

pub fn servers<'s>(site: &'s Site<'s>) -> impl Iterator<Item = &'s Machine<'s>> {
    site.machines.iter().filter(|machine| machine.host.bricks.is_some())
}

/// The server with the newest record of the volume. `None` unless all have answered: a silent one's disks are not lost.
fn leader<'s>(site: &'s Site<'s>) -> Option<&'s Machine<'s>> {
    let all = site.cluster.hosts.iter().filter(|host| host.bricks.is_some()).count();
    let version = |server: &&Machine| {
        server.facts.storage.volume.get("version").and_then(|text| text.parse::<u64>().ok())
    };
    servers(site)
        .min_by_key(|server| std::cmp::Reverse(version(server)))
        .filter(|_| servers(site).count() == all)
}

fn brick(server: &Machine, uuid: &str) -> Brick {
    Brick { server: server.storage_address().to_string(), disk: format!("{uuid:.8}") }
}

fn zone(host: &Host) -> &str {
    host.bricks.as_ref().map_or("", |bricks| &bricks.zone)
}

pub fn holds_copies(machine: &Machine) -> bool {
    let own = |brick: Brick| {
        brick.server.parse().is_ok_and(|address| machine.facts.network.find(address).is_some())
    };
    Brick::listed_in(&machine.facts.storage.volume).into_iter().flatten().any(own)
}

/// Once the inventory has another server in its place, its copies are not needed.
pub fn is_needed_server(machine: &Machine) -> bool {
    machine.host.bricks.is_some() && holds_copies(machine)
}

/// What must hold before a server is taken down.
pub fn others_hold_all() -> (Condition, Wait) {
    let verdict = Finding::error(id::CLUSTER_UNHEALTHY, "this GlusterFS server was left alone, because another copy is down or behind")
        .fix(format!("run again once `gluster volume heal {VOLUME} info summary` shows every brick connected, with no entries"));
    (
        agent_says(["gluster", "whole"]),
        Wait::new("GlusterFS to have three good copies").or_after(600, verdict),
    )
}

fn new_uuid() -> String {
    let digits = hex::encode(crate::random::<16>());
    [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &digits[part]).join("-")
}

pub fn plan(planner: &mut Planner) {
    let (site, mut held) = (planner.site, Vec::new());
    for server in servers(site) {
        held.extend(prepare(planner, server).iter().map(|uuid| (brick(server, uuid), zone(server.host))));
    }
    if let Some(leader) = leader(site).filter(|_| servers(site).all(|server| planner.is_selected(server))) {
        volume::plan(planner, leader, arranged(leader, &held));
    }
}

fn arranged(leader: &Machine, held: &[(Brick, &str)]) -> Arrangement {
    let volume = &leader.facts.storage.volume;
    arrange(&Brick::listed_in(volume), held, &volume::filling(volume))
}

/// Returns the UUIDs of the filesystems that the server then has.
fn prepare<'a>(planner: &mut Planner<'a>, server: &'a Machine<'a>) -> Vec<String> {
    let mut step = planner.desire(server, Phase::Storage, PART, "Prepare the GlusterFS server");
    step.needs(["packages", "firewall"].map(Need::Here));
    step.owns(&["/var/lib/glusterd"]);
    step.owns(&STATE);
    let mut uuids = Vec::new();
    for device in disks::own(planner.site, server) {
        step.unless(device.busy, format!("mount {}", device.node));
        uuids.push(device.uuid.clone());
    }
    for (path, device) in disks::new(planner.site, server).unwrap_or_default() {
        let erases = |data| format!("ERASE {path}, which holds {data}, and format it");
        match &device.holds {
            Some(data) => step.harms(true, erases(data)),
            None => step.unless(false, format!("format {path}, which is blank")),
        }
        let (label, uuid) = (disks::label(&planner.authority.cluster_id), new_uuid());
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
    step.keep_running(PART, "start");
    step.running = false;
    step.until([Condition::succeeds(["gluster", "pool", "list"])], Wait::new("glusterd"));
    planner.add(step);
    uuids
}

fn unit_prefix() -> String {
    format!("{}-", DISKS[1..].replace('/', "-"))
}

/// With `nofail`, a dead disk does not stop the boot. The first mount with quotas counts every file, which takes long.
fn mount_disk(step: &mut Desired, uuid: &str) -> String {
    let unit = format!("{}{uuid:.8}.mount", unit_prefix());
    let text = format!(
        "{WRITTEN_BY}\n[Unit]\nDescription=A disk of GlusterFS\nBefore={PART}.service\n\n\
         [Mount]\nWhat=/dev/disk/by-uuid/{uuid}\nWhere={DISKS}/{uuid:.8}\nType=xfs\n\
         Options=noatime,nodev,nosuid,nofail,prjquota\nTimeoutSec=1h\nDirectoryMode=0700\nLazyUnmount=yes\n\n[Install]\nWantedBy={PART}.service\n"
    );
    step.file(&format!("/etc/systemd/system/{unit}"), 0o644, text);
    step.act(Change::Enable { unit: unit.clone() });
    step.run(["systemctl", "start", &unit]);
    unit
}

pub fn findings(site: &Site) -> Vec<Finding> {
    let (mut findings, mut held) = (Vec::new(), Vec::new());
    let leader = leader(site);
    let volume = leader.map(|leader| Brick::listed_in(&leader.facts.storage.volume)).unwrap_or_default();
    for server in servers(site) {
        findings.extend(of_server(server, &volume).map(|finding| finding.on(&server.host.name)));
        let new = disks::new(site, server).unwrap_or_else(|refusals| {
            findings.extend(refusals);
            Vec::new()
        });
        let own = disks::own(site, server).into_iter().map(|device| brick(server, &device.uuid));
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
                .on_all(servers(site).filter(has_one).map(|server| &server.host.name))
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
    } else if in_a_pool && !server.facts.installed.stamps.contains_key(PART) {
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
