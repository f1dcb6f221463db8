//! `upshift inventory`: the inventory as `ansible-inventory` prints it.

use crate::inventory_args::InventoryArgs;
use crate::report::{Outcome, Report};
use crate::show::Output;
use crate::sources::Sources;
use upshift_findings::{Finding, id};
use upshift_inventory::{Host, Inventory};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("view").required(true))]
pub struct Args {
    /// Print every group and host, with variables, as JSON
    #[arg(long, group = "view")]
    list: bool,
    /// Print one host's variables as JSON
    #[arg(long, group = "view")]
    host: Option<String>,
    /// Draw the groups and hosts under a group
    #[arg(long, group = "view", value_name = "GROUP", num_args = 0..=1, default_missing_value = "all")]
    graph: Option<String>,
    /// With --host: expand Jinja and decrypt Vault values
    #[arg(long, conflicts_with_all = ["list", "graph"])]
    rendered: bool,
    /// With --list: only what the cloud adds, for Ansible to read from an inventory script
    #[arg(long, conflicts_with_all = ["host", "graph"])]
    cloud: bool,
    #[command(flatten)]
    source: InventoryArgs,
}

impl Args {
    pub fn run(self, _output: &Output) -> Outcome {
        if self.cloud {
            let sources = Sources::open(&self.source)?;
            let listing = sources.listing(sources.cloud()?)?;
            let mut report = Report::verbatim(format!("{:#}", listing.groups));
            report.findings = listing.warnings;
            return Ok(report);
        }
        let inventory = self.source.load()?;
        let mut report = self.view(&inventory).map_err(Report::bad_input)?;
        report.findings.splice(..0, inventory.warnings().iter().cloned());
        Ok(report)
    }

    fn view(&self, inventory: &Inventory) -> Result<Report, Finding> {
        Ok(match (&self.host, &self.graph, &self.source.limit) {
            (Some(pattern), _, _) => {
                let (json, warnings) = inventory.host_json(one_host(inventory, pattern)?, self.rendered);
                let mut report = Report::verbatim(json);
                report.findings = warnings;
                report
            }
            (_, Some(group), _) => {
                let graph = inventory.graph_text(group)?;
                Report::done(&graph).detail("graph", graph)
            }
            (_, _, Some(limit)) => Report::verbatim(inventory.list_json_of(&inventory.select(limit)?)),
            _ => Report::verbatim(inventory.list_json()),
        })
    }
}

fn one_host<'a>(inventory: &'a Inventory, pattern: &str) -> Result<&'a Host, Finding> {
    match inventory.select(pattern)?[..] {
        [host] => Ok(host),
        ref hosts => {
            Err(Finding::error(id::HOST_PATTERN, format!("`{pattern}` selects {} hosts", hosts.len()))
                .fix("Give --host the name of one host."))
        }
    }
}
