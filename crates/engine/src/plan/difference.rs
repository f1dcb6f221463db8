//! What a step will change in a file or object that exists, line by line, with secrets masked.

use super::{Step, Task};
use crate::link::Fleet;
use crate::site::Site;
use serde::Serialize;
use serde_json::Value;
use similar::{ChangeTag, TextDiff};
use std::collections::BTreeMap;
use upshift_findings::Secret;
use upshift_protocol::{Change, Request, paths};

/// The private files that are shown. Any other that is private is taken to be all secret.
const SHOWN: [&str; 7] = [
    paths::MANIFESTS,
    paths::RECORD,
    paths::PROXY_FILE,
    "/var/lib/kubelet/config.yaml",
    "/etc/containerd/config.toml",
    "/etc/kubernetes/apiserver/admission.json",
    "/etc/kubernetes/apiserver/audit-policy.json",
];
const MOST_LINES: usize = 200;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Difference {
    /// A file's path, or an object's kind and name.
    pub name: String,
    /// Each begins with `-` or `+`.
    pub lines: Vec<String>,
}

impl Difference {
    fn of_texts(name: &str, old: &str, new: &str) -> Self {
        let (old, new) = (masked(old), masked(new));
        let diff = TextDiff::from_lines(&old, &new);
        let changed = diff.iter_all_changes().filter(|change| change.tag() != ChangeTag::Equal);
        let lines =
            changed.take(MOST_LINES).map(|change| format!("{} {:.400}", change.tag(), change.value().trim()));
        Self { name: name.to_owned(), lines: lines.collect() }
    }

    /// Of the live object, only the fields that upshift sets are compared.
    pub(crate) fn of_objects(name: &str, live: &Value, wanted: &Value) -> Self {
        let text = |object: &Value| format!("{object:#}").replace("\\n", "\n");
        Self::of_texts(name, &text(&shaped_like(live, wanted)), &text(wanted))
    }
}

fn shaped_like(live: &Value, wanted: &Value) -> Value {
    match (live, wanted) {
        (Value::Object(held), Value::Object(fields)) => fields
            .iter()
            .filter_map(|(name, field)| Some((name.clone(), shaped_like(held.get(name)?, field))))
            .collect(),
        (Value::Array(held), Value::Array(items)) => {
            held.iter().enumerate().map(|(n, item)| shaped_like(item, items.get(n).unwrap_or(item))).collect()
        }
        _ => live.clone(),
    }
}

fn masked(text: &str) -> String {
    let mut lines = text.trim().lines();
    let mut kept = String::new();
    while let Some(line) = lines.next() {
        // A static pod's revision differs at every change, and means nothing to a reader.
        if line.contains(paths::REVISION_VARIABLE) {
            lines.next();
        }
        // A proxy's password may hold any character.
        kept +=
            &match line.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?.1)))
            {
                Some((scheme, server)) => format!("{scheme}://[redacted]@{server}\n"),
                None => format!("{line}\n"),
            };
    }
    upshift_diagnosis::redact(&kept)
}

fn rewrites<'t>(site: &Site, host: &str, tasks: &'t [Task]) -> Vec<(&'t str, &'t Secret)> {
    let changes =
        tasks.iter().flat_map(|task| if let Task::Change(changes) = task { &changes[..] } else { &[] });
    let rewrite = |change: &'t Change| {
        let Change::Write { path, content, mode, .. } = change else { return None };
        let held = site.survey.hosts.get(host)?.facts.installed.files.get(path)?;
        let shown = (mode & 0o004 != 0 || SHOWN.iter().any(|place| path.starts_with(place)))
            && !content.expose().starts_with("-----BEGIN");
        (shown && held.sha256 != crate::sha256(content.expose())).then_some((path.as_str(), content))
    };
    changes.filter_map(rewrite).collect()
}

pub fn add_to(steps: &mut [Step], site: &Site, fleet: &Fleet) {
    let mut wanted = BTreeMap::<_, Vec<String>>::new();
    for step in &*steps {
        for (path, _) in rewrites(site, &step.host, &step.tasks) {
            wanted.entry(step.host.clone()).or_default().push(path.to_owned());
        }
    }
    let replies =
        fleet.ask_all::<BTreeMap<String, Secret>>(|host| wanted.get(host).cloned().map(Request::Read));
    // A host that fails here fails its steps too, and is reported then.
    let held: BTreeMap<_, _> =
        replies.into_iter().filter_map(|(host, texts)| Some((host, texts.ok()?))).collect();
    for step in steps {
        let difference = |(path, new): (&str, &Secret)| {
            Some(Difference::of_texts(path, held.get(step.host.as_str())?.get(path)?.expose(), new.expose()))
        };
        let found = rewrites(site, &step.host, &step.tasks).into_iter().filter_map(difference);
        step.differences.extend(found.filter(|difference| !difference.lines.is_empty()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_changed_login_shows_nothing_of_either_password() {
        let file = |password: &str, server: &str| {
            format!("HTTP_PROXY=\"http://bo:{password}@{server}\"\npassword = \"{password}\"\n")
        };
        let difference =
            Difference::of_texts("proxy.env", &file("old/ @pw", "a:80"), &file("new\\\"pw", "b:80"));
        assert_eq!(
            difference.lines,
            ["- HTTP_PROXY=\"http://[redacted]@a:80\"", "+ HTTP_PROXY=\"http://[redacted]@b:80\""]
        );
    }

    #[test]
    fn what_the_server_adds_to_an_object_is_not_a_difference() {
        let live = json!({"status": {}, "spec": {"replicas": 0, "ports": [{"port": 53, "protocol": "UDP"}]}});
        let wanted = json!({"spec": {"replicas": 2, "ports": [{"port": 53}]}});
        assert_eq!(
            Difference::of_objects("x", &live, &wanted).lines,
            ["- \"replicas\": 0,", "+ \"replicas\": 2,"]
        );
    }
}
