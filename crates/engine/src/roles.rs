//! The labels and taints that say what a node is for.

use upshift_cluster::Host;

pub const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";
pub const INFRA: &str = "node-role.kubernetes.io/infra";

/// A master is tainted instead, so that it can still run the cluster's DNS.
pub fn is_cordoned(host: &Host) -> bool {
    !host.master && host.node.as_ref().is_some_and(|node| !node.schedulable)
}
