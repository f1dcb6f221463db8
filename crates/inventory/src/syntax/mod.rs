//! The small languages inside an inventory. Nothing here knows of groups or hosts.

pub mod address;
pub mod document;
mod json;
pub mod literal;
pub mod python;
pub mod words;
pub mod yaml;
mod yaml_events;
mod yaml_scalar;
pub mod yaml_writer;

use crate::text::Text;
use upshift_findings::{Finding, id};

/// Text copied from a web page has these, and they look like any other space.
pub const NO_BREAK_SPACE: char = '\u{a0}';

/// The line, at or just before `line`, that holds a no-break space.
fn find_no_break_space(text: &Text, line: u32) -> Option<u32> {
    let near = text.body.lines().zip(1..=line).skip(line.saturating_sub(2) as usize);
    near.filter(|(content, _)| content.contains(NO_BREAK_SPACE)).map(|(_, number)| number).last()
}

pub fn error(message: impl Into<String>, fix: impl Into<String>) -> Finding {
    Finding::error(id::INVENTORY_SYNTAX, message).fix(fix)
}
