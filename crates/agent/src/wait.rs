//! Watches conditions on the host itself, so that a wait costs no round trips.

use crate::{command, http, static_pods};
use serde_json::Value;
use std::net::{Ipv4Addr, TcpStream};
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};
use upshift_protocol::{Condition, HttpCall, HttpReply, Identity, Service, contains};

const SHORTEST_PAUSE: Duration = Duration::from_millis(150);
const LONGEST_PAUSE: Duration = Duration::from_millis(750);
const ANSWER_LIMIT: Duration = Duration::from_secs(3);

/// `None` once each condition has been met, or why the first unmet one is not when time is up.
pub fn until(conditions: &[Condition], limit: Duration) -> Option<String> {
    let began = Instant::now();
    for condition in conditions {
        loop {
            let asked = Instant::now();
            let Err(reason) = test(condition) else { break };
            // What is slow to answer is short of CPU, and asking takes more of it.
            let pause = (asked.elapsed() * 5).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            if began.elapsed() >= limit {
                return Some(reason);
            }
            thread::sleep(pause);
        }
    }
    None
}

/// What keepalived asks before the host may hold a virtual address.
pub fn answers(url: &str) -> anyhow::Result<()> {
    let identity = if url.starts_with("https:") { Identity::Anonymous } else { Identity::Nobody };
    test(&Service { identity, servers: vec![url.to_owned()] }.get("").succeeds()).map_err(anyhow::Error::msg)
}

fn ask(call: &HttpCall) -> HttpReply {
    http::call_within(call, ANSWER_LIMIT)
}

fn test(condition: &Condition) -> Result<(), String> {
    match condition {
        Condition::Answers { call, expected } => match (ask(call), expected) {
            (reply, _) if !reply.is_success() => Err(reply.complaint()),
            (reply, Some(expected)) if !contains(&reply.json(), expected) => Err(shortfall(&reply)),
            _ => Ok(()),
        },
        Condition::Gone(call) => match ask(call) {
            reply if reply.status == 404 => Ok(()),
            reply if reply.is_success() => Err("it is still there".to_owned()),
            reply => Err(reply.complaint()),
        },
        Condition::Quorum { calls, needed } => {
            let failures: Vec<_> = calls.iter().map(ask).filter(|reply| !reply.is_success()).collect();
            let answering = calls.len() - failures.len();
            let reasons: Vec<_> = failures.iter().map(HttpReply::complaint).collect();
            let short = format!("{answering} answer and {needed} must: {}", reasons.join("; "));
            (answering >= *needed).then_some(()).ok_or(short)
        }
        Condition::Revision { program, revision } => {
            let runs = static_pods::processes(program).iter().any(|(_, found)| found == revision);
            runs.then_some(()).ok_or_else(|| format!("{program} has not started"))
        }
        Condition::Listens(port) => {
            let address = (Ipv4Addr::LOCALHOST, *port).into();
            TcpStream::connect_timeout(&address, ANSWER_LIMIT)
                .map(drop)
                .map_err(|error| format!("{address}: {error}"))
        }
        Condition::Exists(path) => {
            Path::new(path).exists().then_some(()).ok_or_else(|| format!("there is no {path} yet"))
        }
        Condition::Succeeds(words) => command::run(words).map(drop).map_err(|error| format!("{error:#}")),
    }
}

/// What an object says of itself that may explain why it is not yet as expected.
fn shortfall(reply: &HttpReply) -> String {
    let object = reply.json();
    if object["kind"].is_null() {
        return reply.body.trim().chars().take(400).collect();
    }
    let list = |name: &str| object["status"][name].as_array().cloned().unwrap_or_default();
    let is_pressure =
        |condition: &Value| condition["type"].as_str().is_some_and(|kind| kind.ends_with("Pressure"));
    let bad = list("conditions").into_iter().filter(|c| (c["status"] == "True") == is_pressure(c));
    let waiting =
        list("containerStatuses").into_iter().map(|container| container["state"]["waiting"].clone());
    let messages: Vec<_> =
        waiting.chain(bad).filter_map(|state| state["message"].as_str().map(str::to_owned)).collect();
    if messages.is_empty() { "not ready yet".to_owned() } else { messages.join("; ") }
}
