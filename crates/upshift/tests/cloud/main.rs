//! Provisioning, against servers on loopback. `scripts/test-openstack` runs the suite for a real OpenStack.

mod aws;
mod bind;
mod dns;
mod harness;
mod keystone;
