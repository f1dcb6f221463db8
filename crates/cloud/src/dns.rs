//! Address records by signed dynamic update, through BIND's `nsupdate` and `dig`.
//!
//! A TXT record beside them lists those that upshift made, and no other is touched. Each record and
//! its line in that list change in one update, which the server applies whole or not at all.

use crate::http::one_line;
use crate::proposal::{Action, Change};
use std::collections::BTreeMap;
use std::io::{Seek, Write};
use std::net::Ipv4Addr;
use std::process::{Command, Output};
use tempfile::NamedTempFile;
use upshift_cluster::provisioning::DnsServer;
use upshift_findings::{Finding, id};

const MARK: &str = "upshift-v1";
const TTL: u32 = 300;
/// A message holds 64 kB.
const RECORDS_PER_UPDATE: usize = 50;

/// By name. An address is `None` while its server does not exist.
pub type Records = BTreeMap<String, Option<Ipv4Addr>>;

/// One cluster's records on one server.
pub struct Zone<'a> {
    server: &'a DnsServer,
    list: String,
    owner: String,
    key: NamedTempFile,
}

impl<'a> Zone<'a> {
    /// `owner` is one word that tells this cluster from any other with the same domain.
    pub fn new(server: &'a DnsServer, domain: &str, owner: String) -> Result<Self, Finding> {
        let DnsServer { key_name, key_algorithm, key, .. } = server;
        let written = NamedTempFile::new().and_then(|mut file| {
            writeln!(
                file,
                "key \"{key_name}\" {{ algorithm {key_algorithm}; secret \"{}\"; }};",
                key.expose()
            )?;
            Ok(file)
        });
        let list = format!("_upshift-{}.{domain}", if server.public { "public" } else { "private" });
        Ok(Self { server, list, owner, key: written.map_err(|error| cannot_run("nsupdate", &error))? })
    }

    /// What [`Self::update`] would do. It also proves the key, and that no name is someone else's.
    pub fn changes(&self, wanted: &Records) -> Result<Vec<Change>, Finding> {
        let held = self.held()?;
        let new: Vec<_> = wanted.keys().filter(|name| !held.contains_key(*name)).collect();
        let as_recorded = |name: &String| match held.get(name) {
            Some(address) => format!("prereq yxrrset {name}. A {address}\n"),
            None => is_free(name),
        };
        let mut changes = Vec::new();
        let mut change = |action, name: &str| changes.push(Change::new(action, "DNS record", name));
        for names in new.chunks(RECORDS_PER_UPDATE) {
            if !self.send(&names.iter().map(|name| is_free(name)).collect::<String>())? {
                return Err(self.foreign(&self.failing(names, &as_recorded)?));
            }
            names.iter().for_each(|name| change(Action::Create, name));
        }
        let mut altered = Vec::new();
        for names in Vec::from_iter(held.keys()).chunks(RECORDS_PER_UPDATE) {
            if !self.send(&names.iter().map(|name| as_recorded(name)).collect::<String>())? {
                altered.extend(self.failing(names, &as_recorded)?);
            }
        }
        for (name, address) in &held {
            match wanted.get(name) {
                None => change(Action::Delete, name),
                Some(_) if altered.contains(&name) && !self.send(&is_free(name))? => {
                    return Err(self.foreign(&[name]));
                }
                Some(now) if altered.contains(&name) || *now != Some(*address) => {
                    change(Action::Update, name)
                }
                Some(_) => {}
            }
        }
        Ok(changes)
    }

    /// Leaves the cluster with these records alone. One whose address is unknown stays as it is.
    pub fn update(&self, wanted: &Records) -> Result<(), Finding> {
        let held = self.held()?;
        for Change { name, .. } in self.changes(wanted)? {
            let (old, new) = (held.get(&name), wanted.get(&name));
            let mut commands = if old.is_none() { is_free(&name) } else { String::new() };
            let mut both = |verb: &str, address: &Ipv4Addr| {
                let (list, owner) = (&self.list, &self.owner);
                commands += &format!("update {verb} {name}. {TTL} A {address}\n");
                commands += &format!(
                    "update {verb} {list}. {TTL} TXT \"{MARK}\" \"{owner}\" \"{name}\" \"{address}\"\n"
                );
            };
            if new == Some(&None) {
                continue;
            }
            old.into_iter().for_each(|address| both("delete", address));
            new.into_iter().flatten().for_each(|address| both("add", address));
            if !self.send(&commands)? {
                return Err(self.foreign(&[&name]));
            }
        }
        Ok(())
    }

    pub fn held(&self) -> Result<BTreeMap<String, Ipv4Addr>, Finding> {
        let DnsServer { server, port, .. } = self.server;
        let mut dig = Command::new("dig");
        dig.args([
            "-r",
            "+tcp",
            "+norecurse",
            "+noall",
            "+comments",
            "+answer",
            "-p",
            &port.to_string(),
            "-k",
        ]);
        dig.arg(self.key.path()).args([&format!("@{server}"), "-t", "TXT", "-q", &self.list]);
        let output = dig.output().map_err(|error| cannot_run("dig", &error))?;
        let text = String::from_utf8_lossy(&output.stdout);
        if !["status: NOERROR", "status: NXDOMAIN"].iter().any(|status| text.contains(status)) {
            return Err(self.refusal(&output));
        }
        let record = |line: &str| match line.split('"').skip(1).step_by(2).collect::<Vec<_>>()[..] {
            [MARK, owner, name, address] if owner == self.owner && !name.contains([' ', '\\']) => {
                Some((name.to_owned(), address.parse().ok()?))
            }
            _ => None,
        };
        Ok(text.lines().filter_map(record).collect())
    }

    fn failing<'n>(
        &self,
        names: &[&'n String],
        test: &dyn Fn(&String) -> String,
    ) -> Result<Vec<&'n String>, Finding> {
        let fails =
            |name: &&'n String| self.send(&test(name)).map(|holds| (!holds).then_some(*name)).transpose();
        names.iter().filter_map(fails).collect()
    }

    /// False if a prerequisite does not hold.
    fn send(&self, commands: &str) -> Result<bool, Finding> {
        let DnsServer { server, port, zone, .. } = self.server;
        let ran = tempfile::tempfile().and_then(|mut script| {
            write!(script, "server {server} {port}\nzone {zone}.\ncheck-names off\n{commands}send\n")?;
            script.rewind()?;
            Command::new("nsupdate")
                .args(["-v", "-t", "20", "-k"])
                .arg(self.key.path())
                .stdin(script)
                .output()
        });
        let output = ran.map_err(|error| cannot_run("nsupdate", &error))?;
        let unmet =
            ["YXRRSET", "NXRRSET"].iter().any(|code| String::from_utf8_lossy(&output.stderr).contains(code));
        if output.status.success() || unmet { Ok(!unmet) } else { Err(self.refusal(&output)) }
    }

    fn refusal(&self, output: &Output) -> Finding {
        let said = String::from_utf8_lossy(&[&output.stderr[..], &output.stdout].concat()).into_owned();
        Finding::error(
            id::DNS_REFUSED,
            format!("{} takes no update to {}", self.server.server, self.server.zone),
        )
        .evidence([one_line(&said.replace(self.server.key.expose(), "[hidden]"))])
        .fix("check the server, zone and key in openshift_openstack_external_nsupdate_keys, and both clocks")
    }

    fn foreign(&self, names: &[&String]) -> Finding {
        let message =
            format!("{} holds records that upshift did not make for this cluster", self.server.server);
        (Finding::error(id::DNS_RECORD_FOREIGN, message).evidence(names.iter().map(|name| name.as_str())))
            .fix("give this cluster names of its own, or delete those records once nothing uses them")
    }
}

/// Unlike a query, a prerequisite is not fooled by a wildcard.
fn is_free(name: &str) -> String {
    ["A", "AAAA", "CNAME"].map(|kind| format!("prereq nxrrset {name}. {kind}\n")).concat()
}

fn cannot_run(program: &str, error: &std::io::Error) -> Finding {
    Finding::error(id::DNS_TOOLS_MISSING, format!("cannot run {program}: {error}"))
        .fix("install bind9-dnsutils, or bind-utils on the Red Hat family")
}
