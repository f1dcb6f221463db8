//! Fetches distribution packages into a scratch directory, which shows that they could be installed.

use crate::command;
use anyhow::Result;
use std::fs;
use upshift_findings::Secret;
use upshift_protocol::probe::PackageFault;

/// For each command. Two must fit in the time that upshift waits for an answer.
const SECONDS: &str = "45";
const TIMED_OUT: i32 = 124;

pub fn fetch(packages: &[String], environment: &[(String, Secret)]) -> Result<Option<PackageFault>> {
    let scratch = tempfile::Builder::new().prefix("upshift-check.").tempdir_in("/var/tmp")?;
    let place = scratch.path().display();
    // The inner `None` is a command that ran out of time.
    let run = |words: &[&str], packages: &[String]| -> Result<Option<Result<(), String>>> {
        let variables = environment.iter().map(|(name, value)| (name, value.expose()));
        let mut command = command::new(&[&["timeout", SECONDS], words].concat());
        let output = command.args(packages).envs(variables).output()?;
        let said = String::from_utf8_lossy(&output.stderr).trim().chars().take(2000).collect();
        let outcome = if output.status.success() { Ok(()) } else { Err(said) };
        Ok((output.status.code() != Some(TIMED_OUT)).then_some(outcome))
    };
    let (sources, fetched) = if command::exists("apt-get") {
        let settings = format!("{place}/apt.conf");
        fs::write(&settings, apt_settings(&place.to_string()))?;
        // With the host's own lists to start from, only what has changed is fetched.
        command::run(&["cp", "-a", "/var/lib/apt/lists/.", &format!("{place}/lists")]).ok();
        for directory in ["lists/partial", "archives/partial"] {
            fs::create_dir_all(scratch.path().join(directory))?;
        }
        let Some(sources) = run(&["apt-get", "-qc", &settings, "update"], &[])? else {
            return Ok(Some(PackageFault::TooSlow));
        };
        let words = ["apt-get", "-qyc", &settings, "install", "-d", "--no-install-recommends", "--no-remove"];
        (sources.err(), run(&words, packages)?)
    } else {
        // A distribution's metadata can take longer to fetch than a check may.
        command::run(&[
            "sh",
            "-c",
            r#"cp -a /var/cache/dnf/. /var/cache/libdnf5/. "$0"; rm -f "$0"/*.pid"#,
            &place.to_string(),
        ])
        .ok();
        let [cache, log] = ["cachedir", "logdir"].map(|option| format!("--setopt={option}={place}"));
        (None, run(&["dnf", "-qy", &cache, &log, "install", "--downloadonly"], packages)?)
    };
    Ok(match fetched {
        Some(fetched) => fetched.err().map(|fetch| PackageFault::Failed { sources, fetch }),
        None => Some(PackageFault::TooSlow),
    })
}

fn apt_settings(place: &str) -> String {
    format!(
        "Dir::State::Lists \"{place}/lists\";\nDir::Cache \"{place}\";\nDir::Log \"{place}\";\n\
        Debug::NoLocking true;\nAPT::Update::Error-Mode any;\n\
        Acquire::Retries 0;\nAcquire::http::Timeout 8;\nAcquire::https::Timeout 8;\nAcquire::Languages none;\n\
        #clear APT::Update::Pre-Invoke;\n#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n"
    )
}
