//! The GlusterFS servers, and what depends on each.

use super::agent_says;
use super::arrangement::Brick;
use crate::driver::View;
use crate::plan::Wait;
use crate::site::Machine;
use upshift_findings::{Finding, id};
use upshift_protocol::Condition;
use upshift_protocol::storage::VOLUME;

pub fn servers<'s>(view: View<'s>) -> impl Iterator<Item = &'s Machine<'s>> {
    view.machines().filter(|machine| machine.host.bricks.is_some())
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
