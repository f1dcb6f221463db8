//! `upshift kubeconfig`: prints an administrator's kubeconfig.

use crate::cluster_args::ClusterArgs;
use crate::hosts::Hosts;
use crate::report::{Exit, Outcome, Report};
use crate::show::Output;
use upshift_findings::merge;

#[derive(clap::Args)]
pub struct Args {
    /// The user's name, as the audit log will show it
    #[arg(long, default_value = "admin", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    name: String,
    /// How long the credential lasts. It cannot be revoked sooner
    #[arg(long, default_value_t = 24 * 30, value_parser = clap::value_parser!(u32).range(1..=24 * 3650))]
    hours: u32,
    #[command(flatten)]
    cluster: ClusterArgs,
}

impl Args {
    pub fn run(self, output: &Output) -> Outcome {
        // Workers have nothing to add, and any one master will do.
        let loaded = self.cluster.load()?.without_workers();
        let hosts = Hosts::survey(loaded, &self.cluster, None)?;
        let failed =
            |finding| Report::new(Exit::Failed, merge(hosts.failures.iter().cloned().chain([finding])));
        let kubeconfig = upshift_engine::kubeconfig(&hosts.site(), &self.name, self.hours).map_err(failed)?;
        Ok(match output.json {
            true => Report::default().detail("kubeconfig", kubeconfig.expose()),
            false => Report::verbatim(kubeconfig.expose()),
        })
    }
}
