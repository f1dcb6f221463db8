//! One Route as an Ingress for the router. A Route that would end up less protected is left out.

use serde_json::{Value, json};
use upshift_findings::{Finding, id};

const TRAEFIK: &str = "traefik.ingress.kubernetes.io/router";
/// What OpenShift and its clients noted for themselves.
const BOOKKEEPING: [&str; 3] = ["openshift.io/", "template.openshift.io/", "kubectl.kubernetes.io/"];

/// Why a Route is left out, and what to do.
type Obstacle = (&'static str, &'static str);

/// The objects that stand for it, and what did not carry over.
pub fn convert(route: &Value, services: &[&Value], subdomain: Option<&str>) -> (Vec<Value>, Vec<Finding>) {
    let title = ["namespace", "name"].map(|field| text(&route["metadata"][field]));
    let title = Vec::from_iter(title.into_iter().flatten()).join("/");
    let mut notes = Vec::new();
    match objects(route, services, subdomain, &mut notes) {
        Ok(objects) => {
            let partial =
                |(lost, fix)| Finding::warning(id::ROUTE_PARTIAL, format!("Route {title}: {lost}")).fix(fix);
            (objects, notes.into_iter().map(partial).collect())
        }
        Err((reason, fix)) => (
            Vec::new(),
            vec![Finding::error(id::ROUTE_LEFT_OUT, format!("Route {title} is left out: {reason}")).fix(fix)],
        ),
    }
}

fn text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

fn objects(
    route: &Value,
    services: &[&Value],
    subdomain: Option<&str>,
    notes: &mut Vec<(String, &'static str)>,
) -> Result<Vec<Value>, Obstacle> {
    let (spec, tls) = (&route["spec"], &route["spec"]["tls"]);
    let incomplete = ("it has no name, or no Service to lead to", "export it again");
    let (name, service) =
        text(&route["metadata"]["name"]).zip(text(&spec["to"]["name"])).ok_or(incomplete)?;
    let mut metadata = json!({"name": name});
    for field in ["namespace", "labels"].into_iter().filter(|field| !route["metadata"][field].is_null()) {
        metadata[field] = route["metadata"][field].clone();
    }
    let mut secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": "kubernetes.io/tls"});
    metadata["annotations"] = annotations(route, notes)?;

    if spec["to"]["weight"] == 0 {
        return Err(("its first Service gets no traffic", "make the Service that does the Route's first"));
    }
    if spec["alternateBackends"][0].is_object() {
        notes.push((
            format!("all traffic goes to {service}, and none to its alternate backends"),
            "select all of their pods in one Service",
        ));
    }
    let host = host(route, name, subdomain)?;
    let backend = json!({"service": {"name": service, "port": port(route, services, notes)?}});
    let path = text(&spec["path"]).unwrap_or("/");
    let rule =
        json!({"host": host, "http": {"paths": [{"path": path, "pathType": "Prefix", "backend": backend}]}});
    let mut ingress = json!({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": metadata, "spec": {"rules": [rule]}});

    let Some((certificate, key)) = text(&tls["certificate"]).zip(text(&tls["key"])) else {
        if text(&tls["certificate"]).is_some() {
            notes.push((
                "its certificate has no key, so the router's own is served".to_owned(),
                "export it as a user who may see the key",
            ));
        }
        return Ok(vec![ingress]);
    };
    let chain = [Some(certificate), text(&tls["caCertificate"])].into_iter().flatten();
    secret["stringData"] = json!({"tls.crt": String::from_iter(chain.map(|pem| format!("{}\n", pem.trim_end()))), "tls.key": key});
    secret["metadata"]["name"] = json!(format!("{name}-route-tls"));
    ingress["spec"]["tls"] = json!([{"hosts": [host], "secretName": secret["metadata"]["name"]}]);
    Ok(vec![secret, ingress])
}

fn annotations(route: &Value, notes: &mut Vec<(String, &'static str)>) -> Result<Value, Obstacle> {
    let (tls, mut kept) = (&route["spec"]["tls"], json!({}));
    for (key, value) in route["metadata"]["annotations"].as_object().into_iter().flatten() {
        if key.ends_with("/ip_whitelist") || key.ends_with("/ip_allowlist") {
            return Err((
                "it admits only some addresses, and an Ingress would admit all",
                "filter in the application or in front of the router, then remove the annotation",
            ));
        } else if key.contains("router.openshift.io/") {
            notes.push((
                format!("the annotation {key} has no effect on this router"),
                "see whether the application needs it",
            ));
        } else if !BOOKKEEPING.iter().any(|prefix| key.starts_with(prefix)) {
            kept[key] = value.clone();
        }
    }
    let lowered = |value| text(value).map(str::to_lowercase);
    let (setting, value) = match (
        lowered(&tls["termination"]).as_deref(),
        lowered(&tls["insecureEdgeTerminationPolicy"]).as_deref(),
    ) {
        (None, _) => ("entrypoints", "web"),
        (Some("edge"), Some("allow")) => ("entrypoints", "web,websecure"),
        (Some("edge"), Some("redirect")) => ("middlewares", "https-only@file"),
        (Some("edge"), _) => ("entrypoints", "websecure"),
        _ => {
            return Err((
                "an Ingress cannot pass TLS through, or verify a pod's certificate",
                "use edge termination, or a NodePort Service",
            ));
        }
    };
    kept[format!("{TRAEFIK}.{setting}")] = json!(value);
    Ok(kept)
}

fn host(route: &Value, name: &str, subdomain: Option<&str>) -> Result<String, Obstacle> {
    let generated = || Some(format!("{name}-{}.{}", text(&route["metadata"]["namespace"])?, subdomain?));
    let host = text(&route["spec"]["host"]).map(str::to_owned).or_else(generated);
    let host =
        host.ok_or(("it names no host", "give --subdomain, and see that the Route has its namespace"))?;
    Ok(match host.split_once('.') {
        Some((_, domain)) if route["spec"]["wildcardPolicy"] == "Subdomain" => format!("*.{domain}"),
        _ => host,
    })
}

/// A Route's number is the pod's port, and an Ingress's is the Service's.
fn port(
    route: &Value,
    services: &[&Value],
    notes: &mut Vec<(String, &'static str)>,
) -> Result<Value, Obstacle> {
    const EXPORT: &str = "export its Service in the same input";
    let target = &route["spec"]["port"]["targetPort"];
    if let Some(name) = text(target) {
        return Ok(json!({"name": name}));
    }
    let is_its = |service: &&&Value| {
        service["metadata"]["name"] == route["spec"]["to"]["name"]
            && service["metadata"]["namespace"] == route["metadata"]["namespace"]
    };
    let Some(service) = services.iter().find(is_its) else {
        let number = target.as_u64().ok_or(("it names no port", EXPORT))?;
        notes.push((format!("its Service is taken to have port {number}, as its pods do"), EXPORT));
        return Ok(json!({"number": number}));
    };
    let fits = |port: &&Value| target.is_null() || port.get("targetPort").unwrap_or(&port["port"]) == target;
    let ports = Vec::from_iter(service["spec"]["ports"].as_array().into_iter().flatten().filter(fits));
    let first = ports
        .first()
        .ok_or(("no port of its Service leads to its targetPort", "name the Service's port in the Route"))?;
    if target.is_null() && ports.len() > 1 {
        notes.push((
            format!("only port {} of its Service is used", first["port"]),
            "name the port in the Route if that is wrong",
        ));
    }
    Ok(json!({"number": first["port"]}))
}
