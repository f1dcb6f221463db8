//! Route 53: aliases of the balancers, and in the same change a TXT record that lists them as upshift's.

use super::api::Service::Route53;
use super::balancers::{self, INTERNAL_API, PUBLIC_API, ROUTER};
use super::held::{Part, find};
use super::signature::form;
use super::xml::{Xml, element};
use super::{Account, MARK};
use crate::http::Request;
use crate::proposal::Action::{Create, Delete, Update};
use crate::proposal::{Change, Proposal};
use std::collections::BTreeMap;
use upshift_findings::{Finding, id};

const VARIABLE: &str = "openshift_aws_dns_zone";

/// Route 53 ends names with a dot, and writes `*` in octal.
fn plain(name: &str) -> String {
    name.trim_end_matches('.').replace("\\052", "*").to_lowercase()
}

fn call(account: &Account, action: &str, path: &str, body: Option<String>) -> Result<Xml, Finding> {
    let url = format!("{}/2013-04-01{path}", account.api.wire.endpoint(Route53));
    let request = match body {
        Some(body) => Request {
            body,
            headers: vec![("content-type", "application/xml".to_owned())],
            ..Request::new("POST", url)
        },
        None => Request::new("GET", url.trim_end_matches('?')),
    };
    Ok(account.api.send(Route53, action, &request)?)
}

/// The path of the one public zone of that name.
fn find_zone(account: &Account, name: &str) -> Result<Option<String>, Finding> {
    let listed = call(
        account,
        "ListHostedZonesByName",
        &format!("/hostedzonesbyname?{}", form(&[("dnsname", name)])),
        None,
    )?;
    let is_it = |zone: &&Xml| {
        plain(zone.text("Name")) == name && !zone.text("Config/PrivateZone").eq_ignore_ascii_case("true")
    };
    Ok(match Vec::from_iter(listed.items("HostedZones").iter().filter(is_it))[..] {
        [zone] => Some(format!("/hostedzone/{}/rrset", zone.text("Id").trim_start_matches("/hostedzone/"))),
        _ => None,
    })
}

fn list(account: &Account, zone: &str) -> Result<Vec<Xml>, Finding> {
    let (mut all, mut from) = (Vec::new(), String::new());
    loop {
        let page = call(account, "ListResourceRecordSets", &format!("{zone}?{from}"), None)?;
        all.extend_from_slice(page.items("ResourceRecordSets"));
        let next =
            [("name", "NextRecordName"), ("type", "NextRecordType"), ("identifier", "NextRecordIdentifier")];
        let next = next.map(|(asked, given)| (asked, page.text(given)));
        let next = form(&Vec::from_iter(next.into_iter().filter(|(_, value)| !value.is_empty())));
        if next.is_empty() || next == from {
            return Ok(all);
        }
        from = next;
    }
}

/// The balancer for each name that lies in the zone.
fn wanted(account: &Account, zone: &str) -> BTreeMap<String, &'static str> {
    let common = account.common;
    let wildcard = common
        .app_domain
        .as_ref()
        .filter(|_| balancers::has_router(account))
        .map(|domain| format!("*.{domain}"));
    let names = [
        (common.internal_api_name.clone(), INTERNAL_API),
        (common.public_api_name.clone(), PUBLIC_API),
        (wildcard, ROUTER),
    ];
    let named = names.into_iter().filter_map(|(name, part)| Some((name?, part)));
    named.filter(|(name, _)| name.ends_with(&format!(".{zone}"))).collect()
}

fn change(action: &str, name: &str, kind: &str, data: &str) -> String {
    let record = format!("{}{}{data}", element("Name", &format!("{name}.")), element("Type", kind));
    format!("<Change>{}<ResourceRecordSet>{record}</ResourceRecordSet></Change>", element("Action", action))
}

fn alias(zone: &str, target: &str, evaluates: &str) -> String {
    let fields = [
        element("HostedZoneId", zone),
        element("DNSName", target),
        element("EvaluateTargetHealth", evaluates),
    ];
    format!("<AliasTarget>{}</AliasTarget>", fields.concat())
}

fn values(ttl: &str, values: impl Iterator<Item = impl AsRef<str>>) -> String {
    let record = |value: &str| format!("<ResourceRecord>{}</ResourceRecord>", element("Value", value));
    let records: String = values.map(|value| record(value.as_ref())).collect();
    format!("{}<ResourceRecords>{records}</ResourceRecords>", element("TTL", ttl))
}

/// A deletion must repeat the record as it is.
fn deletion(held: &Xml) -> String {
    let target = held.at("AliasTarget");
    let data = match target.text("DNSName") {
        "" => {
            values(held.text("TTL"), held.items("ResourceRecords").iter().map(|record| record.text("Value")))
        }
        name => alias(target.text("HostedZoneId"), name, &target.text("EvaluateTargetHealth").to_lowercase()),
    };
    change("DELETE", &plain(held.text("Name")), held.text("Type"), &data)
}

/// Without `keep`, all of this cluster's records go.
pub fn plan<'a>(account: &'a Account, keep: bool, proposal: &mut Proposal<'a>) -> Result<(), Finding> {
    let settings = account.settings;
    let Some(domain) = &settings.dns_zone else { return Ok(()) };
    let Some(zone) = find_zone(account, domain)? else {
        let finding = Finding::error(
            id::CLOUD_RESOURCE_MISSING,
            format!("Route 53 has no single public zone {domain}"),
        );
        proposal
            .findings
            .extend(keep.then(|| account.at(VARIABLE, finding.fix("create the zone, or correct its name"))));
        return Ok(());
    };
    let (all, index) =
        (list(account, &zone)?, format!("_{MARK}-{}.{}.{domain}", settings.id, settings.region));
    let held = |name: &str, kind: &str| {
        all.iter().find(|held| plain(held.text("Name")) == name && held.text("Type") == kind)
    };
    let listed = held(&index, "TXT").into_iter().flat_map(|index| index.items("ResourceRecords"));
    let ours: Vec<_> = listed.map(|record| plain(record.text("Value").trim_matches('"'))).collect();
    let wanted = if keep { wanted(account, domain) } else { BTreeMap::new() };
    let (balancers, mut changes, mut batch, mut to_point) =
        (balancers::own(account)?, Vec::new(), String::new(), Vec::new());

    for (name, part) in &wanted {
        let points_at = |balancer: &Part| {
            held(name, "A").is_some_and(|held| {
                plain(held.text("AliasTarget/DNSName")) == plain(balancer.xml.text("DNSName"))
            })
        };
        if !ours.contains(name) && ["A", "AAAA", "CNAME"].iter().any(|kind| held(name, kind).is_some()) {
            let finding = Finding::error(
                id::DNS_RECORD_FOREIGN,
                format!("{name} has a record that upshift did not make"),
            );
            proposal.findings.push(
                account.at(VARIABLE, finding.fix("delete that record, or give this cluster other names")),
            );
        } else if !find(&balancers, part).is_some_and(points_at) {
            // If someone takes the name meanwhile, CREATE fails where UPSERT would overwrite.
            let (action, verb) =
                if held(name, "A").is_some() { (Update, "UPSERT") } else { (Create, "CREATE") };
            changes.push(Change::new(action, "DNS record", name));
            to_point.push((verb, name.clone(), *part));
        }
    }
    for name in ours.iter().filter(|name| !wanted.contains_key(*name)) {
        changes.push(Change::new(Delete, "DNS record", name));
        batch.extend(held(name, "A").map(deletion));
    }
    batch += &match wanted.is_empty() {
        true => held(&index, "TXT").map(deletion).unwrap_or_default(),
        false => {
            change("UPSERT", &index, "TXT", &values("300", wanted.keys().map(|name| format!("\"{name}\""))))
        }
    };
    proposal.steps(changes, move || {
        let balancers = balancers::own(account)?;
        for (verb, name, part) in to_point {
            let absent =
                || Finding::error(id::CLOUD_REFUSED, format!("the balancer for {name} is not listed yet"));
            let balancer = &find(&balancers, part)
                .ok_or_else(|| absent().fix("run the command again: it carries on"))?
                .xml;
            batch += &change(
                verb,
                &name,
                "A",
                &alias(balancer.text("CanonicalHostedZoneId"), balancer.text("DNSName"), "false"),
            );
        }
        let body = format!(
            "<ChangeResourceRecordSetsRequest xmlns=\"https://route53.amazonaws.com/doc/2013-04-01/\">\
            <ChangeBatch><Changes>{batch}</Changes></ChangeBatch></ChangeResourceRecordSetsRequest>"
        );
        call(account, "ChangeResourceRecordSets", &format!("{zone}/"), Some(body)).map(drop)
    });
    Ok(())
}
