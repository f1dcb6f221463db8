//! Once new keys are in use: makes again all that the old ones have encrypted or signed.

use super::node::kubelet;
use crate::pki::KeyStage;
use crate::plan::{Desired, Need, Phase, Planner, Task, Wait};
use crate::site::Machine;
use upshift_findings::{Finding, id};
use upshift_protocol::{Change, Condition, paths};

pub const SECRETS: &str = "secrets remade";
const RESTART: &str = "tokens asked for";
const TOKENS: &str = "tokens remade";
const REREAD: &str = "tokens reread";
/// Kubernetes's client libraries read a token's file again each minute.
const REREAD_SECONDS: &str = "65";

pub fn plan(planner: &mut Planner) -> Result<(), Finding> {
    let (site, authority) = (planner.site, planner.authority);
    let Some(old) = authority.other_keys().filter(|_| authority.key_stage() == Some(KeyStage::Remake)) else {
        return Ok(());
    };
    let (speaker, old_id) = (planner.speaker(), old.token_key_id()?);
    let new_id = authority.keys.token_key_id()?;
    planner.barrier();
    once(planner, speaker, &new_id, SECRETS, "Encrypt every Secret again", |step| {
        step.unless(false, "store each with the new key, and issue the tokens among them again");
        step.act(Change::RewriteSecrets(site.api(speaker)));
    });
    for machine in site.nodes() {
        once(planner, machine, &new_id, RESTART, "Restart the kubelet", |step| {
            step.running = true;
            step.unless(false, "have it ask for new tokens; pods keep running");
            step.run(["systemctl", "restart", "kubelet"]);
            step.until([kubelet::health()], Wait::new("the kubelet"));
        });
        once(planner, machine, &new_id, TOKENS, "See that pods have new tokens", |step| {
            step.needs([Need::Here(RESTART)]);
            step.doubt("they may still have old ones");
            let verdict = Finding::error(id::ROTATION_UNSETTLED, "a pod on this node is given no new token")
                .fix("`kubectl describe` of that pod says why; delete it, and run the same command again");
            let fresh = Condition::succeeds([paths::AGENT, "no-token-from", &old_id]);
            step.until([fresh], Wait::new("pods' new tokens").or_after(300, verdict));
        });
    }
    once(planner, speaker, &new_id, REREAD, "Give pods a minute to read their tokens", |step| {
        step.needs([Need::Everywhere(TOKENS)]);
        step.doubt("they may still use old ones");
        step.then(Task::Change(vec![Change::run(["sleep", REREAD_SECONDS])]));
    });
    Ok(())
}

/// A step that is done once for each set of keys.
fn once<'a>(
    planner: &mut Planner<'a>,
    machine: &'a Machine<'a>,
    key_id: &str,
    part: &'static str,
    title: &str,
    describe: impl FnOnce(&mut Desired<'a>),
) {
    let fingerprint = key_id.to_owned();
    if machine.facts.installed.stamps.get(part) != Some(&fingerprint) {
        let mut step = planner.desire(machine, Phase::Restart, part, title);
        describe(&mut step);
        step.then(Task::Change(vec![Change::Stamp { step: part.to_owned(), fingerprint }]));
        planner.add(step);
    }
}
