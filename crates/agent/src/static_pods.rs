//! The processes of the pods that the kubelet runs from upshift's manifests.

use crate::files;
use anyhow::{Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use std::time::{Duration, Instant};
use std::{fs, thread};
use upshift_protocol::paths;

/// An API server gives its last requests a minute.
const GRACE: Duration = Duration::from_secs(75);
/// The kubelet kills a container that has not stopped by then.
const RETIREMENT: Duration = Duration::from_secs(30);
/// The kubelet shows no sign of having finished with a pod. Too short a pause only costs its delay.
const CLEARING_UP: Duration = Duration::from_millis(1500);

/// The program's processes, each with its revision. A workload may have the name, but never the variable.
pub fn processes(program: &str) -> Vec<(Pid, String)> {
    let short_name = &program[..program.len().min(15)];
    let process = |pid: &String| {
        let environment = fs::read_to_string(format!("/proc/{pid}/environ")).ok()?;
        let mut settings = environment.split('\0').filter_map(|setting| setting.split_once('='));
        let (_, revision) = settings.find(|(name, _)| *name == paths::REVISION_VARIABLE)?;
        Some((Pid::from_raw(pid.parse().ok()?)?, revision.to_owned()))
    };
    let all = files::names_in("/proc");
    all.iter()
        .filter(|pid| files::text(format!("/proc/{pid}/comm")) == short_name)
        .filter_map(process)
        .collect()
}

pub fn end(program: &str, signal: Signal) -> Result<()> {
    let found = processes(program);
    // It fails only for one that has just ended.
    found.iter().for_each(|(pid, _)| _ = kill_process(*pid, signal));
    ensure!(have_ended(program, &found, GRACE), "{program} did not stop in {} s", GRACE.as_secs());
    Ok(())
}

/// A kubelet that is given a pod's successor while the pod is still stopping puts it off for 10 to 15 s.
/// So a copy of the old pod takes that turn, and the true successor comes once the way is clear. Unlike a
/// removed manifest, the copy keeps the service if the run dies here.
pub fn retire(manifest: &str, program: &str) -> Result<()> {
    let found = processes(program);
    // One that was edited into YAML only costs the delay.
    let Ok(mut pod) = serde_json::from_str::<Value>(&files::text(manifest)) else { return Ok(()) };
    let Some(metadata) = pod.get_mut("metadata").and_then(Value::as_object_mut) else { return Ok(()) };
    let pids: Vec<_> = found.iter().map(|(pid, _)| pid.as_raw_nonzero().to_string()).collect();
    metadata.insert("annotations".to_owned(), json!({"upshift/stands-in-for": pids.join(",")}));
    files::write(manifest, 0o600, None, serde_json::to_vec_pretty(&pod)?)?;
    if have_ended(program, &found, RETIREMENT) {
        thread::sleep(CLEARING_UP);
    }
    Ok(())
}

fn have_ended(program: &str, found: &[(Pid, String)], limit: Duration) -> bool {
    let began = Instant::now();
    while processes(program).iter().any(|process| found.contains(process)) {
        if began.elapsed() >= limit {
            return false;
        }
        thread::sleep(Duration::from_millis(100));
    }
    true
}
