//! Whether each distribution package that a host lacks could be installed.

use super::{ask, listed, unless_settled, waivers};
use crate::host::proxy;
use crate::link::Fleet;
use crate::platform::system;
use crate::site::{Machine, Site};
use upshift_findings::{Finding, id};
use upshift_protocol::probe::{PackageFault, Probe};

/// What apt and dnf say when a source does not answer.
const SOURCE_FAULTS: [&str; 4] = ["Failed to fetch", "Failed to download", "Cannot download", "Curl error"];

pub fn probe(site: &Site, fleet: &Fleet) -> Vec<Finding> {
    let lacking = site.machines.iter().filter(|machine| {
        waivers::wants_any(machine.host, waivers::PACKAGES)
            && !system::missing_packages(site, machine).is_empty()
    });
    let (managed, unmanaged): (Vec<_>, Vec<_>) =
        lacking.partition(|machine| machine.uses_apt() || machine.facts.programs.contains("dnf"));
    let probes = managed.into_iter().map(|machine| {
        let (packages, environment) =
            (system::missing_packages(site, machine), proxy::environment(site, machine));
        (machine, Probe::Packages { packages, environment })
    });
    let no_manager =
        PackageFault::Failed { sources: None, fetch: "the host has neither apt-get nor dnf".to_owned() };
    let answers = ask(fleet, probes)
        .into_iter()
        .chain(unmanaged.into_iter().map(|machine| (machine, Ok(Some(no_manager.clone())))));
    answers
        .filter_map(|(machine, answer)| answer.map_or_else(Some, |fault| Some(judge(site, machine, fault?))))
        .collect()
}

pub fn judge(site: &Site, machine: &Machine, fault: PackageFault) -> Finding {
    let packages = listed(system::missing_packages(site, machine));
    let finding = match fault {
        PackageFault::TooSlow => Finding::warning(
            id::PACKAGE_UNVERIFIED,
            format!("the package sources were too slow to show that {packages} can be installed"),
        )
        .fix("install them by hand, or expect a slow start"),
        PackageFault::Failed { sources, fetch } => {
            let said =
                upshift_diagnosis::redact(&format!("{}\n{fetch}", sources.as_deref().unwrap_or_default()));
            let finding = match sources.is_some() || SOURCE_FAULTS.iter().any(|fault| fetch.contains(fault)) {
                true => Finding::error(id::REPOSITORY_UNREACHABLE, format!("a package source cannot be read, so {packages} cannot be installed"))
                    .fix("correct the host's package sources or openshift_http_proxy, or install the packages by hand"),
                false => Finding::error(id::PACKAGE_MISSING, format!("the package manager cannot install {packages}"))
                    .fix("add a source that offers what is missing, or install it by hand"),
            };
            finding.evidence(said.lines().filter(|line| !line.trim().is_empty()).take(6))
        }
    };
    unless_settled(site, finding.on(&machine.host.name))
}
