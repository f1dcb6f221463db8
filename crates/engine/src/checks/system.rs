//! The operating system, its kernel, and the machine beneath.

use super::{is_settled, listed, numbers};
use crate::platform::system::{SYSCTL_FILE, wants_firewalld};
use crate::site::{Machine, Site};
use std::path::Path;
use upshift_bundle::Arch;
use upshift_findings::{Finding, id};
use upshift_protocol::{UnitState, paths};

const CONTROLLERS: [&str; 4] = ["cpu", "cpuset", "memory", "pids"];
const MIB: u64 = 1 << 20;

pub fn judge(site: &Site, machine: &Machine) -> Vec<Finding> {
    let mut findings: Vec<_> =
        [distribution(machine), bundle(site, machine), memory(machine)].into_iter().flatten().collect();
    if machine.host.node.is_some() {
        findings.extend(kernel(site, machine));
        findings.extend(at_boot(machine));
    }
    if machine.host.master && machine.facts.system.cpus < 2 {
        let finding =
            Finding::warning(id::CPUS_FEW, "the control plane has one processor, and will be slow to answer");
        findings.push(finding.fix("give each master two or more"));
    }
    for (unit, wanted) in [("haproxy", machine.host.balancer), ("firewalld", wants_firewalld(machine))] {
        if wanted && machine.facts.units.get(unit).is_some_and(|state| state.masked) {
            let finding =
                Finding::error(id::UNIT_MASKED, format!("{unit}.service is masked, and cannot be started"));
            findings.push(finding.fix(format!("on the host: systemctl unmask {unit}")));
        }
    }
    findings.extend(failing_services(machine));
    findings
}

/// A service that dies as it starts is mostly found waiting to be started again.
fn failing_services(machine: &Machine) -> impl Iterator<Item = Finding> {
    let states = paths::UNITS.into_iter().filter_map(|unit| Some((unit, machine.facts.units.get(unit)?)));
    let fails =
        |state: &UnitState| state.enabled && (state.active == "failed" || state.sub == "auto-restart");
    states.filter(move |(_, state)| is_settled(machine) && fails(state)).map(|(unit, state)| {
        Finding::warning(id::SERVICE_FAILING, format!("{unit}.service keeps failing ({})", state.result))
            .fix("`upshift diagnose` names the cause, and `upshift apply` repairs what it can")
    })
}

fn distribution(machine: &Machine) -> Option<Finding> {
    let system = &machine.facts.system;
    let field = |name| system.os.get(name).map_or("", String::as_str);
    let name = system.os.get("PRETTY_NAME").map_or("this system", String::as_str);
    let fix = "use Debian 12, Ubuntu 22.04, or the RHEL 9 family, or a later release";
    if !system.systemd {
        return Some(Finding::error(id::SYSTEMD_MISSING, format!("{name} is not running systemd")).fix(fix));
    }
    let oldest = match field("ID") {
        "debian" => 12,
        "ubuntu" => 22,
        id if id == "rhel" || field("ID_LIKE").split(' ').any(|like| like == "rhel") => 9,
        _ => u32::MAX,
    };
    let expected = numbers(field("VERSION_ID")).first().is_some_and(|major| *major >= oldest);
    (!expected && !is_settled(machine))
        .then(|| Finding::warning(id::OS_UNTESTED, format!("upshift was not written for {name}")).fix(fix))
}

fn bundle(site: &Site, machine: &Machine) -> Option<Finding> {
    let runs_programs = machine.host.node.is_some() || machine.host.etcd;
    let (release, system) =
        ((site.has_release() && runs_programs).then(|| site.release())?, &machine.facts.system);
    if Arch::from_uname(&system.arch) != Some(release.arch) {
        let message = format!("the bundle is for {}, and the host is {}", release.arch, system.arch);
        let fix = format!("name a bundle made with `upshift bundle create --arch {}`", system.arch);
        return Some(Finding::error(id::BUNDLE_ARCHITECTURE, message).fix(fix));
    }
    let needed = release.needs_glibc.as_ref()?;
    system.glibc.as_ref().is_none_or(|held| numbers(held) < numbers(needed)).then(|| {
        let held = system.glibc.as_deref().unwrap_or("none");
        Finding::error(
            id::GLIBC_OLD,
            format!("the bundle's programs need glibc {needed}, and the host has {held}"),
        )
        .fix("name a bundle made with `upshift bundle create --source upstream`, or use a later distribution")
    })
}

fn memory(machine: &Machine) -> Option<Finding> {
    let (host, held) = (machine.host, machine.facts.system.memory_bytes / MIB);
    // A master's least is kubeadm's. The kernel keeps some of what a machine is sold with.
    let (role, least, advised) = match host {
        _ if host.master => ("a master", 1700, 3500),
        _ if host.node.is_some() => ("a node", 400, 1700),
        _ if host.etcd => ("an etcd host", 400, 1700),
        _ => return None,
    };
    let has = format!("the host has {held} MiB of memory");
    let finding = match host.checks.min_memory_bytes.map(|bytes| bytes / MIB) {
        // openshift-ansible allowed this much for the kernel's share.
        Some(asked) if held + 1024 < asked => Finding::error(
            id::MEMORY_LOW,
            format!("{has}, and openshift_check_min_host_memory_gb asks for {asked}"),
        ),
        None if held < least => Finding::error(id::MEMORY_LOW, format!("{has}, and {role} needs {least}")),
        None if held < advised => {
            Finding::warning(id::MEMORY_LOW, format!("{has}, and {role} should have {advised}"))
        }
        _ => return None,
    };
    Some(finding.fix("add memory, or set openshift_check_min_host_memory_gb to what you accept"))
}

fn kernel(site: &Site, machine: &Machine) -> Vec<Finding> {
    let (system, minor, mut findings) = (&machine.facts.system, site.minor(), Vec::new());
    if crate::record::numbers(&system.kernel) < minor.needs.kernel.0 {
        let needed = minor.needs.kernel.minor();
        let message =
            format!("the kernel is {}, and kube-proxy's nftables mode needs {needed}", system.kernel);
        findings.push(
            Finding::error(id::KERNEL_OLD, message).fix("boot a later kernel, or use a later distribution"),
        );
    }
    // A lab host has neither modules nor controllers of its own.
    if machine.host.light {
        return findings;
    }
    // Without modprobe, which upshift installs, no module looks loadable.
    if !system.missing_modules.is_empty() && machine.facts.programs.contains("modprobe") {
        let message = format!(
            "the kernel cannot load {}, which containers and the pod network need",
            listed(&system.missing_modules)
        );
        let fix = "reboot if the kernel was updated; else install its extra modules, or remove the `install` line for each in /etc/modprobe.d";
        findings.push(Finding::error(id::KERNEL_MODULE_MISSING, message).fix(fix));
    }
    let Some(held) = &system.cgroup_controllers else {
        let finding = match minor.needs.cgroup_v2 {
            true => Finding::error(
                id::CGROUPS_V1,
                format!("the host uses cgroup v1, with which the kubelet of {} will not start", minor.name()),
            ),
            false => {
                Finding::warning(id::CGROUPS_V1, "the host uses cgroup v1, which Kubernetes is giving up")
            }
        };
        findings.push(finding.fix("boot with systemd.unified_cgroup_hierarchy=1"));
        return findings;
    };
    let missing: Vec<_> =
        CONTROLLERS.into_iter().filter(|name| !held.iter().any(|own| own == name)).collect();
    if !missing.is_empty() {
        let message =
            format!("the kubelet will not start without these cgroup controllers: {}", listed(missing));
        let fix = "take cgroup_disable= off the kernel's command line, or add cgroup_enable=memory; if the host is a container, delegate them to it";
        findings.push(Finding::error(id::CGROUPS_UNUSABLE, message).fix(fix));
    }
    findings
}

fn at_boot(machine: &Machine) -> Vec<Finding> {
    let (system, mut findings) = (&machine.facts.system, Vec::new());
    for (key, setting) in &system.boot_sysctls {
        if setting.value != "1" && Path::new(&setting.file).file_name() > Path::new(SYSCTL_FILE).file_name() {
            let message = format!(
                "{} sets {key} to {} at each boot, which will cut pods off",
                setting.file, setting.value
            );
            let fix = format!("remove that line, or rename the file to sort before {SYSCTL_FILE}");
            findings.push(Finding::warning(id::SYSCTL_OVERRIDDEN, message).fix(fix));
        }
    }
    if !system.swaps.is_empty() && !machine.host.light && !is_settled(machine) {
        let message = format!(
            "swap is on ({}), and the kubelet's unit will turn it off at each start",
            listed(&system.swaps)
        );
        findings.push(
            Finding::info(id::SWAP_ENABLED, message)
                .fix("nothing needs doing; it can also go from /etc/fstab"),
        );
    }
    findings
}
