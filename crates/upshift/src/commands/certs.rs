//! `upshift certs`: watches and replaces the cluster's certificates.

use super::apply::how_to_connect;
use crate::change::ChangeArgs;
use crate::cluster_args::ClusterArgs;
use crate::hosts::Hosts;
use crate::report::{Exit, Outcome, Report};
use crate::show::{self, Output};
use upshift_engine::{Census, Intent, Rotated, Rotation, not_installed};
use upshift_findings::merge;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List every certificate, and exit with 1 if one has expired or soon will
    Check {
        /// How soon is soon [default: openshift_certificate_expiry_warning_days, else 30]
        #[arg(long, value_name = "DAYS")]
        warning_days: Option<u32>,
        #[command(flatten)]
        cluster: ClusterArgs,
    },
    /// Issue every certificate again from the cluster's CAs, even if it has expired
    Renew {
        /// Take the names that the inventory no longer gives out of the API's certificates
        #[arg(long)]
        drop_old_names: bool,
        #[command(flatten)]
        change: ChangeArgs,
    },
    /// Replace the cluster's CAs, or carry on doing so
    RotateCa(RotateArgs),
    /// Replace the service-account key and the key that encrypts Secrets, or carry on doing so
    RotateKeys(RotateArgs),
}

#[derive(clap::Args)]
struct RotateArgs {
    /// Stop while the old ones are still trusted; the same command without this flag finishes
    #[arg(long)]
    keep_old: bool,
    #[command(flatten)]
    change: ChangeArgs,
}

impl Args {
    pub fn run(self, output: &Output) -> Outcome {
        match self.action {
            Action::Check { warning_days, cluster } => check(&cluster, warning_days, output),
            Action::Renew { drop_old_names, change } => change.carry_out(
                &Vec::from_iter(
                    ["certs", "renew"].into_iter().chain(drop_old_names.then_some("--drop-old-names")),
                ),
                change.load()?,
                Intent::RenewCertificates { drop_old_names },
                output,
                |_, _| Ok("The certificates are renewed. Kubeconfigs stay as they were.".to_owned()),
            ),
            Action::RotateCa(args) => rotate(args, Rotated::Cas, output),
            Action::RotateKeys(args) => rotate(args, Rotated::Keys, output),
        }
    }
}

fn rotate(RotateArgs { keep_old, change }: RotateArgs, of: Rotated, output: &Output) -> Outcome {
    let loaded = change.load()?;
    let (in_lab, command) =
        (loaded.cluster.lab, if of == Rotated::Cas { "rotate-ca" } else { "rotate-keys" });
    let words: Vec<_> = ["certs", command].into_iter().chain(keep_old.then_some("--keep-old")).collect();
    let intent = Intent::Rotate(Rotation { of, keep_old, repeats: 0 });
    change.carry_out(&words, loaded, intent, output, |site, plan| {
        let state = match (of, plan.is_midway(of)) {
            (Rotated::Cas, true) => "The new CAs sign, and the old are still trusted. Hand out new kubeconfigs, then run this again without --keep-old.",
            (Rotated::Cas, false) => "The CAs are replaced. Kubeconfigs from the old CA no longer work. Take a new backup.",
            (Rotated::Keys, true) => "The new keys are in use, and the old are still accepted. Hand out new tokens, then run this again without --keep-old.",
            (Rotated::Keys, false) => "The keys are replaced. Tokens from the old key no longer work. Take a new backup.",
        };
        Ok(format!("{state}\n{}", how_to_connect(site, plan, in_lab, &change.install)?))
    })
}

/// A host that does not answer fails the check too, since nothing is known of its certificates.
fn check(args: &ClusterArgs, warning_days: Option<u32>, output: &Output) -> Outcome {
    let hosts = Hosts::survey(args.load()?, args, None)?;
    let Census { certificates, findings } = Census::take(&hosts.site(), warning_days);
    let absent = certificates.is_empty().then(not_installed);
    let findings = merge(hosts.failures.iter().cloned().chain(absent).chain(findings));
    let report = Report::new(if findings.is_empty() { Exit::Done } else { Exit::Failed }, findings);
    Ok(report
        .text(show::certificates::render(&certificates, output.verbose > 0))
        .detail("certificates", certificates))
}
