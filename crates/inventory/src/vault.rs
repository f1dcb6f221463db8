//! Ansible Vault, formats 1.1 and 1.2.

use crate::text::{self, Text};
use crate::{Options, process};
use aes::cipher::{KeyIvInit, StreamCipher};
use hmac::{Hmac, Mac};
use sha2::Sha256;
use std::collections::HashMap;
use std::path::Path;
use std::sync::Mutex;
use std::time::Instant;
use upshift_findings::{Finding, id};

const HEADER: &str = "$ANSIBLE_VAULT;";
const ROUNDS: u32 = 10_000;
const BLOCK: usize = 16;

#[derive(Default)]
pub struct Vault {
    /// Each with its id, which only decides the order in which they are tried.
    passwords: Vec<(String, Vec<u8>)>,
    /// Deriving a key is slow by design, and each host may ask for the same value.
    opened: Mutex<HashMap<String, Vec<u8>>>,
}

impl Vault {
    pub fn new(options: &Options) -> Result<Self, Finding> {
        let config = &options.config;
        let ids = config.vault_identity_list.iter().chain(&options.vault_ids);
        let files = options.vault_password_files.iter().chain(&config.vault_password_file);
        let labelled = ids.map(|id| id.split_once('@').unwrap_or(("default", id)));
        let mut passwords = Vec::new();
        // Asking is the command line's job, and its answers arrive in `vault_passwords`.
        for (id, file) in
            labelled.filter(|(_, file)| *file != "prompt").chain(files.map(|f| ("default", &**f)))
        {
            passwords.push((id.to_owned(), read_password(id, &text::expand_home(file), options)?));
        }
        passwords.extend(
            options.vault_passwords.iter().map(|typed| (String::new(), typed.expose().trim().into())),
        );
        Ok(Self { passwords, ..Self::default() })
    }

    /// The text of a file, decrypted if need be.
    pub fn read(&self, path: &Path) -> Result<Text, Finding> {
        let text = Text::read(path)?;
        if !text.body.trim_start().starts_with(HEADER) {
            return Ok(text);
        }
        let plain = self.decrypt(&text.body).map_err(|finding| finding.at(text.at(0)))?;
        let mut text = Text::new(&text.name, &plain);
        text.secret = true;
        Ok(text)
    }

    pub fn decrypt(&self, envelope: &str) -> Result<Vec<u8>, Finding> {
        let mut opened = self.opened.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        if let Some(plain) = opened.get(envelope) {
            return Ok(plain.clone());
        }
        let sealed = Sealed::parse(envelope).ok_or_else(|| {
            Finding::error(
                id::VAULT_DAMAGED,
                "the encrypted text is damaged, or is not Vault's AES256 format 1.1 or 1.2",
            )
            .fix("Restore it from version control, or encrypt it again with ansible-vault.")
        })?;
        let mut passwords: Vec<_> = self.passwords.iter().collect();
        passwords.sort_by_key(|(id, _)| id != sealed.id);
        let plain = passwords.iter().find_map(|(_, password)| sealed.open(password)).ok_or_else(|| {
            let cause =
                if passwords.is_empty() { "no password was given" } else { "no given password opens it" };
            let id = if sealed.id.is_empty() {
                String::new()
            } else {
                format!(" (id {})", sealed.id.escape_debug())
            };
            Finding::error(
                id::VAULT_PASSWORD,
                format!("this is encrypted with Ansible Vault{id}, and {cause}"),
            )
            .fix("Give its password with --vault-password-file, --vault-id or --ask-vault-pass.")
        })?;
        opened.insert(envelope.to_owned(), plain.clone());
        Ok(plain)
    }

    /// Encrypts with the first password, if there is one.
    pub fn encrypt(&self, plain: &str) -> Option<String> {
        let mut salt = [0; 32];
        getrandom::getrandom(&mut salt).expect("the kernel supplies random bytes");
        let (mut cipher, mac) = derive(&self.passwords.first()?.1, &salt);
        let padding = BLOCK - plain.len() % BLOCK;
        let mut data = [plain.as_bytes(), &vec![padding as u8; padding]].concat();
        cipher.apply_keystream(&mut data);
        let tag = mac.chain_update(&data).finalize().into_bytes();
        let body = [hex::encode(salt), hex::encode(tag), hex::encode(data)].join("\n");
        let lines: String = body.as_bytes().chunks(40).map(|line| hex::encode(line) + "\n").collect();
        Some(format!("{HEADER}1.1;AES256\n{lines}"))
    }
}

fn read_password(id: &str, path: &Path, options: &Options) -> Result<Vec<u8>, Finding> {
    let password = if process::is_program(path) {
        let is_client = path.file_stem().is_some_and(|stem| stem.to_string_lossy().ends_with("-client"));
        let arguments = if is_client { vec!["--vault-id", id] } else { Vec::new() };
        let mut output = process::run(path, &arguments, Instant::now(), options.config.script_time())?;
        while output.pop_if(|byte| b"\r\n".contains(byte)).is_some() {}
        output
    } else {
        let bytes = text::read_bytes(path)?;
        // A password may be any bytes, so only a byte-order mark says that it is text.
        match encoding_rs::Encoding::for_bom(&bytes) {
            Some(_) => Text::new("", &bytes).body.trim_ascii().into(),
            None => bytes.trim_ascii().to_vec(),
        }
    };
    if password.is_empty() {
        return Err(Finding::error(
            id::VAULT_PASSWORD,
            format!("{} gives an empty password", path.display()),
        )
        .fix("Put the Vault password in it.")
        .at(text::whole(path)));
    }
    Ok(password)
}

struct Sealed<'a> {
    id: &'a str,
    salt: Vec<u8>,
    tag: Vec<u8>,
    data: Vec<u8>,
}

impl<'a> Sealed<'a> {
    fn parse(envelope: &'a str) -> Option<Self> {
        let mut words = envelope.split_whitespace();
        let header: Vec<&str> = words.next()?.strip_prefix(HEADER)?.split(';').collect();
        let ["1.1" | "1.2", "AES256", id @ ..] = &header[..] else { return None };
        let body = hex::decode(words.collect::<String>()).ok()?;
        let mut parts = body.splitn(3, |&byte| byte == b'\n').map(|part| hex::decode(part).ok());
        let id = id.first().copied().unwrap_or_default();
        Some(Self { id, salt: parts.next()??, tag: parts.next()??, data: parts.next()?? })
    }

    fn open(&self, password: &[u8]) -> Option<Vec<u8>> {
        let (mut cipher, mac) = derive(password, &self.salt);
        mac.chain_update(&self.data).verify_slice(&self.tag).ok()?;
        let mut plain = self.data.clone();
        cipher.apply_keystream(&mut plain);
        plain.truncate(plain.len().checked_sub(usize::from(*plain.last()?))?);
        Some(plain)
    }
}

fn derive(password: &[u8], salt: &[u8]) -> (ctr::Ctr128BE<aes::Aes256>, Hmac<Sha256>) {
    let keys = pbkdf2::pbkdf2_hmac_array::<Sha256, 80>(password, salt, ROUNDS);
    let mac = Hmac::new_from_slice(&keys[32..64]).expect("HMAC takes a key of any length");
    (ctr::Ctr128BE::new(keys[..32].into(), keys[64..].into()), mac)
}
