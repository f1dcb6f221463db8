//! CNCF Distribution. Its accounts can do all or nothing, so nodes pull from a second, read-only
//! server on the same storage, and their password cannot push.

use super::pod::{self, ServicePod};
use super::{collector, keep_objects};
use crate::components::addons::Object;
use crate::components::storage::mounts;
use crate::components::systemd::WRITTEN_BY;
use crate::components::{proof, proxy};
use crate::pki::{Authority, Keys, Request, Usage};
use crate::plan::{Desired, Need, Phase, Planner, Signer, Task};
use crate::site::{FixedService, Machine, Site};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use std::path::Path;
use upshift_bundle::REGISTRY_IMAGE;
use upshift_cluster::{Cluster, RegistryStorage};
use upshift_findings::Finding;
use upshift_protocol::paths::{self, NAMESPACE};
use upshift_protocol::{Change, Condition, Identity, Service};

pub const NAME: &str = "registry";
/// containerd reads this for each pull, so a change needs no restart.
pub const HOSTS: &str = "/etc/upshift/containerd-hosts";
pub const PUSH_PORT: u16 = 5000;
const PULL_PORT: u16 = 5001;
const SERVICE: &str = "docker-registry";
/// OpenShift's name for it, which old manifests hold.
const INTERNAL_NAME: &str = "docker-registry.default.svc:5000";
const ACCOUNT: &str = "upshift";
const CREDENTIAL: &str = "registry/server";
const DATA: &str = "/var/lib/registry";
const IMAGES: &str = "/var/lib/registry/docker";

/// Its Service has a fixed address, so that nodes can reach it without a name.
pub fn url(site: &Site, port: u16) -> String {
    format!("https://{}:{port}", site.service_address(FixedService::Registry))
}

pub fn host_path(cluster: &Cluster) -> Option<&str> {
    match &cluster.applications.registry.storage {
        RegistryStorage::HostPath(path) => Some(path),
        RegistryStorage::Shared(_) | RegistryStorage::S3(_) => None,
    }
}

/// Distribution keeps all that it stores in a folder named `docker`.
pub fn paths_to_survey(cluster: &Cluster) -> Vec<String> {
    host_path(cluster).into_iter().flat_map(|path| [path.to_owned(), format!("{path}/docker")]).collect()
}

pub fn holds_images(site: &Site, machine: &Machine) -> bool {
    host_path(site.cluster).is_some_and(|path| machine.has(&format!("{path}/docker")))
}

/// Whether the images are among upshift's own files, which `uninstall` erases.
pub fn images_go_with_host(site: &Site, machine: &Machine) -> bool {
    holds_images(site, machine)
        && host_path(site.cluster).is_some_and(|path| Path::new(path).starts_with(paths::STATE))
}

/// An empty file that says whose the storage is. Its dot puts it among the first names, which a survey lists.
fn marker(authority: &Authority) -> String {
    format!(".upshift-{}", authority.cluster_id)
}

pub fn is_marked(site: &Site, machine: &Machine) -> bool {
    let names = host_path(site.cluster).and_then(|path| machine.facts.paths.get(path));
    names.zip(site.survey.authority()).is_some_and(|(names, authority)| names.contains(&marker(authority)))
}

/// It stays where it runs. Failing that, it goes where there are images.
fn claim(site: &Site, machine: &Machine) -> u8 {
    2 * u8::from(pod::is_placed(machine, NAME)) + u8::from(holds_images(site, machine))
}

pub fn runs_on(site: &Site, machine: &Machine) -> bool {
    let replicas = site.cluster.applications.registry.replicas;
    pod::is_chosen(site, machine, replicas, |node| node.registry, |node| claim(site, node))
}

pub fn health(site: &Site) -> Condition {
    Service { identity: Identity::Anonymous, servers: vec![url(site, PULL_PORT)] }.get("/").succeeds()
}

pub fn describe(site: &Site) -> String {
    let registry = &site.cluster.applications.registry;
    let place = match &registry.storage {
        RegistryStorage::HostPath(path) => path.clone(),
        RegistryStorage::Shared(remote) => mounts::describe(remote),
        RegistryStorage::S3(bucket) => format!("the bucket {}", bucket.name),
    };
    let name = if site.cluster.has_router() { &registry.public_name } else { INTERNAL_NAME };
    format!("{name}, stored in {place}")
}

fn password(keys: &Keys, port: u16) -> String {
    keys.derive(&format!("registry {port}")).expose().to_owned()
}

/// An account has one password, so while the keys are replaced nodes pull with either of two accounts.
fn account(keys: &Keys, port: u16) -> String {
    if port == PULL_PORT && keys.number > 1 {
        format!("{ACCOUNT}-{}", keys.number)
    } else {
        ACCOUNT.to_owned()
    }
}

fn basic_login(Authority { keys, .. }: &Authority, port: u16) -> String {
    BASE64_STANDARD.encode(format!("{}:{}", account(keys, port), password(keys, port)))
}

pub fn objects(site: &Site, authority: &Authority) -> Vec<Object> {
    let ports =
        [("push", PUSH_PORT), ("pull", PULL_PORT)].map(|(name, port)| json!({"name": name, "port": port}));
    let service = json!({"clusterIP": site.service_address(FixedService::Registry), "selector": {"upshift/service": NAME}, "ports": ports});
    let target = format!("{SERVICE}.{NAMESPACE}.svc.{}", site.cluster.network.dns_domain);
    let auth = json!({"auth": basic_login(authority, PUSH_PORT)});
    let auths =
        json!({"auths": {INTERNAL_NAME: auth, &site.cluster.applications.registry.public_name: auth}});
    let encoded = |text: &str| BASE64_STANDARD.encode(text);
    let login = json!({
        "type": "kubernetes.io/dockerconfigjson",
        "data": {
            "username": encoded(ACCOUNT), "password": encoded(&password(&authority.keys, PUSH_PORT)),
            ".dockerconfigjson": encoded(&auths.to_string()),
        },
    });
    let mut objects = vec![
        Object::new("v1", "Service", NAMESPACE, SERVICE, json!({"spec": service})),
        Object::new(
            "v1",
            "Service",
            "default",
            SERVICE,
            json!({"spec": {"type": "ExternalName", "externalName": target}}),
        ),
        Object::new("v1", "Secret", NAMESPACE, "registry-login", login),
    ];
    objects.extend(collector::objects());
    objects
}

pub fn plan(planner: &mut Planner) -> Result<(), Finding> {
    let site = planner.site;
    let title = "Set up the registry's Service and login";
    let mut step = planner.desire_in_cluster(Phase::Applications, "registry service", title);
    step.needs([Need::Everywhere("foundations")]);
    keep_objects(planner, step, site.cluster.has_registry(), &objects(site, planner.authority));

    let (wanted, others): (Vec<_>, Vec<_>) = site.nodes().partition(|machine| runs_on(site, machine));
    // With the API down, nothing says whether a node that this run does not see has the images.
    let may_have_rival =
        host_path(site.cluster).is_some() && !planner.live.api_answers && proof::has_passed(site);
    for machine in wanted.into_iter().filter(|machine| !may_have_rival || claim(site, machine) > 0) {
        let mut step = planner.desire(machine, Phase::Applications, NAME, "Run the registry");
        step.needs([
            Need::Here("service images"),
            Need::Here("upshift-network"),
            Need::Everywhere("registry service"),
        ]);
        step.needs(mounts::PARTS.map(Need::Here));
        configure(planner, &mut step)?.add_to(&mut step, planner, health(site));
        planner.add(step);
        collector::plan(planner, machine, true)?;
    }
    for machine in others {
        let mut step = planner.desire(
            machine,
            Phase::Applications,
            "no registry",
            "Remove the registry, but not its images",
        );
        step.needs([Need::Everywhere(NAME)]);
        step.harms(pod::is_placed(machine, NAME), "END the registry on this host");
        pod::nothing_else(&mut step, NAME);
        planner.add(step);
        collector::plan(planner, machine, false)?;
    }
    mounts::plan_leftovers(planner, NAME);
    site.nodes().for_each(|machine| trust(planner, machine));
    Ok(())
}

/// Under either of the registry's names, a node goes straight to its Service.
fn trust<'a>(planner: &mut Planner<'a>, machine: &'a Machine<'a>) {
    let site = planner.site;
    let mut step = planner.desire(
        machine,
        Phase::Applications,
        "registry access",
        "Set how the node pulls from the registry",
    );
    step.needs([Need::Here("containerd")]);
    let (server, ca) = (url(site, PULL_PORT), paths::certificate(paths::CLUSTER_CA));
    let login = basic_login(planner.authority, PULL_PORT);
    let hosts = format!(
        "{WRITTEN_BY}\nserver = \"{server}\"\nca = \"{ca}\"\n\n[header]\nAuthorization = \"Basic {login}\"\n\n[host]\n"
    );
    if site.cluster.has_registry() {
        for name in [INTERNAL_NAME, &site.cluster.applications.registry.public_name] {
            step.file(&format!("{HOSTS}/{name}/hosts.toml"), 0o600, &hosts);
        }
    }
    step.nothing_else_under(HOSTS);
    planner.add(step);
}

fn configure(planner: &Planner, step: &mut Desired) -> Result<ServicePod, Finding> {
    let (site, authority) = (planner.site, planner.authority);
    let domain = &site.cluster.network.dns_domain;
    let services = ["default", NAMESPACE].map(|namespace| format!("{SERVICE}.{namespace}.svc"));
    let names = services.into_iter().flat_map(|name| [format!("{name}.{domain}"), name]);
    let usage =
        Usage::Server(names.chain([site.service_address(FixedService::Registry).to_string()]).collect());
    step.credential(
        CREDENTIAL,
        Signer::Cluster,
        &Request { usage, ..Request::client("upshift registry", None) },
    )?;

    let directory = host_path(site.cluster);
    if let Some(path) = directory {
        step.unless(is_marked(site, step.machine), format!("mark {path} as this cluster's"));
        step.first(Task::Change(vec![Change::Seed {
            path: format!("{path}/{}", marker(authority)),
            content: String::new(),
        }]));
    }
    let containers =
        [("push", PUSH_PORT), ("pull", PULL_PORT)].map(|(name, port)| server(planner, step, name, port));
    let shared = shared_folder(site, authority);
    if let Some(path) = &shared {
        // One host after another: GlusterFS can split a directory in two when several make it at once.
        step.needs([Need::Everywhere(NAME)]);
        step.first(Task::Change(vec![Change::run(["mkdir", "-p", path])]));
    }
    let writes = directory.map(|path| (path.to_owned(), DATA)).or(shared.map(|path| (path, IMAGES)));
    Ok(ServicePod {
        name: NAME,
        image: REGISTRY_IMAGE,
        host_network: false,
        containers: containers.into(),
        writes,
    })
}

/// It lies inside the mount, so the pod does not start while that is down.
pub fn shared_folder(site: &Site, authority: &Authority) -> Option<String> {
    let point = mounts::of_registry(site.cluster)?.point();
    let own = if site.cluster.applications.registry.adopt {
        String::new()
    } else {
        format!("/{}", authority.cluster_id)
    };
    Some(format!("{point}{own}/docker"))
}

fn server(planner: &Planner, step: &mut Desired, name: &str, port: u16) -> Value {
    let (site, authority, pushes) = (planner.site, planner.authority, port == PUSH_PORT);
    let [settings, accounts] =
        ["yaml", "htpasswd"].map(|ending| format!("{}{name}.{ending}", pod::directory(NAME)));
    let mut own = Vec::from_iter(authority.accepted_keys().take(if pushes { 1 } else { 2 }));
    own.sort_by_key(|keys| keys.number);
    let mut lines: String =
        own.iter().map(|keys| format!("{}:{}\n", account(keys, port), hash(&password(keys, port)))).collect();
    let users = site.cluster.applications.registry.users.iter().filter(|_| pushes);
    lines.extend(users.map(|(user, hash)| format!("{user}:{}\n", hash.expose())));
    step.file(&accounts, 0o600, lines);

    let mut storage = storage(site, authority);
    storage["delete"] = json!({"enabled": pushes});
    storage["maintenance"] = json!({"readonly": {"enabled": !pushes}});
    if !pushes {
        storage["maintenance"]["uploadpurging"] = json!({"enabled": false});
    }
    let mut configuration = json!({
        "version": "0.1",
        "log": {"level": "error", "accesslog": {"disabled": true}},
        "storage": storage,
        "auth": {"htpasswd": {"realm": "upshift", "path": accounts}},
        "http": {
            "addr": format!(":{port}"), "relativeurls": true, "secret": authority.keys.derive("registry uploads"),
            "tls": {"certificate": paths::certificate(CREDENTIAL), "key": paths::key(CREDENTIAL)},
        },
    });
    if shared_folder(site, authority).is_some() {
        // Looking for a file fails once the mount has died. The kubelet then starts the server again, on the new one.
        configuration["health"] = json!({"file": [{"file": format!("{IMAGES}/.down"), "interval": "10s"}]});
    }
    step.file(&settings, 0o600, format!("{configuration:#}\n"));

    let get = json!({"scheme": "HTTPS", "port": port, "path": "/"});
    let mut container = pod::container(name, &[REGISTRY_IMAGE, "serve", &settings], &get);
    let uses_s3 = matches!(site.cluster.applications.registry.storage, RegistryStorage::S3(_));
    let proxy = proxy::environment(site, step.machine).into_iter().filter(|_| uses_s3);
    let proxy = proxy.map(|(name, value)| json!({"name": name, "value": value.expose().replace('$', "$$")}));
    // Distribution 3 would send traces to a collector that is not there.
    container["env"] = proxy.chain([json!({"name": "OTEL_TRACES_EXPORTER", "value": "none"})]).collect();
    container
}

/// The password is 256 random bits, so a low cost and a salt that follows from it lose nothing.
fn hash(password: &str) -> String {
    let salt = Sha256::digest(password)[..16].try_into().expect("a digest is longer than a salt");
    bcrypt::hash_with_salt(password, 4, salt).expect("4 is a valid cost").to_string()
}

fn storage(site: &Site, authority: &Authority) -> Value {
    let registry = &site.cluster.applications.registry;
    let RegistryStorage::S3(bucket) = &registry.storage else {
        return json!({"filesystem": {"rootdirectory": DATA}});
    };
    // A folder named after the cluster cannot hold another registry's data.
    let root = if registry.adopt {
        bucket.root.clone()
    } else {
        format!("{}/{}", bucket.root, authority.cluster_id)
    };
    let mut s3 = json!({
        "bucket": bucket.name, "region": bucket.region, "rootdirectory": root,
        "encrypt": bucket.encrypt, "chunksize": bucket.chunk_bytes,
    });
    if let Some((access, secret)) = &bucket.keys {
        (s3["accesskey"], s3["secretkey"]) = (json!(access), json!(secret));
    }
    if let Some(endpoint) = &bucket.endpoint {
        (s3["regionendpoint"], s3["forcepathstyle"]) = (json!(endpoint), json!(true));
    }
    if let Some(key) = &bucket.kms_key {
        s3["keyid"] = json!(key);
    }
    // Sent on to the bucket, a node would need a way there, and would show it the registry's password.
    json!({"s3": s3, "redirect": {"disable": true}})
}
