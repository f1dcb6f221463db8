//! What `ansible-inventory` prints.

use crate::graph::{ALL, GroupId, Host};
use crate::limits::{self, INPUT_BYTES, MIB};
use crate::syntax::python::JsonStyle;
use crate::{Inventory, Variable};
use serde_json::{Map, Value, json};
use std::collections::{BTreeMap, HashMap};
use upshift_findings::{Finding, Severity, id};

const STYLE: JsonStyle = JsonStyle { indent: Some(4), sorted: true };
/// Ansible sets these itself, and never lists them.
const INTERNAL: [&str; 9] = [
    "ansible_facts",
    "group_names",
    "groups",
    "hostvars",
    "inventory_dir",
    "inventory_file",
    "inventory_hostname",
    "inventory_hostname_short",
    "playbook_dir",
];

impl Inventory {
    /// `ansible-inventory --list`.
    pub fn list_json(&self) -> String {
        self.list_json_of(&self.hosts().collect::<Vec<_>>())
    }

    /// `ansible-inventory --list --limit`, for the hosts that [`Inventory::select`] gave.
    pub fn list_json_of(&self, hosts: &[&Host]) -> String {
        let graph = &self.0.graph;
        let mut listed = vec![false; graph.hosts.len()];
        hosts.iter().for_each(|host| listed[host.id] = true);
        let mut entries = BTreeMap::new();
        for (id, (name, group)) in graph.groups.iter().enumerate() {
            let children = group.children.keys().map(|&child| graph.group_name(child));
            let members = group.hosts.iter().filter(|&&host| id != ALL && listed[host]);
            let members = members.map(|&host| graph.hosts[host].name());
            let parts: [(&str, Vec<&str>); 2] =
                [("children", children.collect()), ("hosts", members.collect())];
            let parts = parts.into_iter().filter(|(_, names)| !names.is_empty());
            let entry: Map<_, _> = parts.map(|(key, names)| (key.to_owned(), json!(names))).collect();
            if !entry.is_empty() {
                entries.insert(&**name, Some(Value::Object(entry)));
            }
        }
        entries.insert("_meta", None);
        let mut out = String::new();
        STYLE.object(&mut out, 0, entries, |out, entry| match entry {
            Some(group) => STYLE.write(out, 1, &group),
            None => {
                STYLE.object(out, 1, [("hostvars", true), ("profile", false)], |out, is_vars| match is_vars {
                    true => self.write_host_vars(out, hosts),
                    false => out.push_str("\"inventory_legacy\""),
                })
            }
        });
        out
    }

    /// Most of the output repeats group variables, so each is formatted once.
    fn write_host_vars(&self, out: &mut String, hosts: &[&Host]) {
        let mut hosts = hosts.to_vec();
        hosts.sort_by_key(|host| host.name());
        let mut formatted: HashMap<*const Variable, String> = HashMap::new();
        let entries = hosts.into_iter().map(|host| (host.name(), self.listed_vars(host)));
        STYLE.object(out, 2, entries.filter(|(_, vars)| !vars.is_empty()), |out, vars| {
            STYLE.object(out, 3, vars, |out, variable| match &variable.value {
                value @ (Value::Array(_) | Value::Object(_)) => {
                    out.push_str(formatted.entry(variable).or_insert_with(|| STYLE.format(4, value)));
                }
                scalar => STYLE.write(out, 4, scalar),
            });
        });
    }

    fn listed_vars(&self, host: &Host) -> Vec<(&str, &Variable)> {
        let mut vars: Vec<_> = self.vars(host).iter().filter(|(name, _)| !INTERNAL.contains(name)).collect();
        vars.sort_unstable_by_key(|(name, _)| *name);
        vars
    }

    /// `ansible-inventory --host`. If `rendered`, a value that cannot be rendered stays as written, and
    /// gives a warning.
    pub fn host_json(&self, host: &Host, rendered: bool) -> (String, Vec<Finding>) {
        let vars = self.vars(host);
        let mut warnings = Vec::new();
        let values = self.listed_vars(host).into_iter().filter_map(|(name, variable)| {
            let as_written = || Some(variable.value.clone());
            let value =
                if rendered { vars.render(name) } else { Ok(as_written()) }.unwrap_or_else(|finding| {
                    warnings.push(Finding { severity: Severity::Warning, ..finding });
                    as_written()
                });
            Some((name.to_owned(), value?))
        });
        (STYLE.format(0, &Value::Object(values.collect())), warnings)
    }

    /// `ansible-inventory --graph`.
    pub fn graph_text(&self, group: &str) -> Result<String, Finding> {
        let top = self.0.graph.groups.get_index_of(group).ok_or_else(|| {
            Finding::error(id::HOST_PATTERN, format!("there is no group {group}"))
                .fix("Name a group, or none for all.")
        })?;
        let mut out = String::new();
        self.draw(&mut out, top, 0)?;
        Ok(out)
    }

    fn draw(&self, out: &mut String, id: GroupId, depth: usize) -> Result<(), Finding> {
        // A group is drawn once for each way down to it, and those can multiply.
        if out.len() > INPUT_BYTES {
            return Err(limits::exceeded(format!("the graph is over {} MiB", INPUT_BYTES / MIB)));
        }
        let graph = &self.0.graph;
        let branch = |depth| if depth == 0 { String::new() } else { "  |".repeat(depth) + "--" };
        out.extend([&branch(depth), "@", graph.group_name(id), ":\n"]);
        for &child in graph.groups[id].children.keys() {
            self.draw(out, child, depth + 1)?;
        }
        for &host in graph.groups[id].hosts.iter().filter(|_| id != ALL) {
            out.extend([&branch(depth + 1), graph.hosts[host].name(), "\n"]);
        }
        Ok(())
    }
}
