//! `upshift validate`: judges the inventory, with no host contacted.

use crate::cluster_args::{ClusterArgs, Loaded};
use crate::report::{Exit, Outcome, Report};
use crate::show::{Output, carry_over, counted};
use crate::sources::Sources;
use serde_json::json;
use upshift_bundle::Bundle;
use upshift_cluster::{Carried, Cluster};
use upshift_findings::{Finding, Severity, merge};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    cluster: ClusterArgs,
}

impl Args {
    pub fn run(self, output: &Output) -> Outcome {
        let explain = |report: Report, carried: &[Carried], verdict: &str| {
            report
                .text(carry_over::render(carried, output.verbose > 0) + verdict)
                .detail("carry_over", carried)
        };
        let Loaded { cluster, findings, carry_over, .. } = self.cluster.read_explaining(
            Sources::open(&self.cluster.inventory)?.offline()?,
            |report, carried| {
                let verdict = refusal(&report);
                explain(report, carried, &verdict)
            },
        )?;
        let findings = merge(findings.into_iter().chain(of_release(&cluster)));
        let counts = Counts::of(&cluster);
        let next = format!("upshift check {}", self.cluster.to_command_line());
        let verdict = format!(
            "The inventory is valid: {}, {}, {}, {}.\n\
             upshift installs upstream Kubernetes, without OpenShift's own APIs or console.\n\
             Next: {}",
            counted(counts.masters, "master"),
            counted(counts.etcd, "etcd member"),
            counted(counts.nodes, "node"),
            counted(counts.balancers, "balancer"),
            next.trim_end(),
        );
        Ok(explain(Report::new(Exit::Done, findings), &carry_over, &verdict).detail("hosts", json!(counts)))
    }
}

/// Warnings about the release that a new cluster would get. One that runs may have another.
fn of_release(cluster: &Cluster) -> Vec<Finding> {
    let bundled = || Some(Bundle::open(cluster.bundle.as_ref()?).ok()?.manifest().kubernetes.clone());
    let version = cluster.kubernetes.clone().or_else(bundled);
    let minor = version.as_deref().and_then(upshift_releases::find).unwrap_or_else(upshift_releases::default);
    let unfit = cluster.unfit_flags.get(&minor.name()).into_iter().flatten();
    let unfit = unfit.map(|finding| Finding { severity: Severity::Warning, ..finding.clone() });
    unfit.chain(minor.end_of_life_warning(upshift_releases::today())).collect()
}

#[derive(serde::Serialize)]
struct Counts {
    masters: usize,
    etcd: usize,
    nodes: usize,
    balancers: usize,
}

impl Counts {
    fn of(cluster: &Cluster) -> Self {
        Self {
            masters: cluster.masters().count(),
            etcd: cluster.etcd_hosts().count(),
            nodes: cluster.nodes().count(),
            balancers: cluster.balancers().count(),
        }
    }
}

fn refusal(report: &Report) -> String {
    let mut errors = report.findings.iter().filter(|finding| finding.is_error());
    if report.exit != Exit::Refused {
        return format!("The inventory has {}.", counted(errors.count(), "error"));
    }
    // Every loss's fix ends in the same line, which accepts them all.
    let line = errors.next().and_then(|loss| loss.fix.lines().last()).unwrap_or_default();
    format!(
        "The inventory asks for protection that upshift cannot give. To go ahead without it, add:\n  -e {line}"
    )
}
