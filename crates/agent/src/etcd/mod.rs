//! What the agent does for the etcd member on its host.

pub mod data;
pub mod snapshots;
pub mod space;

use crate::http;
use anyhow::{Context, Result, ensure};
use upshift_protocol::Service;
use upshift_protocol::etcd::{HEALTH, Member, Status, member_at, own_member};

pub fn voters() -> Result<Vec<Member>> {
    let reply = http::call(&Member::ask(&own_member()));
    let members =
        Member::list(&reply).with_context(|| format!("etcd does not answer: {}", reply.complaint()))?;
    Ok(members.into_iter().filter(|member| !member.learner).collect())
}

pub fn status(member: &Service) -> Result<Status> {
    let reply = http::call(&Status::ask(member));
    Status::read(&reply).with_context(|| format!("etcd does not answer: {}", reply.complaint()))
}

/// What a host sees to before it takes a member out of service unasked.
pub fn all_are_healthy(voters: &[Member]) -> Result<()> {
    for voter in voters {
        let health = http::call(&member_at(voter.client_url()).get(HEALTH));
        ensure!(health.is_success(), "the etcd member {} is not healthy: {}", voter.name, health.complaint());
    }
    Ok(())
}
