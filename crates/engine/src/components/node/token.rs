//! A bootstrap token that is good for one node, for a few minutes.

use crate::plan::Next;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use time::format_description::well_known::Rfc3339;
use time::{Duration, OffsetDateTime};
use upshift_findings::Secret;
use upshift_protocol::services::bootstrap_group;
use upshift_protocol::{HttpCall, HttpReply, Service};

const LIFETIME: Duration = Duration::minutes(15);

#[derive(Debug, Clone)]
pub struct Token {
    api: Service,
    node: String,
    id: String,
    secret: Secret,
}

fn letters(bytes: &[u8]) -> String {
    bytes.iter().filter_map(|byte| char::from_digit(u32::from(byte % 36), 36)).collect()
}

impl Token {
    /// The id follows from the name, so a later run replaces what an interrupted one left.
    pub fn new(api: Service, node: &str) -> Self {
        let id = letters(&<sha2::Sha256 as sha2::Digest>::digest(node)[..6]);
        Self { api, node: node.to_owned(), id, secret: Secret::new(letters(&crate::random::<16>())) }
    }

    pub fn bearer(&self) -> String {
        format!("{}.{}", self.id, self.secret.expose())
    }

    pub fn read(&self) -> HttpCall {
        self.api.get(format!("/api/v1/namespaces/kube-system/secrets/bootstrap-token-{}", self.id))
    }

    pub fn delete(&self) -> HttpCall {
        self.api.delete(self.read().path)
    }

    pub fn next(&self, read: &HttpReply, now: OffsetDateTime) -> Next {
        if read.json()["data"]["token-secret"] == BASE64_STANDARD.encode(self.secret.expose()) {
            return Next::Done;
        }
        let secret = json!({
            "apiVersion": "v1", "kind": "Secret", "type": "bootstrap.kubernetes.io/token",
            "metadata": {"name": format!("bootstrap-token-{}", self.id)},
            "stringData": {
                "token-id": self.id, "token-secret": self.secret,
                "expiration": (now + LIFETIME).format(&Rfc3339).unwrap_or_default(),
                "usage-bootstrap-authentication": "true",
                "auth-extra-groups": bootstrap_group(&self.node),
            },
        });
        Next::Send(crate::components::addons::apply(&self.api, &self.read().path, &secret))
    }
}
