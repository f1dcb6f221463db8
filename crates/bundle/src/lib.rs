//! A release's binaries and images, by digest.
//!
//! A [`Recipe`] is made into a [`Bundle`] by [`create`] or [`cached`]. Hosts are filled from the bundle.

mod addon;
mod archive;
mod bundle;
mod create;
mod digest;
mod download;
mod http;
mod linking;
mod logins;
mod manifest;
mod oci;
mod packages;
mod push;
mod recipe;
mod registry;
mod staging;
#[cfg(test)]
mod tests;
mod upstream;

pub use addon::{Addon, Package};
pub use archive::Layout;
pub use bundle::Bundle;
pub use create::{cache_dir, cached, create};
pub use manifest::{Arch, Binary, Component, Image, Manifest, Origin};
pub use push::{Destination, Pushed, push};
pub use recipe::Recipe;
pub use registry::Login;

/// Is told each step, as one line.
pub type Progress<'a> = &'a (dyn Fn(&str) + Sync);
