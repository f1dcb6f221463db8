//! The HTTP client's settings, and retries.

use crate::Progress;
use crate::recipe::bad_setting;
use std::io::ErrorKind;
use std::path::Path;
use std::time::{Duration, SystemTime};
use upshift_findings::{Finding, Secret};
use ureq::config::RedirectAuthHeaders;
use ureq::http::{StatusCode, Uri};
use ureq::tls::{Certificate, PemItem, RootCerts, TlsConfig, parse_pem};
use ureq::{Agent, Proxy};

const ATTEMPTS: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// A server that asks for more is not waited for.
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
const CONNECT: Duration = Duration::from_secs(20);
const SILENCE: Duration = Duration::from_secs(120);

/// Why a transfer failed. The text holds no URL's query, which may be signed.
#[derive(Debug)]
pub enum Fault {
    /// Another try may work.
    Passing(String),
    /// The server asks for a pause, of this length if it names one.
    Busy(String, Option<Duration>),
    Lasting(String),
    Absent(String),
    Denied(String),
    /// Other bytes came than were asked for.
    Mismatch(String),
    /// This machine cannot store them.
    Unwritable(String),
}

impl Fault {
    pub fn of_status(status: StatusCode, retry_after: Option<Duration>, detail: &str) -> Self {
        let text = format!("the server answered {status}{detail}");
        match (status.as_u16(), retry_after) {
            (403 | 429 | 500.., Some(pause)) => {
                Self::Busy(format!("{text}, and asks for a pause of {} s", pause.as_secs()), retry_after)
            }
            (429, _) => Self::Busy(text, None),
            (401 | 403, _) => Self::Denied(text),
            (404, _) => Self::Absent(text),
            (408 | 500.., _) => Self::Passing(text),
            _ => Self::Lasting(text),
        }
    }

    pub fn cause(&self) -> &str {
        match self {
            Self::Passing(text)
            | Self::Busy(text, _)
            | Self::Lasting(text)
            | Self::Absent(text)
            | Self::Denied(text)
            | Self::Mismatch(text)
            | Self::Unwritable(text) => text,
        }
    }
}

impl From<ureq::Error> for Fault {
    fn from(error: ureq::Error) -> Self {
        Self::Passing(error.to_string().split('?').next().unwrap_or_default().to_owned())
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => Self::Unwritable(error.to_string()),
            _ => Self::Passing(error.to_string()),
        }
    }
}

/// The value of `Retry-After`: seconds, or a date.
pub fn pause_in(retry_after: &str) -> Option<Duration> {
    let until_date = || {
        let date = httpdate::parse_http_date(retry_after).ok()?;
        Some(date.duration_since(SystemTime::now()).unwrap_or_default())
    };
    retry_after.parse().ok().map(Duration::from_secs).or_else(until_date)
}

pub fn retry<T>(progress: Progress, mut attempt: impl FnMut() -> Result<T, Fault>) -> Result<T, Fault> {
    for failures in 0..ATTEMPTS - 1 {
        let pause = match attempt() {
            Err(Fault::Busy(cause, Some(asked))) if asked <= LONGEST_PAUSE => {
                progress(&format!("Waiting, since {cause}"));
                asked
            }
            Err(Fault::Passing(_) | Fault::Busy(_, None)) => FIRST_PAUSE * 2u32.pow(failures),
            settled => return settled,
        };
        std::thread::sleep(pause);
    }
    attempt()
}

/// How to reach servers.
pub struct Network {
    proxy: Option<Proxy>,
    roots: RootCerts,
}

impl Network {
    /// Without `proxy`, the usual environment variables apply.
    pub fn new(proxy: Option<&Secret>, ca_file: Option<&Path>) -> Result<Self, Finding> {
        let unusable =
            |_| bad_setting("The proxy's URL cannot be read").fix("Write http://[USER:PASSWORD@]HOST:PORT.");
        let proxy = proxy.map(|url| Proxy::new(url.expose().trim()).map_err(unusable)).transpose()?;
        let roots = ca_file.map(read_roots).transpose()?.map_or(RootCerts::WebPki, RootCerts::from);
        Ok(Self { proxy: proxy.or_else(Proxy::try_from_env), roots })
    }

    pub fn direct(self) -> Self {
        Self { proxy: None, ..self }
    }

    /// A client for work that begins at `url`. What begins with TLS is never led away from it.
    pub fn agent(&self, url: &str) -> Agent {
        let local =
            url.parse().is_ok_and(|uri: Uri| matches!(uri.host(), Some("localhost" | "127.0.0.1" | "[::1]")));
        Agent::config_builder()
            .http_status_as_error(false)
            .https_only(url.starts_with("https:"))
            .redirect_auth_headers(RedirectAuthHeaders::SameHost)
            .proxy(self.proxy.clone().filter(|proxy| !(local && proxy.is_from_env())))
            .tls_config(TlsConfig::builder().root_certs(self.roots.clone()).build())
            .user_agent(concat!("upshift/", env!("CARGO_PKG_VERSION")))
            .timeout_connect(Some(CONNECT))
            .timeout_per_read(Some(SILENCE))
            .timeout_per_write(Some(SILENCE))
            .build()
            .new_agent()
    }
}

fn read_roots(path: &Path) -> Result<Vec<Certificate<'static>>, Finding> {
    let unusable = |cause: String| {
        bad_setting(format!("{} cannot serve as a CA file: {cause}", path.display()))
            .fix("Name a file of PEM certificates.")
    };
    let pem = std::fs::read(path).map_err(|error| unusable(error.to_string()))?;
    let mut roots = Vec::new();
    for item in parse_pem(encoding_rs::UTF_8.decode(&pem).0.as_bytes()) {
        if let PemItem::Certificate(root) = item.map_err(|error| unusable(error.to_string()))? {
            roots.push(root);
        }
    }
    if roots.is_empty() { Err(unusable("it holds no certificate".into())) } else { Ok(roots) }
}
