//! What etcd's JSON gateway says of its members, their databases and its alarms.

use crate::{HttpCall, HttpReply, Identity, Method, Service};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub const CLIENT_PORT: u16 = 2379;
pub const PEER_PORT: u16 = 2380;
/// Succeeds only through a quorum. A full etcd has one: it serves reads and snapshots, and can be mended.
pub const HEALTH: &str = "/health?exclude=NOSPACE";

pub fn member_at(client_url: impl Into<String>) -> Service {
    Service { identity: Identity::EtcdClient, servers: vec![client_url.into()] }
}

/// The member on the host that makes the call.
pub fn own_member() -> Service {
    member_at(format!("https://127.0.0.1:{CLIENT_PORT}"))
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Member {
    #[serde(rename = "ID")]
    pub id: String,
    pub name: String,
    #[serde(rename = "peerURLs")]
    pub peer_urls: Vec<String>,
    /// Empty until the member has first started.
    #[serde(rename = "clientURLs")]
    pub client_urls: Vec<String>,
    #[serde(rename = "isLearner")]
    pub learner: bool,
}

impl Member {
    /// Only a voter with a quorum behind it answers.
    pub fn ask(etcd: &Service) -> HttpCall {
        etcd.send(Method::Query, "/v3/cluster/member/list", &json!({"linearizable": true}))
    }

    pub fn list(reply: &HttpReply) -> Option<Vec<Self>> {
        serde_json::from_value(reply.json()["members"].take()).ok()
    }

    /// From its peer address, which it has even before it first starts.
    pub fn client_url(&self) -> String {
        self.peer_urls.concat().replace(&format!(":{PEER_PORT}"), &format!(":{CLIENT_PORT}"))
    }
}

/// What one member says of itself, with or without a quorum.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Status {
    pub leads: bool,
    pub learner: bool,
    pub revision: u64,
    pub applied: u64,
    /// The size of its file, which is what the quota bounds.
    pub bytes: u64,
    pub bytes_in_use: u64,
}

impl Status {
    pub fn ask(member: &Service) -> HttpCall {
        member.send(Method::Query, "/v3/maintenance/status", &json!({}))
    }

    pub fn read(reply: &HttpReply) -> Option<Self> {
        let status = reply.is_success().then(|| reply.json())?;
        let number = |value: &Value| value.as_str().and_then(|text| text.parse().ok()).unwrap_or_default();
        Some(Self {
            leads: !status["leader"].is_null() && status["leader"] == status["header"]["member_id"],
            learner: status["isLearner"] == true,
            revision: number(&status["header"]["revision"]),
            applied: number(&status["raftAppliedIndex"]),
            bytes: number(&status["dbSize"]),
            bytes_in_use: number(&status["dbSizeInUse"]),
        })
    }
}

pub fn hand_over(leader: &Service, heir: &str) -> HttpCall {
    leader.send(Method::Post, "/v3/maintenance/transfer-leadership", &json!({"targetID": heir}))
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Alarm {
    /// The member that raised it, which may be gone.
    #[serde(rename = "memberID", skip_serializing_if = "String::is_empty")]
    pub member: String,
    #[serde(rename = "alarm")]
    pub kind: String,
}

impl Alarm {
    const PATH: &str = "/v3/maintenance/alarm";

    pub fn ask(etcd: &Service) -> HttpCall {
        etcd.send(Method::Query, Self::PATH, &json!({"action": "GET"}))
    }

    pub fn list(reply: &HttpReply) -> Option<Vec<Self>> {
        reply.is_success().then(|| serde_json::from_value(reply.json()["alarms"].take()).unwrap_or_default())
    }

    pub fn disarm(&self, etcd: &Service) -> HttpCall {
        let mut body = json!(self);
        body["action"] = json!("DEACTIVATE");
        etcd.send(Method::Post, Self::PATH, &body)
    }
}
