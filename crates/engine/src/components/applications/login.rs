//! Logins. The password service listens on each master's loopback, and that master's API server both
//! passes logins on to it and asks it about tokens. So it needs no port in any balancer or firewall.

use super::keep_objects;
use crate::components::addons::Object;
use crate::components::addons::access::{bind, cluster_role, rule};
use crate::components::systemd;
use crate::kubeconfig;
use crate::pki::{Authority, Request, Usage};
use crate::plan::{Desired, Need, Phase, Planner, Signer, Wait};
use crate::site::{Machine, Site};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use upshift_cluster::Issuer;
use upshift_findings::Finding;
use upshift_protocol::login::{DIRECTORY_CA, GROUP, LoginSettings, PORT, REVIEWS, SETTINGS};
use upshift_protocol::paths::{self, NAMESPACE};
use upshift_protocol::services::SETTINGS_VERSION;
use upshift_protocol::{Change, Condition, Identity, Service};

pub const NAME: &str = "upshift-login";
const UNIT: &str = "/etc/systemd/system/upshift-login.service";
const ISSUERS: &str = "/authentication.json";
/// How many htpasswd accounts the service has.
const ACCOUNTS_STAMP: &str = "upshift-login accounts";

pub fn runs_on(site: &Site, machine: &Machine) -> bool {
    machine.host.master && site.cluster.login.takes_passwords()
}

pub fn health() -> Condition {
    let servers = vec![format!("https://127.0.0.1:{PORT}")];
    Service { identity: Identity::Anonymous, servers }.get(format!("/apis/{GROUP}/v1")).succeeds()
}

pub fn describe(site: &Site) -> String {
    let login = &site.cluster.login;
    let accounts = (!login.users.is_empty()).then(|| format!("htpasswd ({})", login.users.len()));
    let directory = login.directory.iter().map(|directory| directory.server.clone());
    let issuers = login.issuers.iter().map(|issuer| format!("OpenID at {}", issuer.url));
    let all = Vec::from_iter(accounts.into_iter().chain(directory).chain(issuers));
    if all.is_empty() { "none but `upshift kubeconfig`".to_owned() } else { all.join(", ") }
}

/// The ways of logging in that the masters offer, and that the inventory drops without saying so.
pub fn ending(site: &Site) -> Vec<&'static str> {
    let login = &site.cluster.login;
    let has = |ending: &str| {
        site.masters()
            .flat_map(|master| master.facts.installed.files.keys())
            .any(|path| path.ends_with(ending))
    };
    // The last release left no stamp, and its service then stood for any accounts.
    let has_accounts = |master: &Machine| match master.facts.installed.stamps.get(ACCOUNTS_STAMP) {
        Some(count) => count != "0",
        None => login.directory.is_none(),
    };
    let has_service = has(UNIT);
    let ways = [
        (
            "the htpasswd accounts",
            has_service && login.has_htpasswd && login.users.is_empty() && site.masters().any(has_accounts),
        ),
        ("passwords", has_service && !login.is_listed),
        ("OpenID", has(ISSUERS) && !login.is_listed),
    ];
    ways.into_iter().filter(|(_, ends)| *ends).map(|(way, _)| way).collect()
}

pub fn objects(authority: &Authority) -> Vec<Object> {
    let everyone = json!({"kind": "Group", "name": "system:unauthenticated"});
    let api = json!({
        "group": GROUP, "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 100,
        "service": {"namespace": NAMESPACE, "name": "login", "port": PORT},
        "caBundle": BASE64_STANDARD.encode(&authority.cluster.certificate),
    });
    vec![
        cluster_role("upshift:login", &[rule(GROUP, &["logins"], &["create"])]),
        bind("upshift:login", "upshift:login", everyone),
        Object::new(
            "v1",
            "Service",
            NAMESPACE,
            "login",
            json!({"spec": {"type": "ExternalName", "externalName": "127.0.0.1"}}),
        ),
        Object::new(
            "apiregistration.k8s.io/v1",
            "APIService",
            "",
            &format!("v1.{GROUP}"),
            json!({"spec": api}),
        ),
    ]
}

/// An API that is listed but does not answer holds up the deletion of namespaces, so it is listed only
/// while the service runs.
pub fn plan(planner: &mut Planner) -> Result<(), Finding> {
    let (site, wanted) = (planner.site, planner.site.cluster.login.takes_passwords());
    for master in site.masters().filter(|_| wanted) {
        run(planner, master)?;
    }
    let objects = objects(planner.authority);
    let mut step =
        planner.desire_in_cluster(Phase::Applications, "login api", "Set up logins through the API");
    step.needs([Need::Everywhere("foundations"), Need::Everywhere(NAME)]);
    keep_objects(planner, step, wanted, &objects);

    if let Some(api) = objects.last().filter(|_| wanted) {
        let mut step =
            planner.desire_in_cluster(Phase::Applications, "login ready", "See that logins are passed on");
        step.needs([Need::Everywhere("login api"), Need::Everywhere("kube-apiserver")]);
        let available = json!({"status": {"conditions": [{"type": "Available", "status": "True"}]}});
        if !planner
            .live
            .objects
            .get(&api.path)
            .is_some_and(|live| upshift_protocol::contains(live, &available))
        {
            step.doubt("the API does not offer logins yet");
        }
        step.until(
            [site.api(step.machine).get(&api.path).shows(available)],
            Wait::new("the API to offer logins"),
        );
        planner.add(step);
    }
    for master in site.masters().filter(|master| !wanted && master.facts.installed.files.contains_key(UNIT)) {
        let mut step = planner.desire(master, Phase::Applications, NAME, "Remove the login service");
        step.needs([Need::Everywhere("login api"), Need::Here("kube-apiserver")]);
        step.harms(true, "END logins with a password");
        systemd::retire_units(&mut step, NAME, &[]);
        for prefix in [SETTINGS, DIRECTORY_CA, &paths::certificate(NAME), &paths::key(NAME)] {
            step.nothing_else_under(prefix);
        }
        step.run(["systemctl", "daemon-reload"]);
        planner.add(step);
    }
    Ok(())
}

fn run<'a>(planner: &mut Planner<'a>, master: &'a Machine<'a>) -> Result<(), Finding> {
    let login = &planner.site.cluster.login;
    let mut step = planner.desire(master, Phase::Applications, NAME, "Run the login service");
    step.needs([Need::Here("packages")]);
    let usage = Usage::Server([format!("login.{NAMESPACE}.svc"), "127.0.0.1".to_owned()].into());
    step.credential(NAME, Signer::Cluster, &Request { usage, ..Request::client("upshift login", None) })?;
    let settings = LoginSettings {
        version: SETTINGS_VERSION,
        key: planner.authority.keys.derive("login tokens"),
        seconds: login.seconds,
        users: login.users.clone(),
        directory: login.directory.clone(),
    };
    step.file(SETTINGS, 0o600, format!("{:#}\n", json!(settings)));
    if let Some(ca) = login.directory.as_ref().and_then(|directory| directory.ca.as_ref()) {
        step.file(DIRECTORY_CA, 0o644, ca);
    }
    step.nothing_else_under(DIRECTORY_CA);
    step.depends_on("agent", planner.agent_sha256(step.machine));
    let unit = systemd::confined_agent("Checks users' passwords", "login", NAME, "");
    step.service(
        NAME,
        format!("{unit}\n[Service]\nLoadCredential=settings:{SETTINGS}\nRestrictAddressFamilies=AF_INET6\n"),
    );
    step.act(Change::Stamp { step: ACCOUNTS_STAMP.to_owned(), fingerprint: login.users.len().to_string() });
    step.until([health()], Wait::new("the login service"));
    planner.add(step);
    Ok(())
}

/// The API server's flags for logins, whose files go in `directory`.
pub fn authenticators(site: &Site, step: &mut Desired, directory: &str) -> Vec<(&'static str, String)> {
    let (login, mut flags) = (&site.cluster.login, Vec::new());
    if login.takes_passwords() {
        let path = format!("{directory}/token-webhook.conf");
        step.file(
            &path,
            0o600,
            kubeconfig::on_host(&format!("https://127.0.0.1:{PORT}{REVIEWS}"), &json!({})),
        );
        flags.extend([
            ("authentication-token-webhook-config-file", path),
            ("authentication-token-webhook-version", "v1".to_owned()),
            // This is how long a removed account's token can still work.
            ("authentication-token-webhook-cache-ttl", "5s".to_owned()),
        ]);
    }
    if !login.issuers.is_empty() {
        let path = format!("{directory}{ISSUERS}");
        let jwt = Vec::from_iter(login.issuers.iter().map(authenticator));
        let configuration = json!({"apiVersion": "apiserver.config.k8s.io/v1beta1", "kind": "AuthenticationConfiguration", "jwt": jwt});
        step.file(&path, 0o600, format!("{configuration:#}\n"));
        flags.push(("authentication-config", path));
    }
    flags
}

/// The prefix keeps an issuer from naming one of the cluster's own users or groups, or another provider's.
fn authenticator(issuer: &Issuer) -> Value {
    let mapped = |claim: &String| json!({"claim": claim, "prefix": format!("{}:", issuer.name)});
    let mut authenticator = json!({
        "issuer": {"url": issuer.url, "audiences": [issuer.client_id], "certificateAuthority": issuer.ca.as_deref().unwrap_or_default()},
        "claimMappings": {"username": mapped(&issuer.user_claim)},
    });
    if let Some(claim) = &issuer.groups_claim {
        authenticator["claimMappings"]["groups"] = mapped(claim);
    }
    authenticator
}
