//! Gives back the space that etcd's files no longer use. A member serves nobody while it is defragmented.

use super::{all_are_healthy, status, voters};
use crate::http;
use crate::upkeep::turn::Turn;
use anyhow::{Result, ensure};
use serde_json::{Value, json};
use std::time::Duration;
use upshift_protocol::certificates::UpkeepSettings;
use upshift_protocol::etcd::{Member, Status, hand_over, member_at, own_member};
use upshift_protocol::{HttpReply, Method, Service, paths};

const LONGEST: Duration = Duration::from_secs(900);
const LEAST_FREE_BYTES: u64 = 48 << 20;
const LEAST_FREE_PERCENT: u64 = 45;

fn post(member: &Service, path: &str, body: &Value) -> HttpReply {
    http::call_within(&member.send(Method::Post, path, body), LONGEST)
}

/// The API server drops old revisions itself, but only while etcd takes writes.
pub fn shrink() -> Result<()> {
    let own = own_member();
    let compaction = json!({"revision": status(&own)?.revision.to_string(), "physical": true});
    let reply = post(&own, "/v3/kv/compaction", &compaction);
    const OUT_OF_RANGE: u64 = 11;
    let was_done =
        serde_json::from_str::<Value>(&reply.body).is_ok_and(|error| error["code"] == OUT_OF_RANGE);
    ensure!(reply.is_success() || was_done, "etcd cannot drop its history: {}", reply.complaint());
    has_room_for_copy(status(&own)?)?;
    defragment(&own, &voters()?)
}

/// etcd writes the new file beside the old, and stops if its disk fills.
fn has_room_for_copy(Status { bytes_in_use, .. }: Status) -> Result<()> {
    let disk = rustix::fs::statvfs(paths::ETCD_HOME)?;
    let (free, needed) = (disk.f_bavail * disk.f_frsize, bytes_in_use + bytes_in_use / 4 + (64 << 20));
    ensure!(
        free >= needed,
        "{} has {} MiB free, and defragmenting needs {} MiB",
        paths::ETCD_HOME,
        free >> 20,
        needed >> 20
    );
    Ok(())
}

fn defragment(own: &Service, voters: &[Member]) -> Result<()> {
    step_down(own, voters)?;
    let reply = post(own, "/v3/maintenance/defragment", &json!({}));
    ensure!(reply.is_success(), "etcd cannot be defragmented: {}", reply.complaint());
    Ok(())
}

/// The others then go on writing without a pause.
pub fn step_down(own: &Service, voters: &[Member]) -> Result<()> {
    let follows = |voter: &&Member| status(&member_at(voter.client_url())).is_ok_and(|status| !status.leads);
    for heir in voters.iter().filter(follows) {
        if !status(own)?.leads {
            break;
        }
        http::call(&hand_over(own, &heir.id));
    }
    Ok(())
}

fn is_worth_it(Status { bytes, bytes_in_use, .. }: Status) -> bool {
    let free = bytes.saturating_sub(bytes_in_use);
    free >= LEAST_FREE_BYTES && free * 100 >= bytes * LEAST_FREE_PERCENT
}

/// The timer's work. With fewer than three voters, a pause of one would be a pause of all.
pub fn scheduled(settings: &UpkeepSettings) -> Result<()> {
    let (own, voters) = (own_member(), voters()?);
    if voters.len() < 3 || !is_worth_it(status(&own)?) {
        return Ok(());
    }
    let Some(_turn) = Turn::take(settings)? else { return Ok(()) };
    let before = status(&own)?;
    has_room_for_copy(before)?;
    all_are_healthy(&voters)?;
    defragment(&own, &voters)?;
    crate::log(format!("defragmented from {} to {} MiB", before.bytes >> 20, status(&own)?.bytes >> 20));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_file_with_much_to_give_back_is_worth_a_pause() {
        let judge = |(bytes, in_use): (u64, u64)| {
            is_worth_it(Status { bytes: bytes << 20, bytes_in_use: in_use << 20, ..Status::default() })
        };
        assert_eq!([(40, 2), (4000, 3000), (100, 50), (4000, 2000)].map(judge), [false, false, true, true]);
    }
}
