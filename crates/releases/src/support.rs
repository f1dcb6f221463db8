//! How long upstream goes on mending a release.

use crate::Minor;
use serde::Serialize;
use time::{Date, OffsetDateTime};
use upshift_findings::{Finding, id};

/// Time enough to plan an upgrade.
const WARNING_DAYS: i64 = 90;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Support {
    Supported,
    Ending,
    Ended,
}

pub fn today() -> Date {
    OffsetDateTime::now_utc().date()
}

impl Minor {
    pub fn support(&self, today: Date) -> Support {
        match (self.end_of_life - today).whole_days() {
            ..0 => Support::Ended,
            0..=WARNING_DAYS => Support::Ending,
            _ => Support::Supported,
        }
    }

    /// A warning, if the release is near its end or past it.
    pub fn end_of_life_warning(&self, today: Date) -> Option<Finding> {
        let (name, end) = (self.name(), self.end_of_life);
        let finding = match self.support(today) {
            Support::Supported => return None,
            Support::Ending => Finding::warning(
                id::RELEASE_ENDING,
                format!(
                    "Kubernetes {name} reaches its end of life on {end}, and gets no security fixes after that"
                ),
            ),
            Support::Ended => Finding::warning(
                id::RELEASE_ENDED,
                format!(
                    "Kubernetes {name} reached its end of life on {end}, and gets no more security fixes"
                ),
            ),
        };
        let next = crate::all().iter().find(|other| other.upstream.kubernetes > self.upstream.kubernetes);
        Some(finding.fix(match next {
            Some(next) => format!(
                "`upshift upgrade --to {}` takes a cluster to the next; `upshift releases` lists them all",
                next.name()
            ),
            None => "this upshift offers no later release: get a newer one".to_owned(),
        }))
    }
}

#[cfg(test)]
mod tests {
    use time::Duration;

    #[test]
    fn a_warning_begins_ninety_days_ahead_and_changes_after_the_last_day() {
        let minor = crate::find("1.34").unwrap();
        let warning = |days| minor.end_of_life_warning(minor.end_of_life + Duration::days(days));
        let ids = [-91, -90, 0, 1].map(|days| warning(days).map(|finding| finding.id).unwrap_or_default());
        assert_eq!(ids, ["", "release-ending", "release-ending", "release-ended"]);
        let ended = warning(1).unwrap();
        assert!(ended.message.contains("2026-10-27") && ended.fix.contains("--to 1.35"));
    }
}
