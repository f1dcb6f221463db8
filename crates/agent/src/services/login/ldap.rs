//! Asks a directory through OpenLDAP's own client. Passwords reach it on standard input.

use crate::command;
use crate::http::TRUST_STORES;
use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use std::io::Write;
use std::process::{Output, Stdio};
use upshift_findings::Secret;
use upshift_protocol::login::{DIRECTORY_CA, Directory};

/// LDAP's result codes, which are the client's exit codes.
const SIZE_LIMIT_EXCEEDED: i32 = 4;
/// A wrong password, or an account that is locked, has expired or has no password.
const BIND_REFUSED: [i32; 4] = [19, 48, 49, 53];

#[derive(Debug, PartialEq)]
pub struct Entry {
    pub dn: String,
    pub name: String,
}

/// The one entry that `user` names.
pub fn find(directory: &Directory, user: &str) -> Result<Option<Entry>> {
    // With every other byte escaped, nothing in the name can act as filter syntax.
    let escape = |byte: u8| {
        if byte.is_ascii_alphanumeric() { char::from(byte).into() } else { format!("\\{byte:02x}") }
    };
    let filter = format!(
        "(&{}({}={}))",
        directory.filter,
        directory.attribute,
        user.bytes().map(escape).collect::<String>()
    );
    let mut arguments = vec!["-z", "2", "-b", &directory.base, "-s", &directory.scope, &filter];
    arguments.extend(directory.name_attributes.iter().map(String::as_str));
    let output =
        search(directory, directory.bind.as_ref().map(|(dn, password)| (dn.as_str(), password)), &arguments)?;
    match output.status.code() {
        Some(0) => Ok(only_entry(&String::from_utf8_lossy(&output.stdout), &directory.name_attributes)),
        Some(SIZE_LIMIT_EXCEEDED) => Ok(None),
        _ => complain(&output),
    }
}

pub fn binds(directory: &Directory, dn: &str, password: &Secret) -> Result<bool> {
    let output = search(directory, Some((dn, password)), &["-b", "", "-s", "base", "1.1"])?;
    match output.status.code() {
        Some(0) => Ok(true),
        Some(code) if BIND_REFUSED.contains(&code) => Ok(false),
        _ => complain(&output),
    }
}

fn complain<T>(output: &Output) -> Result<T> {
    bail!(
        "ldapsearch: {}",
        Vec::from_iter(String::from_utf8_lossy(&output.stderr).split_whitespace()).join(" ")
    )
}

fn search(directory: &Directory, bind: Option<(&str, &Secret)>, arguments: &[&str]) -> Result<Output> {
    let mut search = command::new(&[
        "timeout",
        "10",
        "ldapsearch",
        "-x",
        "-LLL",
        "-o",
        "ldif-wrap=no",
        "-H",
        &directory.server,
    ]);
    search.args(directory.start_tls.then_some("-ZZ"));
    search.args(bind.iter().flat_map(|(dn, _)| ["-D", dn, "-y", "/dev/stdin"])).args(arguments);
    let host_cas = || TRUST_STORES.into_iter().find(|path| std::path::Path::new(path).exists());
    let ca = directory.ca.as_ref().map(|_| DIRECTORY_CA).or_else(host_cas);
    // The host's ldap.conf may have turned the check of certificates off.
    search.env("LDAPTLS_REQCERT", "demand").envs(ca.map(|path| ("LDAPTLS_CACERT", path)));
    let mut child = command::start(search.stdin(Stdio::piped()))?;
    let password = bind.map_or("", |(_, password)| password.expose());
    // A client that has stopped reading says why itself.
    let _ = child.stdin.take().context("no standard input")?.write_all(password.as_bytes());
    Ok(child.wait_with_output()?)
}

fn only_entry(ldif: &str, name_attributes: &[String]) -> Option<Entry> {
    let field = |line: &str| {
        let (name, value) = line.split_once(':')?;
        let value = match value.strip_prefix(':') {
            Some(encoded) => String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()?,
            None => value.trim_start().to_owned(),
        };
        Some((name.to_lowercase(), value))
    };
    let fields = Vec::from_iter(ldif.lines().filter_map(field).filter(|(_, value)| !value.is_empty()));
    let values = |wanted: &str| {
        let wanted = wanted.to_lowercase();
        fields.iter().filter(move |(name, _)| *name == wanted).map(|(_, value)| value.clone())
    };
    let [dn] = <[String; 1]>::try_from(Vec::from_iter(values("dn"))).ok()?;
    Some(Entry { dn, name: name_attributes.iter().find_map(|attribute| values(attribute).next())? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_comes_from_the_first_attribute_that_the_only_entry_has() {
        let attributes = ["mail", "sAMAccountName", "dn"].map(String::from);
        let one = "dn:: Y249Wm/DqyxkYz14\nsamaccountname: zoe\n\n# refldap://other.test/dc=x\n";
        assert_eq!(
            only_entry(one, &attributes),
            Some(Entry { dn: "cn=Zoë,dc=x".into(), name: "zoe".into() })
        );
        assert_eq!(only_entry(&format!("{one}\ndn: cn=b,dc=x\n"), &attributes), None);
        assert_eq!(only_entry("", &attributes), None);
    }
}
