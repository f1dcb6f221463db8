//! Writing and retiring systemd units.

use crate::part;
use crate::plan::{Desired, Need, Planner, Task};
use upshift_protocol::{Change, paths};

/// One word of `ExecStart`, with nothing left that systemd would split or expand.
pub fn quote(word: &str) -> String {
    quote_path(&word.replace('$', "$$"))
}

/// One of a list of paths, in which systemd expands no variables.
pub fn quote_path(path: &str) -> String {
    let escaped = path.replace('%', "%%");
    if escaped.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_=/.,:".contains(&byte)) {
        escaped
    } else {
        serde_json::Value::from(escaped).to_string()
    }
}

/// A service that starts at boot and is restarted for as long as it takes. `unit` and `service` are further lines.
pub fn daemon(description: &str, unit: &[&str], command: &[String], service: &[&str]) -> String {
    let command: Vec<_> = command.iter().map(|word| quote(word)).collect();
    let (description, start) =
        (format!("Description={description}"), format!("ExecStart={}", command.join(" \\\n  ")));
    let head = [
        "[Unit]",
        &description,
        "Wants=network-online.target",
        "After=network-online.target",
        "StartLimitIntervalSec=0",
    ];
    let body = ["", "[Service]", &start, "Restart=always", "RestartSec=2"];
    let tail = ["", "[Install]", "WantedBy=multi-user.target", ""];
    [&[WRITTEN_BY][..], &head, unit, &body, service, &tail].concat().join("\n")
}

pub const WRITTEN_BY: &str = "# Written by upshift, which restores it if it is edited.";

/// For a controller that needs no account, and can write nowhere.
pub const CONFINED: &[&str] = &["DynamicUser=yes", "ProtectHome=yes"];

/// One of upshift's controllers, with one credential for the API. `own` has the lines that say who it runs
/// as, and what it can see.
pub fn controller(
    description: &str,
    words: &[&str],
    credential: &str,
    capabilities: &str,
    own: &[&str],
) -> String {
    let settings = [
        &format!("LoadCredential=ca:{}", paths::certificate(paths::CLUSTER_CA)),
        &format!("LoadCredential=certificate:{}", paths::certificate(credential)),
        &format!("LoadCredential=key:{}", paths::key(credential)),
        &format!("CapabilityBoundingSet={capabilities}"),
        &format!("AmbientCapabilities={capabilities}"),
        "Type=exec",
        "RestrictAddressFamilies=AF_INET AF_UNIX AF_NETLINK",
        "RestrictNamespaces=yes",
        "SystemCallFilter=@system-service",
    ];
    let command =
        Vec::from_iter([&paths::CONTROLLERS].into_iter().chain(words).map(|word| (*word).to_owned()));
    daemon(description, &[], &command, &[&settings, own].concat())
}

/// Has `step` run a controller's unit, and restart it whenever the program changes.
pub fn run_controller(planner: &Planner, step: &mut Desired, name: &str, unit: String) {
    step.needs([Need::Here(part::CONTROLLERS)]);
    step.depends_on("controllers", &planner.controllers(step.machine).sha256);
    step.service(name, unit);
}

/// Stops and removes upshift's units whose names begin with `prefix`, but for those that `stay`.
pub fn retire_units(step: &mut Desired, prefix: &str, stay: &[String]) -> Vec<String> {
    let held = step.machine.facts.installed.files.keys();
    let units = held.filter_map(|path| path.strip_prefix("/etc/systemd/system/"));
    let going: Vec<_> = units
        .filter(|unit| unit.starts_with(prefix) && !stay.iter().any(|own| own == unit))
        .map(str::to_owned)
        .collect();
    for unit in &going {
        step.first(Task::Change(vec![Change::run(["systemctl", "disable", "--now", unit])]));
        step.nothing_else_under(&format!("/etc/systemd/system/{unit}"));
    }
    going
}

#[cfg(test)]
mod tests {
    use super::quote;

    #[test]
    fn a_flags_value_stays_one_literal_word() {
        assert_eq!(quote("--node-ip=10.0.0.1"), "--node-ip=10.0.0.1");
        assert_eq!(quote("--x=a b;\"$HOME\" 5%\\\n"), r#""--x=a b;\"$$HOME\" 5%%\\\n""#);
    }
}
