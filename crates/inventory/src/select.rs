//! Host patterns, as `--limit` takes them.

use crate::Inventory;
use crate::graph::{ALL, Graph, Host, HostId};
use crate::syntax::address;
use crate::text::{self, Text};
use indexmap::IndexSet;
use regex::Regex;
use upshift_findings::{Finding, id};

impl Inventory {
    /// The hosts that a pattern such as `nodes:&infra:!node[0]`, `~regex` or `@file` selects.
    ///
    /// A name that matches nothing is an error, where Ansible only warns: a misspelt `!name` would
    /// otherwise select the very host that it was meant to spare.
    pub fn select(&self, pattern: &str) -> Result<Vec<&Host>, Finding> {
        let graph = &self.0.graph;
        let mut terms = Vec::new();
        for term in split(pattern) {
            match term.strip_prefix('@') {
                Some(file) => terms
                    .extend(Text::read(&text::expand_home(file))?.body.lines().map(|l| l.trim().to_owned())),
                None => terms.push(term.to_owned()),
            }
        }
        terms.retain(|term| !term.is_empty());
        let (filters, added): (Vec<_>, Vec<_>) = terms.iter().partition(|term| term.starts_with(['!', '&']));
        let mut chosen =
            if added.is_empty() && !filters.is_empty() { graph.hosts_in(ALL) } else { IndexSet::new() };
        for term in added {
            match graph.hosts.get_index_of(term.as_str()) {
                Some(host) => chosen.extend([host]),
                None => chosen.extend(matches(graph, term)?),
            }
        }
        for term in filters {
            let hosts: IndexSet<HostId> = matches(graph, &term[1..])?.into_iter().collect();
            chosen.retain(|host| hosts.contains(host) == term.starts_with('&'));
        }
        if chosen.is_empty() {
            return Err(bad(pattern, "selects no host"));
        }
        Ok(chosen.into_iter().map(|host| &graph.hosts[host]).collect())
    }
}

fn bad(pattern: &str, how: &str) -> Finding {
    Finding::error(id::HOST_PATTERN, format!("the pattern `{pattern}` {how}"))
        .fix("Compare it with the hosts and groups that `upshift inventory --graph` shows.")
}

/// Commas separate terms. Without any, so do colons and spaces outside brackets and addresses.
fn split(pattern: &str) -> Vec<&str> {
    if pattern.contains(',') || address::parse(pattern).is_some() {
        return pattern.split(',').map(str::trim).collect();
    }
    let mut bracketed = false;
    let separates = |c: char| {
        bracketed = (bracketed || c == '[') && c != ']';
        !bracketed && (c == ':' || c.is_whitespace())
    };
    pattern.split(separates).collect()
}

fn matches(graph: &Graph, term: &str) -> Result<Vec<HostId>, Finding> {
    let (name, subscript) = subscript(term).map_or((term, None), |(name, from, to)| (name, Some((from, to))));
    let expression = name.strip_prefix('~').map_or_else(|| glob(name), str::to_owned);
    let regex =
        Regex::new(&format!("^(?:{expression})")).map_err(|_| bad(term, "is not a valid expression"))?;
    let groups: Vec<_> =
        (0..graph.groups.len()).filter(|&group| regex.is_match(graph.group_name(group))).collect();
    let mut hosts: Vec<HostId> = groups.iter().flat_map(|&group| graph.hosts_in(group)).collect();
    if groups.is_empty() || name.starts_with('~') || name.contains(['.', '?', '*', '[']) {
        hosts.extend(graph.hosts.values().filter(|host| regex.is_match(host.name())).map(|host| host.id));
    }
    // Habit adds localhost to a limit, for the plays that ran there.
    if hosts.is_empty() && groups.is_empty() && name != "localhost" {
        return Err(bad(term, "matches no host or group"));
    }
    let count = hosts.len() as i64;
    match subscript {
        Some((from, to)) if count > 0 && to != 0 => {
            let to = if to < 0 { count } else { to };
            Ok((0..).zip(hosts).filter(|(at, _)| (from..=to).contains(at)).map(|(_, host)| host).collect())
        }
        Some((at, _)) if count > 0 => {
            let host =
                usize::try_from(if at < 0 { count + at } else { at }).ok().and_then(|at| hosts.get(at));
            host.map(|&host| vec![host])
                .ok_or_else(|| bad(term, &format!("is past the end of {count} hosts")))
        }
        _ => Ok(hosts),
    }
}

/// `name[from:to]`, with `to` 0 for a single position and -1 for an open end.
fn subscript(term: &str) -> Option<(&str, i64, i64)> {
    let (name, inside) = term.strip_suffix(']')?.rsplit_once('[')?;
    if name.is_empty() || name.starts_with('~') {
        return None;
    }
    if let Ok(position) = inside.parse() {
        return Some((name, position, 0));
    }
    let (from, to) = inside.split_once([':', '-'])?;
    Some((
        name,
        from.parse::<u32>().ok()?.into(),
        if to.is_empty() { -1 } else { to.parse::<u32>().ok()?.into() },
    ))
}

/// A shell wildcard as a regular expression.
fn glob(pattern: &str) -> String {
    let mut regex = String::new();
    let mut rest = pattern;
    while let Some(c) = rest.chars().next() {
        rest = &rest[c.len_utf8()..];
        match (c, rest.split_once(']')) {
            ('*', _) => regex.push_str(".*"),
            ('?', _) => regex.push('.'),
            ('[', Some((set, after))) if !set.is_empty() => {
                let (negation, set) = set.strip_prefix('!').map_or(("", set), |set| ("^", set));
                regex.extend(["[", negation, &regex::escape(set).replace("\\-", "-"), "]"]);
                rest = after;
            }
            _ => regex.push_str(&regex::escape(&c.to_string())),
        }
    }
    regex + "$"
}
