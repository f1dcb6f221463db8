//! `certs rotate-ca` and `rotate-keys`: each stage is an ordinary plan, made with the authority as that stage has it.

use crate::intent::{Intent, Job, Rotated};
use crate::part;
use crate::pki::{Authority, KeyStage, Signer, Stage};
use crate::plan::{Need, Phase, Planner, Task, Wait};
use crate::platform::identity;
use upshift_cluster::Host;
use upshift_findings::{Finding, id};

/// API servers only ever add to the CAs in it, and one makes it again as soon as it is gone.
pub const EXTENSION_TRUST: &str =
    "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication";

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

pub fn plan(planner: &mut Planner, rotated: Rotated) -> Result<(), Finding> {
    if heading(planner.authority, rotated).is_some() {
        super::converge::plan(planner)?;
        return if rotated == Rotated::Keys { super::remake::plan(planner) } else { Ok(()) };
    } else if rotated == Rotated::Keys {
        return identity::plan(planner);
    }
    let mut step =
        planner.desire_in_cluster(Phase::Hosts, part::PRELUDE, "Tell aggregated API servers of the CAs");
    step.needs([Need::Here(part::API_SERVER)]);
    step.must_change("have the ConfigMap extension-apiserver-authentication made again");
    let forget = planner.site.api(step.machine).delete(EXTENSION_TRUST);
    step.then(Task::Call(vec![forget], Wait::new("the API")));
    planner.add(step);
    identity::plan(planner)
}

/// What stands in the way of issuing certificates, and what a rotation will mean.
pub fn refusals(Job { site, live, intent, limit }: Job) -> Vec<Finding> {
    let rotates = matches!(intent, Intent::Rotate(_));
    let Some(held) = site.survey.authority().filter(|_| site.survey.is_founded()) else {
        return Vec::from_iter((rotates || intent.renews()).then(crate::survey::not_installed));
    };
    let expired = Signer::ALL.iter().any(|signer| held.ca(*signer).has_expired(site.survey.now));
    let issues = intent.needs_bundle() && intent.backup().is_none();
    if expired && issues && !intent.rotates(Rotated::Cas) {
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
    if limit.is_some() || !missing.is_empty() {
        return vec![
            Finding::error(id::ROTATION_NEEDS_ALL_HOSTS, "a host that is left out of a rotation would be cut off from the cluster")
                .on_all(missing)
                .fix("give no --limit, finish any upgrade, and bring back or remove each host that is out of reach or out of the inventory"),
        ];
    }
    if intent.rotates(Rotated::Keys) {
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
