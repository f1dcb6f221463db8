//! What upshift tells an operator ([`Finding`]), and what it must never show ([`Secret`]).

mod catalogue;
mod finding;
mod secret;

pub use catalogue::{Id, Row, Table, id, table};
pub use finding::{Finding, Severity, Source, has_errors, merge};
pub use secret::Secret;
