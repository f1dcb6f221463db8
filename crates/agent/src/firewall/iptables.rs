//! Openings in a firewall that the site keeps with iptables or ufw.

use super::nftables::{self, Chain};
use crate::{command, files};
use anyhow::Result;
use upshift_protocol::services::FirewallSettings;

const HOOKS: [&str; 2] = ["INPUT", "FORWARD"];

pub fn is_legacy() -> bool {
    files::text("/proc/net/ip_tables_names").contains("filter")
}

/// The filter table's rules. Asking for a table that is not in use would create it.
fn rules(chains: &[Chain]) -> Option<String> {
    let in_use = is_legacy()
        || nftables::holds_iptables(chains)
        // ufw does not need nft, without which there is no other way to look.
        || !command::exists("nft");
    in_use.then(|| command::run(&["iptables", "-w", "-S"]).ok())?
}

fn jump(hook: &str) -> String {
    format!("{hook} -j UPSHIFT-{hook}")
}

pub fn apply(settings: &FirewallSettings) -> Result<()> {
    // ufw leaves other chains alone, so rules that are there before it is enabled spare the cluster any gap.
    let for_ufw = || command::exists("ufw").then(String::new);
    match rules(&nftables::site_chains().unwrap_or_default()).or_else(for_ufw) {
        Some(rules) if settings.managed || rules.contains("UPSHIFT-") => {
            command::feed(&["iptables-restore", "-w", "--noflush"], &script(settings, &rules)).map(drop)
        }
        _ => Ok(()),
    }
}

fn script(settings: &FirewallSettings, present: &str) -> String {
    let mut lines = vec!["*filter".to_owned()];
    lines.extend(HOOKS.map(|hook| format!(":UPSHIFT-{hook} - [0:0]")));
    for jump in HOOKS.map(jump) {
        lines.extend(present.lines().filter(|rule| rule.ends_with(&jump)).map(|_| format!("-D {jump}")));
        lines.extend(settings.managed.then(|| format!("-I {jump}")));
    }
    for opening in &settings.openings {
        let protocol = if opening.udp { "udp" } else { "tcp" };
        let sources: Vec<_> = opening.from.iter().map(ToString::to_string).collect();
        let from = if sources.is_empty() { String::new() } else { format!(" -s {}", sources.join(",")) };
        lines.push(format!(
            "-A UPSHIFT-INPUT{from} -p {protocol} --dport {}:{} -j ACCEPT",
            opening.first, opening.last
        ));
    }
    lines.extend(
        settings
            .vrrp_from
            .iter()
            .map(|from| format!("-A UPSHIFT-INPUT -s {from} -p {} -j ACCEPT", super::VRRP)),
    );
    if let Some(overlay) = &settings.overlay {
        lines
            .extend(["-s", "-d"].map(|side| format!("-A UPSHIFT-FORWARD {side} {} -j ACCEPT", overlay.pods)));
    }
    lines.join("\n") + "\nCOMMIT\n"
}

pub fn remove_chains() -> Result<()> {
    let ours =
        |chain: &str| ["UPSHIFT-", "CNI-HOSTPORT-", "CNI-DN-"].iter().any(|mark| chain.starts_with(mark));
    if !command::exists("iptables-save") {
        return Ok(());
    }
    let saved = command::run(&["iptables-save"])?;
    for table in saved.split("COMMIT\n") {
        let chains = table.lines().filter_map(|line| line.strip_prefix(':')?.split(' ').next());
        let chains: Vec<_> = chains.filter(|chain| ours(chain)).collect();
        let Some(name) = table.lines().find(|line| line.starts_with('*') && !chains.is_empty()) else {
            continue;
        };
        let rules = table.lines().filter_map(|line| line.strip_prefix("-A "));
        let jumps = rules.filter(|rule| !ours(rule) && rule.rsplit(' ').next().is_some_and(ours));
        let mut script = format!("{name}\n");
        script.extend(jumps.map(|rule| format!("-D {rule}\n")));
        for verb in ["-F", "-X"] {
            script.extend(chains.iter().map(|chain| format!("{verb} {chain}\n")));
        }
        command::feed(&["iptables-restore", "-w", "--noflush"], &(script + "COMMIT\n"))?;
    }
    Ok(())
}

fn drops_input(rule: &str) -> bool {
    rule == "-P INPUT DROP" || rule.contains("-j DROP") || rule.contains("-j REJECT")
}

pub fn filters_input(chains: &[Chain]) -> bool {
    rules(chains).is_some_and(|rules| rules.lines().any(drops_input))
}

fn managed_rules(settings: &FirewallSettings, chains: &[Chain]) -> String {
    settings.managed.then(|| rules(chains)).flatten().unwrap_or_default()
}

pub fn are_loaded(settings: &FirewallSettings, chains: &[Chain]) -> bool {
    let rules = managed_rules(settings, chains);
    let leads = |hook: &&str| {
        rules
            .lines()
            .find(|rule| rule.starts_with(&format!("-A {hook} ")))
            .is_some_and(|rule| rule.ends_with(&jump(hook)))
    };
    let filters = rules.lines().any(drops_input) || rules.contains("-P FORWARD DROP");
    !filters || HOOKS.iter().all(leads)
}

pub fn are_lost(settings: &FirewallSettings, chains: &[Chain]) -> bool {
    let rules = managed_rules(settings, chains);
    HOOKS.iter().any(|hook| shuts_out(&rules, hook))
}

/// Whether the chain turns everything away, and never jumps to upshift's first.
fn shuts_out(rules: &str, hook: &str) -> bool {
    let start = format!("-A {hook} -j ");
    let mut targets = rules.lines().filter_map(|rule| rule.strip_prefix(&start)?.split(' ').next());
    match targets.find(|target| target.starts_with("UPSHIFT-") || ["DROP", "REJECT"].contains(target)) {
        Some(target) => !target.starts_with("UPSHIFT-"),
        None => rules.contains(&format!("-P {hook} DROP")),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_ban_of_one_address_is_no_loss_of_the_clusters_rules() {
        let (ban, own) = ("-A INPUT -s 192.0.2.1/32 -j DROP", "-A INPUT -j UPSHIFT-INPUT");
        let (closed, reject) = ("-P INPUT DROP", "-A INPUT -j REJECT --reject-with icmp-host-prohibited");
        let cases: [&[&str]; 5] = [&[ban], &[closed, ban, own], &[own, reject], &[closed], &[reject, own]];
        assert_eq!(
            cases.map(|rules| super::shuts_out(&rules.join("\n"), "INPUT")),
            [false, false, false, true, true]
        );
    }
}
