//! Disks, mounts and GlusterFS, on the host itself.

pub mod devices;
pub mod gluster;
pub mod mounts;
pub mod quotas;

use anyhow::Result;
use upshift_protocol::Questions;
use upshift_protocol::storage::StorageFacts;

pub fn survey(questions: &Questions) -> Result<StorageFacts> {
    let (asked, quotas) = (&questions.devices, quotas::survey(questions.claims.as_ref()));
    let mut facts = StorageFacts { volume: gluster::volume(), quotas, ..StorageFacts::default() };
    for path in asked {
        facts.devices.extend(devices::probe(path)?.map(|device| (path.clone(), device)));
    }
    if !asked.is_empty() {
        facts.labelled = devices::labelled()?;
    }
    Ok(facts)
}
