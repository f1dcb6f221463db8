//! `host:port`, and ranges such as `node[01:20:2]`.

use crate::limits::{self, HOSTS_IN_RANGE, RANGE_PATTERN_BYTES};
use std::net::Ipv6Addr;
use upshift_findings::{Finding, id};

const LETTERS: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

/// The host and port, if the host is a well-formed name or address, which may hold ranges.
pub fn parse(text: &str) -> Option<(&str, Option<u64>)> {
    let (mut host, mut port) = (text, None);
    if let Some((before, number)) = split_port(host)
        && let Some(inside) = before.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'))
    {
        (host, port) = (inside, Some(number));
    }
    if let Some((before, number)) = split_port(host)
        && without_ranges(before, |_, _| true).is_some_and(|plain| !plain.contains(':'))
    {
        (host, port) = (before, Some(number));
    }
    (is_name(host) || is_ipv6(host)).then_some((host, port))
}

/// A pattern for exactly this name. Scripts may give a name such as `a:22`, and a range hides its "port".
pub fn escape(name: &str) -> String {
    match parse(name) {
        Some((_, Some(_))) => {
            let (head, digit) = name.split_at(name.len() - 1);
            format!("{head}[{digit}:{digit}]")
        }
        _ => name.to_owned(),
    }
}

fn split_port(text: &str) -> Option<(&str, u64)> {
    let (before, digits) = text.rsplit_once(':').filter(|(_, digits)| is_number(digits))?;
    Some((before, digits.parse().ok()?))
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_name(host: &str) -> bool {
    let is_letter = |bound: &str| bound.len() == 1 && LETTERS.contains(bound);
    let is_range =
        |from: &str, to: &str| (is_number(from) && is_number(to)) || (is_letter(from) && is_letter(to));
    let is_label = |label: &str| {
        label.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-')
            && !label.starts_with('-')
            && label.ends_with(char::is_alphanumeric)
    };
    without_ranges(host, is_range).is_some_and(|plain| plain.split('.').all(is_label))
}

fn is_ipv6(host: &str) -> bool {
    let is_hex = |bound: &str| u64::from_str_radix(bound, 16).is_ok();
    without_ranges(host, |from, to| is_hex(from) && is_hex(to))
        .is_some_and(|plain| plain.parse::<Ipv6Addr>().is_ok())
}

/// `text` with `0` for each range, if all are closed and have acceptable bounds.
fn without_ranges(text: &str, acceptable: impl Fn(&str, &str) -> bool) -> Option<String> {
    let mut parts = text.split('[');
    let mut plain = parts.next()?.to_owned();
    for part in parts {
        let (range, after) = part.split_once(']')?;
        match range.split(':').collect::<Vec<_>>()[..] {
            [from, to] if acceptable(from, to) => {}
            [from, to, step] if acceptable(from, to) && is_number(step) => {}
            _ => return None,
        }
        plain.extend(["0", after]);
    }
    Some(plain)
}

/// Every name that a pattern stands for.
pub fn expand(pattern: &str) -> Result<Vec<String>, Finding> {
    if pattern.contains('[') && pattern.len() > RANGE_PATTERN_BYTES {
        return Err(limits::exceeded(format!(
            "a name with a range is over {RANGE_PATTERN_BYTES} bytes long"
        )));
    }
    let mut names = vec![String::new()];
    let mut rest = pattern;
    while let Some((head, after)) = rest.split_once('[') {
        let (range, tail) = after.split_once(']').ok_or_else(|| bad_range("has no closing `]`"))?;
        let items = range_items(range)?;
        if names.len() * items.len() > HOSTS_IN_RANGE {
            return Err(limits::exceeded(format!("this range names over {HOSTS_IN_RANGE} hosts")));
        }
        names =
            names.iter().flat_map(|name| items.iter().map(move |item| [name, head, item].concat())).collect();
        rest = tail;
    }
    names.iter_mut().for_each(|name| name.push_str(rest));
    Ok(names)
}

/// Stops one past the limit.
fn range_items(range: &str) -> Result<Vec<String>, Finding> {
    let (from, to, step) = match range.split(':').collect::<Vec<_>>()[..] {
        [from, to] => (from, to, "1"),
        [from, to, step] => (from, to, step),
        _ => return Err(bad_range("must be [first:last] or [first:last:step]")),
    };
    let from = if from.is_empty() { "0" } else { from };
    if to.is_empty() {
        return Err(bad_range("has no last value"));
    }
    let width = if from.starts_with('0') { from.len() } else { 0 };
    if width > 1 && width != to.len() {
        return Err(bad_range("with a leading zero needs bounds of equal length"));
    }
    let step = step.trim().parse::<usize>().ok().filter(|&step| step > 0);
    let step = step.ok_or_else(|| bad_range("needs a step of 1 or more"))?;
    if let (Some(first), Some(last)) = (LETTERS.find(from), LETTERS.find(to)) {
        if first > last {
            return Err(bad_range("runs backwards"));
        }
        return Ok(LETTERS[first..=last].chars().step_by(step).map(String::from).collect());
    }
    let (Ok(first), Ok(last)) = (from.trim().parse::<i64>(), to.trim().parse::<i64>()) else {
        return Err(bad_range("needs two numbers or two letters"));
    };
    Ok((first..=last)
        .step_by(step)
        .take(HOSTS_IN_RANGE + 1)
        .map(|number| format!("{number:0width$}"))
        .collect())
}

fn bad_range(how: &str) -> Finding {
    Finding::error(id::INVENTORY_RANGE, format!("a host range {how}"))
        .fix("Write it like node[1:3], node[01:10], node[a:c] or node[0:8:2].")
}
