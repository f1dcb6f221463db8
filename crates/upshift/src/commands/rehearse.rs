//! `upshift rehearse`: installs an inventory in a lab that is then thrown away.

use super::lab::{self, LabArgs, Started};
use crate::cluster_args::ClusterArgs;
use crate::report::{Exit, Outcome, Report};
use crate::shell;
use crate::show::Output;
use serde_json::Value;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use upshift_findings::{Finding, id, merge};

#[derive(clap::Args)]
pub struct Args {
    /// Leave the lab up afterwards
    #[arg(long)]
    keep: bool,
    #[command(flatten)]
    lab: LabArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

fn failure(error: io::Error) -> Report {
    Report::failed(Finding::error(id::LAB_FAILED, format!("the rehearsal could not be run: {error}")))
}

impl Args {
    pub fn run(self, output: &Output) -> Outcome {
        let loaded = self.cluster.load()?;
        let dir = tempfile::Builder::new().prefix("upshift-rehearsal-").tempdir().map_err(failure)?.keep();
        let sweeper = (!self.keep).then(|| sweeper(&dir)).transpose().map_err(failure)?;
        let outcome = lab::up(&loaded.inventory, &dir, &self.lab, output)
            .and_then(|started| self.install(started, output));
        match sweeper {
            // Waiting closes its input, which is its signal.
            Some(mut sweeper) => drop(sweeper.wait().map_err(failure)?),
            None => output.note(&format!(
                "The lab is still up. Remove it with: upshift lab down --dir {}",
                shell::quote_path(&dir)
            )),
        }
        let (Ok(mut report) | Err(mut report)) = outcome;
        // The owner's own file and line say more than those of the lab's copy.
        report.findings.retain(|finding| !loaded.findings.iter().any(|own| own.id == finding.id));
        report.findings = merge(report.findings.into_iter().chain(loaded.findings));
        Ok(report)
    }

    fn install(&self, Started { lab, inventory, findings }: Started, output: &Output) -> Outcome {
        let mut apply = lab::on_network(&lab)?;
        apply.args(["upshift", "apply", "--yes", "--json", "-i"]).arg(inventory);
        apply.args(self.cluster.inventory.vault_flags()).args((0..output.verbose).map(|_| "-v"));
        let ran = apply.stdin(Stdio::inherit()).stderr(Stdio::inherit()).output().map_err(failure)?;
        let document: Value = serde_json::from_slice(&ran.stdout).map_err(|error| failure(error.into()))?;

        let (exit, verdict) = match ran.status.code() {
            Some(0) => (
                Exit::Done,
                "The rehearsal passed: every node became Ready, and pods, Services, DNS and logs worked.",
            ),
            Some(2) => (Exit::BadInput, "The rehearsal could not start."),
            Some(3) => (Exit::Refused, "The rehearsal was refused."),
            _ => (Exit::Failed, "The rehearsal failed."),
        };
        let found: Vec<Finding> =
            serde_json::from_value(document["findings"].clone()).map_err(|error| failure(error.into()))?;
        let mut report = Report::new(exit, [found, findings].concat())
            .text(format!("{verdict}\nLog: {}", document["log"].as_str().unwrap_or_default()));
        report.changed = document["changed"].as_u64().unwrap_or_default() as usize;
        Ok(report
            .detail("recap", &document["recap"])
            .detail("log", &document["log"])
            .detail("dir", self.keep.then(|| lab.dir())))
    }
}

/// A process that removes the lab when its input closes, so that even a rehearsal that is killed leaves nothing.
fn sweeper(dir: &Path) -> io::Result<Child> {
    let mut shell = Command::new("sh");
    shell
        .args(["-c", r#"read -r _; "$0" lab down --dir "$1" && rm -df "$1""#])
        .arg(std::env::current_exe()?)
        .arg(dir);
    shell.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).spawn()
}
