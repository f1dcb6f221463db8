//! A variable's value in its table type, with what a finding may say about it.

use crate::table::Row;
use serde_json::Value;
use std::fmt::Display;
use std::str::FromStr;
use upshift_findings::{Finding, Id, Secret, Severity, Source, id};
use upshift_inventory::Variable;

const HIDDEN: &str = "[hidden]";
const LONGEST_QUOTE: usize = 160;

pub struct Setting {
    pub row: &'static Row,
    /// The default where it is unset or faulty; null where there is none.
    pub value: Value,
    pub origin: Option<Origin>,
    /// Its fault has been reported, so checks that build on it stay quiet.
    pub faulty: bool,
}

pub struct Origin {
    /// The spelling that the inventory uses.
    name: &'static str,
    pub source: Source,
    /// As written, so a template is not expanded.
    written: String,
    secret: bool,
}

impl Origin {
    pub fn new(name: &'static str, variable: &Variable, secret: bool) -> Self {
        let written = crate::syntax::scalar(&variable.value).unwrap_or_else(|| variable.value.to_string());
        Self { name, source: variable.source.clone(), written, secret }
    }
}

impl Setting {
    pub fn default_of(row: &'static Row) -> Self {
        let value = row.literal_default().and_then(|text| row.kind.parse(&text.into())).unwrap_or_default();
        Self { row, value, origin: None, faulty: false }
    }

    pub fn is_set(&self) -> bool {
        self.origin.is_some()
    }

    pub fn name(&self) -> &'static str {
        self.origin.as_ref().map_or(self.row.name(), |origin| origin.name)
    }

    pub fn source(&self) -> Option<Source> {
        self.origin.as_ref().map(|origin| origin.source.clone())
    }

    pub fn text(&self) -> Option<String> {
        self.value.as_str().map(str::to_owned)
    }

    pub fn secret(&self) -> Option<Secret> {
        self.value.as_str().map(Secret::new)
    }

    pub fn is_true(&self) -> bool {
        self.value == true
    }

    /// A number, address or range, which the table's type has already vouched for.
    pub fn parsed<T: FromStr>(&self) -> Option<T> {
        crate::syntax::scalar(&self.value)?.parse().ok()
    }

    pub fn items(&self) -> &[Value] {
        crate::syntax::items(&self.value)
    }

    pub fn list(&self) -> Vec<String> {
        self.items().iter().filter_map(crate::syntax::scalar).collect()
    }

    /// Part of the value for a message, unless it came from Vault or has the shape of a login.
    pub fn show(&self, part: impl Display) -> String {
        let part = part.to_string();
        if part.contains('@') || self.origin.as_ref().is_some_and(|origin| origin.secret) {
            return HIDDEN.to_owned();
        }
        match part.char_indices().nth(LONGEST_QUOTE) {
            Some((end, _)) => format!("{}...", &part[..end]),
            None => part,
        }
    }

    /// `name=value`, as far as it may be shown.
    pub fn quoted(&self) -> String {
        let value = match &self.origin {
            Some(_) if self.row.kind.may_hold_secret() => "...".to_owned(),
            Some(origin) => self.show(&origin.written),
            None => self.row.default.trim_matches('`').to_owned(),
        };
        format!("{}={value}", self.name())
    }

    fn finding(&self, severity: Severity, id: Id, message: impl Into<String>) -> Finding {
        let finding = Finding::new(severity, id, message).at(self.source());
        if self.is_set() { finding.text(self.quoted()) } else { finding }
    }

    pub fn error(&self, id: Id, message: impl Into<String>) -> Finding {
        self.finding(Severity::Error, id, message)
    }

    pub fn warning(&self, id: Id, message: impl Into<String>) -> Finding {
        self.finding(Severity::Warning, id, message)
    }

    pub fn info(&self, id: Id, message: impl Into<String>) -> Finding {
        self.finding(Severity::Info, id, message)
    }

    pub fn invalid(&self, message: impl Into<String>) -> Finding {
        self.error(id::INVALID_VALUE, message)
    }
}
