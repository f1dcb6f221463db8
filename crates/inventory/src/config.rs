//! The inventory and SSH settings of `ansible.cfg` and its environment variables.

use crate::text::{self, Text};
use crate::{limits, mask};
use std::collections::HashMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;
use upshift_findings::{Finding, Source, id};

/// `None` means that neither the file nor the environment sets it.
#[derive(Debug, Clone, Default)]
pub struct Config {
    /// The file that was read.
    pub file: Option<PathBuf>,
    /// The sources to read where none is given.
    pub inventory: Vec<String>,
    pub remote_user: Option<String>,
    pub remote_port: Option<u16>,
    pub private_key_file: Option<String>,
    pub host_key_checking: Option<bool>,
    /// In seconds.
    pub timeout: Option<u64>,
    pub forks: Option<usize>,
    pub ssh_executable: Option<String>,
    pub ssh_args: Option<String>,
    pub ssh_common_args: Option<String>,
    pub ssh_extra_args: Option<String>,
    /// Ansible's `become`, which is a reserved word in Rust.
    pub sudo: Option<bool>,
    pub become_method: Option<String>,
    pub become_user: Option<String>,
    pub become_ask_pass: Option<bool>,
    pub become_password_file: Option<String>,
    pub vault_password_file: Option<String>,
    pub vault_identity_list: Vec<String>,
    pub ask_vault_pass: Option<bool>,
    pub ignore_extensions: Option<Vec<String>>,
    pub ignore_patterns: Vec<String>,
    /// `hash_behaviour = merge`.
    pub merge_hashes: bool,
    /// `force_valid_group_names` is `always` or `silently`.
    pub force_valid_group_names: bool,
    /// How long an inventory or password script may run.
    pub script_timeout: Option<Duration>,
    /// What was wrong with the settings. [`Inventory::load`](crate::Inventory::load) reports these.
    pub findings: Vec<Finding>,
}

impl Config {
    /// Reads the environment, over the first of `$ANSIBLE_CONFIG`, `./ansible.cfg`, `~/.ansible.cfg` and
    /// `/etc/ansible/ansible.cfg`.
    pub fn find() -> Self {
        Self::find_from(Path::new("."), &|name| std::env::var(name).ok())
    }

    /// As [`Config::find`], in the given working directory and environment.
    pub fn find_from(folder: &Path, environment: &dyn Fn(&str) -> Option<String>) -> Self {
        let mut settings = Settings { environment, folder, entries: HashMap::new(), findings: Vec::new() };
        let file = settings.locate();
        if let Some(file) = &file {
            match Text::read(file) {
                Ok(text) => settings.parse(&text),
                Err(finding) => settings.findings.push(finding),
            }
        }
        settings.resolve(file)
    }

    pub(crate) fn script_time(&self) -> Duration {
        self.script_timeout.unwrap_or(limits::SCRIPT_TIME)
    }
}

struct Settings<'a> {
    environment: &'a dyn Fn(&str) -> Option<String>,
    folder: &'a Path,
    /// By `section.key`.
    entries: HashMap<String, (String, Source)>,
    findings: Vec<Finding>,
}

impl Settings<'_> {
    /// Each setting lists its spellings from weakest to strongest.
    fn resolve(mut self, file: Option<PathBuf>) -> Config {
        let mut inventory = self.paths("defaults.hostfile defaults.inventory ANSIBLE_INVENTORY");
        let system_wide = "/etc/ansible/hosts";
        if inventory.is_empty() && Path::new(system_wide).exists() {
            inventory.push(system_wide.to_owned());
        }
        let group_names = self.text("defaults.force_valid_group_names ANSIBLE_TRANSFORM_INVALID_GROUP_CHARS");
        Config {
            file,
            inventory,
            remote_user: self.text("defaults.remote_user ANSIBLE_REMOTE_USER"),
            remote_port: self.number("defaults.remote_port ANSIBLE_REMOTE_PORT"),
            private_key_file: self.path("defaults.private_key_file ANSIBLE_PRIVATE_KEY_FILE"),
            host_key_checking: self.flag(
                "defaults.host_key_checking ssh_connection.host_key_checking \
                 ANSIBLE_HOST_KEY_CHECKING ANSIBLE_SSH_HOST_KEY_CHECKING",
            ),
            timeout: self.number("defaults.timeout ssh_connection.timeout ANSIBLE_TIMEOUT ANSIBLE_SSH_TIMEOUT"),
            forks: self.number("defaults.forks ANSIBLE_FORKS"),
            ssh_executable: self.text("ssh_connection.ssh_executable ANSIBLE_SSH_EXECUTABLE"),
            ssh_args: self.text("ssh_connection.ssh_args ANSIBLE_SSH_ARGS"),
            ssh_common_args: self.text("ssh_connection.ssh_common_args ANSIBLE_SSH_COMMON_ARGS"),
            ssh_extra_args: self.text("ssh_connection.ssh_extra_args ANSIBLE_SSH_EXTRA_ARGS"),
            sudo: self.flag("privilege_escalation.become ANSIBLE_BECOME"),
            become_method: self.text("privilege_escalation.become_method ANSIBLE_BECOME_METHOD"),
            become_user: self.text("privilege_escalation.become_user ANSIBLE_BECOME_USER"),
            become_ask_pass: self.flag("privilege_escalation.become_ask_pass ANSIBLE_BECOME_ASK_PASS"),
            become_password_file: self.path("defaults.become_password_file ANSIBLE_BECOME_PASSWORD_FILE"),
            vault_password_file: self.path("defaults.vault_password_file ANSIBLE_VAULT_PASSWORD_FILE"),
            vault_identity_list: self.list("defaults.vault_identity_list ANSIBLE_VAULT_IDENTITY_LIST").unwrap_or_default(),
            ask_vault_pass: self.flag("defaults.ask_vault_pass ANSIBLE_ASK_VAULT_PASS"),
            ignore_extensions: self
                .list("defaults.inventory_ignore_extensions inventory.ignore_extensions ANSIBLE_INVENTORY_IGNORE"),
            ignore_patterns: self
                .list("defaults.inventory_ignore_patterns inventory.ignore_patterns ANSIBLE_INVENTORY_IGNORE_REGEX")
                .unwrap_or_default(),
            merge_hashes: self.text("defaults.hash_behaviour ANSIBLE_HASH_BEHAVIOUR").as_deref() == Some("merge"),
            force_valid_group_names: matches!(group_names.as_deref(), Some("always" | "silently")),
            script_timeout: self.number("UPSHIFT_SCRIPT_TIMEOUT").map(|seconds: u32| Duration::from_secs(seconds.into())),
            findings: self.findings,
        }
    }

    fn locate(&mut self) -> Option<PathBuf> {
        let named = (self.environment)("ANSIBLE_CONFIG").map(|path| self.absolute(self.folder, &path));
        let named = named.map(|path| if path.is_dir() { path.join("ansible.cfg") } else { path });
        if let Some(path) = named.filter(|path| path.is_file()) {
            return Some(path);
        }
        let local = self.folder.join("ansible.cfg");
        if local.is_file() {
            if self.folder.metadata().is_ok_and(|folder| folder.permissions().mode() & 0o002 == 0) {
                return Some(local);
            }
            self.findings.push(
                Finding::warning(
                    id::ANSIBLE_CFG_IGNORED,
                    "ansible.cfg is ignored, since anyone may write to its folder",
                )
                .fix("Run `chmod o-w .`, or name the file in ANSIBLE_CONFIG.")
                .at(text::whole(&local)),
            );
        }
        let personal = (self.environment)("HOME").map(|home| Path::new(&home).join(".ansible.cfg"));
        personal.into_iter().chain(["/etc/ansible/ansible.cfg".into()]).find(|path| path.is_file())
    }

    /// Python's `configparser` dialect: `;` starts a comment anywhere, and indentation continues a value.
    fn parse(&mut self, text: &Text) {
        let mut section = None;
        let mut open: Option<(String, usize)> = None;
        for (whole, number) in text.body.lines().zip(1..) {
            let comment = whole.match_indices(';').find(|(at, _)| whole[..*at].ends_with([' ', '\t']));
            let line = comment.map_or(whole, |(at, _)| &whole[..at]).trim();
            let indent = whole.len() - whole.trim_start().len();
            if line.is_empty() || line.starts_with(['#', ';']) {
                continue;
            }
            if let Some((key, _)) = open.as_ref().filter(|(_, key_indent)| indent > *key_indent) {
                self.entries.entry(key.clone()).and_modify(|(value, _)| value.extend(["\n", line]));
            } else if let Some((name, _)) = line.strip_prefix('[').and_then(|rest| rest.rsplit_once(']')) {
                (section, open) = (Some(name), None);
            } else if let (Some(section), Some((key, value))) = (section, line.split_once(['=', ':'])) {
                let key = format!("{section}.{}", key.trim().to_lowercase());
                self.entries.insert(key.clone(), (value.trim().to_owned(), text.at(number)));
                open = Some((key, indent));
            } else if self.findings.len() < limits::FINDINGS {
                self.findings.push(
                    Finding::error(id::ANSIBLE_CFG, "this line is not a setting within a section")
                        .fix("Write `key = value` under a heading such as [defaults].")
                        .at(text.at(number))
                        .text(mask::quote(line)),
                );
            }
        }
    }

    /// The value, and its place: line 0 stands for an environment variable.
    fn find(&self, spellings: &str) -> Option<(String, Source)> {
        spellings.split_whitespace().rev().find_map(|name| {
            if !name.contains('.') {
                return Some(((self.environment)(name)?, Source { file: name.into(), line: 0 }));
            }
            let (value, source) = self.entries.get(name)?;
            Some((crate::syntax::words::unquote(value.trim()).to_owned(), source.clone()))
        })
    }

    fn text(&self, spellings: &str) -> Option<String> {
        self.find(spellings).map(|(value, _)| value)
    }

    fn list(&self, spellings: &str) -> Option<Vec<String>> {
        self.text(spellings).map(|value| items(&value).map(str::to_owned).collect())
    }

    fn path(&self, spellings: &str) -> Option<String> {
        self.find(spellings)
            .filter(|(path, _)| !path.is_empty())
            .map(|(path, source)| self.beside(&source, &path))
    }

    fn paths(&self, spellings: &str) -> Vec<String> {
        let Some((value, source)) = self.find(spellings) else { return Vec::new() };
        items(&value).map(|path| self.beside(&source, path)).collect()
    }

    fn beside(&self, source: &Source, path: &str) -> String {
        let folder = Path::new(&*source.file).parent().filter(|_| source.line > 0);
        self.absolute(folder.unwrap_or(self.folder), path).to_string_lossy().into_owned()
    }

    /// Expands a leading `~`, and any step of the path that is `$NAME` or `${NAME}`.
    fn absolute(&self, folder: &Path, path: &str) -> PathBuf {
        let steps = path.split('/').enumerate().map(|(position, step)| {
            let name = if (position, step) == (0, "~") { Some("HOME") } else { step.strip_prefix('$') };
            name.and_then(|name| (self.environment)(name.trim_matches(['{', '}'])))
                .unwrap_or_else(|| step.to_owned())
        });
        folder.join(steps.collect::<Vec<_>>().join("/")).components().collect()
    }

    fn number<T: FromStr>(&mut self, spellings: &str) -> Option<T> {
        self.typed(spellings, "a whole number in range", |value| value.parse().ok())
    }

    /// Ansible takes any other word for false, which would let a typing mistake turn off host key checks.
    fn flag(&mut self, spellings: &str) -> Option<bool> {
        self.typed(spellings, "True or False", |value| match value.to_lowercase().as_str() {
            "y" | "yes" | "on" | "1" | "true" | "t" => Some(true),
            "n" | "no" | "off" | "0" | "false" | "f" => Some(false),
            _ => None,
        })
    }

    fn typed<T>(&mut self, spellings: &str, kind: &str, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
        let (value, source) = self.find(spellings).filter(|(value, _)| !value.is_empty())?;
        let parsed = parse(value.trim());
        if parsed.is_none() {
            self.findings.push(
                Finding::error(id::ANSIBLE_CFG, format!("this setting must be {kind}"))
                    .fix("Correct the value. A comment on the same line must start with `;`.")
                    .at(source)
                    .text(mask::quote(&value)),
            );
        }
        parsed
    }
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(|item| crate::syntax::words::unquote(item.trim())).filter(|item| !item.is_empty())
}
