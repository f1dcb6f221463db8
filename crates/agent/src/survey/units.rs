//! What systemd says of its units.

use crate::command;
use anyhow::Result;
use std::collections::BTreeMap;
use std::fs;
use upshift_protocol::UnitState;

/// The load path of systemd.unit(5), and last the link that a running unit has even if its file is gone.
const TRACES: [&str; 14] = [
    "/etc/systemd/system.control/",
    "/run/systemd/system.control/",
    "/run/systemd/transient/",
    "/run/systemd/generator.early/",
    "/etc/systemd/system/",
    "/etc/systemd/system.attached/",
    "/run/systemd/system/",
    "/run/systemd/system.attached/",
    "/run/systemd/generator/",
    "/usr/local/lib/systemd/system/",
    "/lib/systemd/system/",
    "/usr/lib/systemd/system/",
    "/run/systemd/generator.late/",
    "/run/systemd/units/invocation:",
];

/// The state of each of these services, or other units, that is installed. None may be a template's instance.
pub fn units<S: AsRef<str>>(names: &[S]) -> Result<BTreeMap<String, UnitState>> {
    let unit = |name: &str| if name.contains('.') { name.to_owned() } else { format!("{name}.service") };
    // systemd would make up a unit with all its properties for each name that it does not know.
    let exists =
        |unit: &str| TRACES.iter().any(|start| fs::symlink_metadata(format!("{start}{unit}")).is_ok());
    let (names, units): (Vec<_>, Vec<_>) = names
        .iter()
        .map(|name| (name.as_ref(), unit(name.as_ref())))
        .filter(|(_, unit)| exists(unit))
        .unzip();
    if names.is_empty() {
        return Ok(BTreeMap::new());
    }
    let properties = "--property=LoadState,ActiveState,SubState,Result,UnitFileState,NRestarts";
    let listing = command::output(command::new(&["systemctl", "show", properties]).args(units))?;
    let blocks = names.into_iter().zip(listing.split("\n\n"));
    Ok(blocks.filter_map(|(name, block)| Some((name.to_owned(), state(block)?))).collect())
}

fn state(block: &str) -> Option<UnitState> {
    let fields: BTreeMap<_, _> = block.lines().filter_map(|line| line.split_once('=')).collect();
    let field = |name| fields.get(name).copied().unwrap_or_default();
    (field("LoadState") != "not-found").then(|| UnitState {
        active: field("ActiveState").to_owned(),
        sub: field("SubState").to_owned(),
        result: field("Result").to_owned(),
        enabled: field("UnitFileState") == "enabled",
        masked: field("LoadState") == "masked",
        restarts: field("NRestarts").parse().unwrap_or_default(),
    })
}
