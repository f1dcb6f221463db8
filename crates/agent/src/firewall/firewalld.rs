//! Openings in firewalld. Each is made in both its running and its saved configuration, since a
//! reload would discard whatever the site has in the running one alone.

use crate::{command, files, survey};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use upshift_protocol::services::FirewallSettings;

const PATH: &str = "/var/lib/upshift/firewalld.json";
const VERSION: u32 = 1;

/// By zone, the ends of `--add-` options, such as `rich-rule=…`.
type Rules = BTreeMap<String, BTreeSet<String>>;

/// What upshift added, so that it never removes a rule of the site's.
#[derive(Default, Serialize, Deserialize)]
struct Added {
    version: u32,
    rules: Rules,
}

pub fn is_running() -> Result<bool> {
    Ok(survey::units(&["firewalld"])?.values().any(|unit| unit.is_active()))
}

pub fn apply(settings: &FirewallSettings) -> Result<()> {
    if !is_running()? {
        return Ok(());
    }
    let wanted = if settings.managed { wanted(settings, &zones()?) } else { Rules::new() };
    let added: Added = match files::read_if_present(PATH)? {
        Some(text) => files::versioned(PATH, &text, VERSION)?,
        None => Added::default(),
    };
    for (zone, rules) in &added.rules {
        edit(zone, "remove", rules.difference(wanted.get(zone).unwrap_or(&BTreeSet::new())))?;
    }
    let mut own = wanted.clone();
    for (zone, rules) in &mut own {
        let is_recorded = |rule: &String| added.rules.get(zone).is_some_and(|known| known.contains(rule));
        if !rules.iter().all(is_recorded) {
            let saved = command::run(&["firewall-cmd", "--permanent", "--zone", zone, "--list-all"])?;
            rules.retain(|rule| is_recorded(rule) || !lists(&saved, rule));
        }
    }
    files::write(PATH, 0o600, None, serde_json::to_vec(&Added { version: VERSION, rules: own })?)?;
    wanted.iter().try_for_each(|(zone, rules)| edit(zone, "add", rules.iter()))
}

fn lists(zone: &str, rule: &str) -> bool {
    let sources = zone.lines().filter_map(|line| line.trim().strip_prefix("sources:"));
    match rule.strip_prefix("source=") {
        Some(source) => sources.flat_map(str::split_whitespace).any(|listed| listed == source),
        None => zone.lines().any(|line| rule.strip_prefix("rich-rule=") == Some(line.trim())),
    }
}

/// The zones that can receive a packet.
fn zones() -> Result<BTreeSet<String>> {
    let listing = command::run(&["firewall-cmd", "--get-active-zones"])?
        + &command::run(&["firewall-cmd", "--get-default-zone"])?;
    let headings = listing.lines().filter(|line| !line.starts_with(' '));
    let names = headings.filter_map(|line| line.split_whitespace().next());
    // Sites bind sources to `block` and `drop` to shut them out.
    let default = listing.lines().last().unwrap_or_default();
    Ok(names
        .filter(|zone| *zone == default || !["trusted", "block", "drop"].contains(zone))
        .map(str::to_owned)
        .collect())
}

fn wanted(settings: &FirewallSettings, zones: &BTreeSet<String>) -> Rules {
    let mut rules = BTreeSet::new();
    for opening in &settings.openings {
        let protocol = if opening.udp { "udp" } else { "tcp" };
        let (first, last) = (opening.first, opening.last);
        let ports = if first == last { first.to_string() } else { format!("{first}-{last}") };
        let sources: Vec<_> =
            opening.from.iter().map(|network| format!(" source address=\"{network}\"")).collect();
        for source in if sources.is_empty() { vec![String::new()] } else { sources } {
            rules.insert(format!(
                "rich-rule=rule family=\"ipv4\"{source} port port=\"{ports}\" protocol=\"{protocol}\" accept"
            ));
        }
    }
    rules.extend(settings.vrrp_from.iter().map(|from| {
        format!(
            "rich-rule=rule family=\"ipv4\" source address=\"{from}\" protocol value=\"{}\" accept",
            super::VRRP
        )
    }));
    let mut wanted: Rules = zones.iter().map(|zone| (zone.clone(), rules.clone())).collect();
    if let Some(overlay) = &settings.overlay {
        wanted.entry("trusted".to_owned()).or_default().insert(format!("source={}", overlay.pods));
    }
    wanted
}

fn edit<'a>(zone: &str, verb: &str, rules: impl Iterator<Item = &'a String>) -> Result<()> {
    // firewall-cmd takes a source and a rich rule only in separate calls.
    let (sources, rich): (Vec<_>, Vec<_>) = rules.partition(|rule| rule.starts_with("source="));
    for rules in [sources, rich].into_iter().filter(|rules| !rules.is_empty()) {
        for saved in [&[][..], &["--permanent"]] {
            let options = rules.iter().map(|rule| format!("--{verb}-{rule}"));
            command::output(command::new(&["firewall-cmd", "--zone", zone]).args(saved).args(options))?;
        }
    }
    Ok(())
}
