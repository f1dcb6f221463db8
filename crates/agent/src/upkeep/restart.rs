//! Restarts the programs whose certificates are new, and finishes doing so after a crash.

use super::turn;
use crate::{command, etcd, files, http, static_pods, survey, wait};
use anyhow::{Result, bail, ensure};
use rustix::process::Signal;
use std::path::Path;
use upshift_protocol::certificates::{Reader, UpkeepSettings};
use upshift_protocol::etcd::own_member;
use upshift_protocol::{Service, UnitState};

/// There from before the first certificate is replaced until the last program has been stopped.
const OWED: &str = "/var/lib/upshift/restart-owed";
/// There while the kubelet is stopped for this.
const KUBELET_HELD: &str = "/run/upshift-kubelet-held";

pub fn owe() -> Result<()> {
    files::write(OWED, 0o600, None, "")
}

pub fn is_owed() -> bool {
    Path::new(OWED).exists()
}

pub fn others_serve(settings: &UpkeepSettings) -> Result<()> {
    if settings.etcd {
        etcd::all_are_healthy(&etcd::voters()?)?;
    }
    let others = &settings.api.servers[1..];
    let is_ready = |server: &String| {
        http::call(&Service { servers: vec![server.clone()], ..settings.api }.get("/readyz")).is_success()
    };
    ensure!(others.is_empty() || others.iter().any(is_ready), "no other API server is ready");
    Ok(())
}

pub fn readers(settings: &UpkeepSettings) -> Result<()> {
    if !is_owed() {
        return Ok(());
    }
    if let Some(voters) = settings.etcd.then(etcd::voters).and_then(Result::ok) {
        etcd::space::step_down(&own_member(), &voters)?;
    }
    let mut pods = Vec::new();
    for reader in &settings.readers {
        match reader {
            Reader::StaticPod(program) => pods.push(program.as_str()),
            Reader::Unit(unit) => drop(command::run(&["systemctl", "try-restart", unit])?),
        }
    }
    restart_pods(pods)?;
    files::remove_if_present(OWED)?;
    match wait::until(&settings.healthy, turn::length(settings)) {
        Some(reason) => bail!("the host has not come back into service: {reason}"),
        None => Ok(()),
    }
}

/// With the kubelet stopped, an API server does not start again while its etcd member is going.
fn restart_pods(mut programs: Vec<&str>) -> Result<()> {
    if programs.is_empty() {
        return Ok(());
    }
    ensure!(
        survey::units(&["kubelet"])?.values().any(UnitState::is_active),
        "the kubelet is not running, so nothing would start the static pods again"
    );
    programs.sort_by_key(|program| *program == "etcd");
    files::write(KUBELET_HELD, 0o600, None, "")?;
    let stopped = command::run(&["systemctl", "stop", "kubelet"]).and_then(|_| {
        programs.iter().try_for_each(|program| {
            static_pods::end(program, Signal::TERM).or_else(|_| static_pods::end(program, Signal::KILL))
        })
    });
    release_kubelet().and(stopped)
}

/// systemd also calls this when the service ends, however it does.
pub fn release_kubelet() -> Result<()> {
    if Path::new(KUBELET_HELD).exists() {
        command::run(&["systemctl", "start", "--no-block", "kubelet"])?;
    }
    files::remove_if_present(KUBELET_HELD)
}
