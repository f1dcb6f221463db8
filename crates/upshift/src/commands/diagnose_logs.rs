//! `diagnose --log`: the root cause from saved logs alone.

use crate::report::{Exit, Outcome, Report};
use crate::show::Output;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use upshift_findings::{Finding, id};

/// For all files together, since they are held in memory.
const LIMIT_MIB: u64 = 512;

pub fn run(files: &[PathBuf], output: &Output) -> Outcome {
    let mut room = LIMIT_MIB << 20;
    let mut logs = Vec::new();
    for path in files {
        let name = if path == Path::new("-") { "standard input".into() } else { path.display().to_string() };
        let text = read(path, &name, &mut room)?;
        if output.verbose > 0 {
            output.note(&format!("{name}: {} lines", text.lines().count()));
        }
        logs.push((name, text));
    }
    if logs.iter().all(|(_, text)| text.trim().is_empty()) {
        let finding = Finding::error(id::LOG_EMPTY, "there is nothing in the logs to diagnose");
        return Err(Report::bad_input(finding.fix("Save them again as root: `journalctl --no-pager`.")));
    }
    let logs: Vec<_> = logs.iter().map(|(name, text)| (name.as_str(), text.as_str())).collect();
    match upshift_diagnosis::diagnose_text(&logs) {
        findings if findings.is_empty() => Ok(Report::done("These logs show no error that lasts.")),
        findings => Err(Report::new(Exit::Failed, findings)),
    }
}

fn read(path: &Path, name: &str, room: &mut u64) -> Outcome<String> {
    let refuse = |id, message: String, fix| Report::bad_input(Finding::error(id, message).fix(fix));
    let unreadable = |error: io::Error| {
        refuse(
            id::LOG_UNREADABLE,
            format!("cannot read {name}: {error}"),
            "Name a file, or `-` for standard input.",
        )
    };
    let source: Box<dyn Read> = if path == Path::new("-") {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path).map_err(unreadable)?)
    };
    let mut bytes = Vec::new();
    let size = source.take(*room + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    *room = room.checked_sub(size as u64).ok_or_else(|| {
        let message = format!("{name} takes the logs past the limit of {LIMIT_MIB} MiB");
        refuse(id::LOG_TOO_LARGE, message, "Save only the time of the failure, with `journalctl --since`.")
    })?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    // Read as text, such a file would seem to hold no error. A crash can leave zeros further on in a real log.
    if text.bytes().take(64).any(|byte| byte == 0) {
        let message = format!("{name} is not text: it may be compressed, or a binary journal");
        return Err(refuse(
            id::LOG_UNREADABLE,
            message,
            "Unpack it, export it with `journalctl --file`, or save it as UTF-8.",
        ));
    }
    Ok(text.into_owned())
}
