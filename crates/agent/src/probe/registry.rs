//! Requests to a registry, with the trust, login and proxy that containerd will have.

use super::{proxy, tls};
use crate::files::{names_in, text};
use crate::http::{TRUST_STORES, certificates, new_client};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use std::io::{Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;
use upshift_protocol::probe::PullFaultKind::{Denied, PlainHttp, Unreachable, Untrusted, Unverified};
use upshift_protocol::probe::{Pull, PullFault, PullFaultKind};
use ureq::http::{Request, Uri};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Proxy, ProxyProtocol};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const BODY_LIMIT: u64 = 4 << 20;
const ACCEPT: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, \
    application/vnd.docker.distribution.manifest.v2+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, */*";

pub struct Reply {
    pub status: u16,
    pub body: Value,
    challenge: String,
    /// The proxy that it came by, without its login.
    pub via: String,
}

pub struct Registry<'a> {
    pull: &'a Pull,
    /// Scheme, host and port.
    origin: String,
    client: ureq::Agent,
    /// False where the server could not be authenticated, though containerd will manage to.
    may_log_in: bool,
    /// What answered the last challenge.
    authorization: Option<String>,
}

pub fn fault(kind: PullFaultKind, detail: impl Into<String>) -> PullFault {
    PullFault { kind, detail: detail.into() }
}

impl<'a> Registry<'a> {
    /// Finds the scheme that the registry answers to.
    pub fn open(pull: &'a Pull) -> Result<Self, PullFault> {
        let authority = if pull.registry == "docker.io" { "registry-1.docker.io" } else { &pull.registry };
        let (host, port) = authority.split_once(':').unwrap_or((authority, "443"));
        let attempt = |scheme: &str, roots: Option<&[Certificate<'static>]>| {
            let (origin, client) = (format!("{scheme}://{authority}"), client(roots));
            let registry = Self { pull, origin, client, may_log_in: true, authorization: None };
            registry.send("GET", &format!("{}/v2/", registry.origin), None).map(|_| registry)
        };
        if pull.insecure || proxy::is_local(host) {
            return attempt("https", None).or_else(|_| attempt("http", None));
        }
        let roots = roots(pull);
        let refusal = match attempt("https", Some(&roots)) {
            Err(refusal) if refusal.kind == Untrusted => refusal,
            other => return other,
        };
        let shown = tls::presented(host, port.parse().unwrap_or(443));
        // Go accepts a server whose certificate is itself a trusted CA's, and rustls does not.
        let only_rustls_objects = refusal.detail.contains("CaUsedAsEndEntity");
        match shown {
            Some(shown) if only_rustls_objects && roots.iter().any(|root| root.der() == shown.der) => {
                attempt("https", None).map(|registry| Self { may_log_in: false, ..registry })
            }
            Some(shown) if !only_rustls_objects => {
                Err(fault(Untrusted, format!("it was issued by {}; {}", shown.issuer, refusal.detail)))
            }
            Some(shown) if shown.issuer == shown.subject => {
                Err(fault(Untrusted, format!("it was issued by {}, which is itself", shown.issuer)))
            }
            _ if only_rustls_objects => Err(fault(Unverified, "its certificate is a CA's")),
            _ => Err(refusal),
        }
    }

    /// Logs in when challenged.
    pub fn call(&mut self, method: &str, repository: &str, path: &str) -> Result<Reply, PullFault> {
        let url = format!("{}/v2/{repository}/{path}", self.origin);
        let reply = self.send(method, &url, self.authorization.as_deref())?;
        if reply.status != 401 {
            return Ok(reply);
        }
        self.authorization = Some(self.answer(&reply.challenge, repository)?);
        self.send(method, &url, self.authorization.as_deref())
    }

    fn answer(&self, challenge: &str, repository: &str) -> Result<String, PullFault> {
        if self.pull.login.is_some() && !self.may_log_in {
            return Err(fault(
                Unverified,
                "its certificate is a CA's, and the check sends no login past that",
            ));
        }
        let login = self.pull.login.as_ref().map(|(user, password)| basic(user, password.expose()));
        let parameter = |name: &str| {
            let (_, rest) = challenge.split_at(challenge.to_ascii_lowercase().find(name)? + name.len());
            rest.strip_prefix('"').map_or_else(|| rest.split(',').next(), |quoted| quoted.split('"').next())
        };
        let Some(realm) = parameter("realm=").filter(|_| challenge.to_lowercase().starts_with("bearer"))
        else {
            return login.ok_or_else(|| fault(Denied, "it asks for a login, and the inventory has none"));
        };
        let service: String =
            (parameter("service=").unwrap_or_default().bytes())
                .map(|byte| {
                    if byte.is_ascii_alphanumeric() {
                        char::from(byte).into()
                    } else {
                        format!("%{byte:02X}")
                    }
                })
                .collect();
        let joint = if realm.contains('?') { '&' } else { '?' };
        let url = format!("{realm}{joint}service={service}&scope=repository:{repository}:pull");
        let grant = self.send("GET", &url, login.as_deref())?;
        let token = ["token", "access_token"].iter().find_map(|name| grant.body[name].as_str());
        let kind = if grant.status >= 500 { Unreachable } else { Denied };
        let refusal = || fault(kind, format!("its token service answered HTTP {}", grant.status));
        token.map(|token| format!("Bearer {token}")).ok_or_else(refusal)
    }

    fn send(&self, method: &str, url: &str, authorization: Option<&str>) -> Result<Reply, PullFault> {
        let uri: Uri = url.parse().map_err(|_| fault(Unreachable, "it named a URL that is none"))?;
        let proxy = proxy::for_url(&self.pull.environment, &uri).map(Proxy::new).transpose();
        let proxy = proxy.map_err(|_| fault(Unverified, "the proxy's URL cannot be read"))?;
        let via =
            proxy.as_ref().map(|proxy| format!(", through the proxy {}:{}", proxy.host(), proxy.port()));
        let via = via.unwrap_or_default();
        let headers =
            [("Accept", ACCEPT)].into_iter().chain(authorization.map(|value| ("Authorization", value)));
        let sent = match (&proxy, proxy.as_ref().map(Proxy::protocol), uri.scheme_str()) {
            (Some(proxy), Some(ProxyProtocol::Http), Some("http")) => forward(proxy, method, &uri, headers),
            (_, None, _) | (_, Some(ProxyProtocol::Http | ProxyProtocol::Https), Some("https")) => {
                self.request(proxy, method, &uri, headers)
            }
            _ => return Err(fault(Unverified, "the check cannot use this kind of proxy")),
        };
        let (status, challenge, body) = sent.map_err(|error| {
            let said = match error {
                ureq::Error::Timeout(_) => "no answer".to_owned(),
                error => error.to_string().trim_start_matches("io: ").to_owned(),
            };
            let kind = match &said {
                said if said.contains("invalid peer certificate") => Untrusted,
                said if said.contains("InvalidContentType") => PlainHttp,
                _ => Unreachable,
            };
            fault(kind, said + &via)
        })?;
        Ok(Reply { status, challenge, body: serde_json::from_slice(&body).unwrap_or_default(), via })
    }

    fn request<'h>(&self, proxy: Option<Proxy>, method: &str, uri: &Uri, headers: impl Headers<'h>) -> Sent {
        let request = Request::builder().method(method).uri(uri);
        let request = headers.fold(request, |request, (name, value)| request.header(name, value)).body(())?;
        let mut response = self.client.run(self.client.configure_request(request).proxy(proxy).build())?;
        let challenge = response.headers().get("www-authenticate").and_then(|value| value.to_str().ok());
        let challenge = challenge.unwrap_or_default().to_owned();
        let body = response.body_mut().with_config().limit(BODY_LIMIT).read_to_vec()?;
        Ok((response.status().as_u16(), challenge, body))
    }
}

/// The status, the challenge if there is one, and the body.
type Sent = Result<(u16, String, Vec<u8>), ureq::Error>;

trait Headers<'h>: Iterator<Item = (&'h str, &'h str)> {}
impl<'h, T: Iterator<Item = (&'h str, &'h str)>> Headers<'h> for T {}

/// Go hands a proxy a plain request whole. ureq would ask for a tunnel, which many proxies give only to port 443.
fn forward<'h>(proxy: &Proxy, method: &str, uri: &Uri, headers: impl Headers<'h>) -> Sent {
    let address = (proxy.host(), proxy.port()).to_socket_addrs()?.next().ok_or(ureq::Error::HostNotFound)?;
    let mut stream = TcpStream::connect_timeout(&address, CONNECT_TIMEOUT)?;
    stream.set_read_timeout(Some(CALL_TIMEOUT))?;
    let host = uri.authority().map_or("", |authority| authority.as_str());
    let mut request = format!("{method} {uri} HTTP/1.0\r\nHost: {host}\r\n");
    request.extend(headers.map(|(name, value)| format!("{name}: {}\r\n", value.replace(['\r', '\n'], ""))));
    let login = proxy.username().map(|user| basic(user, proxy.password().unwrap_or_default()));
    request.extend(login.map(|login| format!("Proxy-Authorization: {login}\r\n")));
    stream.write_all(format!("{request}\r\n").as_bytes())?;

    let mut reply = Vec::new();
    stream.take(BODY_LIMIT).read_to_end(&mut reply)?;
    let reply = String::from_utf8_lossy(&reply);
    let (head, body) = reply.split_once("\r\n\r\n").unwrap_or((&reply, ""));
    let status = head.split(' ').nth(1).and_then(|status| status.parse().ok());
    let mut fields = head.lines().filter_map(|line| line.split_once(':'));
    let challenge = fields.find(|(name, _)| name.eq_ignore_ascii_case("www-authenticate"));
    let challenge = challenge.map_or("", |(_, value)| value.trim());
    Ok((status.ok_or(ureq::Error::ConnectionFailed)?, challenge.to_owned(), body.into()))
}

fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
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
