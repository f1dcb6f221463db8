//! Each host's clock, against the others' and against this machine's, which dates certificates and tokens.

use super::unless_settled;
use crate::link::Fleet;
use crate::platform::system::TIME_SERVICES;
use crate::site::{Machine, Site};
use std::time::SystemTime;
use upshift_findings::{Finding, id};
use upshift_protocol::Request;

/// The controller manager backdates a kubelet's certificate by this much.
const FATAL_MILLIS: i64 = 5 * 60 * 1000;
/// etcd complains of a peer that is further off.
const UNWISE_MILLIS: i64 = 1000;

pub fn probe(site: &Site, fleet: &Fleet) -> Vec<Finding> {
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64;
    let asked = now();
    let replies = fleet.ask_all::<i64>(|_| Some(Request::Clock));
    let round_trip = now() - asked;
    let offset = |(host, reply): (&str, Result<i64, Finding>)| {
        let machine = site.machines.iter().find(|machine| machine.host.name == host)?;
        Some((machine, reply.ok()?.max(0) - asked - round_trip / 2))
    };
    judge(site, &replies.into_iter().filter_map(offset).collect::<Vec<_>>(), round_trip)
}

/// Each offset from this machine's clock was read at some time within `round_trip`.
pub fn judge(site: &Site, offsets: &[(&Machine, i64)], round_trip: i64) -> Vec<Finding> {
    // The middle host stands for the cluster; of two, the one that is nearer this machine.
    let mut sorted: Vec<_> = offsets.iter().map(|(_, offset)| *offset).collect();
    sorted.sort();
    let middle =
        [sorted.len() / 2, sorted.len().saturating_sub(1) / 2].map(|at| sorted.get(at).copied().unwrap_or(0));
    let middle = middle.into_iter().min_by_key(|offset| offset.abs()).unwrap_or(0);

    let judge = |&(machine, offset): &(&Machine, i64)| {
        let past = |offset: i64, limit| offset.abs() - round_trip > limit;
        let finding = match offset - middle {
            _ if past(offset, FATAL_MILLIS) => {
                let message = format!(
                    "the clock is {} that of this machine, which dates the cluster's certificates and tokens",
                    gap(offset)
                );
                Finding::error(id::CLOCK_SKEW, message)
            }
            apart if past(apart, UNWISE_MILLIS) => {
                let finding = if past(apart, FATAL_MILLIS) { Finding::error } else { Finding::warning };
                finding(id::CLOCK_SKEW, format!("the clock is {} the other hosts'", gap(apart)))
            }
            _ => return None,
        };
        let keeper = TIME_SERVICES.iter().find(|service| machine.runs(service));
        let state = keeper.map_or("no time service runs".to_owned(), |service| format!("{service} runs"));
        let fix =
            "set whichever clock is wrong, as with `chronyc makestep`, and see that its time servers answer";
        Some(unless_settled(
            site,
            finding.on(&machine.host.name).evidence([format!("{}: {state}", machine.host.name)]).fix(fix),
        ))
    };
    offsets.iter().filter_map(judge).collect()
}

fn gap(millis: i64) -> String {
    let (seconds, side) =
        (millis.abs().saturating_add(500) / 1000, if millis < 0 { "behind" } else { "ahead of" });
    match seconds {
        ..120 => format!("{seconds} s {side}"),
        120..172_800 => format!("{} minutes {side}", (seconds + 30) / 60),
        _ => format!("{} days {side}", seconds / 86_400),
    }
}
