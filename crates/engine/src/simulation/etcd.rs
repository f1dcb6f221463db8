//! etcd's membership. It takes any change that it is asked for, so that only the planner protects the quorum.

use super::host::{Host, flag};
use super::world::{World, reply};
use crate::live::Member;
use serde_json::{Value, json};
use std::collections::BTreeSet;
use upshift_protocol::HttpReply;

impl World {
    fn member_on(&self, host: &Host) -> Option<&Member> {
        let running = !host.dead && host.processes.contains_key("etcd");
        self.members.iter().find(|member| running && host.etcd_data.as_ref() == Some(&member.id))
    }

    pub fn voters(&self) -> usize {
        self.members.iter().filter(|member| !member.learner).count()
    }

    pub fn has_quorum(&self) -> bool {
        let running = self.hosts.values().filter_map(|host| self.member_on(host));
        running.filter(|member| !member.learner).count() > self.voters() / 2
    }

    /// Whether the member at this client URL takes reads and writes.
    pub fn etcd_serves(&self, url: &str) -> bool {
        let host = self.hosts.values().find(|host| host.url(2379) == url);
        host.and_then(|host| self.member_on(host)).is_some_and(|member| !member.learner) && self.has_quorum()
    }

    fn add_member(&mut self, url: &str, learner: bool) {
        self.member_ids += 1;
        self.members.push(Member {
            id: self.member_ids.to_string(),
            peer_urls: vec![url.to_owned()],
            learner,
            ..Member::default()
        });
    }

    /// Whether etcd, started from this manifest or unit, stays up.
    pub fn start_etcd(&mut self, name: &str, text: &str) -> bool {
        if let Some(id) = &self.hosts[name].etcd_data {
            return self.members.iter().any(|member| member.id == *id);
        }
        let peers: BTreeSet<_> =
            flag(text, "initial-cluster").split(',').map(|peer| peer.split_once('=').unwrap().1).collect();
        let founds = flag(text, "initial-cluster-state") == "new";
        if founds && self.members.is_empty() {
            peers.iter().for_each(|url| self.add_member(url, false));
            self.founders = flag(text, "initial-cluster").to_owned();
        }
        if founds && self.founders != flag(text, "initial-cluster") {
            self.broken.push(format!("{name} founds a second etcd"));
        }
        let agrees =
            self.members.iter().map(|member| member.peer_urls[0].as_str()).collect::<BTreeSet<_>>() == peers;
        let welcome = founds || (agrees && self.has_quorum());
        let host = self.hosts.get_mut(name).unwrap();
        let unstarted =
            |member: &&mut Member| member.peer_urls[0] == host.url(2380) && member.client_urls.is_empty();
        let Some(member) = self.members.iter_mut().find(unstarted).filter(|_| welcome) else { return false };
        (member.name, member.client_urls) = (name.to_owned(), vec![host.url(2379)]);
        host.etcd_data = Some(member.id.clone());
        true
    }

    /// `None` if nothing listens.
    pub fn call_etcd(&mut self, name: &str, path: &str, body: &Value) -> Option<HttpReply> {
        let own = self.member_on(&self.hosts[name])?.clone();
        let named = self.members.iter().position(|member| member.id == body["ID"]);
        let refused = |why: &str| Some(reply(503, json!({"message": why})));
        match (path.trim_start_matches("/v3/cluster/member/"), named) {
            ("/v3/maintenance/status", _) => {}
            _ if !self.has_quorum() => return refused("no leader"),
            (upshift_protocol::etcd::HEALTH | "/v3/maintenance/alarm", _) => {}
            _ if own.learner => return refused("rpc not supported for learner"),
            ("list", _) => {
                let describe = |member: &Member| json!({"ID": member.id, "name": member.name, "peerURLs": member.peer_urls, "clientURLs": member.client_urls, "isLearner": member.learner});
                return Some(reply(
                    200,
                    json!({"members": Vec::from_iter(self.members.iter().map(describe))}),
                ));
            }
            ("add", _) if self.members.iter().any(|member| member.learner) => {
                return refused("too many learners");
            }
            ("add", _) => self.add_member(body["peerURLs"][0].as_str().unwrap(), body["isLearner"] == true),
            ("promote", Some(position)) => {
                if !self.hosts.values().any(|host| self.member_on(host) == Some(&self.members[position])) {
                    return refused("the learner is not in sync");
                }
                self.members[position].learner = false;
            }
            ("remove", Some(position)) => {
                let gone = self.members.remove(position);
                for (name, host) in
                    self.hosts.iter_mut().filter(|(_, host)| host.etcd_data.as_ref() == Some(&gone.id))
                {
                    host.processes.remove("etcd");
                    if !self.condemned.contains(name) {
                        self.broken.push(format!("{name} had its data, and was removed from etcd unasked"));
                    }
                }
            }
            _ => return refused("no such member"),
        }
        if path.starts_with("/v3/cluster/") && !self.has_quorum() {
            self.broken.push(format!("{path} took etcd's quorum away"));
        }
        Some(reply(200, json!({})))
    }
}
