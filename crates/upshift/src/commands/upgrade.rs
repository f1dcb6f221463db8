//! `upshift upgrade`: moves the cluster to another release.

use crate::change::ChangeArgs;
use crate::report::{Outcome, Report};
use crate::show::Output;
use upshift_engine::Intent;
use upshift_findings::{Finding, id};

#[derive(clap::Args)]
pub struct Args {
    /// The Kubernetes release, such as 1.36, or any later patch release of it [default: that of --bundle]
    #[arg(long, value_name = "VERSION", value_parser = version)]
    to: Option<String>,
    #[command(flatten)]
    change: ChangeArgs,
}

fn version(text: &str) -> Result<String, &'static str> {
    let bare = text.trim().trim_start_matches(['v', 'V']);
    let numbers: Result<Vec<u16>, _> = bare.split('.').map(str::parse).collect();
    numbers
        .is_ok_and(|numbers| matches!(numbers.len(), 2 | 3))
        .then(|| bare.to_owned())
        .ok_or("write it as 1.36 or 1.36.9")
}

impl Args {
    pub fn run(self, output: &Output) -> Outcome {
        let version = self
            .to
            .clone()
            .map(Ok)
            .or_else(|| self.change.install.version_of_named_bundle())
            .ok_or_else(|| {
                Report::bad_input(
                    Finding::error(id::VERSION_MISSING, "an upgrade goes only to a release that is named")
                        .fix("give --to or --bundle"),
                )
            })??;
        // The inventory is judged for the new release, whose programs may lack a flag that it sets.
        let cluster = &self.change.install.cluster;
        let mut inventory = cluster.inventory.clone();
        inventory.extra_vars.push(format!("upshift_kubernetes_version={version}"));
        let loaded = cluster.read(inventory.load()?)?;
        self.change.carry_out(&["upgrade", "--to", &version], loaded, Intent::Upgrade, output, |_, _| {
            Ok(format!("The cluster runs Kubernetes {version}. If the inventory names a version or a bundle, bring that up to date."))
        })
    }
}
