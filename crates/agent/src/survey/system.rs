//! The operating system, its kernel and the machine beneath.

use crate::command;
use crate::files::{names_in, text};
use std::collections::BTreeMap;
use std::path::Path;
use upshift_protocol::{BootSetting, Questions, System, paths};

pub fn survey(questions: &Questions) -> System {
    let uname = rustix::system::uname();
    let os = text("/etc/os-release");
    let unquoted =
        |(name, value): (&str, &str)| (name.to_owned(), value.trim_matches(['"', '\'']).to_owned());
    let glibc = command::run(&["getconf", "GNU_LIBC_VERSION"]).unwrap_or_default();
    let controllers = Path::new("/sys/fs/cgroup/cgroup.controllers");
    let running = |key: &String| (key.clone(), text(format!("/proc/sys/{}", key.replace('.', "/"))));
    System {
        hostname: uname.nodename().to_string_lossy().into_owned(),
        static_hostname: text("/etc/hostname"),
        os: os.lines().filter_map(|line| line.split_once('=')).map(unquoted).collect(),
        kernel: uname.release().to_string_lossy().into_owned(),
        arch: uname.machine().to_string_lossy().into_owned(),
        glibc: glibc.split_whitespace().nth(1).map(str::to_owned),
        systemd: Path::new("/run/systemd/system").is_dir(),
        lab_host: Path::new(paths::LAB_MARKER).exists(),
        machine_id: text("/etc/machine-id"),
        product_uuid: Some(text("/sys/class/dmi/id/product_uuid")).filter(|uuid| !uuid.is_empty()),
        cpus: std::thread::available_parallelism().map_or(1, |cpus| cpus.get() as u32),
        memory_bytes: text("/proc/meminfo")
            .split_whitespace()
            .nth(1)
            .and_then(|kib| kib.parse().ok())
            .unwrap_or(0)
            << 10,
        swaps: text("/proc/swaps")
            .lines()
            .skip(1)
            .filter_map(|line| Some(line.split_whitespace().next()?.into()))
            .collect(),
        cgroup_controllers: controllers
            .exists()
            .then(|| text(controllers).split_whitespace().map(Into::into).collect()),
        missing_modules: questions.modules.iter().filter(|module| !has_module(module)).cloned().collect(),
        sysctls: questions.sysctls.iter().map(running).filter(|(_, value)| !value.is_empty()).collect(),
        boot_sysctls: boot_sysctls(&questions.sysctls),
        selinux: match text("/sys/fs/selinux/enforce").as_str() {
            "1" => Some("enforcing".to_owned()),
            "0" => Some("permissive".to_owned()),
            _ => None,
        },
        apparmor_stacks: text("/proc/sys/kernel/apparmor_restrict_unprivileged_unconfined") == "1",
        fips: text("/proc/sys/crypto/fips_enabled") == "1",
        fapolicyd_allows: super::fapolicyd::allowed_directories(),
    }
}

fn has_module(name: &str) -> bool {
    // Hardening guides disable a module by having modprobe run `true` or `false` in its place.
    let loadable = |plan: String| !plan.lines().any(|line| line.starts_with("install "));
    Path::new("/sys/module").join(name).exists()
        || command::run(&["modprobe", "-nv", name]).is_ok_and(loadable)
}

/// As systemd-sysctl reads them: by file name, with /etc's file hiding one of the same name elsewhere.
fn boot_sysctls(keys: &[String]) -> BTreeMap<String, BootSetting> {
    let mut files = BTreeMap::new();
    for directory in ["/usr/lib/sysctl.d", "/usr/local/lib/sysctl.d", "/run/sysctl.d", "/etc/sysctl.d"] {
        for name in names_in(directory).into_iter().filter(|name| name.ends_with(".conf")) {
            files.insert(name.clone(), format!("{directory}/{name}"));
        }
    }
    let mut settings = BTreeMap::new();
    for file in files.into_values() {
        for (key, value) in text(&file).lines().filter_map(|line| line.split_once('=')) {
            let key = key.trim().trim_start_matches('-').replace('/', ".");
            if keys.contains(&key) {
                settings.insert(key, BootSetting { file: file.clone(), value: value.trim().to_owned() });
            }
        }
    }
    settings
}
