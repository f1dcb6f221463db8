//! Running the operator's scripts, within limits.

use crate::limits::{self, INPUT_BYTES, MIB};
use crate::{mask, text};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::{Duration, Instant};
use upshift_findings::{Finding, id};

const KEPT_ERROR_BYTES: u64 = 64 * 1024;
const QUOTED_ERROR_LINES: usize = 10;

/// The executable bit alone does not tell: a Windows share sets it on every file.
pub fn is_program(path: &Path) -> bool {
    let mut start = [0; 4];
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && (start.starts_with(b"#!") || &start == b"\x7fELF")
}

/// The program's standard output. What it wrote to standard error is the evidence of a failure.
pub fn run(path: &Path, arguments: &[&str], started: Instant, allowed: Duration) -> Result<Vec<u8>, Finding> {
    let start =
        |program| Command::new(program).args(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = std::path::absolute(path).and_then(start).map_err(|error| {
        failed(path, &format!("could not be started: {error}"))
            .fix("Check that its first line names an installed interpreter, and does not end in CRLF.")
    })?;
    let result = collect(&mut child, path, started, allowed);
    if result.is_err() {
        let _ = child.kill();
        let _ = child.wait();
    }
    result.map_err(|finding| finding.at(text::whole(path)))
}

fn collect(child: &mut Child, path: &Path, started: Instant, allowed: Duration) -> Result<Vec<u8>, Finding> {
    let left = || allowed.saturating_sub(started.elapsed());
    let late = || {
        limits::exceeded(format!("{} did not finish within {allowed:?}", path.display()))
            .fix("Run it by hand to see what it waits for, or allow more seconds in UPSHIFT_SCRIPT_TIMEOUT.")
    };
    let output = read_aside(child.stdout.take().expect("piped"), INPUT_BYTES as u64 + 1, false);
    let errors = read_aside(child.stderr.take().expect("piped"), KEPT_ERROR_BYTES, true);
    let output = output.recv_timeout(left()).map_err(|_| late())?;
    if output.len() > INPUT_BYTES {
        return Err(limits::exceeded(format!("{} printed over {} MiB", path.display(), INPUT_BYTES / MIB)));
    }
    let status = wait(child, left).ok_or_else(late)?;
    if status.success() {
        return Ok(output);
    }
    let errors = errors.recv_timeout(left()).unwrap_or_default();
    let lines: Vec<String> = String::from_utf8_lossy(&errors).lines().map(mask::quote).collect();
    Err(failed(path, &format!("failed ({status})"))
        .evidence(&lines[lines.len().saturating_sub(QUOTED_ERROR_LINES)..]))
}

/// The standard library has no wait with a deadline. The output has ended, so the exit is near.
fn wait(child: &mut Child, left: impl Fn() -> Duration) -> Option<ExitStatus> {
    loop {
        match child.try_wait().ok()? {
            None if !left().is_zero() => thread::sleep(Duration::from_millis(1)),
            status => return status,
        }
    }
}

fn read_aside(mut pipe: impl Read + Send + 'static, keep: u64, drain: bool) -> Receiver<Vec<u8>> {
    let (sender, receiver) = channel();
    thread::spawn(move || {
        let mut bytes = Vec::new();
        let _ = pipe.by_ref().take(keep).read_to_end(&mut bytes);
        let _ = sender.send(bytes);
        if drain {
            let _ = io::copy(&mut pipe, &mut io::sink());
        }
    });
    receiver
}

fn failed(path: &Path, how: &str) -> Finding {
    Finding::error(id::INVENTORY_SCRIPT, format!("{} {how}", path.display()))
        .fix("Run it by hand, and repair what it reports.")
        .at(text::whole(path))
}
