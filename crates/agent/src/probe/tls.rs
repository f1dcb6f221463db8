//! Reads the certificate that a server shows. The handshake is never finished, so nothing is trusted or sent.

use crate::guard;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{
    CertificateError, ClientConfig, ClientConnection, DigitallySignedStruct, Error, SignatureScheme,
};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use upshift_protocol::probe::Presented;
use x509_parser::prelude::{FromDer, X509Certificate};

const PATIENCE: Duration = Duration::from_millis(1500);
const ENOUGH: Error = Error::InvalidCertificate(CertificateError::ApplicationVerificationFailure);

pub fn presented(host: &str, port: u16) -> Option<Presented> {
    let addresses = (host, port).to_socket_addrs().ok()?;
    addresses.filter(SocketAddr::is_ipv4).take(5).find_map(|address| shown_at(host, address))
}

fn shown_at(host: &str, address: SocketAddr) -> Option<Presented> {
    let mut stream = TcpStream::connect_timeout(&address, PATIENCE).ok()?;
    stream.set_read_timeout(Some(PATIENCE)).ok()?;
    let witness = Arc::new(Witness::default());
    let config = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .ok()?
        .dangerous()
        .with_custom_certificate_verifier(witness.clone())
        .with_no_client_auth();
    let name = ServerName::try_from(host.to_owned()).ok()?;
    let _ = ClientConnection::new(Arc::new(config), name).ok()?.complete_io(&mut stream);
    let der = guard(&witness.0).take()?;
    let (_, certificate) = X509Certificate::from_der(&der).ok()?;
    let (subject, issuer) = (certificate.subject().to_string(), certificate.issuer().to_string());
    Some(Presented { subject, issuer, der })
}

#[derive(Debug, Default)]
struct Witness(Mutex<Option<Vec<u8>>>);

type Signed = Result<HandshakeSignatureValid, Error>;

impl ServerCertVerifier for Witness {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        *guard(&self.0) = Some(certificate.to_vec());
        Err(ENOUGH)
    }

    fn verify_tls12_signature(&self, _: &[u8], _: &CertificateDer, _: &DigitallySignedStruct) -> Signed {
        Err(ENOUGH)
    }

    fn verify_tls13_signature(&self, _: &[u8], _: &CertificateDer, _: &DigitallySignedStruct) -> Signed {
        Err(ENOUGH)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        aws_lc_rs::default_provider().signature_verification_algorithms.supported_schemes()
    }
}
