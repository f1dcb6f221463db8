//! Where each etcd host stands with the cluster, and the calls that change who is a member.

use crate::live::{Live, Member};
use crate::plan::Goal;
use crate::plan::Next;
use crate::record::EtcdStart;
use crate::site::{ETCD_DATA, Machine, Site};
use serde_json::json;
use upshift_protocol::etcd::{Status, hand_over};
use upshift_protocol::{HttpCall, HttpReply, Method, Service};

#[derive(Debug, PartialEq)]
pub enum Standing {
    /// It has its data.
    Member,
    /// One of the first members, yet to start.
    Founder,
    /// To be added, or added but yet to start.
    Newcomer,
    /// A member that has lost its data, or cannot use it: it is removed, and added again.
    Lost,
    /// It has no data, and no quorum exists to take it in.
    Stranded,
    /// It has data, but is no member.
    Expelled,
    /// It began a founding with these other members.
    OtherFounders(String),
}

pub fn member_of<'l>(live: &'l Live, machine: &Machine) -> Option<&'l Member> {
    live.members.iter().flatten().find(|member| member.peer_urls.contains(&machine.etcd_peer_url()))
}

fn recorded<'a>(machine: &Machine<'a>) -> Option<&'a EtcdStart> {
    machine.record?.etcd.as_ref()
}

fn peer(machine: &Machine) -> String {
    format!("{}={}", machine.name, machine.etcd_peer_url())
}

pub fn founders(site: &Site) -> String {
    site.etcd_hosts().map(peer).collect::<Vec<_>>().join(",")
}

pub fn standing(site: &Site, live: &Live, machine: &Machine) -> Standing {
    match (machine.has(ETCD_DATA), live.members.is_some(), member_of(live, machine)) {
        (true, true, Some(_)) if live.unfit_data.contains(&machine.host.name) => Standing::Lost,
        (true, true, Some(_)) => Standing::Member,
        (true, true, None) => Standing::Expelled,
        (false, true, None) => Standing::Newcomer,
        (false, true, Some(member)) if !member.client_urls.is_empty() => Standing::Lost,
        (false, true, Some(member)) if member.learner => Standing::Newcomer,
        (false, true, Some(_)) if recorded(machine).is_some_and(|start| !start.joins) => Standing::Founder,
        (false, true, Some(_)) => Standing::Lost,
        (true, false, _) => match recorded(machine) {
            Some(start)
                if !site.survey.is_founded() && !start.joins && start.initial_cluster != founders(site) =>
            {
                Standing::OtherFounders(start.initial_cluster.clone())
            }
            _ => Standing::Member,
        },
        (false, false, _) if site.survey.is_founded() => Standing::Stranded,
        (false, false, _) => Standing::Founder,
    }
}

/// The hosts that are to join, in their order. etcd allows one learner, so one that exists goes first.
pub fn joiners<'s>(site: &'s Site, live: &Live) -> Vec<&'s Machine<'s>> {
    let learner = |machine: &Machine| member_of(live, machine).is_some_and(|member| member.learner);
    let joins = |machine: &&Machine| {
        learner(machine) || matches!(standing(site, live, machine), Standing::Newcomer | Standing::Lost)
    };
    let mut joiners: Vec<_> = site.etcd_hosts().filter(joins).collect();
    // etcd adds nobody while a voter is down, so lost members are replaced before new ones come.
    joiners.sort_by_key(|machine| (!learner(machine), member_of(live, machine).is_none()));
    joiners
}

pub fn start(site: &Site, live: &Live, machine: &Machine) -> EtcdStart {
    let address = machine.etcd_address;
    match (standing(site, live, machine), recorded(machine)) {
        (Standing::Newcomer | Standing::Lost, _) => {
            // At its turn the cluster holds today's members less the lost, the joiners before it, and itself.
            let joiners = joiners(site, live);
            let turn =
                joiners.iter().position(|joiner| joiner.host.name == machine.host.name).unwrap_or_default();
            let staying = live.members.iter().flatten().filter(|member| {
                !joiners.iter().any(|joiner| member.peer_urls.contains(&joiner.etcd_peer_url()))
            });
            let staying = staying
                .flat_map(|member| member.peer_urls.iter().map(|url| format!("{}={url}", member.name)));
            let peers: Vec<_> = staying.chain(joiners[..=turn].iter().map(|joiner| peer(joiner))).collect();
            EtcdStart { address, initial_cluster: peers.join(","), joins: true }
        }
        (Standing::Member, Some(start)) => start.clone(),
        (Standing::Founder, Some(start)) if live.members.is_some() => start.clone(),
        _ => EtcdStart { address, initial_cluster: founders(site), joins: false },
    }
}

#[derive(Debug)]
pub struct Membership {
    /// The voters that are to be asked.
    pub etcd: Service,
    pub peer_url: String,
    pub wanted: Wanted,
}

#[derive(Debug)]
pub enum Wanted {
    /// The member with this id is gone.
    Removed(String),
    Learner,
    Voter,
}

impl Goal for Membership {
    fn read(&self) -> HttpCall {
        Member::ask(&self.etcd)
    }

    fn next(&self, read: &HttpReply) -> Next {
        let Some(members) = Member::list(read) else { return Next::NotYet(read.complaint()) };
        let send = |verb, body| {
            Next::Send(self.etcd.send(Method::Post, format!("/v3/cluster/member/{verb}"), &body))
        };
        match (&self.wanted, members.iter().find(|member| member.peer_urls.contains(&self.peer_url))) {
            (Wanted::Removed(id), Some(member)) if member.id == *id => send("remove", json!({"ID": id})),
            (Wanted::Learner, None) => send("add", json!({"peerURLs": [self.peer_url], "isLearner": true})),
            (Wanted::Voter, Some(member)) if member.learner => send("promote", json!({"ID": member.id})),
            (Wanted::Voter, None) => Next::NotYet("it is no longer in the list of members".to_owned()),
            _ => Next::Done,
        }
    }
}

/// A member that is to go hands over the lead first, which spares the others an election.
#[derive(Debug)]
pub struct Leadership {
    pub leaver: Service,
    pub heir: String,
}

impl Goal for Leadership {
    fn read(&self) -> HttpCall {
        Status::ask(&self.leaver)
    }

    fn next(&self, read: &HttpReply) -> Next {
        match Status::read(read).is_some_and(|status| status.leads) {
            true => {
                Next::SendAndRecheck(vec![hand_over(&self.leaver, &self.heir)], "it still leads".to_owned())
            }
            false => Next::Done,
        }
    }
}
