//! Whether this machine can hold a lab.

use crate::FIRST_OWNER_ID;
use crate::cgroup::Cgroup;
use crate::process::{self, SYSTEM_PATH};
use rustix::fs::{Access, access};
use std::env;
use std::sync::LazyLock;
use upshift_findings::{Finding, id};

/// Each program with its Debian package.
const PROGRAMS: [(&str, &str); 10] = [
    ("ip", "iproute2"),
    ("ssh", "openssh-client"),
    ("ssh-keygen", "openssh-client"),
    ("mount", "mount"),
    ("pivot_root", "util-linux"),
    ("nsenter", "util-linux"),
    ("unshare", "util-linux"),
    ("setpriv", "util-linux"),
    ("setsid", "util-linux"),
    ("chroot", "coreutils"),
];

/// The first kernel with `cgroup.kill`.
const OLDEST_KERNEL: (u32, u32) = (5, 14);

/// What a host's root must be able to do, each tried in throwaway namespaces.
const FEATURES: [(&str, &str, &str); 5] = [
    ("bridges", "ip link add probe type bridge", "Load the module: modprobe bridge"),
    ("veth links", "ip link add probe type veth peer name peer", "Load the module: modprobe veth"),
    ("VXLAN", "ip link add probe type vxlan id 1 dstport 4789", "Load the module: modprobe vxlan"),
    (
        "overlay mounts",
        "mount -t tmpfs tmpfs /run; cd /run; mkdir a b c; mount -t overlay -o lowerdir=a:b,userxattr overlay c",
        "Load the module: modprobe overlay",
    ),
    (
        "new /proc and /sys mounts",
        "mount -t proc proc /proc; mount -t sysfs sysfs /sys",
        "A container that masks parts of /proc or /sys cannot hold a lab: use a virtual machine.",
    ),
];

/// Says everything that this machine lacks for a lab. Changes nothing.
pub fn check_machine() -> Vec<Finding> {
    static LACKS: LazyLock<Vec<Finding>> = LazyLock::new(lacks);
    LACKS.clone()
}

fn lacks() -> Vec<Finding> {
    let mut lacks: Vec<_> = PROGRAMS.iter().filter_map(|(name, package)| missing(name, package)).collect();
    lacks.extend(not_root());
    let can_probe = lacks.is_empty();
    lacks.extend(old_kernel(&rustix::system::uname().release().to_string_lossy()));
    if !Cgroup::root().is_some_and(|root| !can_probe || access(root.path(), Access::WRITE_OK).is_ok()) {
        lacks.push(no_cgroup2());
    }
    if can_probe {
        lacks.extend(missing_features());
    }
    lacks
}

pub fn not_root() -> Option<Finding> {
    (!rustix::process::geteuid().is_root()).then(|| {
        Finding::error(id::LAB_NEEDS_ROOT, "only root can hand test hosts their unprivileged ids and cgroups")
            .fix("Run this command with sudo.")
    })
}

pub fn no_cgroup2() -> Finding {
    Finding::error(id::LAB_NEEDS_CGROUP2, "no writable cgroup2 tree is mounted under /sys/fs/cgroup").fix(
        "Boot with systemd.unified_cgroup_hierarchy=1, or use a virtual machine in place of a container.",
    )
}

pub fn missing(program: &str, package: &str) -> Option<Finding> {
    locate(program).is_none().then(|| {
        Finding::error(id::LAB_NEEDS_PROGRAM, format!("the lab needs the program {program}"))
            .fix(format!("Install it: apt-get install {package}"))
    })
}

pub fn locate(program: &str) -> Option<std::path::PathBuf> {
    env::split_paths(SYSTEM_PATH)
        .map(|dir| dir.join(program))
        .find(|path| access(path, Access::EXEC_OK).is_ok())
}

fn old_kernel(release: &str) -> Option<Finding> {
    let mut numbers = release.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse::<u32>);
    let (major, minor) = OLDEST_KERNEL;
    ((numbers.next()?, numbers.next()?) < OLDEST_KERNEL).then(|| {
        Finding::error(
            id::LAB_NEEDS_KERNEL_FEATURE,
            format!("the lab needs Linux {major}.{minor}, not {release}"),
        )
        .fix("Boot a newer kernel, or use a virtual machine.")
    })
}

fn missing_features() -> Vec<Finding> {
    let lack = |id, what: &str, fix, error: anyhow::Error| {
        Finding::error(id, format!("this machine does not give unprivileged users {what}"))
            .fix(fix)
            .evidence(error.to_string().lines().skip(1))
    };
    if let Err(error) = probe("mount -t tmpfs tmpfs /run") {
        let fix = "Set the sysctl user.max_user_namespaces above 0 and, where they exist, \
                   kernel.unprivileged_userns_clone=1 and kernel.apparmor_restrict_unprivileged_userns=0.";
        return vec![lack(id::LAB_NEEDS_USER_NAMESPACES, "user namespaces", fix, error)];
    }
    let missing =
        |&(what, script, fix)| probe(script).err().map(|e| lack(id::LAB_NEEDS_KERNEL_FEATURE, what, fix, e));
    FEATURES.iter().filter_map(missing).collect()
}

fn probe(script: &str) -> anyhow::Result<()> {
    let mut command = process::command("setpriv");
    command.args(process::as_id(FIRST_OWNER_ID));
    command.args(["unshare", "--map-root-user", "--net", "--mount", "--cgroup", "--pid", "--fork"]);
    process::run(command.args(["sh", "-ec", script]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kernels_are_compared_by_number() {
        assert!(old_kernel("5.10.0-28-amd64").is_some());
        assert!(old_kernel("5.9.1").is_some());
        assert!(old_kernel("5.14.0-503.el9.x86_64").is_none());
        assert!(old_kernel("6.1-rc1").is_none());
    }

    #[test]
    fn a_missing_program_is_named_with_its_package() {
        assert_eq!(missing("sh", "dash"), None);
        assert_eq!(missing("no-such-program", "tools").unwrap().fix, "Install it: apt-get install tools");
    }
}
