//! `upshift history`: the runs that have changed the cluster.

use crate::cluster_args::ClusterArgs;
use crate::hosts::{Hosts, as_warning};
use crate::report::{Exit, Outcome, Report};
use crate::show::{self, Output};
use upshift_findings::merge;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    cluster: ClusterArgs,
}

impl Args {
    pub fn run(self, output: &Output) -> Outcome {
        let loaded = self.cluster.load()?.without_workers();
        let hosts = Hosts::survey(loaded, &self.cluster, None)?;
        let runs = upshift_engine::history::read(&hosts.site(), &hosts.fleet);
        if runs.is_empty() && !hosts.failures.is_empty() {
            return Err(Report::new(Exit::Failed, merge(hosts.failures)));
        }
        let report = Report::new(Exit::Done, merge(hosts.failures.into_iter().map(as_warning)));
        Ok(report.text(show::history::render(&runs, output.verbose > 0)).detail("runs", runs))
    }
}
