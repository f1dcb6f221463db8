//! Running the system's programs, and waiting for what they do.

use anyhow::{Context, Result, bail, ensure};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

/// Where the lab finds programs, whatever the caller's `PATH` holds.
pub const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const QUOTED_LINES: usize = 15;

/// A program that sees nothing of the caller's environment, input or directory.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", SYSTEM_PATH).current_dir("/").stdin(Stdio::null());
    command
}

/// The options by which `setpriv` runs a program as `id`, with no other group.
pub fn as_id(id: u32) -> [String; 3] {
    [format!("--reuid={id}"), format!("--regid={id}"), "--clear-groups".to_owned()]
}

pub fn run(command: &mut Command) -> Result<()> {
    feed(command, "")
}

/// Runs to the end with `input`, which must be short or be read before much is written.
pub fn feed(command: &mut Command, input: &str) -> Result<()> {
    let program = command.get_program().display().to_string();
    let mut child = (command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn())
        .with_context(|| format!("cannot run {program}"))?;
    // A program that stops reading explains itself on standard error.
    let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input.as_bytes()));
    let output = child.wait_with_output()?;
    ensure!(output.status.success(), "{program} failed ({})\n{}", output.status, tail(&output.stderr));
    Ok(())
}

/// Runs a program that leaves others behind. They would hold a pipe open, so all write to a file.
pub fn run_logged(command: &mut Command, log: &Path) -> Result<()> {
    let file = File::create(log)?;
    let status = command.stdout(file.try_clone()?).stderr(file).status()?;
    ensure!(status.success(), "{status}\n{}", log_tail(log));
    Ok(())
}

pub fn log_tail(log: &Path) -> String {
    tail(&fs::read(log).unwrap_or_default())
}

fn tail(output: &[u8]) -> String {
    let text = String::from_utf8_lossy(output);
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(QUOTED_LINES)..].join("\n")
}

/// Keeps new namespaces alive until it is dropped or upshift dies.
pub struct Placeholder(Child);

impl Placeholder {
    /// `unshare` is a command line that makes namespaces and lacks only the program to run in them.
    pub fn start(unshare: &mut Command) -> Result<Self> {
        unshare.args(["sh", "-c", "echo; read -r _"]);
        let mut child =
            unshare.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let ready = child.stdout.take().and_then(|stdout| BufReader::new(stdout).lines().next());
        if ready.is_none() {
            bail!("cannot make namespaces\n{}", tail(&child.wait_with_output()?.stderr));
        }
        Ok(Self(child))
    }

    pub fn pid(&self) -> u32 {
        self.0.id()
    }
}

impl Drop for Placeholder {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        let _ = self.0.wait();
    }
}

/// Asks `done` until it says yes or fails, or `patience` runs out.
pub fn wait_for(what: &str, patience: Duration, mut done: impl FnMut() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !done()? {
        ensure!(start.elapsed() < patience, "gave up waiting for {what} after {} s", patience.as_secs());
        thread::sleep((start.elapsed() / 20).clamp(Duration::from_millis(2), Duration::from_millis(200)));
    }
    Ok(())
}

pub fn join<T>(thread: thread::ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
