//! The objects that upshift keeps in a cluster: typed, applied when they differ, pruned, and watched.

mod address;
pub mod build;
mod drift;
pub mod listing;
mod object;
mod readiness;
mod set;

pub use object::{Object, is_managed};
pub use readiness::Ready;
pub use set::{Set, keep_one};
