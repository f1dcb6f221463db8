//! Property tests of the planner. The real guards, planner and schedule act on simulated hosts, whose steps
//! interleave at random and are cut short at any change. After every single change:
//!
//! - there is one cluster id and one CA;
//! - etcd has not lost the quorum that it had, nor the API its last server, unless too few exist to avoid that;
//! - no data has been erased that the command did not name.
//!
//! The same command, run again, must then end healthy, and a further `apply` must change nothing.
//!
//! `slips` does the same with mistakes in the inventory and the command. `UPSHIFT_PLANNER_CASES` and `UPSHIFT_PLANNER_SEED`
//! choose the cases.

mod api;
mod etcd;
mod host;
mod life;
mod run;
mod scale;
mod slips;
mod storage;
mod world;

/// A learner held to a voter's guard, and a restart that began at the wrong one of two members.
const ONCE_FAILED: [u64; 2] = [441, 464];

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect(name))
}

#[test]
fn the_planner_converges_from_any_interruption_and_breaks_nothing_on_the_way() {
    let (first, cases) = (setting("UPSHIFT_PLANNER_SEED", 0), setting("UPSHIFT_PLANNER_CASES", 8));
    let seeds = (first..first + cases).chain(ONCE_FAILED);
    live_out(seeds.map(|seed| (seed, life::Life::new(seed))));
}

#[test]
fn it_does_so_with_every_component_on() {
    let (first, cases) = (setting("UPSHIFT_PLANNER_SEED", 0), setting("UPSHIFT_PLANNER_CASES", 6));
    live_out((first..first + cases).map(|seed| (seed, life::Life::new(seed).with_every_component())));
}

fn live_out(lives: impl Iterator<Item = (u64, life::Life)>) {
    let (mut clusters, mut commands, mut interruptions, mut failures) = (0, 0, 0, Vec::new());
    for (seed, mut life) in lives {
        clusters += 1;
        if let Err(fault) = life.live() {
            failures.push(format!("seed {seed}: {fault}\n  {}", life.story.join("\n  ")));
        }
        commands += life.commands;
        interruptions += life.interruptions;
    }

    eprintln!("{clusters} clusters, {commands} commands, {interruptions} interruptions");
    assert!(
        failures.is_empty(),
        "{} failed:\n{}",
        failures.len(),
        failures[..failures.len().min(20)].join("\n")
    );
    assert!(interruptions > 0);
}
