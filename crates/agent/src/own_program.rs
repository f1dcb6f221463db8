//! The agent's own file. A run that changes nothing leaves none behind, so it is deleted as the agent starts.

use anyhow::Result;
use std::fs::File;
use std::io::{self, Seek};
use std::sync::Mutex;

const PATH: &str = "/proc/self/exe";

/// Under an emulator, [`PATH`] cannot be opened once the file has no name.
static UNLINKED: Mutex<Option<File>> = Mutex::new(None);

pub fn unlink() -> Result<()> {
    *crate::guard(&UNLINKED) = Some(File::open(PATH)?);
    Ok(std::fs::remove_file(std::env::current_exe()?)?)
}

pub fn copy_to(target: &mut File) -> Result<()> {
    let held = crate::guard(&UNLINKED);
    let mut source = held.as_ref().map_or_else(|| File::open(PATH), File::try_clone)?;
    source.rewind()?;
    io::copy(&mut source, target)?;
    Ok(())
}
