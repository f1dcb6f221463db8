//! Traefik, as the default Ingress controller, on the host's own ports.

use super::pod::{self, ServicePod};
use super::{keep_objects, registry};
use crate::components::addons::Object;
use crate::components::addons::access::{bind, cluster_role, rule};
use crate::kubeconfig;
use crate::pki::{Request, Usage};
use crate::plan::{Desired, Need, Phase, Planner, Signer};
use crate::site::{Machine, Site};
use serde_json::{Value, json};
use upshift_bundle::ROUTER_IMAGE;
use upshift_cluster::{KeyPair, ROUTER_PORTS};
use upshift_findings::Finding;
use upshift_protocol::{Condition, Identity, Service, paths};

pub const NAME: &str = "router";
const GROUP: &str = "upshift:routers";
const HEALTH_PORT: u16 = ROUTER_PORTS[2];
/// The highest that Traefik allows, so that no Ingress outbids the registry for its name.
const TOP_PRIORITY: i64 = i64::MAX - 1000;

pub fn runs_on(site: &Site, machine: &Machine) -> bool {
    let replicas = site.cluster.applications.router.replicas;
    pod::is_chosen(site, machine, replicas, |node| node.router, |node| pod::is_placed(node, NAME).into())
}

pub fn health() -> Condition {
    let servers = vec![format!("http://127.0.0.1:{HEALTH_PORT}")];
    Service { identity: Identity::Nobody, servers }.get("/ping").succeeds()
}

pub fn objects() -> Vec<Object> {
    let read = ["get", "list", "watch"];
    let rules = [
        rule("", &["services", "secrets", "nodes"], &read),
        rule("discovery.k8s.io", &["endpointslices"], &read),
        rule("networking.k8s.io", &["ingresses", "ingressclasses"], &read),
        rule("networking.k8s.io", &["ingresses/status"], &["update"]),
    ];
    let class = json!({
        "metadata": {"annotations": {"ingressclass.kubernetes.io/is-default-class": "true"}},
        "spec": {"controller": "traefik.io/ingress-controller"},
    });
    vec![
        cluster_role("upshift:router", &rules),
        bind("upshift:router", "upshift:router", json!({"kind": "Group", "name": GROUP})),
        Object::new("networking.k8s.io/v1", "IngressClass", "", "traefik", class),
    ]
}

pub fn plan(planner: &mut Planner) -> Result<(), Finding> {
    let site = planner.site;
    let mut step =
        planner.desire_in_cluster(Phase::Applications, "ingress class", "Set up the Ingress class");
    step.needs([Need::Everywhere("foundations")]);
    keep_objects(planner, step, site.cluster.has_router(), &objects());

    let (wanted, others): (Vec<_>, Vec<_>) = site.nodes().partition(|machine| runs_on(site, machine));
    for machine in planner.sick_first(wanted.into_iter(), NAME) {
        let mut step = planner.desire(machine, Phase::Applications, NAME, "Run the router");
        step.needs([Need::Here("service images"), Need::Here("join"), Need::Everywhere("ingress class")]);
        configure(site, &mut step)?.add_to(&mut step, planner, health());
        planner.add(step);
    }
    for machine in others {
        let mut step = planner.desire(machine, Phase::Applications, "no router", "Remove the router");
        step.needs([Need::Everywhere(NAME)]);
        step.harms(pod::is_placed(machine, NAME), "END the router on this host");
        pod::nothing_else(&mut step, NAME);
        planner.add(step);
    }
    Ok(())
}

fn configure(site: &Site, step: &mut Desired) -> Result<ServicePod, Finding> {
    let path = |name| pod::directory(NAME) + name;
    let (settings, routes, access) = (path("traefik.yaml"), path("routes.yaml"), path("kubeconfig"));
    let client = Request::client(format!("upshift:router:{}", step.machine.name), GROUP);
    step.credential("router/client", Signer::Cluster, &client)?;
    let server = site.api_url_for(step.machine);
    step.file(&access, 0o600, kubeconfig::on_host(&server, &kubeconfig::credential("router/client")));
    let own_routes = own_routes(site, step)?;
    step.file(&routes, 0o600, format!("{own_routes:#}\n"));

    let [http, https, health] = ROUTER_PORTS.map(|port| format!(":{port}"));
    let ingresses = json!({
        "strictPrefixMatching": true, "allowEmptyServices": true,
        "ingressEndpoint": {"hostname": format!("router.{}", site.cluster.applications.router.subdomain)},
    });
    let configuration = json!({
        "global": {"checkNewVersion": false, "sendAnonymousUsage": false},
        "log": {"level": "ERROR", "noColor": true},
        "entryPoints": {
            "web": {"address": http, "asDefault": true},
            "websecure": {
                "address": https, "asDefault": true, "http": {"tls": {}},
                // The default of a minute would cut off the push of a large layer.
                "transport": {"respondingTimeouts": {"readTimeout": "30m"}},
            },
            "health": {"address": health},
        },
        "ping": {"entryPoint": "health"},
        "providers": {"file": {"filename": routes, "watch": false}, "kubernetesIngress": ingresses},
    });
    step.file(&settings, 0o600, format!("{configuration:#}\n"));

    let ping = json!({"host": "127.0.0.1", "port": HEALTH_PORT, "path": "/ping"});
    let mut container = pod::container(NAME, &[ROUTER_IMAGE, &format!("--configFile={settings}")], &ping);
    // With the second one empty, Traefik does not look for a service account, which a static pod cannot have.
    container["env"] =
        json!([{"name": "KUBECONFIG", "value": access}, {"name": "KUBERNETES_SERVICE_HOST", "value": ""}]);
    Ok(ServicePod {
        name: NAME,
        image: ROUTER_IMAGE,
        host_network: true,
        containers: vec![container],
        writes: None,
    })
}

/// What no Ingress can say: the default certificate, the redirect to HTTPS, and the way to the registry.
fn own_routes(site: &Site, step: &mut Desired) -> Result<Value, Finding> {
    let (router, registry) = (&site.cluster.applications.router, &site.cluster.applications.registry);
    let wildcard = format!("*.{}", router.subdomain);
    let default = certificate(step, "default", router.certificate.as_ref(), &wildcard)?;
    let mut routes = json!({
        "tls": {"stores": {"default": {"defaultCertificate": default}}},
        "http": {"middlewares": {"https-only": {"redirectScheme": {"scheme": "https"}}}},
    });
    if !site.cluster.has_registry() {
        return Ok(routes);
    }
    let name = &registry.public_name;
    let is_covered = router.certificate.is_some()
        || name.split_once('.').is_some_and(|(_, domain)| domain == router.subdomain);
    if registry.certificate.is_some() || !is_covered {
        routes["tls"]["certificates"] =
            json!([certificate(step, "registry", registry.certificate.as_ref(), name)?]);
    }
    let http = &mut routes["http"];
    http["routers"]["registry"] = json!({
        "rule": format!("Host(`{name}`)"), "priority": TOP_PRIORITY, "middlewares": ["https-only"], "service": "registry",
    });
    let servers = json!([{"url": registry::url(site, registry::PUSH_PORT)}]);
    http["services"]["registry"] =
        json!({"loadBalancer": {"servers": servers, "serversTransport": "cluster"}});
    http["serversTransports"]["cluster"] = json!({"rootCAs": [paths::certificate(paths::CLUSTER_CA)]});
    Ok(routes)
}

/// The operator's pair, or else one from the cluster's CA for `dns_name`.
fn certificate(
    step: &mut Desired,
    file: &str,
    own: Option<&KeyPair>,
    dns_name: &str,
) -> Result<Value, Finding> {
    let name = format!("{NAME}/{file}{}", if own.is_some() { "-own" } else { "" });
    let (certificate, key) = (paths::certificate(&name), paths::key(&name));
    if let Some(own) = own {
        step.file(&certificate, 0o644, &own.certificate);
        step.file(&key, 0o600, own.key.expose());
    } else {
        let usage = Usage::Server([dns_name.to_owned()].into());
        step.credential(
            &name,
            Signer::Cluster,
            &Request { usage, ..Request::client("upshift router", None) },
        )?;
    }
    Ok(json!({"certFile": certificate, "keyFile": key}))
}
