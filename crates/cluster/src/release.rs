//! Which Kubernetes release the inventory asks for.

use crate::reader::Reader;
use upshift_findings::id;

pub fn read(reader: &Reader) -> Option<String> {
    let own = reader.shared("upshift_kubernetes_version");
    let setting = if own.is_set() { own } else { reader.shared("openshift_release") };
    let version = setting.text()?;
    let numbers: Vec<u32> = version.split('.').filter_map(|part| part.parse().ok()).collect();
    // Origin numbered 3.0 to 3.5 as 1.0 to 1.5. An unquoted 3.10 arrives as 3.1, so no number is repeated.
    if setting.name() == "openshift_release" && matches!(numbers[..], [3, ..] | [1, 0..=5, ..]) {
        reader.report(
            (setting
                .info(id::OPENSHIFT_RELEASE, "This is an OpenShift release; upshift installs Kubernetes"))
            .fix("Set upshift_kubernetes_version to choose a release other than the default."),
        );
        return None;
    }
    if numbers.len() > 3 || upshift_releases::find(&version).is_none() {
        reader.report(
            (setting.error(
                id::VERSION_UNSUPPORTED,
                format!("{} names a release that upshift cannot install", setting.name()),
            ))
            .fix(format!("Set upshift_kubernetes_version to one of {}.", upshift_releases::listed())),
        );
        return None;
    }
    reader.sources.borrow_mut().extend(setting.source().map(|source| ("upshift_kubernetes_version", source)));
    Some(version)
}
