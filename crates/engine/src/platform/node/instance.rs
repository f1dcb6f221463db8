//! What a node is in its cloud.

use crate::site::{Machine, Site};
use std::net::Ipv4Addr;
use upshift_findings::Finding;

/// With no identity a node would be set up as if it were in no cloud.
pub fn refusals(site: &Site) -> impl Iterator<Item = Finding> {
    site.nodes().filter_map(|node| {
        let finding = site.survey.hosts[&node.host.name].instance.clone()?.err()?;
        Some(finding.on(&node.host.name).at(site.cluster.source_of("openshift_cloudprovider_kind")))
    })
}

pub fn labels(machine: &Machine) -> impl Iterator<Item = (String, String)> {
    let places = machine
        .instance
        .into_iter()
        .flat_map(|own| [("region", own.region.clone()), ("zone", own.zone.clone())]);
    places.filter_map(|(kind, name)| Some((format!("topology.kubernetes.io/{kind}"), name?)))
}

/// The controller adds this to the node's addresses, and the kubelet then asks to have it certified.
/// The host reports it, so it must be nobody else's.
pub fn public_address(site: &Site, machine: &Machine) -> Option<Ipv4Addr> {
    let address = machine.instance?.public_address?;
    let (cluster, text) = (site.cluster, address.to_string());
    let mut fronts =
        [&site.endpoint].into_iter().chain(&cluster.api.public_name).chain(&cluster.api.extra_names);
    let mut others = site.machines.iter().filter(|other| other.host.name != machine.host.name);
    let is_taken = address.is_loopback()
        || cluster.network.services.contains(&address)
        || (!machine.host.master && fronts.any(|front| *front == text))
        || others.any(|other| other.address == address || other.host.public_names.contains(&text));
    (!is_taken && address != machine.address).then_some(address)
}

/// Likewise its names, which EC2 makes of its addresses or its id.
pub fn names(site: &Site, machine: &Machine) -> Vec<String> {
    let addresses = [("ip", Some(machine.address)), ("ec2", public_address(site, machine))];
    let starts =
        addresses.map(|(word, address)| Some(format!("{word}-{}.", address?.to_string().replace('.', "-"))));
    let is_own = |name: &&String| {
        (name.starts_with("i-") || starts.iter().flatten().any(|start| name.starts_with(start)))
            && site.machines.iter().all(|any| any.name != **name)
    };
    machine.instance.iter().flat_map(|instance| &instance.names).filter(is_own).cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::Fixture;
    use upshift_cloud::provider::Instance;

    #[test]
    fn a_node_is_not_certified_for_what_it_reports_of_another() {
        let mut fixture = Fixture::new("[masters]\nm1\n[nodes]\nm1\nn1\n");
        let mut certified = |public: &str, names: [&str; 2]| {
            let mut instance = Instance::default();
            (instance.name, instance.public_address) = ("n1".to_owned(), public.parse().ok());
            instance.names = names.map(str::to_owned).into();
            fixture.survey.hosts.get_mut("n1").unwrap().instance = Some(Ok(instance));
            let site = fixture.site();
            let node = site.nodes().last().unwrap();
            public_address(&site, node).iter().count() + super::names(&site, node).len()
        };
        assert_eq!(certified("192.0.2.7", ["ip-10-0-0-11.ec2.internal", "ec2-192-0-2-7.amazonaws.com"]), 3);
        assert_eq!(certified("10.0.0.10", ["ip-10-0-0-10.ec2.internal", "ec2-10-0-0-10.amazonaws.com"]), 0);
        assert_eq!(certified("172.30.0.1", ["ip-172-30-0-1.ec2.internal", "m1"]), 0);
    }
}
