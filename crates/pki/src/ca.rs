//! Issuing a certificate, and judging whether one that a host has will still do.

use super::Error;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyIdMethod, KeyPair, KeyUsagePurpose, PublicKeyData, SerialNumber, SignatureAlgorithm, SigningKey,
};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::net::IpAddr;
use time::{Duration, OffsetDateTime};
use upshift_findings::Secret;
use upshift_protocol::certificates::{Request, Usage};
use x509_parser::prelude::{FromDer, GeneralName, ParsedExtension, X509Certificate};

/// A host whose clock is a little behind still accepts a new certificate.
const BACKDATE: Duration = Duration::hours(1);
const RENEW_WITHIN: Duration = Duration::days(90);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ca {
    pub certificate: String,
    pub key: Secret,
}

/// rcgen's own choice is P-384, which costs every handshake and token several times as much.
pub fn new_key() -> Result<KeyPair, Error> {
    Ok(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)
}

fn parameters(
    request: &Request,
    from: OffsetDateTime,
    until: OffsetDateTime,
) -> Result<CertificateParams, Error> {
    let mut parameters = CertificateParams::new(Vec::from_iter(request.names()))?;
    parameters.distinguished_name = DistinguishedName::new();
    if let Some(organisation) = &request.organisation {
        parameters.distinguished_name.push(DnType::OrganizationName, organisation);
    }
    parameters.distinguished_name.push(DnType::CommonName, &request.common_name);
    (parameters.not_before, parameters.not_after) = (from - BACKDATE, until);
    parameters.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    Ok(parameters)
}

fn ca_parameters(
    name: &str,
    from: OffsetDateTime,
    until: OffsetDateTime,
) -> Result<CertificateParams, Error> {
    let mut parameters = parameters(&Request::client(name, None), from, until)?;
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    parameters.key_usages.extend([KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign]);
    Ok(parameters)
}

fn key_id<'c>(certificate: &X509Certificate<'c>) -> Option<&'c [u8]> {
    certificate.iter_extensions().find_map(|extension| match extension.parsed_extension() {
        ParsedExtension::SubjectKeyIdentifier(id) => Some(id.0),
        _ => None,
    })
}

pub fn read<T>(
    certificate: &str,
    look: impl FnOnce(&X509Certificate) -> Result<T, Error>,
) -> Result<T, Error> {
    look(&X509Certificate::from_der(pem::parse(certificate)?.contents())?.1)
}

pub fn expiry(certificate: &str) -> Option<OffsetDateTime> {
    read(certificate, |certificate| Ok(certificate.validity().not_after.to_datetime())).ok()
}

/// The names and addresses that a certificate answers to.
pub fn names_in(certificate: &str) -> BTreeSet<String> {
    let names = |held: &X509Certificate| {
        let alternatives = held.subject_alternative_name()?.map(|names| &names.value.general_names);
        Ok(alternatives.into_iter().flatten().filter_map(name_as_text).collect())
    };
    read(certificate, names).unwrap_or_default()
}

impl Ca {
    pub fn new(name: &str, days: u32, now: OffsetDateTime) -> Result<Self, Error> {
        let parameters = ca_parameters(name, now, now + Duration::days(days.into()))?;
        let key = new_key()?;
        Ok(Self { certificate: parameters.self_signed(&key)?.pem(), key: Secret::new(key.serialize_pem()) })
    }

    pub fn is_certified_by(&self, certificate: &str) -> bool {
        pem::parse(certificate).ok() == pem::parse(&self.certificate).ok()
    }

    pub fn subject(&self) -> Option<String> {
        read(&self.certificate, |own| Ok(own.subject().to_string())).ok()
    }

    pub fn has_expired(&self, now: OffsetDateTime) -> bool {
        expiry(&self.certificate).is_none_or(|end| end <= now)
    }

    /// A new certificate and its key.
    pub fn issue(
        &self,
        request: &Request,
        now: OffsetDateTime,
        lifetime: Duration,
    ) -> Result<(String, Secret), Error> {
        let key = new_key()?;
        Ok((self.certify(&key, request, now, lifetime)?, Secret::new(key.serialize_pem())))
    }

    pub(super) fn certify(
        &self,
        key: &impl PublicKeyData,
        request: &Request,
        now: OffsetDateTime,
        lifetime: Duration,
    ) -> Result<String, Error> {
        let mut parameters = parameters(request, now, now + lifetime)?;
        // rcgen would derive it from the key, which a renewed certificate keeps.
        let mut serial = [0; 16];
        getrandom::fill(&mut serial).map_err(|error| Error(error.to_string()))?;
        parameters.serial_number = Some(SerialNumber::from_slice(&serial));
        parameters.is_ca = IsCa::ExplicitNoCa;
        parameters.extended_key_usages = match request.usage {
            Usage::Client => vec![ExtendedKeyUsagePurpose::ClientAuth],
            Usage::Server(_) => vec![ExtendedKeyUsagePurpose::ServerAuth],
            Usage::Both(_) => vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth],
        };
        self.sign(parameters, key, None)
    }

    /// `successor` as a CA beneath this one, for clients that trust only this one.
    pub fn bridge_to(&self, successor: &Self, now: OffsetDateTime) -> Result<Option<String>, Error> {
        if successor.key == self.key || self.has_expired(now) {
            return Ok(None);
        }
        read(&successor.certificate, |next| {
            let mut parameters = ca_parameters("", now, next.validity().not_after.to_datetime())?;
            if let Some(id) = key_id(next) {
                parameters.key_identifier_method = KeyIdMethod::PreSpecified(id.to_vec());
            }
            self.sign(parameters, &KeyPair::from_pem(successor.key.expose())?, Some(next.subject().as_raw()))
                .map(Some)
        })
    }

    /// What it signs never outlives it.
    fn sign(
        &self,
        mut parameters: CertificateParams,
        key: &impl PublicKeyData,
        subject: Option<&[u8]>,
    ) -> Result<String, Error> {
        let own_key = KeyPair::from_pem(self.key.expose())?;
        let signed = read(&self.certificate, |own| {
            parameters.not_after = parameters.not_after.min(own.validity().not_after.to_datetime());
            let mut issuer = CertificateParams::default();
            if let Some(id) = key_id(own) {
                issuer.key_identifier_method = KeyIdMethod::PreSpecified(id.to_vec());
                parameters.use_authority_key_identifier_extension = true;
            }
            let draft = parameters.signed_by(key, &Issuer::new(issuer, Drafter(&own_key)))?;
            with_names(draft.der(), own.subject().as_raw(), subject, &own_key)
        })?;
        let unix_lines = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
        Ok(pem::encode_config(&pem::Pem::new("CERTIFICATE", signed), unix_lines))
    }

    /// A site's next CA may have the name of its last, so the key's id is compared too.
    pub fn has_issued(&self, certificate: &str) -> bool {
        let judge = |own: &X509Certificate, held: &X509Certificate| {
            let signed_with =
                held.iter_extensions().find_map(|extension| match extension.parsed_extension() {
                    ParsedExtension::AuthorityKeyIdentifier(id) => Some(id.key_identifier.as_ref()?.0),
                    _ => None,
                });
            Ok(held.issuer() == own.subject() && signed_with == key_id(own))
        };
        read(&self.certificate, |own| read(certificate, |held| judge(own, held))).unwrap_or(false)
    }

    /// Whether `certificate` is this CA's answer to `request`, and a new one would not be worth a restart.
    pub fn still_serves(&self, certificate: &str, request: &Request, now: OffsetDateTime) -> bool {
        let judge = |own: &X509Certificate, held: &X509Certificate| {
            let validity = held.validity();
            let (from, until) = (validity.not_before.to_datetime(), validity.not_after.to_datetime());
            let lasts = until - now > RENEW_WITHIN.min((until - from - BACKDATE) / 3)
                || until >= own.validity().not_after.to_datetime();
            let subject: Vec<_> =
                held.subject().iter_attributes().filter_map(|part| part.as_str().ok()).collect();
            Ok(lasts
                && self.has_issued(certificate)
                && names_in(certificate) == request.names()
                && subject.into_iter().eq(request.organisation.iter().chain([&request.common_name])))
        };
        read(&self.certificate, |own| read(certificate, |held| judge(own, held))).unwrap_or(false)
    }
}

fn name_as_text(name: &GeneralName) -> Option<String> {
    match name {
        GeneralName::DNSName(name) => Some((*name).to_owned()),
        GeneralName::IPAddress(bytes) => {
            let long = || <[u8; 16]>::try_from(*bytes).map(IpAddr::from);
            Some(<[u8; 4]>::try_from(*bytes).map(IpAddr::from).or_else(|_| long()).ok()?.to_string())
        }
        _ => None,
    }
}

/// Stands in for a key, and leaves the signature to [`with_names`].
struct Drafter<'k>(&'k KeyPair);

impl PublicKeyData for Drafter<'_> {
    fn der_bytes(&self) -> &[u8] {
        self.0.der_bytes()
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        self.0.algorithm()
    }
}

impl SigningKey for Drafter<'_> {
    fn sign(&self, _: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        Ok(Vec::new())
    }
}

/// Signs `draft` with CAs' exact names. rcgen keeps one value for each attribute, which
/// would garble a site's CA named like `DC=example,DC=com`.
fn with_names(draft: &[u8], issuer: &[u8], subject: Option<&[u8]>, key: &KeyPair) -> Result<Vec<u8>, Error> {
    const ALGORITHM: usize = 2;
    const ISSUER: usize = 3;
    const SUBJECT: usize = 5;
    let fields =
        |der: &[u8]| yasna::parse_der(der, |reader| reader.collect_sequence_of(|field| field.read_der()));
    let mut body = fields(&fields(draft)?[0])?;
    body[ISSUER] = issuer.to_vec();
    if let Some(subject) = subject {
        body[SUBJECT] = subject.to_vec();
    }
    let encoded = yasna::construct_der(|out| {
        out.write_sequence(|out| body.iter().for_each(|field| out.next().write_der(field)))
    });
    let signature = key.sign(&encoded)?;
    Ok(yasna::construct_der(|out| {
        out.write_sequence(|out| {
            out.next().write_der(&encoded);
            out.next().write_der(&body[ALGORITHM]);
            out.next().write_bitvec_bytes(&signature, signature.len() * 8);
        });
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::process::Command;

    fn server(names: &[&str]) -> Request {
        Request {
            usage: Usage::Server(names.iter().map(|name| name.to_string()).collect()),
            ..Request::client("api", None)
        }
    }

    #[test]
    fn keys_are_p256_as_the_manual_says() {
        let now = OffsetDateTime::now_utc();
        let ca = Ca::new("a", 1, now).unwrap();
        for key in [&ca.key, &ca.issue(&server(&["api.test"]), now, Duration::days(1)).unwrap().1] {
            assert_eq!(KeyPair::from_pem(key.expose()).unwrap().algorithm(), &rcgen::PKCS_ECDSA_P256_SHA256);
        }
    }

    #[test]
    fn two_certificates_for_one_key_have_different_serial_numbers() {
        let now = OffsetDateTime::now_utc();
        let (ca, key) = (Ca::new("a", 1, now).unwrap(), new_key().unwrap());
        let serial = || {
            let certificate = ca.certify(&key, &server(&["api.test"]), now, Duration::days(1)).unwrap();
            read(&certificate, |certificate| Ok(certificate.raw_serial_as_string())).unwrap()
        };
        assert_ne!(serial(), serial());
    }

    #[test]
    fn a_certificate_serves_until_its_names_change_or_it_nears_its_end() {
        let now = OffsetDateTime::now_utc();
        let (ca, request) = (Ca::new("a", 1825, now).unwrap(), server(&["api.test", "10.0.0.1"]));
        let (certificate, _) = ca.issue(&request, now, Duration::days(730)).unwrap();
        assert!(ca.still_serves(&certificate, &request, now + Duration::days(600)));
        assert!(!ca.still_serves(&certificate, &request, now + Duration::days(650)));
        assert!(!ca.still_serves(&certificate, &server(&["api.test", "10.0.0.2"]), now));
        assert!(!Ca::new("b", 1825, now).unwrap().still_serves(&certificate, &request, now));
    }

    #[test]
    fn openssl_accepts_what_is_issued_from_a_directory_style_rsa_ca() {
        let dir = tempfile::tempdir().unwrap();
        let openssl =
            |words: &str| Command::new("openssl").args(words.split(' ')).current_dir(&dir).output().unwrap();
        openssl("genrsa -traditional -out ca.key 2048");
        openssl("req -x509 -key ca.key -subj /DC=com/DC=example/OU=a/OU=b/CN=Site -days 9 -out ca.crt");
        let text = |name| std::fs::read_to_string(dir.path().join(name)).unwrap();
        let ca = Ca { certificate: text("ca.crt"), key: Secret::new(text("ca.key")) };
        let (certificate, _) =
            ca.issue(&server(&["api.test"]), OffsetDateTime::now_utc(), Duration::days(730)).unwrap();
        std::fs::write(dir.path().join("api.crt"), &certificate).unwrap();
        let verdict = openssl("verify -CAfile ca.crt -purpose sslserver -verify_hostname api.test api.crt");
        assert_eq!(String::from_utf8_lossy(&verdict.stdout), "api.crt: OK\n");
        assert_eq!(expiry(&certificate), expiry(&ca.certificate));
    }
}
