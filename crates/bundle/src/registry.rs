//! Requests to an image registry, with its basic or bearer login.

use crate::http::{Fault, Network, pause_in};
use crate::oci::read_document;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use std::collections::HashMap;
use std::fs::File;
use std::path::Path;
use upshift_findings::Secret;
use ureq::http::{Method, Request, Response, StatusCode};
use ureq::{Agent, Body};

#[derive(Debug, Clone)]
pub struct Login {
    pub user: String,
    pub password: Secret,
}

impl Login {
    /// As an `Authorization` header has it.
    pub(crate) fn basic(&self) -> Secret {
        let pair = format!("{}:{}", self.user, self.password.expose());
        Secret::new(format!("Basic {}", BASE64_STANDARD.encode(pair)))
    }
}

pub struct Registry {
    agent: Agent,
    /// Scheme, host and port.
    origin: String,
    basic: Option<Secret>,
    /// What answered the last challenge.
    authorization: Option<Secret>,
}

impl Registry {
    pub fn new(network: &Network, origin: &str, login: Option<&Login>) -> Self {
        let basic = login.map(Login::basic);
        Self { agent: network.agent(origin), origin: origin.to_owned(), basic, authorization: None }
    }

    /// `target` is a path or a whole URL. Logs in when challenged, which also renews a lapsed token.
    pub fn call(
        &mut self,
        method: Method,
        target: &str,
        headers: &[(&str, &str)],
        body: Option<&Path>,
    ) -> Result<Response<Body>, Fault> {
        let url =
            if target.starts_with('/') { format!("{}{target}", self.origin) } else { target.to_owned() };
        // An upload may be sent on to a storage service, which must not see the login.
        let own = self.is_own(&url);
        let send = |registry: &Self| -> Result<_, Fault> {
            let mut request = Request::builder().method(&method).uri(&url);
            let login = registry.authorization.as_ref().filter(|_| own);
            for (name, value) in headers.iter().copied().chain(login.map(|l| ("authorization", l.expose()))) {
                request = request.header(name, value);
            }
            let malformed = |error: ureq::http::Error| Fault::Lasting(error.to_string());
            Ok(match body {
                Some(path) => registry.agent.run(request.body(File::open(path)?).map_err(malformed)?),
                None if method == Method::POST => registry.agent.run(request.body("").map_err(malformed)?),
                None => registry.agent.run(request.body(()).map_err(malformed)?),
            }?)
        };
        let response = send(self)?;
        if response.status() != StatusCode::UNAUTHORIZED || !own {
            return Ok(response);
        }
        self.authorization = Some(self.answer(header(&response, "www-authenticate").unwrap_or_default())?);
        send(self)
    }

    fn is_own(&self, url: &str) -> bool {
        fn place(url: &str) -> Option<(bool, String, u16)> {
            let uri: ureq::http::Uri = url.parse().ok()?;
            let secure = uri.scheme_str()? == "https";
            Some((
                secure,
                uri.host()?.to_lowercase(),
                uri.port_u16().unwrap_or(if secure { 443 } else { 80 }),
            ))
        }
        place(url) == place(&self.origin)
    }

    fn answer(&self, challenge: &str) -> Result<Secret, Fault> {
        let (scheme, parameters) = parse_challenge(challenge);
        let Some(realm) = parameters.get("realm").filter(|_| scheme == "bearer") else {
            return self.basic.clone().ok_or_else(|| Fault::Denied("the registry asks for a login".into()));
        };
        let mut request = self.agent.get(*realm);
        if let Some(service) = parameters.get("service") {
            request = request.query("service", service);
        }
        for scope in parameters.get("scope").into_iter().flat_map(|scopes| scopes.split_whitespace()) {
            request = request.query("scope", scope);
        }
        if let Some(basic) = &self.basic {
            request = request.header("authorization", basic.expose());
        }
        let grant = json_of(successful(request.call()?)?);
        let token =
            ["token", "access_token"].iter().find_map(|name| grant[name].as_str().filter(|t| !t.is_empty()));
        let token =
            token.ok_or_else(|| Fault::Denied("the registry's token service gave no token".into()))?;
        Ok(Secret::new(format!("Bearer {token}")))
    }
}

pub fn header<'a>(response: &'a Response<Body>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// Turns any other answer into a fault, with the registry's own words.
pub fn successful(response: Response<Body>) -> Result<Response<Body>, Fault> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let retry_after = header(&response, "retry-after").and_then(pause_in);
    let body = json_of(response);
    let said = body["errors"][0]["message"].as_str();
    Err(Fault::of_status(
        status,
        retry_after,
        &said.map(|said| format!(": {:.200}", format!("{said:?}"))).unwrap_or_default(),
    ))
}

fn json_of(response: Response<Body>) -> Value {
    let bytes = read_document(response.into_body().into_reader()).unwrap_or_default();
    serde_json::from_slice(&bytes).unwrap_or_default()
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
}
