//! The refusals that protect a cluster's identity and data. Unlike checks, none can be waived.

use crate::components::ALL;
use crate::driver::View;
use crate::intent::{Intent, Job};
use crate::link::Fleet;
use crate::live::Live;
use crate::pki::{Signer, Stage};
use crate::platform::etcd::{self, Standing};
use crate::platform::{LEFTOVERS, OPENSHIFT, node};
use crate::record::Settings;
use crate::site::{ETCD_DATA, ETCD_PEER_PORT, Machine, Site};
use crate::upkeep::{self, restore, rotation};
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};
use upshift_findings::{Finding, has_errors, id};

const ELECTION_LIMIT: Duration = Duration::from_secs(30);
const START_LIMIT: Duration = Duration::from_secs(15);

/// Members that have just found each other again need a moment to elect a leader, so a change that would be
/// refused for want of one looks again until then. So does one that meets a member between two crashes.
pub fn observe_before_change(site: &Site, intent: &Intent, fleet: &Fleet) -> Result<Live, Finding> {
    let running = site.etcd_hosts().filter(|machine| machine.listens_on(ETCD_PEER_PORT)).count();
    let wants_quorum = |live: &Live| {
        let is_for_it = |refusal: &Finding| refusal.is_any_of(&[id::ETCD_QUORUM_LOST, id::CLUSTER_UNHEALTHY]);
        live.members.is_none() && refusals(Job { site, live, intent, limit: None }).iter().any(is_for_it)
    };
    let began = Instant::now();
    loop {
        let live = crate::observe::observe(site, intent, fleet)?;
        let awaits_leader = running >= 2 && wants_quorum(&live) && began.elapsed() < ELECTION_LIMIT;
        let awaits_member = live.member_may_be_starting && began.elapsed() < START_LIMIT;
        if !awaits_leader && !awaits_member {
            return Ok(live);
        }
        std::thread::sleep(Duration::from_secs(1));
    }
}

/// Why no plan may be made.
pub fn refusals(job: Job) -> Vec<Finding> {
    let Job { site, live, intent, limit } = job;
    if matches!(intent, Intent::Uninstall) {
        return upkeep::uninstall::refusals(site, live, limit);
    }
    let mut findings: Vec<_> = site.machines.iter().flat_map(|machine| of_host(site, machine)).collect();
    let identity = [restore::refusals(job), identity(site, limit)].concat();
    if !has_errors(&identity) {
        findings.extend(rotation::refusals(job));
        findings.extend(settings(site).into_iter().chain(own_ca(site, intent)));
        // A removal is how such a member is put right.
        findings.extend(members(job).into_iter().filter(|_| !matches!(intent, Intent::Remove(_))));
        // Data that is lost during an upgrade must be restored before the upgrade can carry on.
        findings.extend(upkeep::refusals(job).into_iter().filter(|_| intent.backup().is_none()));
    }
    findings.extend(release(site));
    findings.extend(crate::harms::refusals(job));
    if matches!(intent, Intent::Converge | Intent::Upgrade) {
        findings.extend(ALL.checks(View::of(site)));
    }
    findings.extend(node::instance::refusals(site).filter(|_| intent.needs_bundle()));
    identity.into_iter().chain(findings).collect()
}

/// What could not be judged from the inventory alone, since the cluster or its bundle chooses the release.
fn release(site: &Site) -> Vec<Finding> {
    let Some(version) = site.has_release().then(|| &site.release().kubernetes) else { return Vec::new() };
    let Some(minor) = upshift_releases::find(version) else {
        let message = format!("the bundle holds Kubernetes {version}, which this upshift does not know");
        let fix = format!("use a newer upshift, or a bundle of one of {}", upshift_releases::listed());
        return vec![Finding::error(id::VERSION_UNSUPPORTED, message).fix(fix)];
    };
    site.cluster.unfit_flags.get(&minor.name()).cloned().unwrap_or_default()
}

fn identity(site: &Site, limit: Option<&BTreeSet<String>>) -> Vec<Finding> {
    let deciding = || site.staying().filter(|host| host.master || host.etcd).map(|host| &host.name);
    let mut holders: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for (name, host) in &site.survey.hosts {
        host.cluster_ids().for_each(|id| _ = holders.entry(id).or_default().insert(name));
    }
    let unknown: Vec<_> = deciding().filter(|name| !site.survey.hosts.contains_key(*name)).collect();
    let left_out: Vec<_> =
        deciding().filter(|name| limit.is_some_and(|limit| !limit.contains(*name))).collect();
    let finding = if holders.len() > 1 {
        let groups = holders
            .iter()
            .map(|(id, hosts)| format!("cluster {id}: {}", Vec::from_iter(hosts.clone()).join(", ")));
        Finding::error(
            id::CLUSTER_ID_MIXED,
            format!("the hosts belong to {} different clusters", holders.len()),
        )
        .evidence(groups)
        .on_all(holders.values().flatten().copied())
        .fix("take the other cluster's hosts out of this inventory, or reinstall them")
    } else if !unknown.is_empty() {
        let message = "nothing is changed while a master or etcd host is out of reach: it may hold the cluster's identity or data";
        Finding::error(id::CLUSTER_UNKNOWN, message).on_all(unknown).fix(
            "bring these hosts back first or, if they are gone for good, take them out with `upshift remove`",
        )
    } else if let (Some((id, hosts)), None) = (holders.first_key_value(), site.survey.authority()) {
        Finding::error(id::AUTHORITY_LOST, format!("these hosts belong to cluster {id}, but no master holds that cluster's keys"))
            .on_all(hosts.iter().copied())
            .fix("list one of that cluster's masters in [masters], or use `upshift etcd restore`; to found a new cluster, reinstall these hosts")
    } else if !site.survey.is_founded() && !left_out.is_empty() {
        Finding::error(
            id::LIMIT_EXCLUDES_FOUNDERS,
            "a cluster is founded on all of its masters and etcd hosts, and --limit leaves some out",
        )
        .on_all(left_out)
        .fix("widen --limit to take in masters and etcd")
    } else {
        return Vec::new();
    };
    vec![finding]
}

fn of_host(site: &Site, machine: &Machine) -> Vec<Finding> {
    let mut findings = Vec::new();
    if site.cluster.lab && !machine.facts.system.lab_host {
        let message = "upshift_lab weakens a host's settings, and this is not a lab host";
        findings.push(
            Finding::error(id::LAB_ESCAPE, message)
                .at(site.cluster.source_of("upshift_lab"))
                .fix("remove upshift_lab"),
        );
    }
    let ours = site.survey.hosts[&machine.host.name].cluster_ids().next().is_some();
    let in_the_way = machine.host.node.is_some() || machine.host.etcd;
    let leftovers: Vec<_> =
        LEFTOVERS.iter().filter(|(path, _)| !ours && in_the_way && machine.has(path)).collect();
    if let Some((_, kind)) = leftovers.first() {
        let message =
            format!("the host holds files of another cluster ({kind}), which upshift will not touch");
        let fix = match *kind {
            OPENSHIFT => {
                "OpenShift is not upgraded in place: install on other hosts and move the workloads, as docs/moving.md describes"
            }
            _ => {
                "take the host out of that cluster and reinstall it, or remove those files if that cluster is gone"
            }
        };
        findings.push(
            Finding::error(id::FOREIGN_CLUSTER, message)
                .evidence(leftovers.iter().map(|(path, _)| *path))
                .fix(fix),
        );
    }
    if let Some(record) = machine.record.filter(|_| machine.has_joined()) {
        if record.name != machine.name {
            let message = format!(
                "the host joined as {}, and a node cannot be renamed to {}",
                record.name, machine.name
            );
            let fix = format!(
                "set openshift_kubelet_name_override={} for it, or remove that variable and openshift_hostname",
                record.name
            );
            findings.push(Finding::error(id::NODE_RENAME, message).at(machine.host.source.clone()).fix(fix));
        }
        let etcd_address = record.etcd.as_ref().map(|start| (start.address, machine.etcd_address));
        for (old, new) in [(record.address, machine.address)]
            .into_iter()
            .chain(etcd_address)
            .filter(|(old, new)| old != new)
        {
            let message = format!("the host joined with the address {old}, and cannot be moved to {new}");
            findings.push(
                Finding::error(id::ADDRESS_CHANGE, message)
                    .fix(format!("set its openshift_ip or etcd_ip back to {old}")),
            );
        }
        let roles = [
            ("masters", record.settings.is_some(), machine.host.master),
            ("etcd", record.etcd.is_some(), machine.host.etcd),
            ("nodes", record.node, machine.host.node.is_some()),
        ];
        for (group, ..) in roles.into_iter().filter(|(_, had, has)| *had && !has) {
            let message = format!("the host is one of the cluster's {group}, and upshift takes no role away");
            findings.push(Finding::error(id::ROLE_CHANGE, message).fix(format!(
                "list it in [{group}] again; `upshift remove` and then `upshift apply` give it new roles"
            )));
        }
        if record.etcd.is_some() && record.settings.is_none() && machine.host.master {
            let message = "the host runs etcd as a service, which a master would run as a pod";
            findings.push(
                Finding::error(id::ROLE_CHANGE, message)
                    .fix("take it out of [masters], and add another host"),
            );
        }
    }
    findings.into_iter().map(|finding| finding.on(&machine.host.name)).collect()
}

fn settings(site: &Site) -> Vec<Finding> {
    // An upgrade that is cut short leaves masters with either release on record.
    let recorded = site.survey.settings().filter(|_| site.has_release());
    let Some(old) = recorded.max_by_key(|old| old.release() == site.target()) else { return Vec::new() };
    type Field = (&'static str, &'static str, fn(&Settings) -> String);
    let versions: [Field; 3] = [
        ("upshift_kubernetes_version", "Kubernetes version", |s| s.kubernetes.clone()),
        ("upshift_bundle", "etcd version", |s| s.etcd.clone()),
        ("upshift_bundle", "containerd version", |s| s.containerd.clone()),
    ];
    let fixed: [Field; 6] = [
        ("osm_cluster_network_cidr", "pod range", |s| s.pods.to_string()),
        ("openshift_portal_net", "service range", |s| s.services.to_string()),
        ("osm_host_subnet_length", "number of host bits", |s| {
            (32 - u32::from(s.node_prefix.min(32))).to_string()
        }),
        ("openshift_dns_domain", "DNS domain", |s| s.dns_domain.clone()),
        ("openshift_master_api_port", "API port", |s| s.api_port.to_string()),
        ("openshift_node_vxlan_port", "VXLAN port", |s| s.vxlan_port.to_string()),
    ];
    let new = site.settings();
    let versions = versions.into_iter().filter(|_| !site.upgrading);
    let versions = versions.map(|field| (field, id::VERSION_CHANGE, ", or use `upshift upgrade`"));
    let all = versions.chain(fixed.map(|field| (field, id::SETTING_FIXED, "")));
    let changed = all.filter(|((.., field), ..)| field(old) != field(&new));
    let refusal = |((variable, what, field), id, or): (Field, _, &str)| {
        let message = format!(
            "the cluster's {what} is {}, and cannot safely be made {} in this way",
            field(old),
            field(&new)
        );

        Finding::error(id, message)
            .at(site.cluster.source_of(variable))
            .fix(format!("set {variable} so that it stays {}{or}", field(old)))
    };
    changed.map(refusal).collect()
}

fn own_ca(site: &Site, intent: &Intent) -> Option<Finding> {
    let (asked, held) = (site.cluster.certificates.own_ca.as_ref()?, site.survey.authority()?);
    let is_next = match held.stage() {
        Some(Stage::Trust) => {
            held.other(Signer::Cluster).is_some_and(|next| next.is_certified_by(&asked.certificate))
        }
        Some(_) => false,
        None => intent.rotates(crate::intent::Rotated::Cas),
    };
    (!is_next && !held.cluster.is_certified_by(&asked.certificate)).then(|| {
        Finding::error(id::SETTING_FIXED, "the cluster has another CA than the inventory now names")
            .at(site.cluster.source_of("openshift_master_ca_certificate"))
            .fix("name the CA that it has, or move it to this one with `upshift certs rotate-ca`")
    })
}

fn members(Job { site, live, intent, .. }: Job) -> Vec<Finding> {
    let refusal = |machine: &Machine| {
        let (id, message, fix) = match etcd::standing(site, live, machine) {
            Standing::Stranded => (
                id::ETCD_QUORUM_LOST,
                "this etcd host has no data, and the cluster's etcd has no quorum that could take it in"
                    .to_owned(),
                "start the other members and run again; if most members' data is gone, use `upshift etcd restore`. upshift never starts an empty etcd in place of a lost one",
            ),
            Standing::Expelled => (
                id::ETCD_MEMBER_STALE,
                format!(
                    "{ETCD_DATA} holds data, but the cluster's etcd has no member at {}",
                    machine.etcd_peer_url()
                ),
                "wipe the host with `upshift remove`, or move that directory aside; the next run then adds it as a new member",
            ),
            Standing::OtherFounders(recorded) => (
                id::FOUNDING_CHANGED,
                format!(
                    "an unfinished founding started etcd with other members than [etcd] now lists: {recorded}"
                ),
                "list those hosts again and finish the install; members can be added afterwards",
            ),
            _ => return None,
        };
        Some(Finding::error(id, message).on(&machine.host.name).fix(fix))
    };
    // A restore gives every member its data, and undoing one starts only those that had some.
    let restores = intent.backup().is_some() || intent.undoes_restore();
    site.etcd_hosts().filter(|_| !restores).filter_map(refusal).collect()
}
