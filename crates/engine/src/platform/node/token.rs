//! A bootstrap token that is good for one node, for a few minutes.

use crate::kube::Object;
use crate::kube::build::{SYSTEM, text};
use crate::plan::Goal;
use crate::plan::Next;
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1;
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

    pub fn delete(&self) -> HttpCall {
        self.api.delete(self.read().path)
    }
}

impl Goal for Token {
    fn read(&self) -> HttpCall {
        self.api.get(format!("/api/v1/namespaces/kube-system/secrets/bootstrap-token-{}", self.id))
    }

    fn next(&self, read: &HttpReply) -> Next {
        if read.json()["data"]["token-secret"] == BASE64_STANDARD.encode(self.secret.expose()) {
            return Next::Done;
        }
        let expiration = (OffsetDateTime::now_utc() + LIFETIME).format(&Rfc3339).unwrap_or_default();
        let data = [
            ("token-id", self.id.clone()),
            ("token-secret", self.secret.expose().to_owned()),
            ("expiration", expiration),
            ("usage-bootstrap-authentication", "true".to_owned()),
            ("auth-extra-groups", bootstrap_group(&self.node)),
        ];
        let secret = v1::Secret {
            type_: text("bootstrap.kubernetes.io/token"),
            string_data: Some(data.map(|(key, value)| (key.to_owned(), value)).into()),
            ..v1::Secret::default()
        };
        Next::Send(Object::within(SYSTEM, &format!("bootstrap-token-{}", self.id), secret).apply(&self.api))
    }
}
