//! Experiments that a check runs. None leaves anything behind.

mod dial;
mod fetch;
mod images;
mod listen;
mod metrics;
mod packages;
mod proxy;
mod registry;
mod tls;

use anyhow::{Context, Result};
use serde_json::{Value, to_value};
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};
use upshift_protocol::probe::Probe;

pub fn run(probe: Probe) -> Result<Value> {
    Ok(match probe {
        Probe::Sync { directory } => to_value(sync_times(&directory)?)?,
        Probe::Listen(wanted) => to_value(listen::open(wanted)?)?,
        Probe::Dial { token, dials, millis } => {
            to_value(dial::all(&token, &dials, Duration::from_millis(millis)))?
        }
        Probe::Send { token, datagrams } => to_value(dial::send(&token, &datagrams))?,
        Probe::Collect { expected, millis } => {
            to_value(listen::collect(&expected, Duration::from_millis(millis))?)?
        }
        Probe::Identify { host, port } => to_value(tls::presented(&host, port))?,
        Probe::Fetch(wanted) => to_value(fetch::run(&wanted))?,
        Probe::Images(pull) => to_value(images::resolve(&pull))?,
        Probe::Metric { service, name } => to_value(metrics::samples(&service, &name)?)?,
        Probe::Packages { packages, environment } => to_value(packages::fetch(&packages, &environment)?)?,
    })
}

/// Appends as etcd does to its log, to a file that has no name.
fn sync_times(directory: &str) -> Result<Vec<u64>> {
    let existing =
        Path::new(directory).ancestors().find(|path| path.is_dir()).context("no such directory")?;
    let cannot = || format!("cannot write in {}", existing.display());
    let mut file = tempfile::tempfile_in(existing).with_context(cannot)?;
    let (began, mut times) = (Instant::now(), Vec::new());
    // A slow disk gets longer, so that one stall is not taken for its habit.
    while times.len() < 30 && began.elapsed().as_millis() < if times.len() < 8 { 3000 } else { 500 } {
        let write = Instant::now();
        file.write_all(&[1; 2300]).and_then(|()| file.sync_data()).with_context(cannot)?;
        times.push(write.elapsed().as_micros() as u64);
    }
    Ok(times)
}
