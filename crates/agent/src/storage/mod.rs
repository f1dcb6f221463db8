//! Disks, mounts and GlusterFS, on the host itself.

pub mod devices;
pub mod gluster;
pub mod mounts;

use anyhow::Result;
use upshift_host::storage::{claims_on_bricks, enforcing_mount};
use upshift_protocol::Questions;
use upshift_protocol::storage::StorageFacts;

pub fn survey(questions: &Questions) -> Result<StorageFacts> {
    let places = claims_on_bricks().into_iter().chain(questions.claims.clone());
    let quotas = places.map(|path| (path.clone(), enforcing_mount(&path).is_some())).collect();
    let asked = &questions.devices;
    let mut facts = StorageFacts { volume: gluster::volume(), quotas, ..StorageFacts::default() };
    for path in asked {
        facts.devices.extend(devices::probe(path)?.map(|device| (path.clone(), device)));
    }
    if !asked.is_empty() {
        facts.labelled = devices::labelled()?;
    }
    Ok(facts)
}
