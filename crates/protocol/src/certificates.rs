//! What a certificate is to say, and what hosts need in order to renew their own.

use crate::{Condition, Service};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

pub const UPKEEP_SETTINGS: &str = "/etc/upshift/upkeep.json";
/// The `signerName` of a host's request, which the approver on the masters answers.
pub const RENEWAL_SIGNER: &str = "upshift.internal/renewal";
/// The annotation that says which of the host's certificates a request is for.
pub const RENEWAL_OF: &str = "upshift/certificate";
/// With its name after it, the user that a host which is no node calls the API as.
pub const HOST_USER: &str = "upshift:host:";
pub const HOST_GROUP: &str = "upshift:hosts";

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Signer {
    Cluster,
    Etcd,
    FrontProxy,
}

impl Signer {
    pub const ALL: [Self; 3] = [Self::Cluster, Self::Etcd, Self::FrontProxy];
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Usage {
    Client,
    /// With the names and addresses that it answers to.
    Server(BTreeSet<String>),
    Both(BTreeSet<String>),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub common_name: String,
    /// To Kubernetes, the holder's group.
    pub organisation: Option<String>,
    pub usage: Usage,
}

impl Request {
    pub fn client(common_name: impl Into<String>, organisation: impl Into<Option<&'static str>>) -> Self {
        let organisation = organisation.into().map(str::to_owned);
        Self { common_name: common_name.into(), organisation, usage: Usage::Client }
    }

    pub fn names(&self) -> BTreeSet<String> {
        match &self.usage {
            Usage::Client => BTreeSet::new(),
            Usage::Server(names) | Usage::Both(names) => names.clone(),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub signer: Signer,
    pub request: Request,
}

/// The certificates that one host may have again. The cluster keeps a copy where the host cannot change it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Grants {
    pub version: u32,
    pub lifetime_seconds: i64,
    /// By their names under [`crate::paths::PKI`].
    pub certificates: BTreeMap<String, Grant>,
}

impl Grants {
    pub const KEY: &str = "certificates.json";

    /// The name of the ConfigMap that holds a host's, in [`crate::paths::NAMESPACE`].
    pub fn object_of(host: &str) -> String {
        format!("certificates.{host}")
    }
}

/// A program that reads its certificates as it starts.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Reader {
    /// By the name of its process.
    StaticPod(String),
    Unit(String),
}

/// For what a host does by itself between runs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct UpkeepSettings {
    pub version: u32,
    pub name: String,
    pub master: bool,
    pub etcd: bool,
    /// On a master: its own server, and then the others.
    pub api: Service,
    /// The ConfigMap through which it takes turns with the hosts that stand in for it.
    pub turn: Option<String>,
    pub grants: Grants,
    pub readers: BTreeSet<Reader>,
    /// What shows that those work again.
    pub healthy: Vec<Condition>,
}
