//! Test hosts with a kernel of their own, under QEMU.

use crate::layout::Host;
use crate::spec::VirtualMachine;
use crate::{ROOT_ID, machine, process};
use anyhow::Result;
use std::fs::{self, File, Permissions};
use std::net::Ipv4Addr;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use upshift_findings::{Finding, id};

const QEMU: &str = "qemu-system-x86_64";
const EXEC: &str = include_str!("scripts/vm-exec.sh");
const SPARE_DISK_BYTES: u64 = 8 << 30;

/// What this machine lacks for them.
pub fn lacks() -> Vec<Finding> {
    if std::env::consts::ARCH != "x86_64" {
        let finding = Finding::error(id::LAB_VM_ARCH, "the lab makes virtual machines only on amd64");
        return vec![finding.fix("Leave out --vm.")];
    }
    let programs = [(QEMU, "qemu-system-x86"), ("mke2fs", "e2fsprogs"), ("debugfs", "e2fsprogs")];
    programs.into_iter().filter_map(|(program, package)| machine::missing(program, package)).collect()
}

/// Copies the image's disk into `dir`, with the files under `dir/upper` that set this host apart.
pub fn make_disks(
    dir: &Path,
    image: &Path,
    host: &Host,
    vm: &VirtualMachine,
    gateway: Ipv4Addr,
) -> Result<()> {
    let addresses: String = host.addresses.iter().map(|address| format!("Address={address}\n")).collect();
    let route = format!("Gateway={gateway}\nGatewayOnLink=yes\nPreferredSource={}", host.address());
    let mut links = String::new();
    for (position, device) in vm.disks.iter().enumerate() {
        File::create(dir.join(format!("spare{position}")))?.set_len(SPARE_DISK_BYTES)?;
        let name = device.trim_start_matches("/dev/");
        links += &format!(
            "ENV{{DEVTYPE}}==\"disk\", ENV{{ID_SERIAL}}==\"*spare{position}\", SYMLINK+=\"{name}\"\n"
        );
    }
    let upper = dir.join("upper");
    for (path, text) in [
        (
            "etc/systemd/network/eth0.network",
            format!("[Match]\nName=eth0\n[Network]\nLinkLocalAddressing=no\n{addresses}[Route]\n{route}\n"),
        ),
        ("etc/udev/rules.d/70-lab.rules", links),
        ("etc/upshift-lab-user.sh", crate::host::USER.to_owned()),
        (
            "etc/systemd/system/ssh.service.d/lab.conf",
            format!("[Service]\nExecStartPre=/bin/sh /etc/upshift-lab-user.sh {}\n", host.user),
        ),
    ] {
        let path = upper.join(path);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(&path, text)?;
        fs::set_permissions(path, Permissions::from_mode(0o644))?;
    }

    let disk = dir.join("disk");
    process::run(process::command("cp").arg("--reflink=auto").arg(image.join("disk")).arg(&disk))?;
    let mut script = String::new();
    for entry in walkdir::WalkDir::new(&upper) {
        let entry = entry?;
        if let (true, Some(parent)) =
            (entry.file_type().is_file(), entry.path().strip_prefix(&upper)?.parent())
        {
            let (source, name) = (entry.path().display(), entry.file_name().display());
            script += &format!("cd /{}\nwrite {source} {name}\n", parent.display());
            if host.like.has_selinux() {
                script += &format!("ea_set {name} security.selinux system_u:object_r:etc_t:s0\n");
            }
        }
    }
    process::feed(process::command("debugfs").args(["-w", "-f", "-"]).arg(disk), &script)
}

/// Completes `command` so that it runs the machine, with its console on standard output.
/// QEMU gives up root once it has opened the disks and its link.
pub fn add_qemu(command: &mut Command, dir: &Path, image: &Path, host: &Host, vm: &VirtualMachine) {
    let dir = dir.display();
    let mut words = format!(
        "nice -n 10 {QEMU} -nodefaults -no-user-config -display none -serial stdio -runas {ROOT_ID}:{ROOT_ID} \
         -accel tcg,thread=multi -cpu Westmere -smp {} -m {} -device virtio-rng-pci \
         -netdev tap,id=lab,ifname={},script=no,downscript=no -device virtio-net-pci,netdev=lab,romfile=,mac={} \
         -drive if=none,id=root,format=raw,cache=unsafe,file={dir}/disk -device virtio-blk-pci,drive=root",
        vm.cpus,
        vm.memory_mib,
        host.link,
        host.mac(),
    );
    // The inventory's names are links, so the kernel must give the disks other ones.
    let scsi = vm.disks.iter().any(|device| device.starts_with("/dev/vd"));
    let model = if scsi { "scsi-hd" } else { "virtio-blk-pci" };
    words.extend(scsi.then_some(" -device virtio-scsi-pci"));
    for position in 0..vm.disks.len() {
        let id = format!("spare{position}");
        words += &format!(
            " -drive if=none,id={id},format=raw,cache=unsafe,file={dir}/{id} -device {model},drive={id},serial={id}"
        );
    }
    command.args(words.split(' '));
    command.arg("-kernel").arg(image.join("vmlinuz")).arg("-initrd").arg(image.join("initrd.img"));
    // With addresses at random, QEMU would translate each program anew whenever it is run.
    let faster = "mitigations=off norandmaps preempt=none init_on_alloc=0 cryptomgr.notests=1";
    let security = if host.like.has_selinux() { " security=selinux" } else { "" };
    let arguments = format!("root=/dev/vda rw console=ttyS0 net.ifnames=0 quiet {faster}{security}");
    command.args(["-append", &arguments]);
}

/// A command line that runs its arguments as the machine's root.
pub fn command(ssh: &Path, host: &Host) -> Command {
    let mut command = process::command("sh");
    command.args(["-c", EXEC, "vm-exec.sh"]).arg(ssh).arg(host.address().to_string());
    command
}
