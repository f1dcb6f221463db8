//! upshift's own table, and its openings in the site's native nftables chains.

use super::VRRP;
use crate::command;
use anyhow::{Result, ensure};
use ipnet::Ipv4Net;
use rustix::net::{self, AddressFamily, SocketType};
use serde_json::{Value, json};
use std::fs::File;
use std::io::{Read, Write};
use upshift_protocol::services::{Fence, FirewallSettings, Opening, Overlay};

/// The table's name, and the comment on each rule outside it.
const MARK: &str = "upshift";

/// A base chain of the site's on the input or forward hook.
pub struct Chain {
    family: String,
    table: String,
    name: String,
    input: bool,
    drops_by_default: bool,
}

fn list(what: &[&str], kind: &str) -> Result<Vec<Value>> {
    let listing: Value = serde_json::from_str(&command::run(&[&["nft", "-j", "list"], what].concat())?)?;
    Ok(listing["nftables"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|item| item.get(kind).cloned())
        .collect())
}

/// A number that the kernel changes with every change to any table. Asking costs far less than running nft.
pub fn generation() -> Result<[u8; 4]> {
    const GET_GENERATION: u16 = 0x0a10;
    const NEW_GENERATION: u16 = 0x0a0f;
    const IS_REQUEST: u16 = 1;
    let request =
        [&20u32.to_ne_bytes()[..], &GET_GENERATION.to_ne_bytes(), &IS_REQUEST.to_ne_bytes(), &[0; 12]];
    let kernel = net::socket(AddressFamily::NETLINK, SocketType::RAW, Some(net::netlink::NETFILTER))?;
    let (mut kernel, mut reply) = (File::from(kernel), [0; 128]);
    kernel.write_all(&request.concat())?;
    ensure!(
        kernel.read(&mut reply)? >= 28 && reply[4..6] == NEW_GENERATION.to_ne_bytes(),
        "nftables does not answer"
    );
    // It is the first attribute, after two headers and its own.
    Ok(reply[24..28].try_into()?)
}

pub fn site_chains() -> Result<Vec<Chain>> {
    let chain = |chain: Value| {
        let field = |name: &str| chain[name].as_str().unwrap_or_default().to_owned();
        let filters = field("type") == "filter" && ["input", "forward"].contains(&field("hook").as_str());
        let sees_ipv4 = ["ip", "inet"].contains(&field("family").as_str());
        let the_clusters = [MARK, "kube-proxy"].contains(&field("table").as_str());
        (filters && sees_ipv4 && !the_clusters).then(|| Chain {
            family: field("family"),
            table: field("table"),
            name: field("name"),
            input: field("hook") == "input",
            drops_by_default: field("policy") == "drop",
        })
    };
    Ok(list(&["chains"], "chain")?.into_iter().filter_map(chain).collect())
}

/// Whether iptables keeps a filter table here.
pub fn holds_iptables(chains: &[Chain]) -> bool {
    chains.iter().any(|chain| chain.is_iptables() && chain.table == "filter")
}

impl Chain {
    fn is_iptables(&self) -> bool {
        self.family == "ip" && ["INPUT", "FORWARD"].contains(&self.name.as_str())
    }

    /// iptables and firewalld each insist on being the only writer of their tables.
    fn is_native(&self) -> bool {
        !self.is_iptables() && self.table != "firewalld"
    }

    fn marked_rules(&self) -> Result<Vec<Value>> {
        let rules = list(&["chain", &self.family, &self.table, &self.name], "rule")?;
        Ok(rules.into_iter().filter(|rule| rule["comment"] == MARK).collect())
    }

    /// The matches of each rule that this chain needs.
    fn openings(&self, settings: &FirewallSettings) -> Vec<Vec<Value>> {
        match (&settings.overlay, settings.managed, self.input) {
            (_, true, true) => {
                let vrrp = |from| vec![is("ip", "saddr", prefix(from)), is("ip", "protocol", json!(VRRP))];
                settings.openings.iter().map(opening).chain(settings.vrrp_from.iter().map(vrrp)).collect()
            }
            (Some(overlay), true, false) => {
                ["saddr", "daddr"].map(|field| vec![is("ip", field, prefix(&overlay.pods))]).into()
            }
            _ => Vec::new(),
        }
    }

    fn rule(&self, mut fields: Value) -> Value {
        (fields["family"], fields["table"], fields["chain"]) =
            (json!(self.family), json!(self.table), json!(self.name));
        json!({"rule": fields})
    }
}

fn is(protocol: &str, field: &str, value: Value) -> Value {
    json!({"match": {"op": "==", "left": {"payload": {"protocol": protocol, "field": field}}, "right": value}})
}

fn prefix(network: &Ipv4Net) -> Value {
    json!({"prefix": {"addr": network.network(), "len": network.prefix_len()}})
}

fn opening(opening: &Opening) -> Vec<Value> {
    let (first, last) = (opening.first, opening.last);
    let ports = if first == last { json!(first) } else { json!({"range": [first, last]}) };
    let sources: Vec<_> = opening.from.iter().map(prefix).collect();
    let from = (!sources.is_empty()).then(|| is("ip", "saddr", json!({"set": sources})));
    from.into_iter().chain([is(if opening.udp { "udp" } else { "tcp" }, "dport", ports)]).collect()
}

/// VXLAN has no authentication, so only nodes may speak it: not outsiders, and not pods behind a node's address.
fn own_chains(Overlay { pods, port, node_networks }: &Overlay) -> String {
    let nodes = node_networks.iter().map(Ipv4Net::to_string).collect::<Vec<_>>().join(", ");
    format!(
        "chain input {{
            type filter hook input priority filter - 5
            udp dport {port} ip saddr != {{ {nodes} }} drop
            udp dport {port} iifname \"{bridge}\" drop
        }}
        chain forward {{
            type filter hook forward priority filter - 5
            udp dport {port} ip saddr {pods} ip daddr {{ {nodes} }} drop
        }}
        chain postrouting {{
            type nat hook postrouting priority srcnat + 5
            ip saddr {pods} ip daddr != {{ {pods}, 224.0.0.0/4 }} masquerade fully-random
        }}",
        bridge = upshift_protocol::paths::POD_BRIDGE
    )
}

fn fence_chains(Fence { servers, guarded }: &Fence, overlay: Option<&Overlay>) -> String {
    let from_pods = overlay.into_iter().flat_map(|Overlay { pods, .. }| {
        servers.iter().map(move |(server, ports)| {
            let (first, last) = (ports.start(), ports.end());
            format!("ip saddr {pods} ip daddr {server} tcp dport {first}-{last} ct state new drop\n")
        })
    });
    let from_strangers = guarded.iter().map(|Opening { first, last, from, .. }| {
        let networks = Vec::from_iter(from.iter().map(Ipv4Net::to_string)).join(", ");
        format!("iifname != \"lo\" tcp dport {first}-{last} ip saddr != {{ {networks} }} drop\n")
    });
    let chain = |hook: &str, rules: String| {
        format!("\nchain storage-{hook} {{\ntype filter hook {hook} priority filter - 5\n{rules}}}")
    };
    chain("forward", from_pods.collect()) + &chain("input", from_strangers.collect())
}

pub fn apply(settings: &FirewallSettings) -> Result<()> {
    let overlay = settings.overlay.as_ref();
    let mut chains = overlay.map(own_chains).unwrap_or_default();
    chains.extend(settings.fence.as_ref().map(|fence| fence_chains(fence, overlay)));
    let table = format!("table inet {MARK}");
    command::feed(&["nft", "-f", "-"], &format!("add {table}\ndelete {table}\n{table} {{\n{chains}\n}}\n"))?;

    // JSON keeps the site's own names for its tables and chains from being read as syntax.
    let mut edits = Vec::new();
    for chain in site_chains()?.iter().filter(|chain| chain.is_native()) {
        for old in chain.marked_rules()? {
            edits.push(json!({"delete": chain.rule(json!({"handle": old["handle"]}))}));
        }
        for mut expressions in chain.openings(settings) {
            expressions.push(json!({"accept": null}));
            edits.push(json!({"insert": chain.rule(json!({"comment": MARK, "expr": expressions}))}));
        }
    }
    if !edits.is_empty() {
        command::feed(&["nft", "-j", "-f", "-"], &json!({"nftables": edits}).to_string())?;
    }
    Ok(())
}

pub fn remove_tables() -> Result<()> {
    let tables = [("inet", MARK), ("ip", "kube-proxy"), ("ip6", "kube-proxy")];
    let script =
        tables.map(|(family, name)| format!("add table {family} {name}\ndelete table {family} {name}\n"));
    command::feed(&["nft", "-f", "-"], &script.concat()).map(drop)
}

pub fn filters_input(chains: &[Chain]) -> bool {
    let drops = |chain: &Chain| {
        let table =
            command::run(&["nft", "-t", "list", "table", &chain.family, &chain.table]).unwrap_or_default();
        table.contains("drop") || table.contains("reject")
    };
    chains.iter().filter(|chain| chain.input && !chain.is_iptables()).any(drops)
}

pub fn are_loaded(settings: &FirewallSettings, chains: &[Chain]) -> bool {
    are_in(settings, chains.iter())
}

/// A chain that accepts by default is there to ban, as fail2ban's is.
pub fn are_lost(settings: &FirewallSettings, chains: &[Chain]) -> bool {
    !are_in(settings, chains.iter().filter(|chain| chain.drops_by_default))
}

fn are_in<'a>(settings: &FirewallSettings, chains: impl Iterator<Item = &'a Chain>) -> bool {
    let opened =
        |chain: &Chain| chain.marked_rules().is_ok_and(|rules| rules.len() == chain.openings(settings).len());
    command::run(&["nft", "list", "table", "inet", MARK]).is_ok()
        && chains.filter(|chain| chain.is_native()).all(opened)
}
