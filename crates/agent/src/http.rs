//! Calls the API and etcd with this host's credentials, never through a proxy.

use anyhow::{Context, Result};
use std::collections::hash_map::{Entry, HashMap};
use std::fs;
use std::sync::{LazyLock, Mutex, RwLock};
use std::time::Duration;
use upshift_protocol::{HttpCall, HttpReply, Identity, Method, paths};
use ureq::tls::{Certificate, ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const CALL_TIMEOUT: Duration = Duration::from_secs(15);
const BODY_LIMIT: u64 = 8 << 20;

/// PEM texts; empty where there is none.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Credentials {
    ca: Vec<u8>,
    certificate: Vec<u8>,
    key: Vec<u8>,
}

impl Credentials {
    pub fn read(ca: &str, client: Option<(&str, &str)>) -> Result<Self> {
        let read = |path: &str| fs::read(path).with_context(|| format!("cannot read {path}"));
        let (certificate, key) = match client {
            Some((certificate, key)) => (read(certificate)?, read(key)?),
            None => Default::default(),
        };
        Ok(Self { ca: read(ca)?, certificate, key })
    }

    fn of(identity: Identity) -> Result<Self> {
        let with = |ca, name| {
            Self::read(&paths::certificate(ca), Some((&paths::certificate(name), &paths::key(name))))
        };
        match identity {
            Identity::Nobody => Ok(Self::default()),
            Identity::Anonymous => Self::read(&paths::certificate(paths::CLUSTER_CA), None),
            Identity::Administrator => with(paths::CLUSTER_CA, paths::ADMINISTRATOR),
            Identity::EtcdClient => with(paths::ETCD_CA, paths::ETCD_CLIENT),
            Identity::Host => with(paths::CLUSTER_CA, paths::HOST),
            Identity::Kubelet => Self::read(
                &paths::certificate(paths::CLUSTER_CA),
                Some((paths::KUBELET_CLIENT, paths::KUBELET_CLIENT)),
            ),
        }
    }

    pub fn client(&self) -> Result<ureq::Agent> {
        let client = match self.key.as_slice() {
            [] => None,
            key => {
                Some(ClientCert::new_with_certs(&certificates(&self.certificate), PrivateKey::from_pem(key)?))
            }
        };
        let roots = RootCerts::new_with_certs(&certificates(&self.ca));
        let tls = TlsConfig::builder().root_certs(roots).client_cert(client).build();
        Ok(new_client(tls, CONNECT_TIMEOUT, CALL_TIMEOUT))
    }
}

/// It takes no proxy from the environment, follows no redirect, and returns any status as a reply.
pub fn new_client(tls: TlsConfig, connect_timeout: Duration, call_timeout: Duration) -> ureq::Agent {
    let config = ureq::Agent::config_builder()
        .tls_config(tls)
        .proxy(None)
        .max_redirects(0)
        .http_status_as_error(false)
        .user_agent("upshift")
        .timeout_connect(Some(connect_timeout))
        .timeout_global(Some(call_timeout));
    config.build().into()
}

pub fn certificates(pem: &[u8]) -> Vec<Certificate<'static>> {
    let certificate =
        |item| if let PemItem::Certificate(certificate) = item { Some(certificate) } else { None };
    ureq::tls::parse_pem(pem).flatten().filter_map(certificate).collect()
}

/// Connections are kept, by the credentials' content: a run may replace the files.
pub fn client(identity: Identity) -> Result<ureq::Agent> {
    static CLIENTS: LazyLock<Mutex<HashMap<Credentials, ureq::Agent>>> = LazyLock::new(Mutex::default);
    let credentials = Credentials::of(identity)?;
    Ok(match crate::guard(&CLIENTS).entry(credentials) {
        Entry::Occupied(known) => known.get().clone(),
        Entry::Vacant(place) => {
            let fresh = place.key().client()?;
            place.insert(fresh).clone()
        }
    })
}

pub fn call(call: &HttpCall) -> HttpReply {
    call_within(call, CALL_TIMEOUT)
}

/// A service that gives no answer is not asked again: its time-outs would add up until the host seemed lost.
pub fn call_each(calls: &[HttpCall]) -> Vec<HttpReply> {
    let mut replies: Vec<HttpReply> = Vec::new();
    for next in calls {
        let silence = calls
            .iter()
            .zip(&replies)
            .find(|(made, reply)| reply.status == 0 && made.service == next.service);
        replies.push(silence.map_or_else(|| call(next), |(_, reply)| reply.clone()));
    }
    replies
}

/// Held for reading by each call that changes something.
static WRITES: RwLock<()> = RwLock::new(());

/// Waits for the writes in progress, and holds back any other. An API server whose caller vanishes can leave
/// half of a write behind, such as a Service's address without the Service.
pub fn let_writes_finish() -> impl Sized {
    WRITES.write()
}

pub fn call_within(call: &HttpCall, limit: Duration) -> HttpReply {
    let _in_progress = (!call.only_reads()).then(|| WRITES.read());
    let mut first_failure = None;
    for server in &call.service.servers {
        let (url, body) =
            (format!("{server}{}", call.path), call.body.as_ref().map_or("", |body| body.expose()));
        match client(call.service.identity).and_then(|client| send(&client, call.method, &url, body, limit)) {
            Ok(reply) => return reply,
            Err(error) => first_failure = first_failure.or(Some(format!("{server}: {error:#}"))),
        }
    }
    HttpReply { status: 0, body: first_failure.unwrap_or_default() }
}

pub fn send(
    client: &ureq::Agent,
    method: Method,
    url: &str,
    body: &str,
    limit: Duration,
) -> Result<HttpReply> {
    let (verb, content_type) = match method {
        Method::Get => ("GET", "application/json"),
        Method::Query | Method::Post => ("POST", "application/json"),
        Method::Apply => ("PATCH", "application/apply-patch+yaml"),
        Method::Patch => ("PATCH", "application/merge-patch+json"),
        Method::Delete => ("DELETE", "application/json"),
    };
    let request = ureq::http::Request::builder().method(verb).uri(url).header("Content-Type", content_type);
    let response =
        client.run(client.configure_request(request.body(body)?).timeout_global(Some(limit)).build())?;
    Ok(read_reply(response)?)
}

pub fn read_reply(mut response: ureq::http::Response<ureq::Body>) -> Result<HttpReply, ureq::Error> {
    let body = response.body_mut().with_config().limit(BODY_LIMIT).lossy_utf8(true).read_to_string()?;
    Ok(HttpReply { status: response.status().as_u16(), body })
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::net::TcpListener;
    use upshift_protocol::Service;

    #[test]
    fn a_write_in_progress_is_answered_before_the_agent_may_end() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let servers = vec![format!("http://{}", listener.local_addr().unwrap())];
        let write = Service { identity: Identity::Nobody, servers }.delete("/a");
        std::thread::scope(|scope| {
            scope.spawn(|| call(&write));
            let caller = listener.accept().unwrap();
            assert!(WRITES.try_write().is_err());
            drop(caller);
        });
        assert!(WRITES.try_write().is_ok());
    }

    #[test]
    fn a_service_that_gives_no_answer_is_asked_once() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let servers = vec![format!("http://{}", listener.local_addr().unwrap())];
        let service = Service { identity: Identity::Nobody, servers };
        let replies = std::thread::scope(|scope| {
            scope.spawn(|| drop(listener.accept()));
            call_each(&["/a", "/b", "/c"].map(|path| service.get(path)))
        });
        assert_eq!(Vec::from_iter(replies.iter().map(|reply| reply.status)), [0, 0, 0]);
        listener.set_nonblocking(true).unwrap();
        assert!(listener.accept().is_err());
    }
}
