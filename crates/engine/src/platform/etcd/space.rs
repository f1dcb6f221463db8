//! The room in etcd's database: a warning before it runs out, and the way back once it has.

use super::{health, member_of, others_hold_quorum};
use crate::live::Live;
use crate::part;
use crate::plan::{Goal, Need, Next, Phase, Planner, Task, Wait};
use crate::site::{Machine, Site};
use upshift_findings::{Finding, id};
use upshift_protocol::etcd::{Alarm, Status};
use upshift_protocol::{Change, HttpCall, HttpReply, Service};

const WARNING_PERCENT: u64 = 75;
const QUOTA: &str = "etcd_quota_backend_bytes";

/// A snapshot holds the alarms and the unused space of the member that it was taken from.
pub fn plan(planner: &mut Planner) {
    if planner.live.is_full() || planner.mode.starts_restored_data {
        shrink(planner);
    }
}

/// Defragments each member in turn, the leader last, and then lifts any alarm.
pub fn shrink(planner: &mut Planner) {
    let (site, live) = (planner.site, planner.live);
    let mut members = Vec::from_iter(site.etcd_hosts());
    members.sort_by_key(|machine| live.databases.get(&machine.host.name).is_some_and(|status| status.leads));
    let takes_writes = live.members.is_some() && !live.is_full();
    for &machine in &members {
        let mut step = planner.desire(machine, Phase::Etcd, part::ETCD_SPACE, "Defragment etcd");
        step.needs([part::ETCD, part::ETCD_SPACE].map(Need::Everywhere));
        step.running = takes_writes;
        step.cluster_wide = !takes_writes;
        step.must_change("drop etcd's old revisions, and give the unused space back");
        if takes_writes {
            let (quorum, wait) = others_hold_quorum(planner, machine, false);
            step.only_when(quorum, wait);
            step.must_change_unless(
                members.len() >= 3,
                "the API pauses meanwhile, since etcd has fewer than three members",
            );
        }
        step.act(Change::ShrinkEtcd);
        step.until([health(site, machine).succeeds()], Wait::new("etcd to answer again"));
        planner.add(step);
    }
    let Some(&first) = members.first().filter(|_| !takes_writes) else { return };
    let mut step = planner.desire(first, Phase::Etcd, part::ETCD_ALARMS, "Let etcd take writes");
    step.needs([Need::Everywhere(part::ETCD_SPACE)]);
    step.cluster_wide = true;
    step.must_change("lift its alarms, once every member is under the quota");
    for &machine in &members {
        let room = Room { member: site.etcd([machine]), quota: site.cluster.etcd.quota_bytes };
        let verdict = Finding::error(
            id::ETCD_FULL,
            "even with its old revisions gone, etcd's data fills its quota",
        )
        .on(&machine.host.name)
        .at(site.cluster.source_of(QUOTA))
        .fix(format!(
            "raise {QUOTA} or delete objects, which a full etcd allows, and run the same command again"
        ));
        step.then(Task::reach(room, Wait::new("room in etcd").or_after(3, verdict)));
    }
    step.then(disarm(site, first));
    planner.add(step);
}

pub fn disarm(site: &Site, machine: &Machine) -> Task {
    let wait = Wait::new("etcd to lift its alarms").watching(site.etcd_hosts());
    Task::reach(Disarm(site.etcd([machine])), wait)
}

/// For `etcd defrag`.
pub fn refusals(site: &Site, live: &Live) -> Option<Finding> {
    let is_sick = |machine: &&Machine| {
        !live.is_healthy(&machine.host.name, part::ETCD)
            || member_of(live, machine).is_none_or(|own| own.learner)
    };
    let sick = Vec::from_iter(site.etcd_hosts().filter(is_sick).map(|machine| &machine.host.name));
    (!sick.is_empty()).then(|| {
        Finding::error(id::ETCD_QUORUM_AT_RISK, "members are defragmented only while all are healthy voters")
            .on_all(sick)
            .fix("run `upshift apply` first; `upshift diagnose` says what ails them")
    })
}

pub fn full(site: &Site) -> Finding {
    Finding::error(
        id::ETCD_FULL,
        "etcd's database has reached its quota, so the cluster can be read but not changed",
    )
    .at(site.cluster.source_of(QUOTA))
    .fix("`upshift apply` gives the unused space back and lifts the alarm; no restore is needed")
}

/// For `status`.
pub fn findings(site: &Site, live: &Live) -> Vec<Finding> {
    if live.is_full() {
        return vec![full(site)];
    }
    let quota = site.cluster.etcd.quota_bytes;
    let is_near = |bytes: u64| bytes * 100 >= quota * WARNING_PERCENT;
    let warning = |(host, status): (&String, &Status)| {
        let message =
            format!("etcd's database is past {WARNING_PERCENT}% of its quota of {} MiB", quota >> 20);
        let fix = match is_near(status.bytes_in_use) {
            true => format!("delete objects that are not needed, or raise {QUOTA} and run `upshift apply`"),
            false => "much of it is unused, and `upshift etcd defrag` gives that back".to_owned(),
        };
        Finding::warning(id::ETCD_FILLING, message).on(host).fix(fix)
    };
    live.databases.iter().filter(|(_, status)| is_near(status.bytes)).map(warning).collect()
}

/// A member's file is far enough under the quota that the next writes will not raise the alarm again.
#[derive(Debug)]
pub struct Room {
    member: Service,
    quota: u64,
}

impl Goal for Room {
    fn read(&self) -> HttpCall {
        Status::ask(&self.member)
    }

    fn next(&self, read: &HttpReply) -> Next {
        match Status::read(read) {
            Some(status) if status.bytes < self.quota - self.quota / 20 => Next::Done,
            Some(status) => {
                Next::NotYet(format!("{} of {} MiB are in use", status.bytes >> 20, self.quota >> 20))
            }
            None => Next::NotYet(read.complaint()),
        }
    }
}

#[derive(Debug)]
pub struct Disarm(Service);

impl Goal for Disarm {
    fn read(&self) -> HttpCall {
        Alarm::ask(&self.0)
    }

    fn next(&self, read: &HttpReply) -> Next {
        match Alarm::list(read) {
            Some(alarms) if alarms.is_empty() => Next::Done,
            Some(alarms) => Next::SendAndRecheck(
                alarms.iter().map(|alarm| alarm.disarm(&self.0)).collect(),
                "it has alarms".to_owned(),
            ),
            None => Next::NotYet(read.complaint()),
        }
    }
}
