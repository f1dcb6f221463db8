//! The way to a registry, with the trust and proxy that containerd will have.

use super::{proxy, tls};
use crate::files::{names_in, text};
use crate::http::{certificates, new_client};
use rustls::CertificateError;
use std::io::{Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::path::Path;
use std::time::Duration;
use upshift_findings::Secret;
use upshift_host::TRUST_STORES;
use upshift_protocol::probe::PullFaultKind::{Denied, PlainHttp, Unreachable, Untrusted, Unverified};
use upshift_protocol::probe::{Pull, PullFault, PullFaultKind};
use upshift_registry::{Login, Refusal, Registry, Transport};
use ureq::http::{Request, Response, Uri};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Body, Proxy, ProxyProtocol};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const BODY_LIMIT: u64 = 4 << 20;

#[derive(Debug, Clone)]
pub struct Fault {
    pub found: PullFault,
    /// The server's certificate is a CA's, which Go accepts and rustls does not.
    is_ca: bool,
}

pub fn fault(kind: PullFaultKind, detail: impl Into<String>) -> Fault {
    Fault { found: PullFault { kind, detail: detail.into(), proxied: false }, is_ca: false }
}

impl Fault {
    pub fn through(mut self, proxy: Option<&Proxy>) -> Self {
        self.found
            .detail
            .extend(proxy.map(|proxy| format!(", through the proxy {}:{}", proxy.host(), proxy.port())));
        self.found.proxied = proxy.is_some();
        self
    }
}

impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::NoLogin => fault(Denied, "it asks for a login, and the inventory has none"),
            Refusal::NoToken(reply) => {
                let kind = if reply.status().is_server_error() { Unreachable } else { Denied };
                fault(kind, format!("its token service answered HTTP {}", reply.status().as_u16()))
            }
            Refusal::Malformed(_) => fault(Unreachable, "it named a URL that is none"),
        }
    }
}

impl From<ureq::Error> for Fault {
    fn from(error: ureq::Error) -> Self {
        let tls = match &error {
            ureq::Error::Timeout(_) => return fault(Unreachable, "no answer"),
            ureq::Error::Rustls(tls) => Some(tls),
            ureq::Error::Io(io) => io.get_ref().and_then(|inner| inner.downcast_ref()),
            _ => None,
        };
        let (kind, is_ca) = match tls {
            Some(rustls::Error::InvalidCertificate(CertificateError::Other(other))) => {
                (Untrusted, other.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity))
            }
            Some(rustls::Error::InvalidCertificate(_)) => (Untrusted, false),
            Some(rustls::Error::InvalidMessage(_)) => (PlainHttp, false),
            _ => (Unreachable, false),
        };
        Self { is_ca, ..fault(kind, error.to_string().trim_start_matches("io: ")) }
    }
}

pub struct Route<'a> {
    pull: &'a Pull,
    client: ureq::Agent,
    /// False where the server could not be authenticated, though containerd will manage to.
    may_log_in: bool,
}

/// Finds the scheme that the registry answers to.
pub fn open(pull: &Pull) -> Result<Registry<Route<'_>>, Fault> {
    let authority = if pull.registry == "docker.io" { "registry-1.docker.io" } else { &pull.registry };
    let (host, port) = authority.split_once(':').unwrap_or((authority, "443"));
    let login = pull.login.clone().map(|(user, password)| Login { user, password });
    let attempt = |scheme: &str, roots: Option<&[Certificate<'static>]>, may_log_in: bool| {
        let (origin, route) =
            (format!("{scheme}://{authority}"), Route { pull, client: client(roots), may_log_in });
        route.send(Request::get(format!("{origin}/v2/")).body(None).map_err(Refusal::Malformed)?)?;
        Ok::<_, Fault>(Registry::new(route, &origin, login.as_ref()))
    };
    if pull.insecure || proxy::is_local(host) {
        return attempt("https", None, true).or_else(|_| attempt("http", None, true));
    }
    let roots = roots(pull);
    let refusal = match attempt("https", Some(&roots), true) {
        Err(refusal) if refusal.found.kind == Untrusted => refusal,
        other => return other,
    };
    match tls::presented(host, port.parse().unwrap_or(443)) {
        Some(shown) if refusal.is_ca && roots.iter().any(|root| root.der() == shown.der) => {
            attempt("https", None, login.is_none())
        }
        Some(shown) if !refusal.is_ca => {
            Err(fault(Untrusted, format!("it was issued by {}; {}", shown.issuer, refusal.found.detail)))
        }
        Some(shown) if shown.issuer == shown.subject => {
            Err(fault(Untrusted, format!("it was issued by {}, which is itself", shown.issuer)))
        }
        _ if refusal.is_ca => Err(fault(Unverified, "its certificate is a CA's")),
        _ => Err(refusal),
    }
}

impl Transport for Route<'_> {
    type Error = Fault;

    /// The reply has the proxy that it came by among its extensions.
    fn send(&self, request: Request<Option<&Path>>) -> Result<Response<Body>, Fault> {
        if !self.may_log_in && request.headers().contains_key("authorization") {
            return Err(fault(
                Unverified,
                "its certificate is a CA's, and the check sends no login past that",
            ));
        }
        let proxy = proxy::for_url(&self.pull.environment, request.uri()).map(Proxy::new).transpose();
        let proxy = proxy.map_err(|_| fault(Unverified, "the proxy's URL cannot be read"))?;
        let request = request.map(drop);
        let sent = match (&proxy, proxy.as_ref().map(Proxy::protocol), request.uri().scheme_str()) {
            (Some(proxy), Some(ProxyProtocol::Http), Some("http")) => forward(proxy, &request),
            (_, None, _) | (_, Some(ProxyProtocol::Http | ProxyProtocol::Https), Some("https")) => {
                self.client.run(self.client.configure_request(request).proxy(proxy.clone()).build())
            }
            _ => return Err(fault(Unverified, "the check cannot use this kind of proxy")),
        };
        let mut reply = sent.map_err(|error| Fault::from(error).through(proxy.as_ref()))?;
        proxy.map(|proxy| reply.extensions_mut().insert(proxy));
        Ok(reply)
    }
}

/// Go hands a proxy a plain request whole. ureq would ask for a tunnel, which many proxies give only to port 443.
fn forward(proxy: &Proxy, request: &Request<()>) -> Result<Response<Body>, ureq::Error> {
    let address = (proxy.host(), proxy.port()).to_socket_addrs()?.next().ok_or(ureq::Error::HostNotFound)?;
    let mut stream = TcpStream::connect_timeout(&address, CONNECT_TIMEOUT)?;
    stream.set_read_timeout(Some(CALL_TIMEOUT))?;
    let uri: &Uri = request.uri();
    let host = uri.authority().map_or("", |authority| authority.as_str());
    let mut head = format!("{} {uri} HTTP/1.0\r\nHost: {host}\r\n", request.method());
    let headers = request.headers().iter();
    head.extend(headers.map(|(name, value)| format!("{name}: {}\r\n", value.to_str().unwrap_or_default())));
    let password = Secret::new(proxy.password().unwrap_or_default());
    let login = proxy.username().map(|user| Login { user: user.to_owned(), password }.basic());
    head.extend(login.map(|login| format!("Proxy-Authorization: {}\r\n", login.expose())));
    stream.write_all(format!("{head}\r\n").as_bytes())?;

    let mut bytes = Vec::new();
    stream.take(BODY_LIMIT).read_to_end(&mut bytes)?;
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut parsed = httparse::Response::new(&mut headers);
    let Ok(httparse::Status::Complete(length)) = parsed.parse(&bytes) else {
        return Err(ureq::Error::ConnectionFailed);
    };
    let reply = Response::builder().status(parsed.code.unwrap_or_default());
    let reply = parsed.headers.iter().fold(reply, |reply, field| reply.header(field.name, field.value));
    Ok(reply.body(Body::builder().data(&bytes[length..]))?)
}

fn roots(pull: &Pull) -> Vec<Certificate<'static>> {
    let directory = format!("/etc/containerd/certs.d/{}", pull.registry);
    let own = names_in(&directory).into_iter().filter(|name| name.ends_with(".crt"));
    let files = own.map(|name| text(format!("{directory}/{name}"))).chain(TRUST_STORES.map(text));
    files.chain(pull.site_cas.iter().cloned()).flat_map(|pem| certificates(pem.as_bytes())).collect()
}

/// Without `roots` it accepts any certificate.
pub fn client(roots: Option<&[Certificate<'static>]>) -> ureq::Agent {
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::new_with_certs(roots.unwrap_or_default()))
        .disable_verification(roots.is_none());
    new_client(tls.build(), CONNECT_TIMEOUT, CALL_TIMEOUT)
}
