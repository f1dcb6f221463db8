//! Takes back a change after which a part that worked does not. Nothing cancels this.

use super::{Event, Runner};
use crate::plan::Undo;
use std::time::{Duration, Instant};
use upshift_findings::{Finding, id};
use upshift_protocol::Request;

const PATIENCE: Duration = Duration::from_secs(180);

impl Runner<'_> {
    pub(super) fn undo(&self, position: usize, undo: &Undo) -> Finding {
        let step = &self.plan.steps[position];
        let finding = match self.revert(position, undo).unwrap_or_else(|failure| Some(failure.message)) {
            None => Finding::warning(
                id::ROLLED_BACK,
                format!("{} was put back as it was, and works again", step.part),
            )
            .fix("correct the inventory; the hosts whose turn had not come were not changed"),
            Some(reason) => {
                Finding::error(id::ROLLBACK_FAILED, format!("{} could not be put back as it was", step.part))
                    .evidence([upshift_diagnosis::redact(&reason)])
                    .fix("correct the inventory and run again, which repairs this host first")
            }
        };
        finding.on(&step.host)
    }

    /// Says why the part still does not work.
    fn revert(&self, position: usize, undo: &Undo) -> Result<Option<String>, Finding> {
        let (link, began) = (self.fleet.link(&self.plan.steps[position].host), Instant::now());
        link.change(undo.changes.clone())?;
        loop {
            match link.call::<Option<String>>(Request::Await {
                conditions: vec![undo.works.clone()],
                millis: super::tasks::WATCH_MILLIS,
            })? {
                Some(reason) if began.elapsed() < PATIENCE => {
                    (self.report)(Event::Waiting(
                        position,
                        "the rollback",
                        &upshift_diagnosis::redact(&reason),
                    ));
                }
                verdict => return Ok(verdict),
            }
        }
    }
}
