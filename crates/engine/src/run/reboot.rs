//! Reboots a host, and takes hold of it again.

use super::{Event, Runner, Stop};
use std::thread;
use std::time::{Duration, Instant};
use upshift_findings::{Finding, id};
use upshift_protocol::{Change, ChangeFailure, Condition};

/// `/run` is empty after a boot, so this tells a host that is back from one that has yet to go down.
const MARKER: &str = "/run/upshift-rebooting";
/// A large server tests its memory for many minutes.
const PATIENCE: Duration = Duration::from_secs(1200);

impl Runner<'_> {
    pub(super) fn reboot(&self, position: usize) -> Result<(), Stop> {
        let name = &self.plan.steps[position].host;
        let host = self
            .cluster
            .hosts
            .iter()
            .find(|host| host.name == *name)
            .expect("steps are on the inventory's hosts");
        let link = self.fleet.link(name);
        link.change(vec![Change::run(["touch", MARKER])])?;
        // The host may go down before it answers, or end systemctl as it does.
        if let Ok(Some(refusal @ ChangeFailure { killed: false, .. })) =
            link.try_change(vec![Change::run(["systemctl", "reboot"])])
        {
            return Err(link.failed(&refusal.message).into());
        }
        let (began, has_booted) = (Instant::now(), Condition::succeeds(["test", "!", "-e", MARKER]));
        while let Some(reason) = self.fleet.reconnect(host, has_booted.clone())? {
            (self.report)(Event::Waiting(position, "the host to come back", &reason));
            self.go_on()?;
            if began.elapsed() > PATIENCE {
                let message = format!(
                    "the host has not come back {} minutes after its reboot",
                    PATIENCE.as_secs() / 60
                );
                return Err(Finding::error(id::HOST_LOST, message)
                    .on(name)
                    .evidence([reason])
                    .fix("look at its console")
                    .into());
            }
            thread::sleep(Duration::from_secs(1));
        }
        Ok(())
    }
}
