//! `certs rotate-ca` and `rotate-keys`: each stage is an ordinary plan, made with the authority as that stage has it.

use super::identity;
use crate::intent::{Intent, Rotated, Rotation};
use crate::pki::{Authority, KeyStage, Signer, Stage};
use crate::plan::{Need, Phase, Plan, Planner, Task, Wait};
use crate::site::Site;
use crate::survey::Live;
use upshift_cluster::Host;
use upshift_findings::{Finding, id};

/// API servers only ever add to the CAs in it, and one makes it again as soon as it is gone.
pub const EXTENSION_TRUST: &str =
    "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication";
/// How often one stage may be planned again before its hosts are taken never to settle.
const MOST_REPEATS: u8 = 3;

/// `None` unless such a rotation is under way.
pub fn heading(authority: &Authority, rotated: Rotated) -> Option<&'static str> {
    Some(match rotated {
        Rotated::Cas => match authority.stage()? {
            Stage::Trust => "Stage 1 of 3: trust the new CAs beside the old",
            Stage::Sign => "Stage 2 of 3: issue every certificate from the new CAs",
            Stage::Retire => "Stage 3 of 3: stop trusting the old CAs",
        },
        Rotated::Keys => match authority.key_stage()? {
            KeyStage::Accept => "Stage 1 of 4: accept the new keys beside the old",
            KeyStage::Use => "Stage 2 of 4: sign and encrypt with the new keys",
            KeyStage::Remake => "Stage 3 of 4: make every Secret and token again",
            KeyStage::Retire => "Stage 4 of 4: stop accepting the old keys",
        },
    })
}

/// Finishes the stage that the cluster is in or, once nothing is left of that, begins the next.
pub fn next_plan(
    site: &Site,
    held: &Authority,
    Rotation { of, keep_old, repeats }: Rotation,
    plan_with: impl Fn(Authority) -> Result<Plan, Finding>,
) -> Result<Plan, Finding> {
    let now = site.survey.now;
    let current = plan_with(held.without_expired(now))?;
    let settled = match heading(held, of) {
        Some(_) => current.steps.is_empty(),
        None => site.survey.hosts.values().flat_map(|host| &host.authority).all(|other| other == held),
    };
    let (may_stop, next) = match of {
        Rotated::Cas => (held.stage() == Some(Stage::Sign), held.advanced(&site.cluster.certificates, now)?),
        Rotated::Keys => (held.key_stage() == Some(KeyStage::Use), held.with_keys_advanced()?),
    };
    let (stage, mut plan, repeats) = match settled {
        true if keep_old && may_stop => return Ok(current),
        true => (heading(&next, of), plan_with(next)?, 0),
        false if repeats < MOST_REPEATS => (heading(held, of), current, repeats + 1),
        false => {
            let left = current.steps.iter().map(|step| format!("{}: {}", step.host, step.reasons.join("; ")));
            return Err(Finding::error(
                id::ROTATION_UNSETTLED,
                "the hosts keep changing, so the rotation cannot go on to its next stage",
            )
            .evidence(left)
            .fix("find what undoes these steps, then run the same command again"));
        }
    };
    plan.heading = stage.or(Some("Record that the rotation is over"));
    plan.sequel = stage.map(|_| Intent::Rotate(Rotation { of, keep_old, repeats }));
    Ok(plan)
}

pub fn plan(planner: &mut Planner, rotated: Rotated) -> Result<(), Finding> {
    if heading(planner.authority, rotated).is_some() {
        super::plan(planner)?;
        return if rotated == Rotated::Keys { super::remake::plan(planner) } else { Ok(()) };
    } else if rotated == Rotated::Keys {
        return identity::plan(planner);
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
    let rotates = matches!(site.intent, Intent::Rotate(_));
    let Some(held) = site.survey.authority().filter(|_| site.survey.is_founded()) else {
        return Vec::from_iter((rotates || site.intent.renews()).then(crate::status::not_installed));
    };
    let expired = Signer::ALL.iter().any(|signer| held.ca(*signer).has_expired(site.survey.now));
    let issues = site.intent.needs_bundle() && site.intent.backup().is_none();
    if expired && issues && !site.intent.rotates(Rotated::Cas) {
        let message = "one of the cluster's CAs has expired, so nothing that it signs would be accepted";
        return vec![Finding::error(id::CA_EXPIRED, message).fix("run `upshift certs rotate-ca` first")];
    } else if !rotates {
        return Vec::new();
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
            Finding::error(id::ROTATION_NEEDS_ALL_HOSTS, "a host that is left out of a rotation would be cut off from the cluster")
                .on_all(missing)
                .fix("give no --limit, finish any upgrade, and bring back or remove each host that is out of reach or out of the inventory"),
        ];
    }
    if site.intent.rotates(Rotated::Keys) {
        let message = "a replacement of the keys has four stages, which restart the API servers and the kubelets one host at a time. Users must then log in again, the registry's own login has a new password, and tokens that were copied out of the cluster no longer work";
        return vec![
            Finding::info(id::ROTATION_STAGES, message)
                .fix("--keep-old stops after the second, so that new tokens can be handed out first"),
        ];
    }
    let message = "a rotation has three stages, each planned when the one before is done, and each restarting the control plane and the kubelets one host at a time. After the third, kubeconfigs from the old CA no longer work";
    vec![
        Finding::info(id::ROTATION_STAGES, message)
            .fix("--keep-old stops after the second, so that new kubeconfigs can be handed out first"),
    ]
}
