//! The flags that name an inventory, as Ansible spells them.

use crate::report::{Outcome, Report};
use crate::sources::Sources;
use upshift_findings::{Finding, Secret, id};
use upshift_inventory::{Config, Inventory, Options, mask_secrets};

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Inventory")]
pub struct InventoryArgs {
    /// An inventory file, folder or script, or a comma-separated list of hosts
    #[arg(short, long, alias = "inventory-file", value_name = "SOURCE")]
    pub inventory: Vec<String>,
    /// Variables that beat all others: name=value, YAML or JSON, or @FILE
    #[arg(short, long, value_name = "VARS")]
    pub extra_vars: Vec<String>,
    /// Only the hosts that this pattern selects
    #[arg(short, long, value_name = "PATTERN")]
    pub limit: Option<String>,
    /// A file that holds a Vault password, or a script that prints one
    #[arg(long, alias = "vault-pass-file", value_name = "FILE")]
    pub vault_password_file: Vec<String>,
    /// A Vault password with its id: ID@FILE or ID@prompt
    #[arg(long, value_name = "ID@SOURCE")]
    pub vault_id: Vec<String>,
    /// Ask for a Vault password
    #[arg(short = 'J', long, alias = "ask-vault-password")]
    pub ask_vault_pass: bool,
}

impl InventoryArgs {
    /// The whole inventory: `limit` is the caller's to apply, and `Inventory::warnings` the caller's to show.
    pub fn load(&self) -> Outcome<Inventory> {
        Sources::open(self)?.inventory()
    }

    pub fn options(&self) -> Outcome<Options> {
        let config = Config::find();
        Ok(Options {
            sources: self.inventory.clone(),
            extra_vars: self.extra_vars.clone(),
            vault_password_files: self.vault_password_file.clone(),
            vault_ids: self.vault_id.clone(),
            vault_passwords: self.ask_for_passwords(&config)?,
            config,
            listing: None,
        })
    }

    /// Whether `-i` was given.
    pub fn is_given(&self) -> bool {
        !self.inventory.is_empty()
    }

    /// The same flags as unquoted words, with what looks like a secret masked.
    pub fn to_command_line(&self) -> Vec<String> {
        let masked = |vars: &String| if vars.starts_with('@') { vars.clone() } else { mask_secrets(vars) };
        let flags = [
            ("-i", self.inventory.clone()),
            ("-e", self.extra_vars.iter().map(masked).collect()),
            ("--limit", Vec::from_iter(self.limit.clone())),
            ("--vault-password-file", self.vault_password_file.clone()),
            ("--vault-id", self.vault_id.clone()),
        ];
        let pairs = flags
            .into_iter()
            .flat_map(|(flag, values)| values.into_iter().map(move |value| [flag.to_owned(), value]));
        pairs.flatten().chain(self.ask_vault_pass.then(|| "--ask-vault-pass".to_owned())).collect()
    }

    /// The flags that open the Vault, for a command that reads a copy of the inventory.
    pub fn vault_flags(&self) -> Vec<String> {
        Self { inventory: Vec::new(), extra_vars: Vec::new(), limit: None, ..self.clone() }.to_command_line()
    }

    fn ask_for_passwords(&self, config: &Config) -> Outcome<Vec<Secret>> {
        let ids = config.vault_identity_list.iter().chain(&self.vault_id);
        let ids = ids
            .map(|id| id.split_once('@').unwrap_or(("default", id)))
            .filter(|(_, source)| *source == "prompt");
        let plain = (self.ask_vault_pass || config.ask_vault_pass == Some(true))
            .then(|| "Vault password: ".to_owned());
        let prompts = ids.map(|(id, _)| format!("Vault password ({id}): ")).chain(plain);
        let answers: Result<_, _> =
            prompts.map(|prompt| rpassword::prompt_password(prompt).map(Secret::new)).collect();
        answers.map_err(|error| {
            let finding =
                Finding::error(id::VAULT_PASSWORD, format!("cannot ask for the Vault password: {error}"));
            Report::bad_input(finding.fix("Without a terminal, use --vault-password-file."))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_line_is_repeated_without_its_secrets() {
        let extra_vars = ["a=1 ansible_become_pass=hunter2", "@secrets.yml", r#"{"token": "hunter2"}"#];
        let args = InventoryArgs {
            inventory: vec!["hosts".into()],
            extra_vars: extra_vars.map(String::from).into(),
            ask_vault_pass: true,
            ..InventoryArgs::default()
        };
        assert_eq!(
            args.to_command_line().join(" "),
            r#"-i hosts -e a=1 ansible_become_pass=******** -e @secrets.yml -e {"token"******** --ask-vault-pass"#
        );
    }
}
