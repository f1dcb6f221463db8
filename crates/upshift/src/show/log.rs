//! The full log of a run.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};
use upshift_findings::{Finding, id};

pub struct Log {
    pub path: PathBuf,
    file: File,
    began: Instant,
}

impl Log {
    pub fn create(path: Option<PathBuf>, verb: &str) -> Result<Self, Finding> {
        let path = path.unwrap_or_else(|| default_path(verb));
        let open = || -> io::Result<File> {
            path.parent().map(fs::create_dir_all).transpose()?;
            File::options().create(true).append(true).mode(0o600).open(&path)
        };
        let file = open().map_err(|error| {
            Finding::error(id::FILE_UNWRITABLE, format!("cannot write the log {}: {error}", path.display()))
                .fix("name another file with --log-file")
        })?;
        Ok(Self { path, file, began: Instant::now() })
    }

    pub fn age(&self) -> Duration {
        self.began.elapsed()
    }

    /// A full disk here must not stop a run halfway.
    pub fn line(&self, text: &str) {
        let seconds = self.age().as_secs_f64();
        let lines: String =
            text.lines().map(|line| format!("{seconds:8.2} {}\n", super::findings::harmless(line))).collect();
        let _ = (&self.file).write_all(lines.as_bytes());
    }
}

fn default_path(verb: &str) -> PathBuf {
    let home = || std::env::home_dir().unwrap_or_default().join(".local/state");
    let state =
        std::env::var_os("XDG_STATE_HOME").filter(|dir| !dir.is_empty()).map_or_else(home, PathBuf::from);
    let seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    state.join(format!("upshift/{verb}-{seconds}-{}.log", std::process::id()))
}
