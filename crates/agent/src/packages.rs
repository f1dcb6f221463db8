//! Programs that belong to the distribution.

use crate::ledger::Ledger;
use crate::{command, files};
use anyhow::{Result, ensure};
use rustix::process::{Flock, FlockType, fcntl_getlk};
use std::fs::File;
use std::process::Command;
use std::time::{Duration, Instant};
use upshift_findings::Secret;

const APT_LOCKS: [&str; 4] = [
    "/var/lib/apt/lists/lock",
    "/var/cache/apt/archives/lock",
    "/var/lib/dpkg/lock-frontend",
    "/var/lib/dpkg/lock",
];
/// A new machine's first unattended upgrade can take this long.
const LOCK_PATIENCE: Duration = Duration::from_secs(900);
/// Ubuntu's needrestart would otherwise restart services that have nothing to do with the packages.
const UNATTENDED: [(&str, &str); 2] = [("DEBIAN_FRONTEND", "noninteractive"), ("NEEDRESTART_SUSPEND", "1")];

/// apt waits for only some of its locks, and dpkg for none. dnf waits for its own.
fn when_apt_is_free(command: &mut Command) -> Result<String> {
    let began = Instant::now();
    loop {
        while let Some(holder) = lock_holder() {
            let minutes = LOCK_PATIENCE.as_secs() / 60;
            ensure!(began.elapsed() < LOCK_PATIENCE, "{holder} has kept apt locked for {minutes} minutes");
            std::thread::sleep(Duration::from_millis(250));
        }
        let outcome = command::output(command);
        // Another may have taken a lock in between.
        if outcome.is_ok() || lock_holder().is_none() {
            return outcome;
        }
    }
}

fn lock_holder() -> Option<String> {
    let holder = |path| fcntl_getlk(File::open(path).ok()?, &Flock::from(FlockType::WriteLock)).ok()?;
    let process = APT_LOCKS.into_iter().find_map(holder)?.pid.map_or(0, |pid| pid.as_raw_nonzero().get());
    Some(format!("{} (process {process})", files::text(format!("/proc/{process}/comm"))))
}

/// The proxy settings travel in the environment, since they may hold a login.
pub fn install(packages: &[String], environment: &[(String, Secret)]) -> Result<()> {
    let run = |words: &[&str], packages: &[String]| {
        let variables = environment.iter().map(|(name, value)| (name, value.expose()));
        let mut command = command::new(words);
        when_apt_is_free(command.args(packages).envs(variables).envs(UNATTENDED))
    };
    if command::exists("apt-get") {
        // One broken source must not stop packages that another offers; the install says if it does.
        let updated = run(&["apt-get", "-q", "update"], &[]);
        let keep_configuration = "-oDpkg::Options::=--force-confold";
        let words = ["apt-get", "-qy", "install", "--no-install-recommends", "--no-remove"];
        let rehearsal = run(&[&words[..], &["--simulate"]].concat(), packages);
        let rehearsal = rehearsal.map_err(|error| match updated {
            Ok(_) => error,
            Err(cause) => cause.context(error),
        })?;
        Ledger::note(|ledger| ledger.bare.packages.extend(newcomers(&rehearsal).map(str::to_owned)))?;
        run(&[&words[..], &[keep_configuration]].concat(), packages)?;
    } else {
        Ledger::note(|ledger| ledger.bare.packages.extend(packages.iter().cloned()))?;
        run(&["dnf", "-qy", "install"], packages)?;
    }
    Ok(())
}

/// A package that is only upgraded has its old version in brackets after its name.
fn newcomers(rehearsal: &str) -> impl Iterator<Item = &str> {
    let installs = rehearsal.lines().filter_map(|line| line.strip_prefix("Inst ")?.split_once(' '));
    installs.filter(|(_, versions)| !versions.starts_with('[')).map(|(name, _)| name)
}

/// dpkg and rpm refuse a package that the site's own have come to need, and then it stays.
pub fn remove<'a>(packages: impl Iterator<Item = &'a String>) {
    let words = if command::exists("apt-get") { ["dpkg", "--purge"] } else { ["rpm", "--erase"] };
    let _ = when_apt_is_free(command::new(&words).args(packages).envs(UNATTENDED));
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_package_that_was_there_is_never_counted_as_added() {
        let rehearsal = "Inst libc6 [2.41-6] (2.41-12 Debian:13 [amd64])\nInst haproxy (3.0.11-1 Debian:13 [amd64])\nConf haproxy (3.0.11-1)";
        assert_eq!(super::newcomers(rehearsal).collect::<Vec<_>>(), ["haproxy"]);
    }
}
