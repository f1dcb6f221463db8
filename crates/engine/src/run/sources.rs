//! Who sends a host each of the bundle's files. The operator sends one copy, and nodes pass it on.

use crate::guard;
use std::collections::{HashMap, HashSet};
use std::sync::{Condvar, Mutex, PoisonError};

/// How many hosts one host serves at a time.
const FAN_OUT: usize = 4;
/// Either end may be at fault, so a failure counts against both. After failing with this many others in a
/// row, a host uses SSH alone.
const STRIKES: usize = 2;
/// After this many pairs have failed with no success, the network is taken to block all of it.
const HOPELESS: usize = 6;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Source<'a> {
    Peer(&'a str),
    /// `first`: others wait for this copy.
    Operator {
        first: bool,
    },
}

#[derive(Default)]
struct Item<'a> {
    holders: Vec<&'a str>,
    being_sent: bool,
}

#[derive(Default)]
struct Standing<'a> {
    serving: usize,
    /// A pair may fail for several files at once, and that is one fault.
    failed_with: HashSet<&'a str>,
}

#[derive(Default)]
struct State<'a> {
    items: HashMap<String, Item<'a>>,
    hosts: HashMap<&'a str, Standing<'a>>,
    successes: usize,
    failures: usize,
}

impl<'a> State<'a> {
    /// `None` if the host must wait.
    fn choose(&mut self, item: &str, host: &str) -> Option<Source<'a>> {
        let standing =
            |host: &str| self.hosts.get(host).map_or((0, 0), |host| (host.serving, host.failed_with.len()));
        if standing(host).1 >= STRIKES || (self.successes == 0 && self.failures >= HOPELESS) {
            return Some(Source::Operator { first: false });
        }
        let item = self.items.get_mut(item)?;
        let has_failed =
            |holder: &str| self.hosts.get(host).is_some_and(|host| host.failed_with.contains(holder));
        let usable =
            item.holders.iter().copied().filter(|holder| standing(holder).1 < STRIKES && !has_failed(holder));
        match usable.min_by_key(|holder| standing(holder)) {
            Some(holder) if standing(holder).0 < FAN_OUT => {
                self.hosts.entry(holder).or_default().serving += 1;
                Some(Source::Peer(holder))
            }
            None if !std::mem::replace(&mut item.being_sent, true) => Some(Source::Operator { first: true }),
            _ => None,
        }
    }

    fn settle(&mut self, peer: &'a str, host: &'a str, worked: bool) {
        self.hosts.entry(peer).or_default().serving -= 1;
        if worked {
            self.successes += 1;
            [peer, host].iter().for_each(|end| self.hosts.entry(end).or_default().failed_with.clear());
        } else if self.hosts.entry(host).or_default().failed_with.insert(peer) {
            self.failures += 1;
            self.hosts.entry(peer).or_default().failed_with.insert(host);
        }
    }
}

#[derive(Default)]
pub struct Sources<'a> {
    state: Mutex<State<'a>>,
    changed: Condvar,
}

impl<'a> Sources<'a> {
    /// Waits for a source. `held_before` lists the hosts that had the item when the run began.
    pub fn claim(&self, item: &str, host: &str, held_before: impl FnOnce() -> Vec<&'a str>) -> Source<'a> {
        let mut state = guard(&self.state);
        state
            .items
            .entry(item.to_owned())
            .or_insert_with(|| Item { holders: held_before(), being_sent: false });
        loop {
            match state.choose(item, host) {
                Some(source) => return source,
                None => state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner),
            }
        }
    }

    /// Ends a claim, once the host has the item or has failed to get it.
    pub fn release(&self, item: &str, host: &'a str, source: Source<'a>, worked: bool) {
        let mut state = guard(&self.state);
        if let Source::Peer(peer) = source {
            state.settle(peer, host, worked);
        }
        let item = state.items.entry(item.to_owned()).or_default();
        item.being_sent &= source != Source::Operator { first: true };
        item.holders.extend(worked.then_some(host));
        self.changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many files the operator sends when 40 hosts all ask for 10.
    fn copies_sent(is_blocked: fn(&str) -> bool) -> usize {
        let names = Vec::from_iter((0..40).map(|number| format!("{number:02}")));
        let sources = Sources::default();
        let sent = crate::link::in_parallel(&names, names.len(), |host| {
            let by_ssh = |item: &u8| {
                let item = item.to_string();
                let source = sources.claim(&item, host, Vec::new);
                let blocked = matches!(source, Source::Peer(peer) if is_blocked(peer) || is_blocked(host));
                sources.release(&item, host, source, !blocked);
                if blocked {
                    sources.release(&item, host, Source::Operator { first: false }, true);
                }
                blocked || !matches!(source, Source::Peer(_))
            };
            (0..10).filter(by_ssh).count()
        });
        sent.iter().sum()
    }

    #[test]
    fn the_operator_sends_one_copy_unless_hosts_cannot_reach_each_other() {
        assert_eq!(copies_sent(|_| false), 10);
        assert_eq!(copies_sent(|_| true), 400);
    }

    #[test]
    fn several_files_that_fail_between_two_hosts_count_once() {
        let sources = Sources::default();
        let items = ["w", "x", "y", "z"];
        for (item, source) in items.map(|item| (item, sources.claim(item, "sound", || vec!["blocked"]))) {
            sources.release(item, "sound", source, false);
        }
        assert_eq!(sources.claim("next", "sound", || vec!["blocked", "other"]), Source::Peer("other"));
        assert_eq!(sources.claim("last", "sound", || vec!["blocked"]), Source::Operator { first: true });
    }

    #[test]
    fn a_host_that_fails_twice_neither_fetches_nor_serves() {
        let sources = Sources::default();
        for (item, peer) in [("x", "a"), ("y", "b")] {
            let source = sources.claim(item, "blocked", || vec![peer]);
            assert_eq!(source, Source::Peer(peer));
            sources.release(item, "blocked", source, false);
        }
        assert_eq!(sources.claim("x", "blocked", Vec::new), Source::Operator { first: false });
        assert_eq!(sources.claim("z", "c", || vec!["blocked", "a"]), Source::Peer("a"));
    }
}
