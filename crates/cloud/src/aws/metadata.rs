//! EC2's instance metadata service, version 2.

use super::signature::Keys;
use crate::http::{Request, Transport, encode};
use upshift_findings::{Finding, id};

pub struct Metadata<'a> {
    url: &'a str,
    send: Transport<'a>,
    token: String,
}

fn refusal(url: &str, what: &str, status: u16) -> Finding {
    Finding::error(id::CLOUD_REFUSED, format!("{url} answered HTTP {status} when asked for {what}"))
}

impl<'a> Metadata<'a> {
    pub fn open(url: &'a str, send: Transport<'a>) -> Result<Self, Finding> {
        let headers = vec![("x-aws-ec2-metadata-token-ttl-seconds", "300".to_owned())];
        let reply = send(&Request { headers, ..Request::new("PUT", format!("{url}/latest/api/token")) })?;
        match reply.is_success() {
            true => Ok(Self { url, send, token: reply.body.trim().to_owned() }),
            false => Err(refusal(url, "a token", reply.status)),
        }
    }

    /// `None` where the instance has no such thing.
    pub fn get(&self, path: &str) -> Result<Option<String>, Finding> {
        let headers = vec![("x-aws-ec2-metadata-token", self.token.clone())];
        let reply =
            (self.send)(&Request { headers, ..Request::new("GET", format!("{}/latest/{path}", self.url)) })?;
        match reply.status {
            200 => Ok(Some(reply.body.trim().to_owned()).filter(|text| !text.is_empty())),
            404 => Ok(None),
            status => Err(refusal(self.url, path, status)),
        }
    }

    /// The credentials of the instance's role.
    pub fn role(&self) -> Result<Option<Keys>, Finding> {
        const ROLES: &str = "meta-data/iam/security-credentials/";
        let Some(role) = self.get(ROLES)? else { return Ok(None) };
        let keys = self.get(&format!("{ROLES}{}", encode(role.lines().next().unwrap_or_default())))?;
        Ok(keys.and_then(|text| Keys::from_json(&text)))
    }
}
