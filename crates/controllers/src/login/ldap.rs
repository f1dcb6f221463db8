//! Asks an LDAP directory.

use anyhow::{Result, bail};
use ldap3::{LdapConn, LdapConnSettings, Scope, SearchEntry, SearchOptions, SearchResult, ldap_escape};
use std::time::Duration;
use upshift_findings::Secret;
use upshift_protocol::login::Directory;

/// Long enough for a name lookup whose first server is down.
const PATIENCE: Duration = Duration::from_secs(10);
/// LDAP's result codes.
const SUCCESS: u32 = 0;
const SIZE_LIMIT_EXCEEDED: u32 = 4;
/// A wrong password, or an account that is locked, has expired or has no password.
const BIND_REFUSED: [u32; 4] = [19, 48, 49, 53];

#[derive(Debug, PartialEq)]
pub struct Entry {
    pub dn: String,
    pub name: String,
}

fn connect(directory: &Directory) -> Result<LdapConn> {
    let mut settings = LdapConnSettings::new().set_conn_timeout(PATIENCE).set_starttls(directory.start_tls);
    if directory.is_encrypted() {
        settings = settings.set_config(super::trust::config(directory.ca.as_deref())?.into());
    }
    Ok(LdapConn::with_settings(settings, &directory.server)?)
}

/// The one entry that `user` names.
pub fn find(directory: &Directory, user: &str) -> Result<Option<Entry>> {
    let mut connection = connect(directory)?;
    if let Some((dn, password)) = &directory.bind {
        connection.with_timeout(PATIENCE).simple_bind(dn, password.expose())?.success()?;
    }
    let filter = format!("(&{}({}={}))", directory.filter, directory.attribute, ldap_escape(user));
    let scope = match directory.scope.as_str() {
        "base" => Scope::Base,
        "one" => Scope::OneLevel,
        _ => Scope::Subtree,
    };
    let search = connection.with_timeout(PATIENCE).with_search_options(SearchOptions::new().sizelimit(2));
    let SearchResult(entries, result) =
        search.search(&directory.base, scope, &filter, &directory.name_attributes)?;
    match result.rc {
        SUCCESS => Ok(only_entry(
            entries.into_iter().map(SearchEntry::construct).collect(),
            &directory.name_attributes,
        )),
        SIZE_LIMIT_EXCEEDED => Ok(None),
        _ => bail!("{result}"),
    }
}

pub fn binds(directory: &Directory, dn: &str, password: &Secret) -> Result<bool> {
    let result = connect(directory)?.with_timeout(PATIENCE).simple_bind(dn, password.expose())?;
    match result.rc {
        SUCCESS => Ok(true),
        code if BIND_REFUSED.contains(&code) => Ok(false),
        _ => bail!("{result}"),
    }
}

fn only_entry(entries: Vec<SearchEntry>, name_attributes: &[String]) -> Option<Entry> {
    // To a directory, an empty name is an anonymous login.
    let [SearchEntry { dn, attrs, .. }] =
        <[_; 1]>::try_from(entries).ok().filter(|[only]| !only.dn.is_empty())?;
    let value_of = |wanted: &String| {
        let held =
            attrs.iter().filter(|(name, _)| name.eq_ignore_ascii_case(wanted)).flat_map(|(_, values)| values);
        held.chain(wanted.eq_ignore_ascii_case("dn").then_some(&dn)).find(|value| !value.is_empty()).cloned()
    };
    Some(Entry { name: name_attributes.iter().find_map(value_of)?, dn })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_comes_from_the_first_attribute_that_the_only_entry_has() {
        let attrs = [("samaccountname".to_owned(), vec!["zoe".to_owned()])].into();
        let zoe = SearchEntry { dn: "cn=Zoë,dc=x".into(), attrs, bin_attrs: Default::default() };
        let name =
            |entries, attributes: [&str; 2]| Some(only_entry(entries, &attributes.map(String::from))?.name);
        assert_eq!(name(vec![zoe.clone()], ["mail", "sAMAccountName"]).unwrap(), "zoe");
        assert_eq!(name(vec![zoe.clone()], ["mail", "dn"]).unwrap(), "cn=Zoë,dc=x");
        assert_eq!(name(vec![zoe.clone(), zoe], ["mail", "dn"]), None);
        assert_eq!(name(vec![], ["mail", "dn"]), None);
    }
}
