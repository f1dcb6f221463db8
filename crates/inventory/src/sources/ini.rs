//! INI inventories.

use super::Loader;
use crate::graph::{GroupId, UNGROUPED};
use crate::mask;
use crate::syntax::{self, literal, words};
use crate::text::{Text, check_decoded};
use crate::variable::{Variable, Vars};
use indexmap::IndexMap;
use upshift_findings::{Finding, Source, id};

/// Besides `\n`, Python ends a line at these.
const LINE_BREAKS: [char; 8] = ['\x0b', '\x0c', '\x1c', '\x1d', '\x1e', '\u{85}', '\u{2028}', '\u{2029}'];

#[derive(Clone, Copy)]
enum Section {
    Hosts(GroupId),
    Vars(GroupId),
    Children(GroupId),
    /// Under a bad heading, where errors would only be its echoes.
    Unknown,
}

/// A group that has been used, and must be defined before the file ends.
struct Awaited {
    first_use: Source,
    /// Empty if only `[name:vars]` used it.
    parents: Vec<(GroupId, Source)>,
}

struct Reader<'a, 'b> {
    loader: &'a mut Loader<'b>,
    text: &'a Text,
    section: Section,
    awaited: IndexMap<&'a str, Option<Awaited>>,
}

impl Loader<'_> {
    pub(super) fn read_ini(&mut self, text: &Text) {
        let mut reader =
            Reader { loader: self, text, section: Section::Hosts(UNGROUPED), awaited: IndexMap::new() };
        let lines = text
            .body
            .lines()
            .zip(1..)
            .flat_map(|(line, at)| line.split(LINE_BREAKS).map(move |l| (l.trim(), at)));
        // A bad line after a secret may be the rest of that secret.
        let (mut last_good, mut hidden) = ("", text.secret);
        for (line, number) in lines.filter(|(line, _)| !line.is_empty() && !line.starts_with(['#', ';'])) {
            let Err(finding) = reader.line(line, text.at(number)) else {
                (last_good, hidden) = (line, text.secret);
                continue;
            };
            hidden |= mask::may_hold_secret(last_good) && !line.starts_with('[');
            reader.loader.report(Finding {
                text: (!hidden).then(|| mask::quote(line)),
                ..finding.at(text.at(number))
            });
            hidden |= mask::may_hold_secret(line);
            if reader.loader.must_stop() {
                return;
            }
        }
        reader.report_undefined();
    }
}

impl<'a> Reader<'a, '_> {
    fn line(&mut self, line: &'a str, at: Source) -> Result<(), Finding> {
        if let Some((name, kind)) = heading(line) {
            self.section = Section::Unknown;
            check_decoded(name)?;
            return self.enter(name, kind, at);
        }
        if line.starts_with('[') && line.ends_with(']') {
            self.section = Section::Unknown;
            let fix = "Write [name], [name:vars] or [name:children], with no spaces.";
            return Err(syntax::error("this is not a valid section heading", fix));
        }
        match self.section {
            Section::Hosts(group) => self.host(line, group, &at),
            Section::Vars(group) => {
                let (name, value) = line.split_once('=').ok_or_else(|| {
                    let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
                    let fix =
                        match line.split_once(": ").filter(|(name, _)| is_name(name) && !self.text.secret) {
                            Some((name, value)) => {
                                format!(
                                    "That is YAML's form. Write: {}",
                                    crate::mask::quote(&format!("{name}={}", value.trim()))
                                )
                            }
                            None => "Keep each variable on one line, with `=` after its name.".to_owned(),
                        };
                    syntax::error("a line in a :vars section must be name=value", &fix)
                })?;
                check_decoded(line)?;
                let variable = Variable::new(literal::parse(value.trim())?, at, self.text.secret);
                if variable.value == value.trim() && value.contains(" # ") && !value.contains(['\'', '"']) {
                    let finding = Finding::warning(
                        id::INVENTORY_STRAY_TEXT,
                        "this comment is part of the value, as it is for Ansible",
                    );
                    self.loader.report(
                        finding
                            .fix("Move it to a line of its own, or quote the value.")
                            .at(variable.source.clone()),
                    );
                }
                self.warn_of_no_break_space(value.trim(), &variable.source);
                self.loader.graph.set_group_var(group, &name.trim().into(), &variable)
            }
            Section::Children(parent) => self.child(line, parent, at),
            Section::Unknown => Ok(()),
        }
    }

    fn enter(&mut self, name: &'a str, kind: &str, at: Source) -> Result<(), Finding> {
        let graph = &mut self.loader.graph;
        let known = graph.groups.len();
        let group = graph.add_group(name, &at);
        if kind == "vars" {
            if group == known {
                self.awaited.entry(name).or_insert(Some(Awaited { first_use: at, parents: Vec::new() }));
            }
            self.section = Section::Vars(group);
            return Ok(());
        }
        if let Some(awaited) = self.awaited.get_mut(name).and_then(Option::take) {
            graph.groups[group].source = Some(at);
            awaited
                .parents
                .into_iter()
                .for_each(|(parent, source)| graph.add_child(parent, group, Some(source)));
        }
        self.section = match kind {
            "hosts" => Section::Hosts(group),
            "children" => Section::Children(group),
            _ => {
                return Err(syntax::error(
                    "this kind of section is unknown",
                    "End it in :vars or :children, in lower case.",
                ));
            }
        };
        Ok(())
    }

    fn host(&mut self, line: &str, group: GroupId, at: &Source) -> Result<(), Finding> {
        let words = words::host_line(line)?;
        words.iter().try_for_each(|word| check_decoded(word))?;
        words.iter().for_each(|word| self.warn_of_no_break_space(word, at));
        let Some((pattern, assignments)) = words.split_first() else { return Ok(()) };
        if pattern.ends_with(':') || pattern == "---" {
            let fix = "Give a port after the colon, or remove it. YAML needs a file of its own.";
            return Err(syntax::error("this is not a host's name", fix));
        }
        let mut vars = Vars::with_capacity(assignments.len());
        for assignment in assignments {
            let (name, value) = assignment.split_once('=').ok_or_else(|| {
                let fix = "Quote a value that holds spaces, and put none around `=`. Group variables go under [name:vars].";
                syntax::error("each word after a host's name must be name=value", fix)
            })?;
            vars.insert(name.into(), Variable::new(literal::parse(value)?, at.clone(), self.text.secret));
        }
        self.loader.add_hosts(pattern, group, &vars, at)
    }

    fn warn_of_no_break_space(&mut self, word: &str, at: &Source) {
        if word.contains(syntax::NO_BREAK_SPACE) {
            let message = "this line holds a no-break space, which Ansible does not take for a space";
            let finding =
                Finding::warning(id::INVENTORY_STRAY_TEXT, message).fix("Replace it with an ordinary space.");
            self.loader.report(finding.at(at.clone()));
        }
    }

    fn child(&mut self, line: &'a str, parent: GroupId, at: Source) -> Result<(), Finding> {
        let (name, rest) = line.split_at(line.find(ends_name).unwrap_or(line.len()));
        if name.is_empty() || !is_blank(rest) {
            return Err(syntax::error(
                "a line in a :children section must be one group's name",
                "Put each group on its own line.",
            ));
        }
        check_decoded(name)?;
        match self.loader.graph.groups.get_index_of(name) {
            Some(child) => self.loader.graph.add_child(parent, child, Some(at)),
            None => {
                let awaited = self.awaited.entry(name).or_default();
                awaited
                    .get_or_insert_with(|| Awaited { first_use: at.clone(), parents: Vec::new() })
                    .parents
                    .push((parent, at));
            }
        }
        Ok(())
    }

    fn report_undefined(self) {
        for (name, awaited) in self.awaited {
            let Some(Awaited { first_use, parents }) = awaited else { continue };
            let name = if self.text.secret { "NAME".to_owned() } else { mask::quote(name) };
            let (heading, text) = match parents.first() {
                Some(&(parent, _)) => {
                    (format!("[{}:children]", self.loader.graph.group_name(parent)), name.clone())
                }
                None => (format!("[{name}:vars]"), format!("[{name}:vars]")),
            };
            self.loader.report(
                Finding::error(
                    id::INVENTORY_UNDEFINED_GROUP,
                    format!("{heading} names the group {name}, which is never defined"),
                )
                .fix(format!(
                    "Add a [{name}] section, even an empty one, or correct the name. Letter case matters."
                ))
                .at(first_use)
                .text(text),
            );
        }
    }
}

fn ends_name(c: char) -> bool {
    c == ':' || c == ']' || c.is_whitespace()
}

fn is_blank(rest: &str) -> bool {
    rest.trim_start().chars().next().is_none_or(|c| c == '#')
}

/// The group and kind of `[name]` or `[name:kind]`.
fn heading(line: &str) -> Option<(&str, &str)> {
    let (inside, rest) = line.strip_prefix('[')?.split_once(']')?;
    let (name, kind) = inside.split_once(':').unwrap_or((inside, "hosts"));
    let is_word = !kind.is_empty() && kind.chars().all(|c| c.is_alphanumeric() || c == '_');
    (is_blank(rest) && is_word && !name.is_empty() && !name.contains(ends_name)).then_some((name, kind))
}
