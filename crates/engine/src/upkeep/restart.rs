//! Patches hosts in turn: drain, run the operator's command, restart, and verify.

use crate::components::{self, applications, control_plane, etcd, node, storage};
use crate::plan::{Desired, Phase, Planner, Task, Wait};
use crate::site::Machine;
use serde_json::json;
use upshift_findings::{Finding, id};
use upshift_protocol::{Change, Condition, Identity, Service, paths};

pub fn plan(planner: &mut Planner, reboot: bool, command: Option<&str>) -> Result<(), Finding> {
    super::take_turns(
        planner,
        |_| true,
        |planner, machine| {
            node::drain(planner, machine);
            restart(planner, machine, reboot, command);
            Ok(())
        },
    )
}

fn restart<'a>(planner: &mut Planner<'a>, machine: &'a Machine<'a>, reboot: bool, command: Option<&str>) {
    let (site, host) = (planner.site, machine.host);
    let mut step = planner.desire(machine, Phase::Restart, "restart", "Restart the host");
    step.running = true;
    if let Some(command) = command {
        step.unless(false, format!("run {}", upshift_diagnosis::redact(command)));
        // The command may itself stop what the others rely on.
        only_while_others_serve(planner, &mut step);
        step.first(Task::Change(vec![Change::run(["sh", "-c", command])]));
    }
    step.unless(false, if reboot { "reboot" } else { "restart the cluster's services" });
    let is_sole = (host.master && site.masters().count() < 2)
        || (host.etcd && site.etcd_hosts().count() < 3)
        || (host.balancer
            && reboot
            && (site.cluster.api.virtual_address.is_none() || site.balancers().count() < 2));
    step.unless(!is_sole, "the API is down meanwhile, since no other host can stand in for it");
    step.unless(!(host.nfs && reboot), "pods that use NFS wait meanwhile");
    only_while_others_serve(planner, &mut step);

    let mut changes = Vec::new();
    if host.master {
        changes.extend(stop_static_pods(machine));
    }
    if !reboot {
        let installed = paths::UNITS.into_iter().filter(|unit| {
            machine.facts.installed.files.contains_key(&format!("/etc/systemd/system/{unit}.service"))
                || (*unit == "haproxy" && host.balancer)
        });
        changes.extend(installed.map(|unit| Change::run(["systemctl", "reload-or-restart", unit])));
    }
    step.first(Task::Change(changes));
    if reboot {
        step.first(Task::Reboot);
    }
    for (part, healthy) in components::health(site, machine) {
        step.until([healthy], Wait::new(format!("{part} to be healthy")).watching(site.etcd_hosts()));
    }
    if host.node.is_some() && machine.has_joined() {
        node::give_back(planner, &mut step, json!({}));
    }
    planner.add(step);
}

/// The kubelet goes first, or it would start them again.
pub fn stop_static_pods(machine: &Machine) -> Vec<Change> {
    let mut changes = vec![Change::run(["systemctl", "stop", "kubelet"])];
    changes.extend(applications::terminate(machine));
    if machine.host.master {
        changes.extend(control_plane::terminate());
        changes.push(Change::Terminate { program: "etcd".to_owned() });
    }
    changes
}

fn only_while_others_serve(planner: &Planner, step: &mut Desired) {
    for (condition, wait) in others_serve(planner, step.machine) {
        step.first(Task::Until(vec![condition], wait));
    }
    if storage::holds_copies(step.machine)
        && planner.live.is_healthy(&step.machine.host.name, storage::GLUSTERD)
    {
        let (condition, wait) = storage::others_hold_all();
        step.first(Task::Until(vec![condition], wait));
    }
}

/// What must hold before a host is taken out of service. A part that is down serves nobody, and may go at once.
pub fn others_serve(planner: &Planner, machine: &Machine) -> Vec<(Condition, Wait)> {
    let (site, mut guards) = (planner.site, Vec::new());
    if planner.live.is_healthy(&machine.host.name, "etcd") {
        guards.push(etcd::others_hold_quorum(planner, machine, false));
    }
    if planner.live.is_healthy(&machine.host.name, "kube-apiserver") {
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
