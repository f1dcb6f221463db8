//! The checks, on written surveys and written results of probes.

mod hosts;
mod network;
mod supplies;

use super::waivers;
use crate::fixture::Fixture;
use crate::site::{Machine, Site};

use upshift_findings::{Finding, merge};

/// At 10.0.0.10 to 10.0.0.15, in this order.
const HOSTS: [&str; 6] = ["lb", "m1", "m2", "m3", "n1", "n2"];

fn six_hosts(variables: &str) -> Fixture {
    Fixture::new(&format!(
        "[lb]\nlb\n[masters]\nm[1:3]\n[etcd]\nm[1:3]\n[nodes]\nm[1:3]\nn[1:2]\n\
        [all:vars]\nopenshift_master_cluster_hostname=api.test\n{variables}\n"
    ))
}

fn surveyed(fixture: &Fixture) -> Vec<Finding> {
    let site = fixture.site();
    merge(waivers::apply(&site, super::of_survey(&site, &fixture.live)))
}

fn machine<'s>(site: &'s Site, name: &str) -> &'s Machine<'s> {
    site.machines.iter().find(|machine| machine.host.name == name).unwrap()
}

/// Each finding as `Error port-in-use m1,m2`.
fn heads(findings: &[Finding]) -> Vec<String> {
    findings
        .iter()
        .map(|finding| format!("{:?} {} {}", finding.severity, finding.id, finding.hosts.join(",")))
        .collect()
}

/// There is one finding, and it says each of these things.
#[track_caller]
fn assert_only(findings: &[Finding], head: &str, words: &[&str]) {
    assert_eq!(heads(findings), [head], "{findings:#?}");
    let Finding { message, fix, evidence, .. } = &findings[0];
    let said = format!("{message}\n{fix}\n{}", evidence.join("\n"));
    words.iter().for_each(|word| assert!(said.contains(word), "{word} is not in: {said}"));
}
