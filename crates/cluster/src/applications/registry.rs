//! The cluster's own image registry.

use super::model::{Bucket, ImageRegistry, RegistryStorage};
use super::placement::Service;
use crate::certificates::Files;
use crate::login::htpasswd;
use crate::model::Host;
use crate::reader::Reader;
use crate::{Storage, storage, syntax};
use std::collections::BTreeMap;
use upshift_findings::{Secret, id};

pub fn read(reader: &Reader, hosts: &mut [Host], shares: &Storage, subdomain: &str) -> ImageRegistry {
    let kind = reader.shared("openshift_hosted_registry_storage_kind");
    let mut room = 0;
    let service = Service::read(reader, "registry", kind.is_set());
    for node in service.hosts(reader, hosts).into_iter().flat_map(|host| &mut host.node) {
        (node.registry, room) = (true, room + 1);
    }
    let provider = reader.shared("openshift_hosted_registry_storage_provider");
    let storage = if room > 0 && kind.value == "object" && provider.value == "s3" {
        RegistryStorage::S3(bucket(reader))
    } else if let Some(remote) =
        kind.text().filter(|_| room > 0).and_then(|kind| storage::of_registry(reader, hosts, shares, &kind))
    {
        // GlusterFS can split a directory in two when clients on two nodes make it at once.
        room = if remote.is_gluster() { 1 } else { room };
        RegistryStorage::Shared(remote)
    } else {
        if room > 0 && kind.value != "hostpath" {
            let (why, fix) = match kind.value.as_str() {
                Some("nfs") => (
                    "There is no NFS server for the registry",
                    "List one under [nfs], or set openshift_hosted_registry_storage_host.",
                ),
                Some("glusterfs") => (
                    "There is no GlusterFS for the registry",
                    "List three hosts under [glusterfs], or set openshift_hosted_registry_storage_glusterfs_ips.",
                ),
                _ => ("This kind of registry storage is not carried over", "Use S3, NFS or GlusterFS."),
            };
            reader.report(
                kind.warning(id::NO_EQUIVALENT, format!("{why}: images are kept on one node's disk"))
                    .fix(fix),
            );
        }
        room = room.min(1);
        RegistryStorage::HostPath(host_path(reader))
    };
    let public_name = reader.shared("openshift_hosted_registry_routehost").text();
    let public_name = public_name.unwrap_or_else(|| format!("docker-registry-default.{subdomain}"));
    let setting = reader.shared("openshift_hosted_registry_routecertificates");
    ImageRegistry {
        replicas: service.replicas(reader, room),
        turned_off: !service.wanted,
        certificate: (room > 0).then(|| Files { reader, setting: &setting }.served(&public_name)).flatten(),
        public_name,
        users: users(reader),
        storage,
        adopt: reader.shared("upshift_registry_adopt_storage").is_true(),
        keep_unnamed_days: reader.shared("upshift_registry_keep_unnamed_days").parsed().unwrap_or_default(),
    }
}

fn host_path(reader: &Reader) -> String {
    let setting = reader.shared("openshift_hosted_registry_storage_hostpath_path");
    let path = setting.text().unwrap_or_default().trim_end_matches('/').to_owned();
    if !syntax::is_data_directory(&path) {
        let message = format!("{} must be the absolute path of a directory for data", setting.name());
        reader.report(setting.invalid(message).fix("Write it like /srv/registry."));
    }
    path
}

fn bucket(reader: &Reader) -> Bucket {
    let s3 = |name: &str| reader.shared(&format!("openshift_hosted_registry_storage_s3_{name}"));
    let needed = |name: &str| {
        s3(name).text().unwrap_or_else(|| {
            let provider = reader.shared("openshift_hosted_registry_storage_provider");
            reader.report(provider.invalid(format!("S3 storage needs {}", s3(name).name())).fix("Set it."));
            String::new()
        })
    };
    let has_keys = s3("accesskey").is_set() || s3("secretkey").is_set();
    Bucket {
        name: needed("bucket"),
        region: needed("region"),
        endpoint: s3("regionendpoint").text(),
        keys: has_keys.then(|| (Secret::new(needed("accesskey")), Secret::new(needed("secretkey")))),
        root: s3("rootdirectory").text().unwrap_or_default().trim_end_matches('/').to_owned(),
        encrypt: s3("encrypt").is_true(),
        kms_key: s3("kmskeyid").text(),
        chunk_bytes: s3("chunksize").parsed().unwrap_or_default(),
    }
}

fn users(reader: &Reader) -> BTreeMap<String, Secret> {
    let setting = reader.shared("upshift_registry_users");
    let mut users = BTreeMap::new();
    for (name, hash) in setting.value.as_object().into_iter().flatten() {
        let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.@".contains(&byte));
        match hash
            .as_str()
            .filter(|hash| htpasswd::is_bcrypt(hash) && is_word && !name.is_empty() && name != "upshift")
        {
            Some(hash) => drop(users.insert(name.clone(), Secret::new(hash))),
            None => reader.report(
                (setting.invalid(format!("The registry cannot take the account {}", setting.show(name))))
                    .fix("Give a one-word name other than upshift, and a hash from `htpasswd -nB`."),
            ),
        }
    }
    users
}
