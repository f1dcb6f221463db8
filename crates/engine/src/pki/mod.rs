//! The cluster's CAs and keys, and the certificates issued from them.

mod keys;
mod rotation;

pub use keys::{KeyStage, Keys};
pub use rotation::Stage;
pub use upshift_pki::{Ca, Error, expiry};
pub use upshift_protocol::certificates::{Grant, Request, Signer, Usage};

use serde::{Deserialize, Serialize};
use time::OffsetDateTime;
use upshift_cluster::Certificates;

/// All that makes a cluster this cluster. It is one file on each master, so a founding that is cut
/// short leaves the whole of it or none.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Authority {
    pub version: u32,
    pub cluster_id: String,
    /// Rises with each change, so that of masters who differ the latest is believed.
    #[serde(default)]
    pub generation: u32,
    pub cluster: Ca,
    pub etcd: Ca,
    pub front_proxy: Ca,
    /// Those that sign tokens and encrypt Secrets now.
    #[serde(flatten)]
    pub keys: Keys,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    key_history: Option<keys::History>,
    #[serde(default)]
    rotation: Option<rotation::Rotation>,
    /// The cluster's CAs, the latest first, each signed by the one before it.
    #[serde(default)]
    bridges: Vec<String>,
}

/// In the order of [`Signer::ALL`].
fn new_cas(wishes: &Certificates, suffix: &str, now: OffsetDateTime) -> Result<[Ca; 3], Error> {
    let new_ca = |name, days| Ca::new(&format!("{name} {suffix}"), days, now);
    let cluster = match &wishes.own_ca {
        Some(own) => Ca { certificate: own.certificate.clone(), key: own.key.clone() },
        None => new_ca("kubernetes-ca", wishes.ca_days)?,
    };
    Ok([cluster, new_ca("etcd-ca", wishes.etcd_ca_days)?, new_ca("front-proxy-ca", wishes.ca_days)?])
}

impl Authority {
    pub fn found(wishes: &Certificates, now: OffsetDateTime) -> Result<Self, Error> {
        let cluster_id = hex::encode(crate::random::<8>());
        let [cluster, etcd, front_proxy] = new_cas(wishes, &cluster_id, now)?;
        Ok(Self {
            version: 1,
            generation: 0,
            cluster,
            etcd,
            front_proxy,
            keys: Keys::new(1)?,
            key_history: None,
            cluster_id,
            rotation: None,
            bridges: Vec::new(),
        })
    }

    /// The text of [`upshift_pki::Signers`]: the CAs, without the keys for tokens and Secrets.
    pub fn signers(&self) -> String {
        let Self { cluster, etcd, front_proxy, bridges, .. } = self;
        let signers = serde_json::json!({
            "version": 1, "cluster": cluster, "etcd": etcd, "front_proxy": front_proxy, "bridges": bridges,
        });
        format!("{signers:#}\n")
    }

    /// The one that signs now.
    pub fn ca(&self, signer: Signer) -> &Ca {
        [&self.cluster, &self.etcd, &self.front_proxy][signer as usize]
    }
}

#[cfg(test)]
pub mod tests {
    use upshift_cluster::Certificates;

    pub fn wishes() -> Certificates {
        let (own_ca, named, site_cas) = Default::default();
        Certificates {
            own_ca,
            named,
            site_cas,
            ca_days: 1825,
            etcd_ca_days: 1825,
            leaf_minutes: 730 * 24 * 60,
            warning_days: 30,
        }
    }
}
