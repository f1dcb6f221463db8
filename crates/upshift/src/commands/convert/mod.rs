//! `upshift convert`: turns exported OpenShift Routes into Ingresses.

mod route;

use crate::report::{Exit, Outcome, Report};
use crate::show::Output;
use serde_json::Value;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use upshift_findings::{Finding, Source, id, merge};
use upshift_inventory::documents;

const LARGEST_FILE: u64 = 64 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// What `oc get routes,services -o yaml` or `-o json` printed; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<String>,
    /// The domain for Routes that name no host
    #[arg(long, value_name = "DOMAIN")]
    subdomain: Option<String>,
}

impl Args {
    pub fn run(self, output: &Output) -> Outcome {
        let mut objects = Vec::new();
        for name in &self.files {
            objects.extend(read(name).map_err(Report::bad_input)?);
        }
        let of_kind = |kind| objects.iter().filter(move |(_, object)| object["kind"] == kind);
        let services = Vec::from_iter(of_kind("Service").map(|(_, service)| service));
        let (mut converted, mut findings) = (Vec::new(), Vec::new());
        for (source, object) in of_kind("Route") {
            let (made, notes) = route::convert(object, &services, self.subdomain.as_deref());
            converted.extend(made);
            findings.extend(notes.into_iter().map(|note| note.at(source.clone())));
        }
        if of_kind("Route").next().is_none() {
            let finding = Finding::error(id::CONVERT_NO_ROUTES, "the input holds no Route");
            return Err(Report::bad_input(
                finding.fix("export them with `oc get routes,services --all-namespaces -o yaml`"),
            ));
        }
        findings.extend(left_alone(&objects));

        let mut report = Report::new(Exit::of(&findings), merge(findings));
        let yaml =
            String::from_iter(converted.iter().map(|object| format!("---\n{}", documents::to_yaml(object))));
        report.verbatim = !output.json;
        Ok(report.text(yaml).detail("objects", converted))
    }
}

/// Each object, out of any list that it is in.
fn read(name: &str) -> Result<Vec<(Source, Value)>, Finding> {
    let mut bytes = Vec::new();
    let mut take = |from: &mut dyn Read| match from.take(LARGEST_FILE + 1).read_to_end(&mut bytes)? as u64 {
        ..=LARGEST_FILE => Ok(()),
        _ => Err(io::Error::other("it is larger than 64 MiB")),
    };
    let read = if name == "-" {
        take(&mut io::stdin())
    } else {
        File::open(name).and_then(|mut file| take(&mut file))
    };
    read.map_err(|error| {
        Finding::error(id::CONVERT_UNREADABLE, format!("{name} cannot be read: {error}"))
            .fix("name an export of at most 64 MiB")
    })?;
    let parsed = documents::parse(name, &bytes)
        .map_err(|finding| Finding { id: id::CONVERT_UNREADABLE.to_string(), ..finding })?;
    let unlisted = |(line, document): (u32, Value)| {
        let items = document["items"].as_array().cloned().unwrap_or_else(|| vec![document]);
        items.into_iter().map(move |object| (Source { file: name.into(), line }, object))
    };
    Ok(parsed.into_iter().flat_map(unlisted).collect())
}

fn left_alone(objects: &[(Source, Value)]) -> Option<Finding> {
    let mut counts: BTreeMap<_, usize> = BTreeMap::new();
    let kinds = objects.iter().map(|(_, object)| object["kind"].as_str().unwrap_or("without a kind"));
    kinds
        .filter(|kind| !["Route", "Service"].contains(kind))
        .for_each(|kind| *counts.entry(kind).or_default() += 1);
    let listed = Vec::from_iter(counts.iter().map(|(kind, count)| format!("{count} {kind}"))).join(", ");
    (!counts.is_empty()).then(|| {
        Finding::warning(
            id::CONVERT_OTHER_KINDS,
            format!("only Routes are converted, and these are left out: {listed}"),
        )
        .fix("apply Kubernetes' own kinds as they are, and rewrite OpenShift's by hand")
    })
}
