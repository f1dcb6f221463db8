//! A run's steps as a Chrome trace, for Perfetto or `chrome://tracing`: a process for each host.

use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;
use upshift_engine::{Plan, StepResult};
use upshift_findings::{Finding, id};

pub struct Trace {
    file: File,
    /// A host's position is its process id. The first is the operator's machine.
    processes: BTreeMap<String, usize>,
    events: Vec<Value>,
}

impl Trace {
    pub fn create(path: &Path) -> Result<Self, Finding> {
        let file = File::create(path).map_err(|error| {
            Finding::error(id::FILE_UNWRITABLE, format!("cannot write the trace {}: {error}", path.display()))
                .fix("name another file with --trace")
        })?;
        Ok(Self { file, processes: BTreeMap::new(), events: Vec::new() })
    }

    /// Adds a plan whose survey began at `surveyed` and whose run began at `ran`.
    pub fn add(&mut self, plan: &Plan, results: &[StepResult], surveyed: Duration, ran: Duration) {
        self.span("(operator)", "Survey, checks and plan", surveyed, ran, json!({}));
        for (step, result) in plan.steps.iter().zip(results) {
            if let Some((from, to)) = result.times() {
                let facts = json!({"phase": step.phase, "failed": matches!(result, StepResult::Failed(..))});
                self.span(&step.host, &step.title, ran + from, ran + to, facts);
            }
        }
    }

    fn span(&mut self, host: &str, title: &str, from: Duration, to: Duration, facts: Value) {
        let next = self.processes.len() + 1;
        let process = *self.processes.entry(host.to_owned()).or_insert(next);
        // Steps on one host overlap, which one thread's spans may not.
        self.events.push(json!({
            "ph": "X", "name": title, "pid": process, "tid": self.events.len() + 1,
            "ts": from.as_micros() as u64, "dur": (to - from).as_micros() as u64, "args": facts,
        }));
    }

    pub fn write(mut self) -> io::Result<()> {
        let name = |(host, id)| json!({"ph": "M", "name": "process_name", "pid": id, "args": {"name": host}});
        self.events.extend(self.processes.iter().map(name));
        writeln!(self.file, "{}", json!({"traceEvents": self.events}))
    }
}
