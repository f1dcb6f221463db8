//! Once new keys are in use: makes again all that the old ones have encrypted or signed.

use crate::part::Part;
use crate::pki::KeyStage;
use crate::plan::{Desired, Need, Phase, Planner, Task, Wait};
use crate::platform::node::kubelet;
use crate::site::Machine;
use upshift_findings::{Finding, id};
use upshift_protocol::{Change, Condition, paths};

pub const SECRETS: Part = Part::new("secrets remade");
const RESTART: Part = Part::new("tokens asked for");
const TOKENS: Part = Part::new("tokens remade");
const REREAD: Part = Part::new("tokens reread");
/// Kubernetes's client libraries read a token's file again each minute.
const REREAD_SECONDS: &str = "65";

pub fn plan(planner: &mut Planner) -> Result<(), Finding> {
    let (site, authority) = (planner.site, planner.authority);
    let Some(old) = authority.other_keys().filter(|_| authority.key_stage() == Some(KeyStage::Remake)) else {
        return Ok(());
    };
    let (api_master, old_id) = (planner.api_master(), old.token_key_id()?);
    let new_id = authority.keys.token_key_id()?;
    planner.barrier();
    once(planner, api_master, &new_id, SECRETS, "Encrypt every Secret again", |step| {
        step.must_change("store each with the new key, and issue the tokens among them again");
        step.act(Change::RewriteSecrets(site.api(api_master)));
    });
    for machine in site.nodes() {
        once(planner, machine, &new_id, RESTART, "Restart the kubelet", |step| {
            step.running = true;
            step.must_change("have it ask for new tokens; pods keep running");
            step.run(["systemctl", "restart", "kubelet"]);
            step.until([kubelet::health()], Wait::new("the kubelet"));
        });
        once(planner, machine, &new_id, TOKENS, "See that pods have new tokens", |step| {
            step.needs([Need::Here(RESTART)]);
            step.must_verify("they may still have old ones");
            let verdict = Finding::error(id::ROTATION_UNSETTLED, "a pod on this node is given no new token")
                .fix("`kubectl describe` of that pod says why; delete it, and run the same command again");
            let fresh = Condition::succeeds([paths::AGENT, "no-token-from", &old_id]);
            step.until([fresh], Wait::new("pods' new tokens").or_after(300, verdict));
        });
    }
    once(planner, api_master, &new_id, REREAD, "Give pods a minute to read their tokens", |step| {
        step.needs([Need::Everywhere(TOKENS)]);
        step.must_verify("they may still use old ones");
        step.then(Task::Change(vec![Change::run(["sleep", REREAD_SECONDS])]));
    });
    Ok(())
}

/// A step that is done once for each set of keys.
fn once<'a>(
    planner: &mut Planner<'a>,
    machine: &'a Machine<'a>,
    key_id: &str,
    part: Part,
    title: &str,
    describe: impl FnOnce(&mut Desired<'a>),
) {
    let fingerprint = key_id.to_owned();
    if machine.stamp(part) != Some(&fingerprint) {
        let mut step = planner.desire(machine, Phase::Restart, part, title);
        describe(&mut step);
        step.then(Task::Change(vec![Change::Stamp { step: part.to_string(), fingerprint }]));
        planner.add(step);
    }
}
