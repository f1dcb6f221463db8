//! Why a lab could not do as it was asked.

use upshift_findings::{Finding, id};

#[derive(Debug)]
pub enum Error {
    /// The request is wrong. Nothing was changed.
    BadInput(Finding),
    /// The machine, the directory or the host cannot do this now. Nothing was changed.
    Refused(Vec<Finding>),
    Failed(Finding),
}

impl Error {
    pub(crate) fn refused(finding: Finding) -> Self {
        Self::Refused(vec![finding])
    }
}

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        let text = format!("{error:#}");
        let mut lines = text.lines();
        Self::Failed(Finding::error(id::LAB_FAILED, lines.next().unwrap_or_default()).evidence(lines))
    }
}
