//! Issues certificates: upshift does so in a run, and the agent on a master when a host renews its own.

mod ca;

pub use ca::{Ca, expiry, names_in, new_key, read};

use rcgen::{CertificateParams, KeyPair, PublicKeyData, SubjectPublicKeyInfo};
use serde::Deserialize;
use time::{Duration, OffsetDateTime};
use upshift_findings::{Finding, Secret, id};
use upshift_protocol::certificates::{Grant, Signer, Usage};
use x509_parser::prelude::{FromDer, X509CertificationRequest};

/// The part of a master's authority file that signs.
#[derive(Deserialize)]
pub struct Signers {
    cluster: Ca,
    etcd: Ca,
    front_proxy: Ca,
    #[serde(default)]
    bridges: Vec<String>,
}

impl Signers {
    /// Of the signing request only the key counts: all that the certificate says comes from the grant.
    pub fn answer(
        &self,
        signing_request: &str,
        grant: &Grant,
        now: OffsetDateTime,
        lifetime: Duration,
    ) -> Result<String, Error> {
        let block = pem::parse(signing_request)?;
        let (_, parsed) = X509CertificationRequest::from_der(block.contents())?;
        let key = SubjectPublicKeyInfo::from_der(parsed.certification_request_info.subject_pki.raw)?;
        let ca = [&self.cluster, &self.etcd, &self.front_proxy][grant.signer as usize];
        Ok(ca.certify(&key, &grant.request, now, lifetime)? + &chain(&self.bridges, grant, now))
    }
}

/// A PKCS#10 request that shows the key, and asks for nothing.
pub fn signing_request(key: &Secret) -> Result<String, Error> {
    Ok(CertificateParams::default().serialize_request(&KeyPair::from_pem(key.expose())?)?.pem()?)
}

pub fn certifies(certificate: &str, key: &Secret) -> Result<bool, Error> {
    let key = KeyPair::from_pem(key.expose())?;
    read(certificate, |held| Ok(*held.public_key().subject_public_key.data == *key.der_bytes()))
}

/// What a server sends after its own certificate, for clients that know only a former CA.
pub fn chain(bridges: &[String], grant: &Grant, now: OffsetDateTime) -> String {
    let faces_clients = grant.signer == Signer::Cluster && matches!(grant.request.usage, Usage::Server(_));
    let holds = |bridge: &&String| faces_clients && expiry(bridge).is_some_and(|end| end > now);
    bridges.iter().filter(holds).map(String::as_str).collect()
}

/// Why a certificate could not be made.
#[derive(Debug)]
pub struct Error(pub String);

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}

impl From<Error> for Finding {
    fn from(Error(reason): Error) -> Self {
        let finding =
            Finding::error(id::CERTIFICATE_FAILED, format!("a certificate cannot be issued: {reason}"));
        finding.fix("check the hosts' names, and the CA that the inventory names or that the masters hold")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use upshift_protocol::certificates::Request;

    #[test]
    fn a_renewed_certificate_says_what_was_granted_whatever_was_asked() {
        let now = OffsetDateTime::now_utc();
        let [cluster, etcd, front_proxy] = ["a", "b", "c"].map(|name| Ca::new(name, 9, now).unwrap());
        let signers = Signers { cluster, etcd, front_proxy, bridges: Vec::new() };
        let request = Request { usage: Usage::Both(["e1".to_owned()].into()), ..Request::client("e1", None) };
        let grant = Grant { signer: Signer::Etcd, request };

        let key = new_key().unwrap();
        let greedy =
            CertificateParams::new(["api.test".to_owned()]).unwrap().serialize_request(&key).unwrap();
        let issued = signers.answer(&greedy.pem().unwrap(), &grant, now, Duration::minutes(6)).unwrap();
        assert!(signers.etcd.still_serves(&issued, &grant.request, now));
        assert!(!signers.etcd.still_serves(&issued, &grant.request, now + Duration::minutes(5)));
        let is_for = |key: KeyPair| certifies(&issued, &Secret::new(key.serialize_pem())).unwrap();
        assert_eq!([is_for(key), is_for(new_key().unwrap())], [true, false]);
    }
}
