//! The network as it is: agents listen on the cluster's ports for a moment, and call each other.

pub mod judge;
pub mod sample;

use super::{Started, answer, has_begun, start};
use crate::link::Fleet;
use crate::site::{Machine, Site};
use judge::Seen;
use sample::{Path, Purpose};
use std::collections::{BTreeMap, BTreeSet};
use upshift_findings::{Finding, Secret};
use upshift_protocol::probe::{Datagrams, Dial, Dialled, Heard, Listen, Listening, Probe};

/// The MTUs that links and tunnels commonly have.
const SMALLER_SIZES: [u32; 14] =
    [8950, 4000, 1500, 1492, 1480, 1460, 1450, 1420, 1400, 1350, 1300, 1280, 1000, 576];

struct Care {
    /// The kernel repeats a lost SYN after a second.
    connect_millis: u64,
    greeting_millis: u64,
    arrival_millis: u64,
    smaller_sizes: &'static [u32],
}

const FIRST: Care =
    Care { connect_millis: 700, greeting_millis: 1000, arrival_millis: 200, smaller_sizes: &[] };
const SECOND: Care =
    Care { connect_millis: 1500, greeting_millis: 5000, arrival_millis: 400, smaller_sizes: &SMALLER_SIZES };

/// The findings, and the hosts whose call through an operator's balancer reached a listener.
pub fn probe(site: &Site, fleet: &Fleet) -> (Vec<Finding>, BTreeSet<String>) {
    let mut round = Round { site, fleet, failures: Vec::new() };
    let first = round.run(sample::paths(site), &FIRST);
    let greeted = |(path, seen): &&(Path, Seen)| {
        path.purpose == Purpose::Front && matches!(seen.dialled, Some(Dialled::Greeted(_)))
    };
    let led_through = first.iter().filter(greeted).map(|(path, _)| path.from.host.name.clone()).collect();
    // Nothing is reported on one lost packet or one slow host.
    let doubtful = first.into_iter().filter(|(path, seen)| judge::is_doubtful(site, path, seen));
    let second = round.run(doubtful.map(|(path, _)| path).collect(), &SECOND);
    ([round.failures, judge::findings(site, &second)].concat(), led_through)
}

struct Round<'s> {
    site: &'s Site<'s>,
    fleet: &'s Fleet,
    failures: Vec<Finding>,
}

impl<'s> Round<'s> {
    /// What was seen of each path that could be tried.
    fn run(&mut self, mut paths: Vec<Path<'s>>, care: &Care) -> Vec<(Path<'s>, Seen)> {
        let token = Secret::new(hex::encode(crate::random::<16>()));
        let listen = |machine: &Machine, own: Vec<(u32, &Path)>| {
            Probe::Listen(listeners(self.site, machine, &own, &token))
        };
        let probes = by_host(&paths, |path| Some(path.to), listen);
        let listening: BTreeMap<_, Listening> = self.gather(start(self.fleet, probes));
        let stands_in = |path: &Path| {
            let open = listening.get(path.to.host.name.as_str());
            open.is_some_and(|open| {
                if path.is_udp() { open.udp } else { open.tcp.contains(&path.served_port(self.site)) }
            })
        };
        let is_served = |path: &Path| {
            !path.is_udp()
                && has_begun(path.to, path.part())
                && path.to.listens_on(path.served_port(self.site))
        };
        paths.retain(|path| stands_in(path) || is_served(path) || path.purpose == Purpose::Front);

        let dial = |_: &Machine, own: Vec<(u32, &Path)>| {
            let greeting =
                |path| (stands_in(path) || path.purpose == Purpose::Front).then_some(care.greeting_millis);
            let dials =
                own.iter().map(|(_, path)| Dial { to: path.address, greeting_millis: greeting(path) });
            Probe::Dial { token: token.clone(), dials: dials.collect(), millis: care.connect_millis }
        };
        let send = |_: &Machine, own: Vec<(u32, &Path)>| {
            let datagrams = |&(id, path): &(u32, &Path)| {
                let smaller = care.smaller_sizes.iter().copied().filter(|size| *size < path.mtu());
                Datagrams {
                    id,
                    from: path.source,
                    to: path.address,
                    sizes: [path.mtu()].into_iter().chain(smaller).collect(),
                }
            };
            Probe::Send { token: token.clone(), datagrams: own.iter().map(datagrams).collect() }
        };
        let (sends, dials) = (
            by_host(&paths, |path| path.is_udp().then_some(path.from), send),
            by_host(&paths, |path| (!path.is_udp()).then_some(path.from), dial),
        );
        let stood_in: Vec<_> = paths.iter().map(stands_in).collect();
        let (sends, dials) = (start(self.fleet, sends), start(self.fleet, dials));
        let known_mtus: BTreeMap<_, BTreeMap<u32, u32>> = self.gather(sends);
        let dialled: BTreeMap<_, Vec<Dialled>> = self.gather(dials);
        let mut dialled: BTreeMap<_, _> =
            dialled.into_iter().map(|(host, results)| (host, results.into_iter())).collect();

        let mut expected: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
        for (id, path) in (0..).zip(&paths).filter(|(_, path)| path.is_udp()) {
            expected.entry(path.to.host.name.as_str()).or_default().insert(id, path.mtu());
        }
        let open =
            self.site.machines.iter().filter(|machine| listening.contains_key(machine.host.name.as_str()));
        let collect = |machine: &'s Machine| {
            let expected = expected.remove(machine.host.name.as_str()).unwrap_or_default();
            (machine, Probe::Collect { expected, millis: care.arrival_millis })
        };
        let heard: BTreeMap<_, Heard> = self.gather(start(self.fleet, open.map(collect)));

        let seen = |((id, path), stood_in): ((u32, Path<'s>), bool)| {
            let (from, to) = (path.from.host.name.as_str(), path.to.host.name.as_str());
            let dialled = if path.is_udp() { None } else { Some(dialled.get_mut(from)?.next()?) };
            let known_mtu = if path.is_udp() { Some(*known_mtus.get(from)?.get(&id)?) } else { None };
            let heard = heard.get(to)?;
            let knocks =
                heard.knocks.iter().filter(|(_, to)| *to == path.address).map(|(from, _)| *from).collect();
            let (watched, arrival) = (listening[to].watching && stood_in, heard.datagrams.get(&id).cloned());
            Some((path, Seen { stood_in, watched, dialled, knocks, arrival, known_mtu }))
        };
        (0..).zip(paths).zip(stood_in).filter_map(seen).collect()
    }

    fn gather<T: serde::de::DeserializeOwned>(
        &mut self,
        started: Vec<Started<'s, '_>>,
    ) -> BTreeMap<&'s str, T> {
        let mut replies = BTreeMap::new();
        for (machine, answer) in started.into_iter().map(answer) {
            match answer {
                Ok(reply) => drop(replies.insert(machine.host.name.as_str(), reply)),
                Err(finding) => self.failures.push(finding),
            }
        }
        replies
    }
}

/// One probe for each host, from its paths and their ids.
fn by_host<'s>(
    paths: &[Path<'s>],
    host: impl Fn(&Path<'s>) -> Option<&'s Machine<'s>>,
    probe: impl Fn(&Machine, Vec<(u32, &Path)>) -> Probe,
) -> Vec<(&'s Machine<'s>, Probe)> {
    let mut groups = BTreeMap::new();
    for (id, path) in (0..).zip(paths) {
        let Some(machine) = host(path) else { continue };
        groups.entry(&machine.host.name).or_insert((machine, Vec::new())).1.push((id, path));
    }
    groups.into_values().map(|(machine, own)| (machine, probe(machine, own))).collect()
}

/// A port is never taken from a service that upshift has installed, which may be about to start.
fn listeners(site: &Site, machine: &Machine, paths: &[(u32, &Path)], token: &Secret) -> Listen {
    let free = paths.iter().map(|(_, path)| *path).filter(|path| !has_begun(machine, path.part()));
    let (udp, tcp): (Vec<&Path>, Vec<&Path>) = free.partition(|path| path.is_udp());
    Listen {
        token: token.clone(),
        host: machine.host.name.clone(),
        tcp: tcp.iter().map(|path| path.served_port(site)).collect(),
        udp: udp.first().map(|path| path.address.port()),
        // A host at work has too much traffic to watch.
        watch: !machine.has_joined(),
    }
}
