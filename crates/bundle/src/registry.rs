//! How bundles reach a registry, and what its refusals mean for them.

use crate::http::{Fault, Network, pause_in};
use std::fs::File;
use std::path::Path;
pub use upshift_registry::{Login, header};
use upshift_registry::{Refusal, Transport, json_of};
use ureq::http::{Method, Request, Response};
use ureq::{Agent, Body};

pub type Registry = upshift_registry::Registry<Client>;

pub struct Client(Agent);

pub fn connect(network: &Network, origin: &str, login: Option<&Login>) -> Registry {
    Registry::new(Client(network.agent(origin)), origin, login)
}

impl Transport for Client {
    type Error = Fault;

    fn send(&self, request: Request<Option<&Path>>) -> Result<Response<Body>, Fault> {
        Ok(match *request.body() {
            Some(path) => {
                let file = File::open(path)?;
                self.0.run(request.map(|_| file))
            }
            None if request.method() == Method::POST => self.0.run(request.map(|_| "")),
            None => self.0.run(request.map(drop)),
        }?)
    }
}

impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::NoLogin => Self::Denied("the registry asks for a login".into()),
            Refusal::NoToken(reply) => successful(*reply)
                .err()
                .unwrap_or_else(|| Self::Denied("the registry's token service gave no token".into())),
            Refusal::Malformed(error) => Self::Lasting(error.to_string()),
        }
    }
}

/// Turns any other answer into a fault, with the registry's own words.
pub fn successful(mut response: Response<Body>) -> Result<Response<Body>, Fault> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let retry_after = header(&response, "retry-after").and_then(pause_in);
    let body = json_of(&mut response).unwrap_or_default();
    let said = body["errors"][0]["message"].as_str().map(|said| format!(": {:.200}", format!("{said:?}")));
    Err(Fault::of_status(status, retry_after, &said.unwrap_or_default()))
}
