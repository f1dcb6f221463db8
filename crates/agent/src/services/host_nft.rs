//! Gives kube-proxy the host's `nft` in place of its image's.
//!
//! An `nft` reads every table's sets before it changes its own, and crashes on some that a later version
//! wrote. Whichever of the two is older would then fail, so only one may ever write to a host's kernel.

use anyhow::{Context, Result};
use std::os::unix::fs::{chroot, symlink};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use upshift_protocol::paths::{HOST_IN_POD, PROGRAMS_IN_POD};

pub const NAME: &str = "nft";

/// Makes this program the pod's `nft`, unless the pod was made without the host's files.
pub fn put_on_path() -> Result<()> {
    let link = Path::new(PROGRAMS_IN_POD).join(NAME);
    if Path::new(HOST_IN_POD).exists() && !link.is_symlink() {
        symlink(std::env::current_exe()?, &link)
            .with_context(|| format!("cannot make {}", link.display()))?;
    }
    Ok(())
}

pub fn run(arguments: &[&str]) -> Result<()> {
    chroot(HOST_IN_POD).context("cannot enter the host's files")?;
    let failure =
        Command::new(NAME).args(arguments).env("PATH", crate::command::PATH).current_dir("/").exec();
    Err(failure).context("cannot run the host's nft")
}
