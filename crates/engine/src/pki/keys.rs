//! The service-account key and the key that encrypts Secrets, and the stages in which both are replaced.

use super::{Authority, Error};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use upshift_findings::Secret;
use upshift_protocol::paths::AUTHORITY_FORMAT;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Keys {
    /// A cluster is founded with number 1.
    #[serde(rename = "key_number", default = "first", skip_serializing_if = "is_first")]
    pub number: u32,
    pub service_account_key: Secret,
    pub service_account_public_key: String,
    /// Encrypts Secrets in etcd. 32 bytes, in base64.
    pub encryption_key: Secret,
}

fn first() -> u32 {
    1
}

fn is_first(number: &u32) -> bool {
    *number == first()
}

/// A stage is entered only once every host has finished the one before.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum KeyStage {
    /// The old keys are used, and both are accepted.
    Accept,
    /// The new keys are used, and both are accepted.
    Use,
    /// Every Secret and every pod's token is made again with the new keys.
    Remake,
    /// Only the new keys are accepted.
    Retire,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    stage: Option<KeyStage>,
    /// Accepted beside those in use.
    other: Option<Keys>,
    /// By their numbers. Earlier snapshots and backups cannot be read without them.
    former_encryption_keys: Vec<(u32, Secret)>,
    /// The API servers have those too, from a restore until the next replacement.
    reads_former: bool,
}

impl Keys {
    pub(super) fn new(number: u32) -> Result<Self, Error> {
        let service_accounts = upshift_pki::new_key()?;
        Ok(Self {
            number,
            service_account_key: Secret::new(service_accounts.serialize_pem()),
            service_account_public_key: service_accounts.public_key_pem(),
            encryption_key: Secret::new(BASE64_STANDARD.encode(crate::random::<32>())),
        })
    }

    /// A secret for one purpose, which every run arrives at without its being stored.
    pub fn derive(&self, purpose: &str) -> Secret {
        Secret::new(crate::sha256(crate::sha256(format!("{purpose}\0{}", self.encryption_key.expose()))))
    }

    /// The `kid` of the tokens that the service-account key signs.
    pub fn token_key_id(&self) -> Result<String, Error> {
        let public = pem::parse(&self.service_account_public_key)?;
        Ok(BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(public.contents())))
    }
}

impl Authority {
    pub fn key_stage(&self) -> Option<KeyStage> {
        self.key_history.as_ref()?.stage
    }

    pub fn other_keys(&self) -> Option<&Keys> {
        self.key_history.as_ref()?.other.as_ref()
    }

    /// Those in use come first.
    pub fn accepted_keys(&self) -> impl Iterator<Item = &Keys> {
        [&self.keys].into_iter().chain(self.other_keys())
    }

    /// With their numbers. The first encrypts.
    pub fn encryption_keys(&self) -> impl Iterator<Item = (u32, &Secret)> {
        let history = self.key_history.iter().filter(|history| history.reads_former);
        let former = history.flat_map(|history| &history.former_encryption_keys);
        let accepted = self.accepted_keys().map(|keys| (keys.number, &keys.encryption_key));
        accepted.chain(former.map(|(number, key)| (*number, key)))
    }

    /// Restored Secrets may be encrypted with any key that the cluster has had.
    pub fn for_restored_data(&self) -> Self {
        let mut next = self.clone();
        if let Some(history) = &mut next.key_history {
            history.reads_former = true;
        }
        next.generation += u32::from(next != *self);
        next
    }

    /// The next stage or, with no replacement under way, the first.
    pub fn with_keys_advanced(&self) -> Result<Self, Error> {
        let mut next = Self { version: AUTHORITY_FORMAT, generation: self.generation + 1, ..self.clone() };
        let history = next.key_history.get_or_insert_default();
        history.stage = match history.stage {
            None => {
                history.other = Some(Keys::new(self.keys.number + 1)?);
                Some(KeyStage::Accept)
            }
            Some(KeyStage::Accept) => {
                history.other.iter_mut().for_each(|new| std::mem::swap(new, &mut next.keys));
                Some(KeyStage::Use)
            }
            Some(KeyStage::Use) => Some(KeyStage::Remake),
            Some(KeyStage::Remake) => {
                history
                    .former_encryption_keys
                    .extend(history.other.take().map(|old| (old.number, old.encryption_key)));
                history.reads_former = false;
                Some(KeyStage::Retire)
            }
            Some(KeyStage::Retire) => None,
        };
        Ok(next)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn founded() -> Authority {
        Authority::found(&super::super::tests::wishes(), time::OffsetDateTime::now_utc()).unwrap()
    }

    #[test]
    fn masters_one_stage_apart_accept_each_others_keys_and_a_restore_reads_the_old_secrets() {
        let all = Vec::from_iter(
            std::iter::successors(Some(founded()), |held| held.with_keys_advanced().ok()).take(6),
        );
        for pair in all.windows(2) {
            assert!(pair[0].accepted_keys().any(|keys| *keys == pair[1].keys));
            assert!(pair[1].accepted_keys().any(|keys| *keys == pair[0].keys));
        }
        let numbers = |held: &Authority| Vec::from_iter(held.encryption_keys().map(|(number, _)| number));
        assert_eq!(
            all.iter().map(numbers).collect::<Vec<_>>(),
            [&[1][..], &[1, 2], &[2, 1], &[2, 1], &[2], &[2]]
        );
        assert_eq!(all[5].key_stage(), None);
        assert!(!json!(all[5]).to_string().contains(&json!(all[0].keys.service_account_key).to_string()));

        let restored = all[5].for_restored_data();
        assert_eq!(restored.encryption_keys().last(), all[0].encryption_keys().last());
        assert_eq!(restored.for_restored_data(), restored);
        assert_eq!(serde_json::from_value::<Authority>(json!(restored)).unwrap(), restored);
    }

    #[test]
    fn the_founding_keys_are_stored_in_format_1() {
        let stored = json!(founded());
        let fields = "version cluster_id generation cluster etcd front_proxy service_account_key \
            service_account_public_key encryption_key rotation bridges";
        assert_eq!(Vec::from_iter(stored.as_object().unwrap().keys()), Vec::from_iter(fields.split(' ')));
        assert_eq!(serde_json::from_value::<Authority>(stored).unwrap().keys.number, 1);
    }
}
