//! Every certificate on the hosts, and which of them need attention.

use crate::site::{KUBELET_CERTIFICATE, Machine, Site};
use serde::Serialize;
use time::format_description::well_known::Rfc3339;
use upshift_findings::{Finding, Severity, id};
use upshift_pki::read;
use upshift_protocol::paths;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// One of the cluster's own CAs.
    Ca,
    /// upshift issued it.
    Issued,
    Kubelet,
    /// The operator gave it: a named certificate, its chain, or a CA of the site.
    Supplied,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Ok,
    Expiring,
    Expired,
}

#[derive(Debug, Clone, Serialize)]
pub struct Certificate {
    pub host: String,
    pub path: String,
    pub kind: Kind,
    pub subject: String,
    pub issuer: String,
    pub serial: String,
    pub expires: String,
    /// Rounded down, so negative once it has expired.
    pub days_left: i64,
    pub state: State,
}

pub struct Census {
    /// The first to expire comes first.
    pub certificates: Vec<Certificate>,
    /// Errors for what has expired or cannot be read, and warnings for what soon will.
    pub findings: Vec<Finding>,
}

impl Census {
    /// `warning_days` goes over the inventory's.
    pub fn take(site: &Site, warning_days: Option<u32>) -> Self {
        let warning_days = warning_days.unwrap_or(site.cluster.certificates.warning_days);
        let (mut certificates, mut findings) = (Vec::new(), Vec::new());
        for machine in &site.machines {
            for (path, text) in &machine.facts.installed.certificates {
                match of_file(site, machine, path, text, warning_days) {
                    Some(found) => certificates.extend(found),
                    None => findings.push(
                        Finding::error(
                            id::CERTIFICATE_UNREADABLE,
                            format!("{path} holds no certificate that can be read"),
                        )
                        .on(&machine.host.name)
                        .fix("`upshift apply` puts it back"),
                    ),
                }
            }
        }
        certificates.sort_by(|a, b| a.expires.cmp(&b.expires));
        findings.extend(certificates.iter().filter_map(Certificate::finding));
        Self { certificates, findings }
    }

    /// Some part of the cluster cannot be talking to another.
    pub(crate) fn has_outage(&self) -> bool {
        self.certificates.iter().any(|held| held.state == State::Expired && held.kind != Kind::Supplied)
    }
}

fn of_file(
    site: &Site,
    machine: &Machine,
    path: &str,
    text: &str,
    warning_days: u32,
) -> Option<Vec<Certificate>> {
    let own = path.starts_with(paths::PKI);
    let judge = |block: &pem::Pem| {
        read(&pem::encode(block), |held| {
            let (from, until) =
                (held.validity().not_before.to_datetime(), held.validity().not_after.to_datetime());
            let left = until - site.survey.now;
            let kind = match own {
                true if held.is_ca() => Kind::Ca,
                true => Kind::Issued,
                false if [KUBELET_CERTIFICATE, paths::KUBELET_SERVING].contains(&path) => Kind::Kubelet,
                false => Kind::Supplied,
            };
            // A kubelet renews with 10 to 30% of the lifetime left, so until then nothing is amiss.
            let due = kind != Kind::Kubelet || left < (until - from) / 10;
            let days_left = left.whole_seconds().div_euclid(86_400);
            Ok(Certificate {
                host: machine.host.name.clone(),
                path: path.to_owned(),
                kind,
                subject: held.subject().to_string(),
                issuer: held.issuer().to_string(),
                serial: hex::encode(held.raw_serial()),
                expires: until.format(&Rfc3339)?,
                days_left,
                state: match days_left {
                    ..0 => State::Expired,
                    days if due && days < warning_days.into() => State::Expiring,
                    _ => State::Ok,
                },
            })
        })
        .ok()
    };
    let blocks = pem::parse_many(text).ok().filter(|blocks| !blocks.is_empty())?;
    let mut found: Vec<_> = blocks.iter().map(judge).collect::<Option<_>>()?;
    // What follows a certificate of upshift's own only serves clients that still trust a former CA.
    if found[0].kind == Kind::Issued {
        found.truncate(1);
    }
    // A site's bundle of CAs may carry some that it has outlived.
    if !path.starts_with("/etc/kubernetes/") && found.iter().any(|held| held.state != State::Expired) {
        found.retain(|held| held.state != State::Expired);
    }
    Some(found)
}

impl Certificate {
    fn finding(&self) -> Option<Finding> {
        let (severity, id, when) = match self.state {
            State::Ok => return None,
            State::Expiring => {
                (Severity::Warning, id::CERTIFICATE_EXPIRING, format!("expires in {} days", self.days_left))
            }
            State::Expired => (Severity::Error, id::CERTIFICATE_EXPIRED, "has expired".to_owned()),
        };
        let fix = match self.kind {
            Kind::Ca => "`upshift certs rotate-ca` replaces the cluster's CAs",
            Kind::Issued => {
                "`upshift certs renew` issues it again; `journalctl -u upshift-upkeep` says why the host has not"
            }
            Kind::Kubelet => {
                "the kubelet should have renewed it: `upshift diagnose` says why it has not, and `upshift certs renew` issues it again"
            }
            Kind::Supplied => "put a new one where the inventory names it, and run `upshift apply`",
        };
        Some(Finding::new(severity, id, format!("{} {when}", self.path)).on(&self.host).fix(fix))
    }
}
