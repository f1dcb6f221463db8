//! What the waits in progress share, so that a thousand nodes ask little more of the masters than ten.

use crate::guard;
use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

/// So many waits may all ask as often as they like.
const FEW: u32 = 8;
const PAUSE_PER_WAIT: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// How long one wait's reading of a host's logs stands for the others'.
const READING_LASTS: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Crowd {
    waits: AtomicU32,
    /// By host, when its logs last showed no certain fault, and the signs of progress in them.
    sound: Mutex<HashMap<String, (Instant, Vec<String>)>>,
}

impl Crowd {
    pub fn counting<T>(&self, wait: impl FnOnce() -> T) -> T {
        self.waits.fetch_add(1, Ordering::Relaxed);
        let outcome = wait();
        self.waits.fetch_sub(1, Ordering::Relaxed);
        outcome
    }

    /// How long a wait holds back before it asks again.
    pub fn pause(&self) -> Duration {
        (PAUSE_PER_WAIT * self.waits.load(Ordering::Relaxed).saturating_sub(FEW)).min(LONGEST_PAUSE)
    }

    pub fn found_sound(&self, host: &str, at: Instant, signs: Vec<String>) {
        guard(&self.sound).insert(host.to_owned(), (at, signs));
    }

    /// While waits are few, each reads for itself, and so finds a fault sooner.
    pub fn recent_signs(&self, host: &str, now: Instant) -> Option<Vec<String>> {
        let (at, signs) = guard(&self.sound).get(host)?.clone();
        (!self.pause().is_zero() && now - at < READING_LASTS).then_some(signs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn among<T>(crowd: &Crowd, waits: u32, ask: impl FnOnce() -> T) -> T {
        if waits == 0 { ask() } else { crowd.counting(|| among(crowd, waits - 1, ask)) }
    }

    #[test]
    fn waits_hold_back_only_while_there_are_many() {
        let crowd = Crowd::default();
        let pauses = [8, 11, 100, 1].map(|waits| among(&crowd, waits, || crowd.pause().as_millis()));
        assert_eq!(pauses, [0, 300, 2000, 0]);
    }

    #[test]
    fn a_reading_stands_for_its_own_host_among_many_waits_and_not_for_long() {
        let (crowd, then) = (Crowd::default(), Instant::now());
        crowd.found_sound("m1", then, vec!["etcd".into()]);
        let signs = |waits, host, age| among(&crowd, waits, || crowd.recent_signs(host, then + age));
        assert_eq!(signs(20, "m1", READING_LASTS / 2).unwrap(), ["etcd"]);
        assert!(signs(1, "m1", Duration::ZERO).is_none());
        assert!(signs(20, "m2", Duration::ZERO).is_none());
        assert!(signs(20, "m1", READING_LASTS).is_none());
    }
}
