//! From a job to its plan. Planning touches no host.

use crate::census::Census;
use crate::intent::{Intent, Job, Restore, Rotated, Rotation};
use crate::link::{Fleet, HostPrograms};
use crate::live::Live;
use crate::pki::{Authority, KeyStage, Stage};
use crate::plan::{Planner, Step, add_differences};
use crate::platform::etcd::space;
use crate::site::{Machine, Site};
use crate::upkeep::{converge, remove, restart, restore, rotation, uninstall};
use serde::Serialize;
use upshift_findings::{Finding, Secret, id};

/// How often one stage of a rotation may be planned again before its hosts are taken never to settle.
const MOST_REPEATS: u8 = 3;

#[derive(Debug, Serialize)]
pub struct Plan {
    pub cluster_id: String,
    /// No host holds a cluster yet.
    pub founds: bool,
    pub steps: Vec<Step>,
    /// Which stage of its command it is, where there are several.
    pub heading: Option<&'static str>,
    /// What to plan next, from a new survey, once this has run.
    #[serde(skip)]
    pub sequel: Option<Intent>,
    /// What to plan if this fails.
    #[serde(skip)]
    pub fallback: Option<Intent>,
    /// The cluster is known to be down, so the errors in its logs do not end a wait early.
    #[serde(skip)]
    pub(crate) expects_outage: bool,
    #[serde(skip)]
    authority: Authority,
}

impl Plan {
    /// A kubeconfig for the cluster that the plan leads to, which the survey may not have seen.
    pub fn kubeconfig(&self, site: &Site, user: &str, hours: u32) -> Result<Secret, Finding> {
        crate::kubeconfig::issue(site, &self.authority, user, hours)
    }

    /// Whether what is being replaced is still accepted once this has run.
    pub fn is_midway(&self, rotated: Rotated) -> bool {
        rotation::heading(&self.authority, rotated).is_some()
    }

    pub fn changes(&self) -> usize {
        self.steps.iter().filter(|step| step.changes).count()
    }

    /// Reads the files that the plan replaces, and notes how each will differ.
    pub fn add_differences(&mut self, site: &Site, fleet: &Fleet) {
        add_differences(&mut self.steps, site, fleet);
    }
}

/// Plans a job that [`crate::refusals`] has passed.
pub fn plan(job: Job, programs: &HostPrograms) -> Result<Plan, Finding> {
    let authority = match job.site.survey.authority() {
        Some(held) => held.clone(),
        None => Authority::found(&job.site.cluster.certificates, job.site.survey.now)?,
    };
    match job.intent {
        Intent::Rotate(rotation) => next_stage(job, programs, &authority, *rotation),
        // Whatever the old etcd says of its members is about to be untrue.
        intent if intent.backup().is_some() => {
            plan_with(Job { live: &Live::default(), ..job }, programs, authority.for_restored_data())
        }
        _ => plan_with(job, programs, authority),
    }
}

fn plan_with(job: Job, programs: &HostPrograms, authority: Authority) -> Result<Plan, Finding> {
    let Job { site, live, intent, .. } = job;
    let is_selected = |machine: &Machine| job.is_selected(machine);
    let mut planner = Planner::new(site, live, &authority, programs, intent.mode(), &is_selected);
    match intent {
        Intent::Converge | Intent::Upgrade | Intent::RenewCertificates { .. } => {
            converge::plan(&mut planner)?
        }
        Intent::Restart { reboot, command } => restart::plan(&mut planner, *reboot, command.as_deref())?,
        Intent::Remove(hosts) => remove::plan(&mut planner, hosts)?,
        Intent::Uninstall => uninstall::plan(&mut planner),
        Intent::Rotate(asked) => rotation::plan(&mut planner, asked.of)?,
        Intent::Restore(asked) => restore::plan(&mut planner, asked)?,
        Intent::Defragment => space::shrink(&mut planner),
    }
    Ok(Plan {
        steps: planner.into_steps(),
        founds: site.survey.authority().is_none() && matches!(intent, Intent::Converge),
        heading: intent.restore().map(Restore::heading),
        sequel: intent.restore().and_then(|restore| restore.sequel(site)),
        fallback: intent.restore().and_then(Restore::fallback),
        expects_outage: intent.restore().is_some()
            || live.is_full()
            || !live.unfit_data.is_empty()
            || Census::take(site, None).has_outage(),
        cluster_id: authority.cluster_id.clone(),
        authority,
    })
}

/// Finishes the stage that a rotation is in or, once nothing is left of that, begins the next.
fn next_stage(job: Job, programs: &HostPrograms, held: &Authority, asked: Rotation) -> Result<Plan, Finding> {
    let (site, Rotation { of, keep_old, repeats }) = (job.site, asked);
    let now = site.survey.now;
    let current = plan_with(job, programs, held.without_expired(now))?;
    let settled = match rotation::heading(held, of) {
        Some(_) => current.steps.is_empty(),
        None => site.survey.hosts.values().flat_map(|host| &host.authority).all(|other| other == held),
    };
    let (may_stop, next) = match of {
        Rotated::Cas => (held.stage() == Some(Stage::Sign), held.advanced(&site.cluster.certificates, now)?),
        Rotated::Keys => (held.key_stage() == Some(KeyStage::Use), held.with_keys_advanced()?),
    };
    let (stage, mut plan, repeats) = match settled {
        true if keep_old && may_stop => return Ok(current),
        true => (rotation::heading(&next, of), plan_with(job, programs, next)?, 0),
        false if repeats < MOST_REPEATS => (rotation::heading(held, of), current, repeats + 1),
        false => {
            let left = current.steps.iter().map(|step| format!("{}: {}", step.host, step.reasons.join("; ")));
            let message = "the hosts keep changing, so the rotation cannot go on to its next stage";
            return Err(Finding::error(id::ROTATION_UNSETTLED, message)
                .evidence(left)
                .fix("find what undoes these steps, then run the same command again"));
        }
    };
    plan.heading = stage.or(Some("Record that the rotation is over"));
    plan.sequel = stage.map(|_| Intent::Rotate(Rotation { of, keep_old, repeats }));
    Ok(plan)
}
