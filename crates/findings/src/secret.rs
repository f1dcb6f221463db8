//! Text that must never be shown.

use serde::{Deserialize, Serialize};
use std::fmt;

/// A password, key or token. It has no `Display`, and `Debug` hides it.
///
/// It does serialise as its text, since hosts must receive it: keep it out of types that reports hold.
#[derive(Clone, PartialEq, Eq, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Secret(String);

impl Secret {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[secret]")
    }
}
