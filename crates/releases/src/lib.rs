//! The Kubernetes releases that upshift offers. Each minor version is one file in `data/`.

mod catalogue;
mod minor;
mod support;
mod version;

pub use catalogue::{SITE_VARIABLE, add_site_files, all, default, find, listed};
pub use minor::{Cloud, Minor, Needs, Packages, Sha256, Upstream};
pub use support::{Support, today};
pub use version::Version;
