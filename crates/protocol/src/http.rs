//! Calls to the API and to etcd, which an agent makes with its host's credentials.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use upshift_findings::Secret;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Identity {
    /// Plain HTTP.
    Nobody,
    /// Trusts the cluster's CA, and shows no certificate.
    Anonymous,
    /// On masters.
    Administrator,
    /// On masters and etcd hosts.
    EtcdClient,
    /// On nodes.
    Kubelet,
    /// On etcd hosts and storage servers that are not nodes.
    Host,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Service {
    pub identity: Identity,
    /// Base URLs, tried in order until one answers.
    pub servers: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Method {
    Get,
    /// A POST that only reads, as etcd's are.
    Query,
    Post,
    /// Server-side apply.
    Apply,
    /// A JSON merge patch.
    Patch,
    Delete,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HttpCall {
    pub service: Service,
    pub method: Method,
    pub path: String,
    pub body: Option<Secret>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct HttpReply {
    /// 0 when no server answered, and `body` then says why.
    pub status: u16,
    pub body: String,
}

/// Something that a step waits for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Condition {
    /// The call succeeds and, where `expected` is given, its JSON [`contains`] that.
    Answers { call: HttpCall, expected: Option<Value> },
    /// The call finds nothing.
    Gone(HttpCall),
    /// At least `needed` of the calls succeed.
    Quorum { calls: Vec<HttpCall>, needed: usize },
    /// A process runs with this value of [`crate::paths::REVISION_VARIABLE`].
    Revision { program: String, revision: String },
    /// This TCP port of the host's loopback takes a connection.
    Listens(u16),
    /// There is a file at this path.
    Exists(String),
    /// A program exits with 0.
    Succeeds(Vec<String>),
}

impl Condition {
    pub fn succeeds<'a>(words: impl IntoIterator<Item = &'a str>) -> Self {
        Self::Succeeds(words.into_iter().map(str::to_owned).collect())
    }
}

impl Service {
    pub fn get(&self, path: impl Into<String>) -> HttpCall {
        HttpCall { service: self.clone(), method: Method::Get, path: path.into(), body: None }
    }

    pub fn delete(&self, path: impl Into<String>) -> HttpCall {
        HttpCall { method: Method::Delete, ..self.get(path) }
    }

    pub fn send(&self, method: Method, path: impl Into<String>, body: &Value) -> HttpCall {
        HttpCall { method, body: Some(Secret::new(body.to_string())), ..self.get(path) }
    }
}

impl HttpCall {
    pub fn only_reads(&self) -> bool {
        matches!(self.method, Method::Get | Method::Query)
    }

    pub fn succeeds(self) -> Condition {
        Condition::Answers { call: self, expected: None }
    }

    pub fn shows(self, expected: Value) -> Condition {
        Condition::Answers { call: self, expected: Some(expected) }
    }
}

impl HttpReply {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// The body of a successful reply, or null.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).ok().filter(|_| self.is_success()).unwrap_or_default()
    }

    /// A failed call in one line. Of a health page it keeps the failing checks.
    pub fn complaint(&self) -> String {
        let json: Value = serde_json::from_str(&self.body).unwrap_or_default();
        let text = json["message"].as_str().unwrap_or(&self.body);
        let failing: Vec<_> = text.lines().filter(|line| !line.starts_with("[+]")).take(3).collect();
        let text: String = failing.join("; ").chars().take(600).collect();
        if self.status == 0 { text } else { format!("HTTP {}: {text}", self.status) }
    }
}

/// Whether `live` has all that `expected` has. Servers add defaults to what they are given, so
/// further fields and list items are allowed.
pub fn contains(live: &Value, expected: &Value) -> bool {
    match (live, expected) {
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().all(|(name, field)| contains(&live[name], field))
        }
        (Value::Array(items), Value::Array(wanted)) => {
            wanted.iter().all(|want| items.iter().any(|item| contains(item, want)))
        }
        _ => live == expected,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_list_item_must_match_as_a_whole() {
        let node =
            json!({"conditions": [{"type": "Ready", "status": "False"}, {"type": "Full", "status": "True"}]});
        assert!(contains(&node, &json!({"conditions": [{"type": "Ready"}]})));
        assert!(!contains(&node, &json!({"conditions": [{"type": "Ready", "status": "True"}]})));
        assert!(!contains(&node, &json!({"spec": {"podCIDR": "10.128.0.0/23"}})));
    }
}
