//! What a host does by itself, on a timer, so that a cluster lasts while nobody runs upshift.

mod renewal;
mod restart;
pub mod turn;

pub use restart::release_kubelet;

use anyhow::Result;
use upshift_protocol::certificates::{UPKEEP_SETTINGS, UpkeepSettings};

pub fn run() -> Result<()> {
    let settings: UpkeepSettings = upshift_host::settings(UPKEEP_SETTINGS)?;
    let renewed = renewal::run(&settings);
    renewed.and(if settings.etcd { crate::etcd::space::scheduled(&settings) } else { Ok(()) })
}
