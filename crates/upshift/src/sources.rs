//! Where an inventory's hosts come from: its own files or, if those name no master, a cloud.

use crate::inventory_args::InventoryArgs;
use crate::report::{Exit, Outcome, Report};
use upshift_cloud::Machines;
use upshift_cluster::provisioning::Provisioning;
use upshift_findings::{Finding, id};
use upshift_inventory::{Inventory, Listing, Options};

pub struct Sources {
    options: Options,
    written: Inventory,
    asked: Option<Provisioning>,
}

fn bad_input(findings: Vec<Finding>) -> Report {
    Report::new(Exit::BadInput, findings)
}

impl Sources {
    /// Contacts no cloud.
    pub fn open(args: &InventoryArgs) -> Outcome<Self> {
        let options = args.options()?;
        let written = Inventory::load(&options).map_err(bad_input)?;
        let mut asked = match written.hosts_in("masters").is_empty() {
            true => upshift_cloud::describe(&options).map_err(bad_input)?,
            false => None,
        };
        asked.iter_mut().for_each(|asked| asked.common.service_ports = upshift_engine::cloud_ports());
        Ok(Self { options, written, asked })
    }

    pub fn cloud(&self) -> Outcome<&Provisioning> {
        self.asked.as_ref().ok_or_else(|| {
            let finding = match self.written.hosts_in("masters").is_empty() {
                true => Finding::error(id::PROVISIONING_INCOMPLETE, "the inventory asks nothing of a cloud")
                    .fix("set the variables that docs/clouds.md shows, for the group all or OSEv3"),
                false => Finding::error(id::PROVISIONING_UNUSED, "the inventory lists its own masters")
                    .at(self.written.group_source("masters").cloned())
                    .fix("take the hosts out: upshift lists those that it provisions"),
            };
            Report::bad_input(finding)
        })
    }

    /// With the hosts that the cloud has now.
    pub fn inventory(&self) -> Outcome<Inventory> {
        self.asked.as_ref().map_or(Ok(self.written.clone()), |asked| self.with(self.listing(asked)?))
    }

    /// With the hosts that the cloud would be asked for.
    pub fn offline(&self) -> Outcome<Inventory> {
        let expected = |asked: &Provisioning| upshift_cloud::expected(asked).listing(&asked.common);
        self.asked.as_ref().map_or(Ok(self.written.clone()), |asked| self.with(expected(asked)))
    }

    pub fn with(&self, listing: Listing) -> Outcome<Inventory> {
        Inventory::load(&Options { listing: Some(listing), ..self.options.clone() }).map_err(bad_input)
    }

    pub fn listing(&self, asked: &Provisioning) -> Outcome<Listing> {
        let found =
            upshift_cloud::connect(asked).and_then(|cloud| cloud.machines()).map_err(Report::bad_input)?;
        let fix = "run `upshift provision` with this inventory";
        let machines = match found {
            Some(machines) if machines.internal_api.is_some() => machines,
            Some(machines) if !machines.servers.is_empty() => {
                let message = "the cloud has some of the cluster, but lacks its masters, etcd or balancer";
                return Err(bad_input(
                    [vec![Finding::error(id::NOT_PROVISIONED, message).fix(fix)], machines.warnings].concat(),
                ));
            }
            _ => Machines {
                cloud: upshift_cloud::expected(asked).cloud,
                warnings: vec![
                    Finding::warning(id::NOT_PROVISIONED, "the cloud has no server of this cluster").fix(fix),
                ],
                ..Machines::default()
            },
        };
        Ok(machines.listing(&asked.common))
    }
}
