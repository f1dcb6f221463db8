//! Taking a host's static pods down without taking the cluster with them.

use super::{control_plane, etcd};
use crate::components::ALL;
use crate::part;
use crate::plan::{Planner, Wait};
use crate::site::Machine;
use upshift_findings::{Finding, id};
use upshift_protocol::{Change, Condition, Identity, Service};

/// The kubelet goes first, or it would start them again.
pub fn stop_static_pods(machine: &Machine) -> Vec<Change> {
    let mut changes = vec![Change::run(["systemctl", "stop", "kubelet"])];
    changes.extend(ALL.terminate(machine));
    if machine.host.master {
        changes.extend(control_plane::terminate());
        changes.push(Change::Terminate { program: "etcd".to_owned() });
    }
    changes
}

/// What must hold before a host is taken out of service. A part that is down serves nobody, and may go at once.
pub fn others_serve(planner: &Planner, machine: &Machine) -> Vec<(Condition, Wait)> {
    let (site, mut guards) = (planner.site, Vec::new());
    if planner.live.is_healthy(&machine.host.name, part::ETCD) {
        guards.push(etcd::others_hold_quorum(planner, machine, false));
    }
    if planner.live.is_healthy(&machine.host.name, part::API_SERVER) {
        let others = site.api(machine).servers.into_iter().skip(1);
        let calls: Vec<_> = others
            .map(|server| Service { identity: Identity::Administrator, servers: vec![server] }.get("/readyz"))
            .collect();
        let verdict = Finding::error(
            id::CLUSTER_UNHEALTHY,
            "this master was left alone, because no other API server is ready",
        )
        .fix("repair the other masters first; `upshift diagnose` says what ails them");
        let another = Condition::Quorum { needed: calls.len().min(1), calls };
        guards.push((another, Wait::new("another API server").or_after(30, verdict)));
    }
    guards
}
