//! Bounds how fast a password can be guessed.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use upshift_host::guard;

const ATTEMPTS: u32 = 5;
const WINDOW: Duration = Duration::from_secs(60);
/// Past this many names in one window, new ones wait too. Forgetting the old ones would unlock them.
const MOST_NAMES: usize = 10_000;

/// When each name's window began, and its attempts since.
#[derive(Default)]
pub struct Throttle(Mutex<HashMap<String, (Instant, u32)>>);

impl Throttle {
    /// An attempt counts before it is judged, so that many at once gain nothing.
    pub fn admit(&self, name: &str, now: Instant) -> bool {
        let mut names = guard(&self.0);
        names.retain(|_, (began, _)| now.duration_since(*began) < WINDOW);
        if names.len() >= MOST_NAMES && !names.contains_key(name) {
            return false;
        }
        let (_, attempts) = names.entry(name.to_owned()).or_insert((now, 0));
        *attempts = attempts.saturating_add(1);
        *attempts <= ATTEMPTS
    }

    pub fn forget(&self, name: &str) {
        guard(&self.0).remove(name);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_let_in_again_after_its_window() {
        let (throttle, began) = (Throttle::default(), Instant::now());
        assert_eq!((0..9).filter(|_| throttle.admit("a", began)).count(), 5);
        assert!(!throttle.admit("a", began + WINDOW / 2));
        assert!(throttle.admit("a", began + WINDOW));
    }
}
