//! The kinds of host that a lab can imitate: each is an image, and habits that it takes up at every boot.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Kind {
    #[default]
    Plain,
    Debian12,
    Debian13,
    Ubuntu,
    UbuntuUfw,
    Rhel,
    RhelFapolicyd,
    Hardened,
}

/// A variant of `scripts/image.sh`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Variant {
    /// Where the lab serves the variant's packages, under `like/`.
    pub name: &'static str,
    pub script: &'static str,
}

macro_rules! variant {
    ($name:literal) => {
        Variant { name: $name, script: include_str!(concat!("scripts/images/", $name, ".sh")) }
    };
}

macro_rules! habits {
    ($($name:literal),*) => { concat!($(include_str!(concat!("scripts/habits/", $name, ".sh"))),*) };
}

const KINDS: [(Kind, &str, Variant, &str); 8] = [
    (Kind::Plain, "plain", variant!("plain"), ""),
    (Kind::Debian12, "debian-12", variant!("debian-12"), ""),
    (Kind::Debian13, "debian-13", variant!("resolved"), habits!("resolved", "cloud")),
    (Kind::Ubuntu, "ubuntu", variant!("ufw"), habits!("resolved")),
    (Kind::UbuntuUfw, "ubuntu-ufw", variant!("ufw"), habits!("resolved", "ufw")),
    (Kind::Rhel, "rhel", variant!("rhel"), ""),
    (Kind::RhelFapolicyd, "rhel-fapolicyd", variant!("rhel"), habits!("fapolicyd")),
    (Kind::Hardened, "hardened", variant!("plain"), habits!("hardened")),
];

impl Kind {
    pub(crate) fn variant(self) -> Variant {
        KINDS[self as usize].2
    }

    /// A script to run once at each boot, before sshd starts.
    pub(crate) fn habits(self) -> Option<&'static str> {
        Some(KINDS[self as usize].3).filter(|script| !script.is_empty())
    }

    /// Whether a virtual machine of this kind runs SELinux.
    pub(crate) fn has_selinux(self) -> bool {
        matches!(self, Self::Rhel | Self::RhelFapolicyd)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(KINDS[*self as usize].1)
    }
}

impl FromStr for Kind {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = KINDS.iter().find(|(_, name, ..)| name.eq_ignore_ascii_case(text.trim()));
        found.map(|(kind, ..)| *kind).ok_or_else(|| {
            format!("{text:?} is no kind of host: choose from {}", KINDS.map(|(_, name, ..)| name).join(", "))
        })
    }
}

impl From<Kind> for String {
    fn from(kind: Kind) -> Self {
        kind.to_string()
    }
}

impl TryFrom<String> for Kind {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_kind_finds_its_own_row() {
        for (kind, name, ..) in super::KINDS {
            assert_eq!((kind.to_string().as_str(), name.parse()), (name, Ok(kind)));
        }
    }
}
