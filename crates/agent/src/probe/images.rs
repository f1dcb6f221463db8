//! Resolves images as a pull would, without fetching a layer.

use super::registry::{self, Fault, Route, fault};
use serde_json::Value;
use upshift_protocol::probe::PullFaultKind::{
    Denied, Missing, MissingLayer, Unreachable, Unverified, WrongPlatform,
};
use upshift_protocol::probe::{Pull, PullFault, PullFaultKind, Wanted};
use upshift_registry::{MANIFESTS, Registry, json_of};
use ureq::http::Method;

const MOST_LAYERS: usize = 128;

pub fn resolve(pull: &Pull) -> Vec<Option<PullFault>> {
    let mut registry = registry::open(pull);
    let resolve = |image| {
        let found =
            registry.as_mut().map_err(|fault| fault.clone()).and_then(|open| one(open, image, &pull.arch));
        // Each further image would wait as long to learn the same.
        if let Some(fault) = found.as_ref().err().filter(|fault| fault.found.kind == Unreachable) {
            registry = Err(fault.clone());
        }
        found.err().map(|fault| fault.found)
    };
    pull.images.iter().map(resolve).collect()
}

fn one(registry: &mut Registry<Route>, image: &Wanted, arch: &str) -> Result<(), Fault> {
    let mut ask = |method, path: String, absent| look_up(registry, method, &image.repository, &path, absent);
    let digest = |descriptor: &Value| descriptor["digest"].as_str().unwrap_or_default().to_owned();
    let tagged = format!("manifests/{}", image.tag);
    // Registries that ration pulls do not count a HEAD.
    if !image.whole {
        return ask(Method::HEAD, tagged, Missing).map(drop);
    }
    // A document that lies behind a redirect is taken to be there.
    let Some(mut manifest) = ask(Method::GET, tagged, Missing)? else { return Ok(()) };
    if let Some(builds) = manifest["manifests"].as_array() {
        let fits = |build: &&Value| build["platform"].is_null() || build["platform"]["architecture"] == arch;
        let build = builds
            .iter()
            .find(fits)
            .ok_or_else(|| fault(WrongPlatform, format!("it has no {arch} build")))?;
        let Some(chosen) = ask(Method::GET, format!("manifests/{}", digest(build)), Missing)? else {
            return Ok(());
        };
        manifest = chosen;
    }
    let Some(layers) = manifest["layers"].as_array() else {
        return Err(fault(Unreachable, "what answers there gives no image manifest"));
    };
    let configuration =
        ask(Method::GET, format!("blobs/{}", digest(&manifest["config"])), MissingLayer)?.unwrap_or_default();
    if let Some(built_for) = configuration["architecture"].as_str().filter(|built_for| *built_for != arch) {
        return Err(fault(WrongPlatform, format!("it is built for {built_for:.20}")));
    }
    layers
        .iter()
        .take(MOST_LAYERS)
        .try_for_each(|layer| ask(Method::HEAD, format!("blobs/{}", digest(layer)), MissingLayer).map(drop))
}

/// The document, or `None` for a redirect.
fn look_up(
    registry: &mut Registry<Route>,
    method: Method,
    repository: &str,
    path: &str,
    absent: PullFaultKind,
) -> Result<Option<Value>, Fault> {
    let accept = format!("{MANIFESTS}, */*");
    let mut reply =
        registry.call(method, &format!("/v2/{repository}/{path}"), &[("accept", &accept)], None)?;
    let (status, body, proxy) = (reply.status().as_u16(), json_of(&mut reply)?, reply.extensions().get());
    let kind = match status {
        200..=299 => return Ok(Some(body)),
        300..=399 => return Ok(None),
        // A registry explains itself in JSON, and a proxy does not.
        403 if proxy.is_some() && body.is_null() => Unreachable,
        404 => absent,
        401 | 403 => Denied,
        429 => Unverified,
        _ => Unreachable,
    };
    Err(fault(kind, format!("HTTP {status} for {path:.100}")).through(proxy))
}
