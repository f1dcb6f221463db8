//! The server that `[nfs]` lists, or someone else's.

use super::model::{Nfs, Remote};
use super::{has_kernels, is_plain_path, one_word};
use crate::model::Host;
use crate::reader::Reader;
use crate::syntax;
use upshift_findings::{Finding, id};

pub fn read(reader: &Reader, hosts: &mut [Host], is_only_class: bool) -> Option<Nfs> {
    let listed = reader.members.iter().zip(hosts).filter(|(member, _)| member.nfs);
    let mut servers: Vec<_> = listed.map(|(_, host)| host).collect();
    if let Some(second) = servers.get(1) {
        let finding =
            Finding::error(id::NFS_SEVERAL_HOSTS, "[nfs] lists more than one host").at(second.source.clone());
        let finding = finding.on_all(servers.iter().map(|host| &host.name));
        reader.report(finding.fix("Keep one. For storage that outlives a host, use [glusterfs]."));
    }
    let server = servers.first_mut()?;
    let default_class =
        reader.shared("upshift_nfs_storageclass_default").value.as_bool().unwrap_or(is_only_class);
    let nfs = Nfs { directory: directory(reader), clients: clients(reader), default_class };
    server.nfs = has_kernels(reader, "NFS", [&**server].into_iter());
    server.nfs.then_some(nfs)
}

pub fn of_registry(reader: &Reader, hosts: &[Host]) -> Option<Remote> {
    let name = one_word(reader, &reader.shared("openshift_hosted_registry_storage_volume_name"));
    let path = format!("{}/{name}", directory(reader));
    let is_own = |server: &str, own: &Host| {
        let names = [&own.name, &own.connection.address, "localhost", "127.0.0.1"];
        names.iter().any(|name| name.eq_ignore_ascii_case(server))
            || own.address.is_some_and(|address| address.to_string() == server)
    };
    match (reader.shared("openshift_hosted_registry_storage_host").text(), hosts.iter().find(|host| host.nfs))
    {
        (Some(server), own) if !own.is_some_and(|own| is_own(&server, own)) => {
            Some(Remote::Nfs { server, path })
        }
        (_, own) => own.map(|own| Remote::OwnNfs { server: own.name.clone(), path }),
    }
}

fn directory(reader: &Reader) -> String {
    let setting = reader.shared("openshift_hosted_registry_storage_nfs_directory");
    let path = setting.text().unwrap_or_default().trim_end_matches('/').to_owned();
    if !syntax::is_data_directory(&path) || !is_plain_path(&path) {
        let message = format!(
            "{} must be the absolute path of a directory for data, with no spaces or signs",
            setting.name()
        );
        reader.report(setting.invalid(message).fix("Write it like /exports."));
    }
    path
}

/// As in `/etc/exports`, where a space before the bracket would give the options to the whole world.
fn clients(reader: &Reader) -> Vec<(String, String)> {
    let setting = reader.shared("openshift_hosted_registry_storage_nfs_options");
    let is_plain = |part: &str| {
        !part.starts_with('-')
            && !part.is_empty()
            && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"*?@/-_.,=:".contains(&byte))
    };
    let client = |word: &str| {
        let (client, options) = word.strip_suffix(')')?.split_once('(')?;
        (is_plain(client) && is_plain(options)).then(|| (client.to_owned(), options.to_owned()))
    };
    let text = setting.text().unwrap_or_default();
    let clients: Option<Vec<_>> = text.trim_matches(['"', '\'']).split_whitespace().map(client).collect();
    clients.filter(|clients| !clients.is_empty()).unwrap_or_else(|| {
        let message = format!("{} must be clients, each with its options in brackets", setting.name());
        reader.report(
            setting
                .invalid(message)
                .fix("Write it like *(rw,root_squash), with no space before the bracket."),
        );
        Vec::new()
    })
}
