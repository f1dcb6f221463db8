//! `certs rotate-ca`: each stage is an ordinary plan, made with the CAs as that stage has them.

use super::identity;
use crate::intent::Intent;
use crate::pki::{Authority, Signer, Stage};
use crate::plan::{Need, Phase, Plan, Planner, Task, Wait};
use crate::site::Site;
use crate::survey::Live;
use upshift_cluster::Host;
use upshift_findings::Finding;

/// API servers only ever add to the CAs in it, and one makes it again as soon as it is gone.
pub const EXTENSION_TRUST: &str =
    "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication";
/// How often one stage may be planned again before its hosts are taken never to settle.
const MOST_REPEATS: u8 = 3;

/// Finishes the stage that the cluster is in or, once nothing is left of that, begins the next.
pub fn next_plan(
    site: &Site,
    held: &Authority,
    (keep_old, repeats): (bool, u8),
    plan_with: impl Fn(Authority) -> Result<Plan, Finding>,
) -> Result<Plan, Finding> {
    let now = site.survey.now;
    let current = plan_with(held.without_expired(now))?;
    let settled = match held.stage() {
        Some(_) => current.steps.is_empty(),
        None => site.survey.hosts.values().flat_map(|host| &host.authority).all(|other| other == held),
    };
    let (mut plan, repeats) = match settled {
        true if keep_old && held.stage() == Some(Stage::Sign) => return Ok(current),
        true => (plan_with(held.advanced(&site.cluster.certificates, now)?)?, 0),
        false if repeats < MOST_REPEATS => (current, repeats + 1),
        false => {
            let left = current.steps.iter().map(|step| format!("{}: {}", step.host, step.reasons.join("; ")));
            return Err(Finding::error(
                "rotation-unsettled",
                "the hosts keep changing, so the rotation cannot go on to its next stage",
            )
            .evidence(left)
            .fix("find what undoes these steps, then run the same command again"));
        }
    };
    plan.heading = Some(match plan.stage() {
        Some(Stage::Trust) => "Stage 1 of 3: trust the new CAs beside the old",
        Some(Stage::Sign) => "Stage 2 of 3: issue every certificate from the new CAs",
        Some(Stage::Retire) => "Stage 3 of 3: stop trusting the old CAs",
        None => "Record that the rotation is over",
    });
    plan.sequel = plan.stage().map(|_| Intent::RotateCa { keep_old, repeats });
    Ok(plan)
}

pub fn plan(planner: &mut Planner) -> Result<(), Finding> {
    if planner.authority.stage().is_some() {
        return super::plan(planner);
    }
    let mut step =
        planner.desire_in_cluster(Phase::Hosts, identity::PRELUDE, "Tell aggregated API servers of the CAs");
    step.needs([Need::Here("kube-apiserver")]);
    step.unless(false, "have the ConfigMap extension-apiserver-authentication made again");
    let forget = planner.site.api(step.machine).delete(EXTENSION_TRUST);
    step.then(Task::Call(vec![forget], Wait::new("the API")));
    planner.add(step);
    identity::plan(planner)
}

/// What stands in the way of issuing certificates, and what a rotation will mean.
pub fn refusals(site: &Site, live: &Live, limited: bool) -> Vec<Finding> {
    let rotates = matches!(site.intent, Intent::RotateCa { .. });
    let Some(held) = site.survey.authority().filter(|_| site.survey.is_founded()) else {
        return Vec::from_iter(
            (rotates || matches!(site.intent, Intent::RenewCertificates)).then(crate::status::not_installed),
        );
    };
    if !rotates {
        let expired = Signer::ALL.iter().any(|signer| held.ca(*signer).has_expired(site.survey.now));
        let refusal = Finding::error(
            "ca-expired",
            "one of the cluster's CAs has expired, so nothing that it signs would be accepted",
        )
        .fix("run `upshift certs rotate-ca` first");
        return Vec::from_iter(
            (expired && site.intent.needs_bundle() && site.intent.backup().is_none()).then_some(refusal),
        );
    }
    let is_in_reach = |host: &Host| {
        site.machines.iter().any(|machine| machine.host.name == host.name && !site.is_behind(machine))
    };
    let unseen = site.cluster.hosts.iter().filter(|host| !is_in_reach(host)).map(|host| &host.name);
    let unlisted = live.nodes.keys().filter(|name| site.nodes().all(|node| node.name != **name));
    let missing: Vec<_> =
        unseen.chain(unlisted.filter(|_| site.machines.len() == site.cluster.hosts.len())).collect();
    if limited || !missing.is_empty() {
        return vec![
            Finding::error("rotation-needs-all-hosts", "a host that is left out of a rotation would be cut off from the cluster")
                .on_all(missing)
                .fix("give no --limit, finish any upgrade, and bring back or remove each host that is out of reach or out of the inventory"),
        ];
    }
    let message = "a rotation has three stages, each planned when the one before is done, and each restarting the control plane and the kubelets one host at a time. After the third, kubeconfigs from the old CA no longer work";
    vec![
        Finding::info("rotation-stages", message)
            .fix("--keep-old stops after the second, so that new kubeconfigs can be handed out first"),
    ]
}
