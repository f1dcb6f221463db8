//! `upshift releases`: the Kubernetes releases that can be installed.

use crate::report::{Outcome, Report};
use serde_json::{Value, json};
use upshift_releases::{Minor, Support, Upstream, today};

pub fn run() -> Outcome {
    let newest_first = || upshift_releases::all().iter().rev();
    let head = row(["KUBERNETES", "CONTAINERD", "ETCD", "END OF LIFE", ""].map(str::to_owned));
    let table: String = [head].into_iter().chain(newest_first().map(line)).collect();
    let text = format!("{table}\nAny later patch release can be named too.");
    Ok(Report::done(text).detail("releases", Vec::from_iter(newest_first().map(fields))))
}

fn is_default(minor: &Minor) -> bool {
    minor.name() == upshift_releases::default().name()
}

fn row([kubernetes, containerd, etcd, end, notes]: [String; 5]) -> String {
    format!("{kubernetes:12}{containerd:12}{etcd:8}{end:13}{notes}").trim_end().to_owned() + "\n"
}

fn line(minor: &Minor) -> String {
    let Upstream { kubernetes, containerd, etcd, .. } = minor.upstream;
    let support = match minor.support(today()) {
        Support::Supported => None,
        Support::Ending => Some("ends soon"),
        Support::Ended => Some("ended"),
    };
    let notes = [is_default(minor).then_some("default"), support, (!minor.proved).then_some("never run")];
    let notes = Vec::from_iter(notes.into_iter().flatten()).join(", ");
    row([
        kubernetes.to_string(),
        containerd.to_string(),
        etcd.to_string(),
        minor.end_of_life.to_string(),
        notes,
    ])
}

fn fields(minor: &Minor) -> Value {
    let Upstream { kubernetes, containerd, etcd, .. } = minor.upstream;
    json!({
        "kubernetes": kubernetes.to_string(), "minor": minor.name(),
        "end_of_life": minor.end_of_life.to_string(), "default": is_default(minor),
        "support": minor.support(today()), "proved": minor.proved,
        "containerd": containerd.to_string(), "etcd": etcd.to_string(),
    })
}
