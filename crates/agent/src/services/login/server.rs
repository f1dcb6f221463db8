//! HTTPS on loopback, for the API server alone: one small request on each connection.

use anyhow::{Context, Result, ensure};
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::Value;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

const LARGEST_REQUEST: u64 = 64 << 10;
const PATIENCE: Duration = Duration::from_secs(5);
const CONNECTIONS: usize = 512;

/// From a method, path and body to a status and body.
type Handler<'a> = &'a (dyn Fn(&str, &str, &[u8]) -> (u16, Value) + Sync);

/// Bounds how many of something go on at once.
pub struct Places(AtomicUsize);

pub struct Place<'a>(&'a Places);

impl Places {
    pub fn new(count: usize) -> Self {
        Self(AtomicUsize::new(count))
    }

    pub fn take(&self) -> Option<Place<'_>> {
        self.0
            .fetch_update(Ordering::SeqCst, Ordering::SeqCst, |free| free.checked_sub(1))
            .ok()
            .map(|_| Place(self))
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.0.0.fetch_add(1, Ordering::SeqCst);
    }
}

pub fn serve(credentials: &str, port: u16, handler: Handler) -> Result<()> {
    let certificate = CertificateDer::from_pem_file(format!("{credentials}/certificate"))?;
    let key = PrivateKeyDer::from_pem_file(format!("{credentials}/key"))?;
    let tls = Arc::new(
        ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![certificate], key)?,
    );
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .with_context(|| format!("cannot listen on port {port}"))?;
    let places = Places::new(CONNECTIONS);
    thread::scope(|scope| {
        for stream in crate::callers(&listener) {
            let (Some(place), tls) = (places.take(), tls.clone()) else { continue };
            // A caller that breaks off or talks nonsense is just dropped.
            scope.spawn(move || drop((exchange(stream, tls, handler), place)));
        }
    });
    Ok(())
}

fn exchange(stream: TcpStream, tls: Arc<ServerConfig>, handler: Handler) -> Result<()> {
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.set_write_timeout(Some(PATIENCE))?;
    stream.set_nodelay(true)?;
    let mut stream = StreamOwned::new(ServerConnection::new(tls)?, stream);
    let mut request = BufReader::new((&mut stream).take(LARGEST_REQUEST));
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        ensure!(request.read_until(b'\n', &mut head)? > 0, "the request is cut short or too long");
    }
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut parsed = httparse::Request::new(&mut headers);
    parsed.parse(&head)?;
    let length = parsed.headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"));
    let length = length.map_or(Ok("0"), |header| str::from_utf8(header.value))?.parse()?;
    let mut body = Vec::new();
    request.take(length).read_to_end(&mut body)?;

    let path = parsed.path.unwrap_or_default().split('?').next().unwrap_or_default();
    let (status, answer) = handler(parsed.method.unwrap_or_default(), path, &body);
    let answer = answer.to_string();
    let fixed = "Content-Type: application/json\r\nCache-Control: no-store\r\nConnection: close";
    let reply = format!("HTTP/1.1 {status} \r\n{fixed}\r\nContent-Length: {}\r\n\r\n{answer}", answer.len());
    stream.write_all(reply.as_bytes())?;
    stream.conn.send_close_notify();
    Ok(stream.flush()?)
}
