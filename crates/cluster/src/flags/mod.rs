//! Extra flags for the Kubernetes programs, judged before any host runs them.

mod known;
mod values;

#[cfg(test)]
pub use known::rules;
pub use known::{Release, Rule};

use crate::model::Flags;
use crate::reader::Reader;
use crate::setting::Setting;
use crate::syntax;
use crate::table::nearest;
use serde_json::{Map, Value};
use upshift_findings::{Finding, id};
use upshift_releases::Minor;

/// A kubelet's arguments, sorted by where each now belongs.
#[derive(Default)]
pub struct Kubelet {
    pub config: Map<String, Value>,
    pub flags: Flags,
    pub labels: Value,
}

/// The flags of a variable that is a dictionary of them.
pub fn all(setting: &Setting) -> Map<String, Value> {
    setting.value.as_object().cloned().unwrap_or_default()
}

/// The flag that a variable stands for, if it is set.
pub fn one(flag: &str, setting: &Setting) -> Map<String, Value> {
    (!setting.items().is_empty()).then(|| (flag.to_owned(), setting.value.clone())).into_iter().collect()
}

/// Whether the host's file that a control-plane flag names is mounted into the program's pod.
pub fn is_mounted(flag: &str, value: &str) -> bool {
    (flag.ends_with("-file") || flag.ends_with("config")) && value.starts_with('/')
}

fn names_path(flag: &str) -> bool {
    let is_path = |word| ["file", "filepath", "dir", "kubeconfig"].contains(&word);
    flag.rsplit('-').next().is_some_and(is_path) || flag.contains("-filepath-")
}

pub fn control_plane(
    reader: &Reader,
    release: &Release,
    program: &str,
    setting: &Setting,
    arguments: Map<String, Value>,
) -> Flags {
    let judge = Judge { reader, release, program, setting };
    let mut flags = Flags::new();
    for Flag { name, text, .. } in arguments.iter().filter_map(|(name, value)| judge.flag(name, value)) {
        if is_mounted(&name, &text) {
            reader.report(
                (setting.warning(
                    id::FLAG_NAMES_FILE,
                    format!("--{name} names a file that upshift does not copy"),
                ))
                .fix("Put it at that path on every master: upshift mounts it into the program's pod."),
            );
        } else if names_path(&name) && !text.is_empty() {
            let message = format!("--{name} names a path that is not mounted into the pod of {program}");
            reader.report(setting.warning(id::FLAG_NAMES_FILE, message).fix(
                "Remove the flag, unless the path is in the program's image. Only an absolute path is \
                mounted, and only for a flag that ends in -file or config.",
            ));
        }
        flags.insert(name, vec![text]);
    }
    flags
}

pub fn kubelet(
    reader: &Reader,
    release: &Release,
    setting: &Setting,
    arguments: Map<String, Value>,
) -> Kubelet {
    let judge = Judge { reader, release, program: "kubelet", setting };
    let mut kubelet = Kubelet::default();
    for Flag { name, text, typed } in arguments.iter().filter_map(|(name, value)| judge.flag(name, value)) {
        if let Some(Rule::Field(field)) = known::rule("kubelet", &name) {
            kubelet.config.insert(field.to_owned(), typed);
        } else if name != "node-labels" {
            kubelet.flags.insert(name, vec![text]);
        } else if let Some(labels) = crate::kind::labels(&typed) {
            kubelet.labels = labels.into();
        } else {
            reader.report(judge.bad_value(&name, &text, "like zone=a,disk=ssd"));
        }
    }
    kubelet
}

struct Flag {
    name: String,
    /// As the program's command line takes it.
    text: String,
    typed: Value,
}

struct Judge<'a> {
    reader: &'a Reader<'a>,
    release: &'a Release,
    program: &'a str,
    setting: &'a Setting,
}

impl Judge<'_> {
    /// The flag as it is to be passed, or `None` once a finding says why it is not.
    fn flag(&self, written: &str, value: &Value) -> Option<Flag> {
        self.judge(written, value)
            .map_err(|finding| match upshift_findings::table::LOSSES.has(&finding.id) {
                true => self.reader.lose(finding),
                false => self.reader.report(finding),
            })
            .ok()
    }

    fn judge(&self, written: &str, value: &Value) -> Result<Flag, Finding> {
        let Self { setting, program, .. } = self;
        let mut name = written.trim_start_matches('-').replace('_', "-");
        if let Some(Rule::Renamed(new)) = known::rule(program, &name) {
            name = new.to_owned();
        }
        let texts = syntax::items(value).iter().map(syntax::line).collect::<Option<Vec<_>>>();
        let texts = texts.ok_or_else(|| self.bad_value(&name, "...", "a list of one-line values"))?;
        if let Some(finding) = self.ruled_out(&name, &texts.join(",")) {
            return Err(finding);
        }
        let texts = if name == "runtime-config" { self.served_apis(&texts)? } else { texts };
        let kind = self.type_of(program, "flag", &name)?;
        let text =
            if values::is_list(kind) { texts.join(",") } else { texts.last().cloned().unwrap_or_default() };
        let text = if kind == "bool" && text.is_empty() { "true".to_owned() } else { text };
        let mut typed =
            values::typed(&name, kind, &text).map_err(|expected| self.bad_value(&name, &text, expected))?;
        if let ("feature-gates", Value::Object(gates)) = (name.as_str(), &mut typed) {
            gates.retain(|gate, on| self.keeps_gate(gate, *on == true));
        }
        let text = match &typed {
            Value::Object(gates) if name == "feature-gates" => {
                gates.iter().map(|(gate, on)| format!("{gate}={on}")).collect::<Vec<_>>().join(",")
            }
            Value::Array(_) => values::parts(&text).collect::<Vec<_>>().join(","),
            other => syntax::scalar(other).unwrap_or(text),
        };
        if name.ends_with("-admission-plugins") {
            let unknown = |plugin| self.type_of("admission", "admission plugin", plugin).err();
            values::parts(&text).filter_map(unknown).for_each(|finding| self.reader.report(finding));
        }
        if let Some((id, effect)) = values::weakening(program, &name, &text) {
            let message = format!("{program} --{name}={} {effect}", setting.show(&text));
            self.reader.lose(setting.error(id, message).fix("Remove the flag to keep the secure default."));
        }
        Ok(Flag { name, text, typed })
    }

    fn has_provider(&self) -> bool {
        let kind = self.reader.shared("openshift_cloudprovider_kind");
        kind.value == "aws" || kind.value == "openstack"
    }

    fn ruled_out(&self, name: &str, text: &str) -> Option<Finding> {
        let Self { setting, program, .. } = self;
        let flag = format!("{program} --{}", setting.show(name));
        let dropped = |why: &str| {
            setting.warning(id::FLAG_DROPPED, format!("{flag} {why}, and is dropped")).fix("Remove the flag.")
        };
        Some(match known::rule(program, name)? {
            _ if name == "cloud-provider" && text == "external" && !self.has_provider() => setting
                .error(id::CLOUD_CONTROLLER_MISSING, format!("{flag}=external waits for a cloud controller, and none is installed"))
                .fix("Remove the flag: nodes would stay tainted as uninitialised, and DNS would never start."),
            _ if name.starts_with("cloud-") => dropped("follows from openshift_cloudprovider_kind"),
            _ if name.ends_with("-endpoint") && text.contains("crio") => dropped("is for CRI-O, not containerd"),
            _ if name.starts_with("cluster-signing-") && text.starts_with("/etc/origin/master/ca.") => {
                dropped("names the old cluster's CA, where upshift signs with the new one")
            }
            _ if name == "cgroup-driver" && text == "systemd" => dropped("is chosen by upshift"),
            Rule::Obsolete => dropped("is no longer needed"),
            Rule::Owned(variable) => setting
                .error(id::FLAG_OWNED, format!("{flag} is set by upshift, and other settings depend on it"))
                .fix(variable.map_or("Remove the flag.".to_owned(), |name| format!("Remove the flag, and set {name}."))),
            Rule::Removed(release) => setting
                .error(id::FLAG_REMOVED, format!("{flag} was removed in Kubernetes {release}"))
                .fix(format!("Remove the flag: {program} would not start with it.")),
            Rule::Lost(id) => setting
                .error(id, format!("{flag} cannot be kept: upshift writes that configuration itself"))
                .fix("Remove the flag if upshift's own (Secrets encrypted at rest, Pod Security baseline) is enough."),
            Rule::Renamed(_) | Rule::Field(_) => return None,
        })
    }

    /// OpenShift wrote `apis/GROUP/VERSION` and had PodPresets. The API server now refuses to start with either.
    fn served_apis(&self, texts: &[String]) -> Result<Vec<String>, Finding> {
        let entries =
            texts.iter().flat_map(|text| values::parts(text)).map(|entry| entry.trim_start_matches("apis/"));
        let (gone, kept): (Vec<_>, Vec<_>) = entries.partition(|entry| entry.starts_with("settings.k8s.io/"));
        if !gone.is_empty() {
            let dropped = (self.setting)
                .warning(
                    id::FLAG_DROPPED,
                    "Kubernetes no longer has settings.k8s.io, which is dropped from --runtime-config",
                )
                .fix("Remove it. PodPresets have no successor.");
            if kept.is_empty() {
                return Err(dropped);
            }
            self.reader.report(dropped);
        }
        Ok(kept.into_iter().map(str::to_owned).collect())
    }

    fn keeps_gate(&self, gate: &str, on: bool) -> bool {
        let Self { setting, program, .. } = self;
        let about = format!("{program}'s feature gate {}", setting.show(gate));
        self.reader.report(match known::rule("gate", gate) {
            Some(Rule::Obsolete) if on => setting
                .warning(id::FLAG_DROPPED, format!("{about} is always on now, and is dropped"))
                .fix("Remove it."),
            Some(Rule::Owned(_)) if !on => {
                setting.error(id::FLAG_OWNED, format!("{about} is needed by upshift")).fix("Remove it.")
            }
            _ => match self.type_of("gate", "feature gate", gate) {
                Ok(_) => return true,
                Err(unknown) => unknown,
            },
        });
        false
    }

    /// A name that only some of the possible releases have is left to be judged once the release is known.
    fn type_of(&self, list: &str, what: &str, name: &str) -> Result<&'static str, Finding> {
        let minors = &self.release.minors;
        let kind = minors.iter().find_map(|minor| known::type_in(minor, list, name));
        let kind = kind.ok_or_else(|| self.unknown(minors[0], list, what, name))?;
        for minor in minors.iter().filter(|minor| known::type_in(minor, list, name).is_none()) {
            let mut unfit = self.reader.unfit_flags.borrow_mut();
            unfit.entry(minor.name()).or_default().push(self.unknown(minor, list, what, name));
        }
        Ok(kind)
    }

    fn unknown(&self, minor: &'static Minor, list: &str, what: &str, name: &str) -> Finding {
        let Self { setting, program, .. } = self;
        let has_it = |other: &&'static Minor| known::type_in(other, list, name).is_some();
        let distance =
            |other: &&Minor| other.upstream.kubernetes.0[1].abs_diff(minor.upstream.kubernetes.0[1]);
        let fix = match (
            upshift_releases::all().iter().filter(has_it).min_by_key(distance).map(Minor::name),
            nearest(name, minor.flags_of(list).map(|(name, _)| name)),
        ) {
            (Some(other), _) => {
                format!("Remove it, or set upshift_kubernetes_version={other}, which has it.")
            }
            (None, Some(meant)) => format!("Did you mean {meant}?"),
            (None, None) if list == "gate" => {
                "Remove it. A feature that has become standard needs no gate.".to_owned()
            }
            (None, None) => format!("Remove it: {program} would not start with it."),
        };
        let message = format!("{program} {} has no {what} {}", minor.name(), setting.show(name));
        setting.error(id::FLAG_UNKNOWN, message).fix(fix)
    }

    fn bad_value(&self, name: &str, text: &str, expected: &str) -> Finding {
        let Self { setting, program, .. } = self;
        (setting.invalid(format!("{program} --{} must be {expected}", setting.show(name))))
            .text(format!("{}: {}", setting.name(), setting.show(format!("{name}={text}"))))
            .fix("Correct the value, or remove the flag.")
    }
}
