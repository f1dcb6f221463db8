//! One test host: its disk, and its life from boot to power cut.

use crate::cgroup::Cgroup;
use crate::layout::Host;
use crate::network::Inside;
use crate::place::Place;
use crate::process::{self, Placeholder, SYSTEM_PATH};
use crate::{FIRST_OWNER_ID, ID_COUNT, ROOT_ID, vm};
use anyhow::{Context, Result, ensure};
use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

const STAGE: &str = include_str!("scripts/stage.sh");
const BOOT: &str = include_str!("scripts/boot.sh");
pub const USER: &str = include_str!("scripts/user.sh");
/// Enough for several emulated machines on few cores.
const BOOT_PATIENCE: Duration = Duration::from_secs(600);
const HOST_KEY: &str = "upper/etc/ssh/ssh_host_ed25519_key";
const HABITS_UNIT: &str =
    "[Service]\nExecStartPre=/bin/sh -eu /etc/upshift-lab-habits.sh\nTimeoutStartSec=10min\n";
const ONCE_A_BOOT: &str = "mkdir /run/upshift-lab-habits 2>/dev/null || exit 0\n";

pub struct Machine<'a> {
    pub host: &'a Host,
    pub cgroup: Cgroup,
    disk: PathBuf,
    log: PathBuf,
}

/// Makes a key pair and returns its public half.
pub fn make_key(path: &Path) -> Result<String> {
    let arguments = ["-q", "-t", "ed25519", "-N", "", "-C", "upshift-lab", "-f"];
    process::run(process::command("ssh-keygen").args(arguments).arg(path))?;
    Ok(fs::read_to_string(path.with_extension("pub"))?)
}

impl<'a> Machine<'a> {
    pub fn new(place: &Place, host: &'a Host) -> Self {
        let name = format!("host-{}", host.index);
        let disk = place.state.join(&name);
        Self { host, cgroup: place.cgroup.child(&name), log: disk.with_extension("log"), disk }
    }

    /// Writes what sets this host apart from the image, and returns its public host key.
    pub fn make_disk(&self, image: &Path, resolver: Ipv4Addr, login_key: &str) -> Result<String> {
        let hand_over = |path: &str, mode| -> Result<()> {
            let path = self.disk.join(path);
            fs::set_permissions(&path, Permissions::from_mode(mode))?;
            Ok(chown(path, Some(ROOT_ID), Some(ROOT_ID))?)
        };
        fs::create_dir_all(self.disk.join("upper/etc/ssh"))?;
        let host_key = make_key(&self.disk.join(HOST_KEY))?;
        let machine_id = fs::read_to_string("/proc/sys/kernel/random/uuid")?.replace('-', "");
        for (path, text) in [
            ("upper/etc/hostname", format!("{}\n", self.host.hostname)),
            ("upper/etc/machine-id", machine_id),
            ("upper/etc/resolv.conf", format!("nameserver {resolver}\n")),
            ("upper/etc/ssh/lab_authorized_keys", login_key.to_owned()),
        ] {
            fs::write(self.disk.join(path), text)?;
            hand_over(path, 0o644)?;
        }
        if let Some(habits) = self.host.like.habits() {
            fs::create_dir_all(self.disk.join("upper/etc/systemd/system/ssh.service.d"))?;
            for (path, text) in [
                ("upper/etc/upshift-lab-habits.sh", format!("{ONCE_A_BOOT}{habits}")),
                ("upper/etc/systemd/system/ssh.service.d/habits.conf", HABITS_UNIT.to_owned()),
            ] {
                fs::write(self.disk.join(path), text)?;
                hand_over(path, 0o644)?;
            }
            for dir in ["", "/system", "/system/ssh.service.d"] {
                hand_over(&format!("upper/etc/systemd{dir}"), 0o755)?;
            }
        }
        hand_over(HOST_KEY, 0o600)?;
        hand_over(&format!("{HOST_KEY}.pub"), 0o644)?;
        ["upper/etc/ssh", "upper/etc", "upper", ""].into_iter().try_for_each(|dir| hand_over(dir, 0o755))?;
        if let Some(settings) = &self.host.vm {
            vm::make_disks(&self.disk, image, self.host, settings, resolver)?;
        }
        Ok(host_key)
    }

    /// Boots the disk, and returns when sshd answers.
    pub fn boot(&self, network: &Inside, image: &Path, gateway: Ipv4Addr) -> Result<()> {
        self.cgroup.create()?;
        if let Some(settings) = &self.host.vm {
            network.tap(self.host)?;
            let mut qemu = self.cgroup.command();
            qemu.args(["setsid", "--fork"]);
            vm::add_qemu(&mut qemu, &self.disk, image, self.host, settings);
            process::run_logged(&mut qemu, &self.log)?;
        } else {
            self.start_in_namespaces(network, image, gateway)?;
        }
        process::wait_for("sshd", BOOT_PATIENCE, || {
            ensure!(self.cgroup.is_populated(), "it stopped while booting\n{}", process::log_tail(&self.log));
            Ok(self.ssh_answers().unwrap_or(false))
        })
    }

    fn start_in_namespaces(&self, network: &Inside, image: &Path, gateway: Ipv4Addr) -> Result<()> {
        // The kernel charges inotify instances to a namespace's owner, so each host has an owner of its own.
        let owner = FIRST_OWNER_ID + u32::from(self.host.index);
        let mut unshare = process::command("setpriv");
        unshare.args(process::as_id(owner));
        let namespaces = Placeholder::start(unshare.args(["unshare", "--user", "--net"]))?;
        let pid = namespaces.pid();
        for map in ["uid_map", "gid_map"] {
            fs::write(format!("/proc/{pid}/{map}"), format!("0 {ROOT_ID} {ID_COUNT}"))?;
        }
        network.plug(self.host, gateway, pid)?;

        self.cgroup.delegate(ROOT_ID)?;
        let mut stage = self.cgroup.command();
        stage.args(["setsid", "--fork", "unshare", "--mount", "sh", "-c", STAGE, "stage.sh"]);
        stage.arg(image.join("root")).arg(&self.disk);
        stage.args([&pid.to_string(), BOOT, &self.host.hostname, &self.host.user, USER]);
        process::run_logged(&mut stage, &self.log)?;
        // The placeholder may go only once the boot has entered its namespaces.
        process::wait_for("its first process", BOOT_PATIENCE, || {
            let own = |pid| fs::read_link(format!("/proc/{pid}/ns/net")).ok();
            Ok(!self.cgroup.is_populated()
                || self.cgroup.pids().into_iter().any(|other| own(other) == own(pid)))
        })
    }

    fn ssh_answers(&self) -> std::io::Result<bool> {
        let mut stream =
            TcpStream::connect_timeout(&(self.host.address(), 22).into(), Duration::from_secs(1))?;
        stream.set_read_timeout(Some(Duration::from_secs(10)))?;
        // Without a greeting in return, sshd would log an error.
        stream.write_all(b"SSH-2.0-upshift_lab\r\n")?;
        let mut greeting = String::new();
        BufReader::new(stream).read_line(&mut greeting)?;
        Ok(greeting.starts_with("SSH-"))
    }

    /// The cable goes first, so that peers see silence and not the closing of connections.
    pub fn cut_power(&self, network: &Inside) -> Result<()> {
        network.unplug(self.host);
        self.cgroup.destroy()
    }

    /// A command line that runs its arguments as the host's root, in all of the host's namespaces.
    pub fn command(&self) -> Result<Command> {
        let scope = self.cgroup.child("init.scope");
        let init =
            scope.pids().into_iter().find(|pid| is_first_process(*pid)).context("systemd is not running")?;
        let mut command = scope.command();
        command.args(["nice", "-n", "10", "nsenter", &format!("--target={init}")]);
        command.args([
            "--user", "--mount", "--uts", "--ipc", "--net", "--pid", "--cgroup", "--root", "--wd", "--",
        ]);
        command.args([
            "env",
            "-i",
            &format!("PATH={SYSTEM_PATH}"),
            "HOME=/root",
            "USER=root",
            "LANG=C.UTF-8",
        ]);
        command.args(std::env::var("TERM").map(|terminal| format!("TERM={terminal}")));
        Ok(command)
    }
}

/// Whether `pid` is process 1 of its own namespace.
fn is_first_process(pid: u32) -> bool {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    status.lines().any(|line| line.starts_with("NSpid:") && line.ends_with("\t1"))
}
