//! YAML and JSON inventories.

use super::Loader;
use crate::graph::GroupId;
use crate::syntax::document::{Entries, Entry, Node};
use crate::text::Text;
use crate::variable::Vars;
use crate::{mask, syntax};
use std::borrow::Cow;
use std::rc::Rc;
use upshift_findings::{Finding, id};

pub fn misshapen(message: impl Into<String>) -> Finding {
    syntax::error(
        message,
        "Give each group `hosts`, `vars` and `children` as mappings: `name:` lines, with no dashes.",
    )
}

fn skipped(message: String) -> Finding {
    Finding::warning(id::INVENTORY_SKIPPED, message)
        .fix("Check its indentation: a group holds only `hosts`, `vars` and `children`.")
}

impl Loader<'_> {
    pub(super) fn read_tree(&mut self, text: &Text, groups: &Entries) -> Result<(), Finding> {
        if groups
            .get("_meta")
            .is_some_and(|meta| meta.node.as_map().is_some_and(|meta| meta.contains_key("hostvars")))
        {
            let fix =
                "Print it from an executable script, or save it with `ansible-inventory --list --yaml`.";
            return Err(syntax::error("this is a script's output, which is not an inventory file", fix)
                .at(text.at(1)));
        }
        for (name, entry) in groups {
            self.read_group(text, name, entry);
        }
        Ok(())
    }

    fn read_group(&mut self, text: &Text, name: &str, entry: &Entry) -> Option<GroupId> {
        let at = text.at(entry.line);
        if !entry.node.is_null() && entry.node.as_map().is_none() {
            self.report(skipped(format!("{} is skipped, since it is not a group", mask::quote(name))).at(at));
            return self.graph.groups.get_index_of(name);
        }
        self.attempt(|_| check_name(name, entry).map_err(|finding| finding.at(at.clone())))?;
        let group = self.graph.add_group(name, &at);
        for (key, part) in entry.node.as_map().into_iter().flatten() {
            if !self.must_stop() {
                self.attempt(|loader| loader.read_part(text, group, key, part));
            }
        }
        Some(group)
    }

    fn read_part(&mut self, text: &Text, group: GroupId, key: &str, part: &Entry) -> Result<(), Finding> {
        let at = text.at(part.line);
        if part.node.is_null() {
            return Ok(());
        }
        if !["hosts", "vars", "children"].contains(&key) {
            let group = self.graph.group_name(group);
            return Err(skipped(format!("the key {} of group {group} is skipped", mask::quote(key))).at(at));
        }
        let entries = match (&*part.node, part.node.as_str()) {
            (Node::Map(entries), _) => Cow::Borrowed(entries),
            (_, Some(name)) => {
                let entry = Entry { node: Rc::new(Node::Scalar(().into())), ..part.clone() };
                Cow::Owned([(name.to_owned(), entry)].into())
            }
            _ => return Err(misshapen(format!("`{key}` must be a mapping")).at(at)),
        };
        for (name, entry) in entries.iter() {
            let at = text.at(entry.line);
            let result = match key {
                _ if self.must_stop() => break,
                "vars" => self.graph.set_group_var(group, &name.as_str().into(), &entry.to_variable(text)),
                "hosts" => {
                    host_vars(text, name, entry).and_then(|vars| self.add_hosts(name, group, &vars, &at))
                }
                _ => self
                    .read_group(text, name, entry)
                    .map(|child| self.graph.add_child(group, child, Some(at.clone())))
                    .ok_or_else(|| misshapen("this child is not a group")),
            };
            self.attempt(|_| result.map_err(|finding| finding.at(at)));
        }
        Ok(())
    }
}

fn check_name(name: &str, entry: &Entry) -> Result<(), Finding> {
    if name.is_empty() || !entry.key_is_text {
        return Err(syntax::error("a host's or group's name must be text", "Put it in quotation marks."));
    }
    Ok(())
}

fn host_vars(text: &Text, name: &str, entry: &Entry) -> Result<Vars, Finding> {
    check_name(name, entry)?;
    entry.node.to_vars(text).ok_or_else(|| {
        syntax::error(
            "a host's variables must be a mapping",
            "Write each as `name: value`, indented under the host.",
        )
    })
}
