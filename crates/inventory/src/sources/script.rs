//! Dynamic inventories: programs that answer `--list` and `--host NAME` with JSON.

use super::Loader;
use crate::graph::HostId;
use crate::syntax::document::{self, Entry, Node};
use crate::text::{self, Text};
use crate::variable::Vars;
use crate::{Listing, limits, process};
use indexmap::IndexSet;
use std::path::Path;
use std::rc::Rc;
use std::time::Instant;
use upshift_findings::{Finding, id};

fn bad_output(path: &Path, how: &str) -> Finding {
    Finding::error(id::INVENTORY_SCRIPT, format!("in the output of {}, {how}", path.display()))
        .fix("Run it by hand with --list: it must print one JSON object of groups, and nothing else.")
        .at(text::whole(path))
}

/// Whether this is the few lines by which Ansible gets a cloud's hosts from upshift. Run from here,
/// they would read the same inventory, and so run themselves without end.
pub fn calls_upshift(path: &Path) -> bool {
    let calls =
        |line: &str| line.contains("upshift") && line.contains(" inventory ") && line.contains("--cloud");
    path.metadata().is_ok_and(|file| file.len() < 4096)
        && std::fs::read_to_string(path).is_ok_and(|text| text.lines().any(calls))
}

struct Script<'a> {
    path: &'a Path,
    /// Only names the script: lines of its output would be taken for lines of the file.
    origin: Text,
    hosts: IndexSet<HostId>,
}

impl Script<'_> {
    fn vars(&self, node: &Node, of: &str) -> Result<Vars, Finding> {
        node.to_vars(&self.origin)
            .ok_or_else(|| bad_output(self.path, &format!("the variables of {of} are not an object")))
    }

    fn names<'n>(&self, node: &'n Node, of: &str) -> Result<Vec<&'n str>, Finding> {
        let names = match node {
            Node::List(items) => {
                items.iter().map(|item| item.as_str().filter(|name| !name.is_empty())).collect()
            }
            _ => None,
        };
        names.ok_or_else(|| bad_output(self.path, &format!("the members of {of} are not a list of names")))
    }
}

impl Loader<'_> {
    pub(super) fn read_script(&mut self, path: &Path) -> Result<(), Finding> {
        let (started, allowed) = (Instant::now(), self.config.script_time());
        let ask = |arguments: &[&str]| -> Result<Rc<Node>, Finding> {
            let output = process::run(path, arguments, started, allowed)?;
            let output =
                if arguments.len() > 1 && output.trim_ascii().is_empty() { b"{}" } else { &output[..] };
            document::parse_json(&Text::new("", output)).map_err(|finding| {
                match limits::was_exceeded(&finding) {
                    true => finding.at(text::whole(path)),
                    false => bad_output(path, &finding.message),
                }
            })
        };
        self.read_answers(path, ask)
    }

    pub(super) fn read_listing(&mut self, listing: &Listing) -> Result<(), Finding> {
        self.warnings.extend(listing.warnings.iter().cloned());
        let text = Text::new("", listing.groups.to_string().as_bytes());
        self.read_answers(Path::new(&listing.origin), |_| document::parse_json(&text))
    }

    fn read_answers(
        &mut self,
        path: &Path,
        ask: impl Fn(&[&str]) -> Result<Rc<Node>, Finding>,
    ) -> Result<(), Finding> {
        let listing = ask(&["--list"])?;
        let groups = listing.as_map().ok_or_else(|| bad_output(path, "the top level is not an object"))?;
        let mut script =
            Script { path, origin: Text::without_lines(&path.to_string_lossy(), ""), hosts: IndexSet::new() };
        for (name, entry) in groups.iter().filter(|(name, _)| *name != "_meta") {
            self.read_script_group(&mut script, name, entry)?;
        }
        let listed = groups.get("_meta").map(|meta| {
            let host_vars = meta.node.as_map().and_then(|meta| meta.get("hostvars")?.node.as_map());
            host_vars.ok_or_else(|| bad_output(path, "_meta.hostvars is not an object"))
        });
        let listed = listed.transpose()?;
        for &host in &script.hosts {
            let name = self.graph.hosts[host].name();
            let node = match listed {
                Some(listed) => listed.get(name).map(|entry| entry.node.clone()),
                None => Some(ask(&["--host", name])?),
            };
            if let Some(node) = node {
                let vars = script.vars(&node, name)?;
                self.graph.set_host_vars(host, &vars)?;
            }
        }
        Ok(())
    }

    fn read_script_group(&mut self, script: &mut Script, name: &str, entry: &Entry) -> Result<(), Finding> {
        let at = script.origin.at(0);
        let group = self.graph.add_group(name, &at);
        let part = |key| Some(&*entry.node.as_map()?.get(key)?.node);
        let members = |key| part(key).map_or(Ok(Vec::new()), |node| script.names(node, name));
        let (hosts, vars) = match &*entry.node {
            // An object with none of a group's keys is a host of that name, with its variables.
            Node::Map(_) if ["hosts", "vars", "children"].into_iter().all(|key| part(key).is_none()) => {
                (vec![name], Some(&*entry.node))
            }
            Node::Map(_) => (members("hosts")?, part("vars")),
            list => (script.names(list, name)?, None),
        };
        for child in members("children")? {
            let child = self.graph.add_group(child, &at);
            self.graph.add_child(group, child, Some(at.clone()));
        }
        for host in hosts {
            script.hosts.insert(
                self.graph.add_host(host, group, None, &at).map_err(|finding| finding.at(at.clone()))?,
            );
        }
        for (name, variable) in vars.map(|vars| script.vars(vars, name)).transpose()?.iter().flatten() {
            self.graph.set_group_var(group, name, variable)?;
        }
        Ok(())
    }
}
