//! Everything that reaches the terminal. Results go to standard output, the rest to standard error.

pub mod carry_over;
pub mod certificates;
pub mod findings;
pub mod history;
pub mod log;
pub mod machines;
pub mod plan;
pub mod progress;
pub mod recap;
pub mod status;
pub mod trace;

use crate::report::{Exit, Report};
use std::io::{self, Write};
use upshift_findings::{Finding, id};

#[derive(clap::Args, Clone, Default)]
pub struct Output {
    /// Print one JSON document on standard output
    #[arg(long, global = true)]
    pub json: bool,
    /// Show more
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    pub verbose: u8,
}

impl Output {
    /// One line of progress. Losing it must not stop a run halfway.
    pub fn note(&self, line: &str) {
        let _ = write(io::stderr(), line);
    }

    /// Returns how the command ends: a result that could not be written is no success.
    pub fn report(&self, report: &Report) -> Exit {
        let written = if self.json && !report.verbatim {
            write(io::stdout(), &format!("{:#}", report.to_json()))
        } else {
            self.note(&findings::render(&report.findings));
            write(io::stdout(), &report.text)
        };
        let Err(error) = written else { return report.exit };
        let finding =
            Finding::error(id::FILE_UNWRITABLE, format!("cannot write to standard output: {error}"));
        self.note(&findings::render(&[finding.fix("send it to a disk that has room")]));
        if report.exit == Exit::Done { Exit::Failed } else { report.exit }
    }
}

/// A closed pipe, as under `| head`, is the reader's choice and no error.
fn write(mut stream: impl Write, text: &str) -> io::Result<()> {
    if text.is_empty() {
        return Ok(());
    }
    match writeln!(stream, "{}", text.strip_suffix('\n').unwrap_or(text)) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Left-aligned columns under their headings.
fn table<const N: usize>(headings: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows = rows.map(|row| row.map(|cell| findings::harmless(&cell)));
    let rows: Vec<_> = [headings.map(str::to_owned)].into_iter().chain(rows).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or_default()
    });
    let line = |row: &[String; N]| {
        row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect::<String>()
    };
    rows.iter().map(|row| format!("{}\n", line(row).trim_end())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lack_of_room_is_an_error_and_a_closed_pipe_is_not() {
        assert!(write(io::Cursor::new([0_u8; 4]), "a kubeconfig").is_err());
        let (reader, writer) = io::pipe().unwrap();
        drop(reader);
        assert!(write(writer, "a kubeconfig").is_ok());
    }
}
