//! How a command ends: its exit code, and what `--json` prints.

use serde::Serialize;
use serde_json::{Map, Value, json};
use std::process::ExitCode;
use upshift_findings::{Finding, has_errors, merge};

/// The version of the JSON document.
const FORMAT: u32 = 1;

/// Both sides are shown alike; the `Err` side lets `?` end a command early.
pub type Outcome<T = Report> = Result<T, Report>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Exit {
    #[default]
    Done,
    Failed,
    /// Bad usage or inventory. Nothing was changed.
    BadInput,
    /// Refused by a check. Nothing was changed.
    Refused,
    /// A plan has changes, and the caller asked to be told so.
    Drift,
}

impl Exit {
    /// A failure if any finding is an error.
    pub fn of(findings: &[Finding]) -> Self {
        if has_errors(findings) { Self::Failed } else { Self::Done }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::Done => 0,
            Exit::Failed => 1,
            Exit::BadInput => 2,
            Exit::Refused => 3,
            Exit::Drift => 4,
        })
    }
}

#[derive(Debug, Default)]
pub struct Report {
    pub exit: Exit,
    pub changed: usize,
    pub findings: Vec<Finding>,
    /// The result in words, for standard output when there is no `--json`.
    pub text: String,
    /// Further fields of the JSON document.
    details: Vec<(&'static str, Value)>,
    /// `text` is the whole of standard output, with or without `--json`.
    pub verbatim: bool,
}

impl Report {
    pub fn new(exit: Exit, findings: impl IntoIterator<Item = Finding>) -> Self {
        Self { exit, findings: findings.into_iter().collect(), ..Self::default() }
    }

    pub fn done(text: impl Into<String>) -> Self {
        Self::default().text(text)
    }

    pub fn verbatim(text: impl Into<String>) -> Self {
        Self { verbatim: true, ..Self::done(text) }
    }

    pub fn failed(finding: Finding) -> Self {
        Self::new(Exit::Failed, [finding])
    }

    pub fn refused(findings: impl IntoIterator<Item = Finding>) -> Self {
        Self::new(Exit::Refused, merge(findings)).text("Refused. Nothing was changed.")
    }

    pub fn bad_input(finding: Finding) -> Self {
        Self::new(Exit::BadInput, [finding])
    }

    pub fn text(mut self, text: impl Into<String>) -> Self {
        self.text = text.into();
        self
    }

    pub fn detail(mut self, name: &'static str, value: impl Serialize) -> Self {
        self.details.push((name, json!(value)));
        self
    }

    pub fn to_json(&self) -> Value {
        let common = [
            ("version", json!(FORMAT)),
            ("ok", json!(self.exit == Exit::Done)),
            ("changed", json!(self.changed)),
            ("findings", json!(self.findings)),
        ];
        let fields = common.into_iter().chain(self.details.iter().cloned());
        Value::Object(fields.map(|(name, value)| (name.to_owned(), value)).collect::<Map<_, _>>())
    }
}
