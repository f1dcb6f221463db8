//! Kills upshift, or cuts a host off, at a random point of a command, and then runs the same command again.
//!
//! `UPSHIFT_SOAK_ROUNDS` and `UPSHIFT_SOAK_SEED` choose the rounds. The point is drawn from the steps of the
//! plan, so a seed means much the same on a faster machine.

use crate::harness::TestLab;
use crate::installed::eventually;
use std::process::Stdio;
use std::time::Duration;

/// The master runs the router and the registry only while it is the only node.
const ALL: &str = "[lb]\nlb\n[masters]\nm1\nm2\n[etcd]\nm1\nm2\ne1\n[nodes]\nm1\nm2\nn1\nn2\n[all:vars]\nupshift_kubernetes_version=1.33\nupshift_accept=router-ended,registry-ended\n";

struct Soak {
    random: fastrand::Rng,
    round: u64,
    rounds: u64,
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect(name))
}

#[test]
fn an_interrupted_command_run_again_ends_healthy() {
    let random = fastrand::Rng::with_seed(setting("UPSHIFT_SOAK_SEED", 1));
    let mut soak = Soak { random, round: 0, rounds: setting("UPSHIFT_SOAK_ROUNDS", 2) };
    while soak.round < soak.rounds {
        let lab = TestLab::from_text(ALL);
        let mut run = |what: &str, command: &[&str], masters: &[&str], etcd: &[&str], workers: &[&str]| {
            let nodes = [masters, workers].concat();
            let inventory =
                lab.part(&[("lb", &["lb"]), ("masters", masters), ("etcd", etcd), ("nodes", &nodes)]);
            soak.round(&lab, what, command, &inventory, &nodes);
        };
        run("install", &["apply"], &["m1"], &["m1"], &[]);
        run("a node", &["apply"], &["m1"], &["m1"], &["n1"]);
        run("upgrade", &["upgrade", "--to", "1.34"], &["m1"], &["m1"], &["n1"]);
        run("a master and two etcd members", &["apply"], &["m1", "m2"], &["m1", "m2", "e1"], &["n1"]);
        run("a node", &["apply"], &["m1", "m2"], &["m1", "m2", "e1"], &["n1", "n2"]);
    }
}

impl Soak {
    fn round(&mut self, lab: &TestLab, what: &str, command: &[&str], inventory: &str, nodes: &[&str]) {
        if self.round == self.rounds {
            return;
        }
        self.round += 1;
        let words = |log: &'static str| [command, &["--yes", "-i", inventory, "--log-file", log]].concat();
        let plan = lab.upshift(&[&words("plan.log")[..], &["--dry-run"]].concat()).exits(0).json;
        let step = self.random.choice(plan["steps"].as_array().unwrap()).unwrap();
        let (host, title) = (step["host"].as_str().unwrap(), step["title"].as_str().unwrap());
        let (pause, kills) = (Duration::from_millis(self.random.u64(0..800)), self.random.bool());
        eprint!(
            "round {}, {what}: {} {pause:?} into {host}: {title}",
            self.round,
            if kills { "killed" } else { "cut off" }
        );

        let log = lab.write("cut.log", "");
        let mut first = lab
            .command("upshift")
            .args(words("cut.log"))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        while !std::fs::read_to_string(&log).unwrap().contains(&format!("] {host}: {title}\n")) {
            assert!(first.try_wait().unwrap().is_none(), "{}", std::fs::read_to_string(&log).unwrap());
            std::thread::sleep(Duration::from_millis(20));
        }
        std::thread::sleep(pause);
        let cable = |state: &str| lab.run(&format!("ip link set {} {state}", lab.link(host))).ok();
        if kills {
            first.kill().unwrap();
            first.wait().unwrap();
        } else {
            cable("down");
            let (outcome, said) = (first.wait().unwrap(), std::fs::read_to_string(&log).unwrap());
            assert!(outcome.success() || said.contains("host-lost"), "{said}");
            assert!(!said.contains("drain-blocked"), "{said}");
            cable("up");
        }
        let unlocked = |host: &&str| lab.exec(host, "flock -n /run/upshift.lock true").code == 0;
        eventually("the dead run's locks lapse", || ["lb", "e1"].iter().chain(nodes).all(unlocked));

        lab.upshift(&words("again.log")).exits(0);
        eventually("the cluster is healthy", || lab.upshift(&["status", "-i", inventory]).code == 0);
        assert_eq!(lab.ready_nodes(), nodes);
        let idle = lab.upshift(&["apply", "--yes", "-i", inventory, "--log-file", "idle.log"]).exits(0);
        assert_eq!(idle.json["changed"], 0, "{idle:?}");
        eprintln!(": healthy");
    }
}
