//! Which certificates a directory may show. Besides the usual, there are two kinds that OpenLDAP's clients
//! accept and many directories have: one that is itself the trusted CA, and one that has its name only in
//! its subject.

use anyhow::Result;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use std::sync::Arc;
use upshift_host::{TRUST_STORES, files};
use x509_parser::prelude::{FromDer, GeneralName, X509Certificate};

/// Without `ca`, the host's own CAs are trusted.
pub fn config(ca: Option<&str>) -> Result<ClientConfig> {
    let verifier = Verifier::new(&ca.map_or_else(|| TRUST_STORES.map(files::text).join("\n"), str::to_owned));
    let builder = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    Ok(builder
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth())
}

#[derive(Debug)]
struct Verifier {
    trusted: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    fn new(pem: &str) -> Self {
        let trusted = Vec::from_iter(CertificateDer::pem_slice_iter(pem.as_bytes()).flatten());
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.clone());
        Self { trusted, roots, algorithms: aws_lc_rs::default_provider().signature_verification_algorithms }
    }
}

fn is_named_in_subject(certificate: &X509Certificate, name: &str) -> bool {
    let covers = |pattern: &str| match pattern.strip_prefix("*.") {
        Some(domain) => name.split_once('.').is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(domain)),
        None => pattern.eq_ignore_ascii_case(name),
    };
    let is_dns = |own: &GeneralName| matches!(own, GeneralName::DNSName(_));
    let others = certificate.subject_alternative_name();
    others.is_ok_and(|others| others.is_none_or(|others| !others.value.general_names.iter().any(is_dns)))
        && certificate.subject().iter_common_name().filter_map(|own| own.as_str().ok()).any(covers)
}

type Signed = Result<HandshakeSignatureValid, Error>;

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let parsed = ParsedCertificate::try_from(shown)?;
        let (_, fields) = X509Certificate::from_der(shown).map_err(|_| CertificateError::BadEncoding)?;
        if !self.trusted.iter().any(|trusted| trusted == shown) {
            verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, chain, now, self.algorithms.all)?;
        } else if !fields.validity().is_valid() {
            return Err(CertificateError::Expired.into());
        }
        if !is_named_in_subject(&fields, &name.to_str()) {
            rustls::client::verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        by: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Signed {
        verify_tls12_signature(message, by, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        by: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Signed {
        verify_tls13_signature(message, by, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

    fn wish(subject: &str, names: &[&str], is_ca: bool) -> CertificateParams {
        let mut wish =
            CertificateParams::new(Vec::from_iter(names.iter().map(|name| name.to_string()))).unwrap();
        wish.distinguished_name.push(DnType::CommonName, subject);
        wish.is_ca = if is_ca { IsCa::Ca(BasicConstraints::Unconstrained) } else { IsCa::ExplicitNoCa };
        wish
    }

    #[test]
    fn a_directory_must_have_its_own_name_from_a_trusted_ca() {
        let key = || KeyPair::generate().unwrap();
        let [ca, stranger] =
            [(); 2].map(|()| CertifiedIssuer::self_signed(wish("ldap.test", &[], true), key()).unwrap());
        let accepts = |shown: &CertificateDer, name: &str| {
            let name = name.try_into().unwrap();
            Verifier::new(&ca.pem()).verify_server_cert(shown, &[], &name, &[], UnixTime::now()).is_ok()
        };
        assert!(accepts(ca.der(), "ldap.test") && !accepts(ca.der(), "other.test"));
        assert!(!accepts(stranger.der(), "ldap.test"));
        for (subject, names, issuer, accepted) in [
            ("x", &["ldap.test"][..], &ca, true),
            ("LDAP.test", &[], &ca, true),
            ("*.test", &[], &ca, true),
            ("ldap.test", &["192.0.2.1"], &ca, true),
            ("other.test", &[], &ca, false),
            ("ldap.test", &["other.test"], &ca, false),
            ("ldap.test", &["ldap.test"], &stranger, false),
        ] {
            let shown = wish(subject, names, false).signed_by(&key(), issuer).unwrap();
            assert_eq!(accepts(shown.der(), "ldap.test"), accepted, "{subject} {names:?}");
        }
    }
}
