//! Patches hosts in turn: drain, run the operator's command, restart, and verify.

use crate::components::storage;
use crate::part;
use crate::plan::{Desired, Phase, Planner, Task, Wait};
use crate::platform::outage::{others_serve, stop_static_pods};
use crate::platform::{health, node};
use crate::site::Machine;
use serde_json::json;
use upshift_findings::Finding;
use upshift_protocol::{Change, paths};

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
    let mut step = planner.desire(machine, Phase::Restart, part::RESTART, "Restart the host");
    step.running = true;
    if let Some(command) = command {
        step.must_change(format!("run {}", upshift_diagnosis::redact(command)));
        // The command may itself stop what the others rely on.
        only_while_others_serve(planner, &mut step);
        step.first(Task::Change(vec![Change::run(["sh", "-c", command])]));
    }
    step.must_change(if reboot { "reboot" } else { "restart the cluster's services" });
    let is_sole = (host.master && site.masters().count() < 2)
        || (host.etcd && site.etcd_hosts().count() < 3)
        || (host.balancer
            && reboot
            && (site.cluster.api.virtual_address.is_none() || site.balancers().count() < 2));
    step.must_change_unless(!is_sole, "the API is down meanwhile, since no other host can stand in for it");
    step.must_change_unless(!(host.nfs && reboot), "pods that use NFS wait meanwhile");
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
    for (part, healthy) in health::of(site, machine) {
        step.until([healthy], Wait::new(format!("{part} to be healthy")).watching(site.etcd_hosts()));
    }
    if host.node.is_some() && machine.has_joined() {
        node::give_back(planner, &mut step, json!({}));
    }
    planner.add(step);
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
