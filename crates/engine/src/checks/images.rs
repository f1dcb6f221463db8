//! Every image that a host is to pull from the mirror. The bundle's own are imported, and need no check.

use super::{ask, is_settled, waivers};
use crate::components::{dns, kube_proxy};
use crate::host::proxy;
use crate::link::Fleet;
use crate::platform::runtime;
use crate::site::{Machine, Site};
use std::collections::BTreeSet;
use upshift_cluster::Cluster;
use upshift_findings::{Finding, id};
use upshift_protocol::probe::{Probe, Pull, PullFault, PullFaultKind, Wanted};

fn registry(cluster: &Cluster) -> Option<&str> {
    Some(cluster.registries.mirror.as_ref()?.split_once('/')?.0)
}

/// A file with which the site may send containerd somewhere else.
pub fn site_settings(cluster: &Cluster) -> Option<String> {
    Some(format!("/etc/containerd/certs.d/{}/hosts.toml", registry(cluster)?))
}

pub fn probe(site: &Site, fleet: &Fleet) -> Vec<Finding> {
    let pulls = pulls(site);
    let answers = ask(fleet, pulls.iter().map(|(machine, pull)| (*machine, Probe::Images(pull.clone()))));
    let judged = pulls.iter().zip(answers).map(|((_, pull), (machine, faults))| {
        faults.map_or_else(|finding| vec![finding], |faults| judge(site, machine, pull, faults))
    });
    judged.flatten().collect()
}

pub fn pulls<'s>(site: &'s Site) -> Vec<(&'s Machine<'s>, Pull)> {
    let Some(registry) = registry(site.cluster).filter(|_| site.has_release()) else { return Vec::new() };
    let (registries, mut looked_into, mut pulls) = (&site.cluster.registries, BTreeSet::new(), Vec::new());
    for machine in site.nodes().filter(|machine| waivers::wants_any(machine.host, waivers::IMAGES)) {
        let wanted = |name| {
            let reference = site.image(name);
            let (repository, tag) = reference.split_once('/')?.1.rsplit_once(':')?;
            let official = if registry == "docker.io" && !repository.contains('/') { "library/" } else { "" };
            // Layers are the same from every host.
            Some(Wanted {
                repository: format!("{official}{repository}"),
                tag: tag.to_owned(),
                whole: looked_into.insert(name),
            })
        };
        let needed = runtime::images(site, machine).into_iter().filter(|name| lacks(site, machine, name));
        let login = registries.logins.iter().find(|login| login.registry == registry);
        let pull = Pull {
            registry: registry.to_owned(),
            images: needed.filter_map(wanted).collect(),
            arch: site.release().arch.to_string(),
            insecure: registries.insecure.iter().any(|insecure| insecure == registry),
            site_cas: site.cluster.certificates.site_cas.clone(),
            login: login.map(|login| (login.user.clone(), login.password.clone())),
            environment: proxy::environment(site, machine),
        };
        pulls.extend((!pull.images.is_empty()).then_some((machine, pull)));
    }
    pulls
}

/// On a running cluster only a new name is looked up, so that a registry that is down blocks no repair.
fn lacks(site: &Site, machine: &Machine, name: &str) -> bool {
    let reference = site.image(name);
    let holds = |machine: &Machine| machine.facts.installed.images.contains_key(&reference);
    let cannot_tell = machine.facts.installed.images.is_empty();
    // CoreDNS runs on only some nodes, which this run may not have reached.
    let never_needed =
        name == dns::NAME && (site.nodes().any(holds) || !lacks(site, machine, kube_proxy::NAME));
    !(holds(machine) || is_settled(machine) && (cannot_tell || never_needed))
}

pub fn judge(site: &Site, machine: &Machine, pull: &Pull, faults: Vec<Option<PullFault>>) -> Vec<Finding> {
    let registry = &pull.registry;
    let redirected = site_settings(site.cluster).filter(|path| {
        !pull.insecure && machine.has(path) && !machine.facts.installed.files.contains_key(path)
    });
    let mut findings = Vec::new();
    for (wanted, fault) in pull.images.iter().zip(faults) {
        let Some(PullFault { kind, detail, proxied }) = fault else { continue };
        let (image, detail) =
            (format!("{registry}/{}:{}", wanted.repository, wanted.tag), upshift_diagnosis::redact(&detail));
        let detail = format!("{detail:.400}");
        let push = "fill the mirror with `upshift bundle push`, or correct oreg_url";
        let unverified = |why: &str| {
            Finding::warning(
                id::IMAGE_UNVERIFIED,
                format!("{image} could not be looked up as containerd will: {why}"),
            )
            .fix("see for yourself that the host can pull from the mirror")
        };
        let finding = match (kind, &redirected) {
            (_, Some(path)) => unverified(&format!("the site has its own {path}")),
            (PullFaultKind::Unverified, _) => unverified(&detail),
            (PullFaultKind::Missing | PullFaultKind::MissingLayer, _) => {
                let part = if kind == PullFaultKind::MissingLayer { "every layer of " } else { "" };
                Finding::error(id::IMAGE_MISSING, format!("the registry {registry} does not have {part}the image {image}")).evidence([detail]).fix(push)
            }
            (PullFaultKind::WrongPlatform, _) => {
                Finding::error(id::IMAGE_WRONG_PLATFORM, format!("{image} is not for {}: {detail}", pull.arch)).fix(push)
            }
            (PullFaultKind::Denied, _) => {
                Finding::error(id::IMAGE_DENIED, format!("the registry {registry} denies access to {image}: the login is missing or wrong, or there is no such repository"))
                    .evidence([detail])
                    .fix("check the image's name, and oreg_auth_user and oreg_auth_password")
            }
            (PullFaultKind::Untrusted, _) => {
                Finding::error(id::REGISTRY_UNTRUSTED, format!("the certificate of the registry {registry} is not trusted, so {image} cannot be pulled: {detail}"))
                    .fix(format!("name its CA in upshift_site_ca_files, and check its names and dates; or list exactly {registry} in openshift_docker_insecure_registries"))
            }
            (PullFaultKind::PlainHttp, _) => {
                Finding::error(id::REGISTRY_PLAIN_HTTP, format!("the registry {registry} speaks plain HTTP, so {image} cannot be pulled"))
                    .fix(format!("serve it over TLS, or list exactly {registry} in openshift_docker_insecure_registries"))
            }
            (PullFaultKind::Unreachable, _) => {
                let fix = match proxied {
                    true => "correct the proxy's settings, or add the registry to openshift_no_proxy",
                    false => "see that the registry is up, and check the host's resolver, route and firewall",
                };
                Finding::error(id::REGISTRY_UNREACHABLE, format!("the registry {registry} cannot be reached, so {image} cannot be pulled: {detail}")).fix(fix)
            }
        };
        let of_one_image = finding.is_any_of(&[id::IMAGE_MISSING, id::IMAGE_WRONG_PLATFORM]);
        findings.push(finding.on(&machine.host.name).at(site.cluster.source_of("oreg_url")));
        if !of_one_image {
            break;
        }
    }
    findings
}
