//! Keeps two runs from changing a host at once. The kernel drops the lock when the agent ends.

use anyhow::{Context, Result};
use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::thread;
use std::time::{Duration, Instant};

pub const PATH: &str = "/run/upshift.lock";
/// The agent of a run that has just ended needs a moment to notice.
const GRACE: Duration = Duration::from_secs(1);

/// A host's own upkeep holds the lock only for as long as a restart takes, so a run waits for it.
const UPKEEP: &str = "the host's own upkeep, upshift-upkeep.service";
const UPKEEP_GRACE: Duration = Duration::from_secs(50);

pub struct Lock {
    _file: File,
}

impl Lock {
    /// `None` while a run is at work on the host.
    pub fn for_upkeep() -> Result<Option<Self>> {
        Ok(Self::take(UPKEEP)?.ok())
    }

    /// The inner error names the run that holds the lock.
    pub fn take(holder: &str) -> Result<Result<Self, String>> {
        let began = Instant::now();
        loop {
            let mut file = File::options()
                .create(true)
                .append(true)
                .mode(0o600)
                .open(PATH)
                .with_context(|| format!("cannot open {PATH}"))?;
            match file.try_lock() {
                // A holder unlinks the file as it leaves, and a lock on that one would exclude nobody.
                Ok(()) if file.metadata()?.nlink() == 0 => {}
                Ok(()) => {
                    file.set_len(0)?;
                    file.write_all(holder.as_bytes())?;
                    return Ok(Ok(Self { _file: file }));
                }
                Err(TryLockError::WouldBlock) => {
                    let other = fs::read_to_string(PATH).unwrap_or_default();
                    if began.elapsed() >= if other == UPKEEP { UPKEEP_GRACE } else { GRACE } {
                        return Ok(Err(other));
                    }
                    thread::sleep(GRACE / 20);
                }
                Err(TryLockError::Error(error)) => return Err(error).context(format!("cannot lock {PATH}")),
            }
        }
    }
}
