//! Telling what kind each source is, and handing it to its reader.

mod extra_vars;
mod ini;
mod script;
mod tree;
mod vars_files;

use crate::graph::{Graph, GroupId, UNGROUPED};
use crate::limits::{self, FINDINGS, NESTING};
use crate::syntax::{address, document};
use crate::text::{self, Text};
use crate::variable::Vars;
use crate::vault::Vault;
use crate::{Config, Options, process};
use regex::RegexSet;
use std::path::{Path, PathBuf};
use upshift_findings::{Finding, Source, has_errors, id};

const DATA_EXTENSIONS: [&str; 3] = ["yml", "yaml", "json"];
const IGNORED_NAMES: [&str; 3] = ["group_vars", "host_vars", "vars_plugins"];
const IGNORED_ENDINGS: [&str; 12] =
    [".pyc", ".pyo", ".swp", ".bak", "~", ".rpm", ".md", ".txt", ".rst", ".orig", ".cfg", ".retry"];

pub struct Loader<'a> {
    config: &'a Config,
    vault: &'a Vault,
    graph: Graph,
    errors: Vec<Finding>,
    warnings: Vec<Finding>,
}

impl<'a> Loader<'a> {
    pub fn new(config: &'a Config, vault: &'a Vault) -> Self {
        let (errors, warnings) = config.findings.iter().cloned().partition(Finding::is_error);
        Self { config, vault, graph: Graph::new(config), errors, warnings }
    }

    /// The graph, the extra variables and the warnings.
    pub fn load(mut self, options: &Options) -> Result<(Graph, Vars, Vec<Finding>), Vec<Finding>> {
        let sources = if options.sources.is_empty() { &self.config.inventory } else { &options.sources };
        if sources.is_empty() {
            let finding = Finding::error(id::INVENTORY_MISSING, "no inventory was given");
            self.report(finding.fix("Name one with -i, or as `inventory` in ansible.cfg."));
        }
        if let Some(listing) = &options.listing {
            self.attempt(|loader| loader.read_listing(listing));
        }
        let folders: Vec<PathBuf> = sources.iter().filter_map(|source| self.read_source(source)).collect();
        if !self.must_stop() {
            self.attempt(|loader| loader.graph.settle());
            folders
                .iter()
                .enumerate()
                .for_each(|(position, folder)| self.read_vars_folders(position, folder));
        }
        let extra_vars = self.read_extra_vars(&options.extra_vars);
        self.warn_of_namesakes();
        // Sources in one folder share its `group_vars`, and so their faults.
        let findings = upshift_findings::merge(self.errors.into_iter().chain(self.warnings));
        if has_errors(&findings) { Err(findings) } else { Ok((self.graph, extra_vars, findings)) }
    }

    fn report(&mut self, finding: Finding) {
        let list = if finding.is_error() { &mut self.errors } else { &mut self.warnings };
        if list.len() < FINDINGS {
            list.push(finding);
        }
    }

    fn attempt<T>(&mut self, step: impl FnOnce(&mut Self) -> Result<T, Finding>) -> Option<T> {
        step(self).map_err(|finding| self.report(finding)).ok()
    }

    /// Reading goes on after an error, to find the others, but not past a limit.
    fn must_stop(&self) -> bool {
        self.errors.len() >= FINDINGS || self.errors.last().is_some_and(limits::was_exceeded)
    }

    /// Returns the folder whose `group_vars` and `host_vars` apply.
    fn read_source(&mut self, source: &str) -> Option<PathBuf> {
        let path = text::expand_home(source);
        if source.contains(',') && !path.exists() {
            self.attempt(|loader| loader.read_host_list(source));
            return None;
        }
        let files = self.attempt(|loader| loader.read_path(&path, 0))?;
        // A cloud's inventory may be variables alone.
        if files == 0 && !path.join("group_vars").is_dir() {
            let finding = Finding::error(id::INVENTORY_MISSING, format!("{source} holds no inventory file"));
            self.report(
                finding.fix("Name the inventory file, or the folder that holds it.").at(text::whole(&path)),
            );
        }
        if path.is_dir() { Some(path) } else { path.parent().map(Path::to_owned) }
    }

    fn read_host_list(&mut self, list: &str) -> Result<(), Finding> {
        let source = Source { file: "-i".into(), line: 0 };
        for item in list.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            let (name, port) =
                address::parse(item).filter(|(name, _)| !name.contains('[')).unwrap_or((item, None));
            self.graph.add_host(name, UNGROUPED, port, &source)?;
        }
        Ok(())
    }

    /// Returns how many files there were.
    fn read_path(&mut self, path: &Path, depth: usize) -> Result<usize, Finding> {
        if !path.is_dir() {
            self.attempt(|loader| loader.read_file(path));
            return Ok(1);
        }
        if depth > NESTING {
            return Err(limits::too_deep("folders").at(text::whole(path)));
        }
        let patterns = RegexSet::new(&self.config.ignore_patterns).map_err(|_| {
            Finding::error(
                id::ANSIBLE_CFG,
                "inventory_ignore_patterns holds an expression that upshift cannot use",
            )
            .fix("Write it without look-around or back-references.")
        })?;
        let mut files = 0;
        for name in text::list(path)? {
            let ending_ignored = match &self.config.ignore_extensions {
                Some(endings) => endings.iter().any(|ending| name.ends_with(ending)),
                None => IGNORED_ENDINGS.iter().any(|ending| name.ends_with(ending)),
            };
            let ignored = ending_ignored || name.starts_with('.') || IGNORED_NAMES.contains(&&*name);
            if !ignored && !patterns.is_match(&name) && !self.must_stop() {
                files += self.read_path(&path.join(name), depth + 1)?;
            }
        }
        Ok(files)
    }

    /// Ansible tries a file as a script, then as YAML if its extension allows, then as INI.
    fn read_file(&mut self, path: &Path) -> Result<(), Finding> {
        if process::is_program(path) {
            return if script::calls_upshift(path) { Ok(()) } else { self.read_script(path) };
        }
        let text = self.vault.read(path)?;
        if path.extension().is_some_and(|extension| extension == "toml") {
            return Err(unsupported("TOML inventories", &text));
        }
        let meant_as_data = looks_like_data(&text.body);
        if has_data_extension(Path::new(&text.name.to_lowercase())) {
            match document::parse(&text, &mut self.warnings) {
                Ok(root) => match root.as_map() {
                    Some(groups) if groups.get("plugin").is_some_and(|entry| !entry.node.is_empty()) => {
                        return Err(unsupported("inventory plugins", &text));
                    }
                    // A host line that holds `: ` is also a YAML mapping, though of no groups.
                    Some(groups)
                        if !meant_as_data && groups.values().all(|entry| entry.node.as_str().is_some()) => {}
                    Some(groups) => return self.read_tree(&text, groups),
                    None if meant_as_data => {
                        return Err(tree::misshapen("the file must be a mapping of groups").at(text.at(1)));
                    }
                    None => {}
                },
                Err(finding) if meant_as_data => return Err(finding),
                Err(_) => {}
            }
        } else if meant_as_data {
            let fix = "Give it the extension .yml, .yaml or .json, or none.";
            return Err(crate::syntax::error("this looks like YAML or JSON, but its name makes it INI", fix)
                .at(text.at(0)));
        }
        let errors_before = self.errors.len();
        self.read_ini(&text);
        if self.errors.len() > errors_before && text.body.starts_with("#!") {
            self.errors.truncate(errors_before);
            return Err(Finding::error(
                id::INVENTORY_SCRIPT,
                "this looks like a script, but it is not executable",
            )
            .fix("Run `chmod +x` on it, or move it out of the inventory.")
            .at(text.at(1)));
        }
        Ok(())
    }

    fn add_hosts(&mut self, pattern: &str, group: GroupId, vars: &Vars, at: &Source) -> Result<(), Finding> {
        if self.graph.add_hosts(pattern, group, vars, at)? == 0 {
            let finding =
                Finding::warning(id::INVENTORY_RANGE, "this range runs backwards, so it names no host");
            self.report(finding.fix("Put the lower number first.").at(at.clone()));
        }
        Ok(())
    }

    fn warn_of_namesakes(&mut self) {
        let namesakes = self.graph.groups.keys().filter_map(|name| self.graph.hosts.get(name));
        self.warnings.extend(namesakes.take(FINDINGS).map(|host| {
            let message =
                format!("{} is both a host and a group, which may take the host's variables", host.name());
            Finding::warning(id::INVENTORY_NAME_CLASH, message)
                .fix("Rename one of them.")
                .at(host.source().clone())
        }));
    }
}

fn has_data_extension(path: &Path) -> bool {
    path.extension().is_none_or(|extension| DATA_EXTENSIONS.iter().any(|known| extension == *known))
}

/// Whether the first line that says anything is one that INI has no use for.
fn looks_like_data(body: &str) -> bool {
    let first = body.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with(['#', ';']));
    let word = first.and_then(|line| line.split_whitespace().next()).unwrap_or_default();
    word == "---" || word == "-" || word.starts_with('{') || word.ends_with(':')
}

fn unsupported(kind: &str, text: &Text) -> Finding {
    Finding::error(id::INVENTORY_UNSUPPORTED, format!("upshift does not read {kind}"))
        .fix("Save the output of `ansible-inventory -i FILE --list --export --yaml`, and give upshift that.")
        .at(text.at(0))
}
