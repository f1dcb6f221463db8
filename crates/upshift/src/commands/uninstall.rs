//! `upshift uninstall`: removes what upshift added to the hosts, the cluster's data included.

use crate::change::ChangeArgs;
use crate::report::Outcome;
use crate::show::Output;
use crate::show::plan::left_behind;
use upshift_engine::Intent;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    change: ChangeArgs,
}

impl Args {
    pub fn run(self, output: &Output) -> Outcome {
        self.change.carry_out(&["uninstall"], self.change.load()?, Intent::Uninstall, output, |site, plan| {
            Ok(match left_behind(site, plan).as_str() {
                "" => "Nothing of upshift's is left on the hosts, but for logs.".to_owned(),
                kept => format!("upshift is uninstalled.{kept}"),
            })
        })
    }
}
