//! Requests to an image registry, with its basic or bearer login.
//!
//! Bundles are pulled and pushed with this, and a host's check looks images up with it. Each brings its own
//! [`Transport`], since the check must take the way that containerd will.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use std::collections::HashMap;
use std::path::Path;
use upshift_findings::Secret;
use ureq::Body;
use ureq::http::{Method, Request, Response, StatusCode, Uri};

/// What an `Accept` header must list to get any image's manifest or index.
pub const MANIFESTS: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json";
const LARGEST_DOCUMENT: u64 = 4 << 20;

#[derive(Debug, Clone)]
pub struct Login {
    pub user: String,
    pub password: Secret,
}

impl Login {
    /// As an `Authorization` header has it.
    pub fn basic(&self) -> Secret {
        let pair = format!("{}:{}", self.user, self.password.expose());
        Secret::new(format!("Basic {}", BASE64_STANDARD.encode(pair)))
    }
}

/// Why a challenge could not be answered.
pub enum Refusal {
    NoLogin,
    /// The token service's reply, which holds no token.
    NoToken(Box<Response<Body>>),
    /// A URL or a header that the registry named is none.
    Malformed(ureq::http::Error),
}

pub trait Transport {
    type Error: From<Refusal> + From<ureq::Error>;

    /// Any status is a reply. The body is the file to upload, if there is one.
    fn send(&self, request: Request<Option<&Path>>) -> Result<Response<Body>, Self::Error>;
}

pub struct Registry<T> {
    pub transport: T,
    /// Scheme, host and port.
    origin: String,
    basic: Option<Secret>,
    /// What answered the last challenge.
    authorization: Option<Secret>,
}

impl<T: Transport> Registry<T> {
    pub fn new(transport: T, origin: &str, login: Option<&Login>) -> Self {
        Self { transport, origin: origin.to_owned(), basic: login.map(Login::basic), authorization: None }
    }

    /// `target` is a path or a whole URL. Logs in when challenged, which also renews a lapsed token.
    pub fn call(
        &mut self,
        method: Method,
        target: &str,
        headers: &[(&str, &str)],
        body: Option<&Path>,
    ) -> Result<Response<Body>, T::Error> {
        let url =
            if target.starts_with('/') { format!("{}{target}", self.origin) } else { target.to_owned() };
        // An upload may be sent on to a storage service, which must not see the login.
        let is_own = place(&url) == place(&self.origin);
        let send = |registry: &Self| {
            registry.send(&method, &url, headers, registry.authorization.as_ref().filter(|_| is_own), body)
        };
        let response = send(self)?;
        if response.status() != StatusCode::UNAUTHORIZED || !is_own {
            return Ok(response);
        }
        let challenge = header(&response, "www-authenticate").unwrap_or_default();
        self.authorization = Some(self.answer(challenge, &url)?);
        send(self)
    }

    fn send(
        &self,
        method: &Method,
        url: &str,
        headers: &[(&str, &str)],
        authorization: Option<&Secret>,
        body: Option<&Path>,
    ) -> Result<Response<Body>, T::Error> {
        let all =
            headers.iter().copied().chain(authorization.map(|secret| ("authorization", secret.expose())));
        let request = all.fold(Request::builder().method(method).uri(url), |request, (name, value)| {
            request.header(name, value)
        });
        self.transport.send(request.body(body).map_err(Refusal::Malformed)?)
    }

    fn answer(&self, challenge: &str, url: &str) -> Result<Secret, T::Error> {
        let (scheme, parameters) = parse_challenge(challenge);
        let Some(realm) = parameters.get("realm").filter(|_| scheme == "bearer") else {
            return Ok(self.basic.clone().ok_or(Refusal::NoLogin)?);
        };
        let scopes = parameters.get("scope").map_or_else(|| pull_scope(url), |scopes| (*scopes).to_owned());
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(parameters.get("service").map(|service| ("service", service)))
            .extend_pairs(scopes.split_whitespace().map(|scope| ("scope", scope)))
            .finish();
        let joint = if realm.contains('?') { '&' } else { '?' };
        let mut reply =
            self.send(&Method::GET, &format!("{realm}{joint}{query}"), &[], self.basic.as_ref(), None)?;
        let grant = if reply.status().is_success() { json_of(&mut reply)? } else { Value::Null };
        let token = ["token", "access_token"]
            .iter()
            .find_map(|name| grant[name].as_str().filter(|text| !text.is_empty()));
        Ok(Secret::new(format!("Bearer {}", token.ok_or(Refusal::NoToken(reply.into()))?)))
    }
}

/// For a registry whose challenge names no scope.
fn pull_scope(url: &str) -> String {
    let path = url.split_once("/v2/").map_or("", |(_, path)| path);
    let repository = ["/manifests/", "/blobs/"].into_iter().find_map(|kind| path.rsplit_once(kind));
    repository.map(|(name, _)| format!("repository:{name}:pull")).unwrap_or_default()
}

fn place(url: &str) -> Option<(bool, String, u16)> {
    let uri: Uri = url.parse().ok()?;
    let secure = uri.scheme_str()? == "https";
    Some((secure, uri.host()?.to_lowercase(), uri.port_u16().unwrap_or(if secure { 443 } else { 80 })))
}

pub fn header<'a>(response: &'a Response<Body>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// Null if the body is anything else.
pub fn json_of(response: &mut Response<Body>) -> Result<Value, ureq::Error> {
    let bytes = response.body_mut().with_config().limit(LARGEST_DOCUMENT).read_to_vec()?;
    Ok(serde_json::from_slice(&bytes).unwrap_or_default())
}

/// `Bearer realm="…",scope="a:b:pull,push"` as a lower-case scheme and its parameters.
fn parse_challenge(challenge: &str) -> (String, HashMap<String, &str>) {
    let (scheme, mut rest) = challenge.split_once(' ').unwrap_or((challenge, ""));
    let mut parameters = HashMap::new();
    while let Some((name, tail)) = rest.split_once('=') {
        let (tail, end) = tail.strip_prefix('"').map_or((tail, ','), |quoted| (quoted, '"'));
        let (value, tail) = tail.split_once(end).unwrap_or((tail, ""));
        parameters.insert(name.trim_matches([',', ' ']).to_lowercase(), value);
        rest = tail;
    }
    (scheme.to_lowercase(), parameters)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_comma_inside_quotes_does_not_end_a_parameter() {
        let (scheme, found) =
            super::parse_challenge(r#"BEARER Realm="/t?a=b", service=x,scope="r:a:pull,push""#);
        assert_eq!(scheme, "bearer");
        assert_eq!([found["realm"], found["service"], found["scope"]], ["/t?a=b", "x", "r:a:pull,push"]);
    }

    #[test]
    fn a_challenge_with_no_scope_is_answered_for_the_repository_asked_of() {
        assert_eq!(super::pull_scope("https://r.test/v2/a/b/manifests/1"), "repository:a/b:pull");
        assert_eq!(super::pull_scope("https://r.test/v2/"), "");
    }
}
