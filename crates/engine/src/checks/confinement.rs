//! What a host's security modules would deny the cluster, beyond what upshift sets right itself.

use super::{is_settled, listed, numbers};
use crate::site::{Machine, Site};
use upshift_findings::{Finding, id};

pub const FAPOLICYD: &str = "fapolicyd";
const PROGRAMS: &str = "/usr/local/bin/";
/// A node also runs its network plugins, and unpacks images and volumes that hold programs.
const ON_NODES: [&str; 4] =
    ["/opt/cni/bin/", "/var/lib/containerd/", "/run/containerd/", "/var/lib/kubelet/"];

pub fn judge(_: &Site, machine: &Machine) -> Vec<Finding> {
    [fapolicyd(machine), selinux(machine), apparmor(machine), fips(machine)].into_iter().flatten().collect()
}

/// The rules weaken what the site chose to enforce, so adding them is left to the site.
fn fapolicyd(machine: &Machine) -> Option<Finding> {
    machine.facts.units.get(FAPOLICYD).filter(|unit| unit.enabled || unit.is_active())?;
    let needed = [PROGRAMS].into_iter().chain(ON_NODES.into_iter().filter(|_| machine.host.node.is_some()));
    let allowed = &machine.facts.system.fapolicyd_allows;
    let denied = Vec::from_iter(needed.filter(|place| !allowed.iter().any(|own| place.starts_with(own))));
    (!denied.is_empty()).then(|| {
        let message = format!("fapolicyd will deny the cluster's programs, which no package owns, in {}", listed(&denied));
        Finding::error(id::FAPOLICYD_DENIES, message).fix(format!(
            "on the host: printf 'allow perm=any all : dir=%s\\n' {} >>/etc/fapolicyd/rules.d/15-upshift.rules \
             && fagenrules && systemctl try-restart fapolicyd",
            denied.join(" ")
        ))
    })
}

fn selinux(machine: &Machine) -> Option<Finding> {
    let system = &machine.facts.system;
    if machine.host.node.is_none() || system.selinux.as_deref() != Some("enforcing") {
        return None;
    }
    let (cause, fix) = match system.os.get("VERSION_ID").map(|version| numbers(version)).as_deref() {
        _ if machine.uses_apt() => (
            "Debian's policy lets no containerd in /usr/local/bin start a container",
            "make SELinux permissive, or give the host a policy that does as container-selinux does",
        ),
        Some([9, 0 | 1]) => (
            "before release 9.2 the policy keeps systemd from giving the cluster's services their keys",
            "update the host to 9.2 or later",
        ),
        _ => return None,
    };
    Some(Finding::error(id::SELINUX_POLICY_UNFIT, format!("SELinux is enforcing, and {cause}")).fix(fix))
}

fn apparmor(machine: &Machine) -> Option<Finding> {
    let system = &machine.facts.system;
    let stacks = system.apparmor_stacks && numbers(&system.kernel).as_slice() >= [6, 17].as_slice();
    (stacks && machine.host.node.is_some() && !machine.host.light && !is_settled(machine)).then(|| {
        let message = "with this kernel, containerd's AppArmor profile may deny signals between a container and what `kubectl exec` starts in it";
        Finding::warning(id::APPARMOR_STACKING, message)
            .fix("docs/hosts.md says what to add to the profile, if your applications need those signals")
    })
}

fn fips(machine: &Machine) -> Option<Finding> {
    (machine.facts.system.fips && !is_settled(machine)).then(|| {
        let message = "the host is in FIPS mode, and the cluster's programs bring cryptography of their own that is not FIPS-validated";
        Finding::warning(id::FIPS_UNVALIDATED, message).fix("do not count the cluster as FIPS-compliant")
    })
}
