//! `upshift completions` and `upshift man`: the command line, described for shells and for `man`.

use crate::Cli;
use crate::report::{Outcome, Report};
use clap::CommandFactory;
use clap_complete::Shell;
use std::path::PathBuf;
use upshift_findings::{Finding, id};

#[derive(clap::Args)]
pub struct CompletionsArgs {
    shell: Shell,
}

impl CompletionsArgs {
    pub fn run(self) -> Outcome {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "upshift", &mut script);
        Ok(Report::verbatim(String::from_utf8_lossy(&script)))
    }
}

#[derive(clap::Args)]
pub struct ManArgs {
    /// Where to write them, such as /usr/local/share/man/man1
    directory: PathBuf,
}

impl ManArgs {
    pub fn run(self) -> Outcome {
        let shown = self.directory.display();
        std::fs::create_dir_all(&self.directory)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &self.directory))
            .map_err(|error| {
                let finding =
                    Finding::error(id::FILE_UNWRITABLE, format!("cannot write to {shown}: {error}"));
                Report::bad_input(finding.fix("name another directory"))
            })?;
        Ok(Report::done(format!("Wrote a page for each command to {shown}")))
    }
}
