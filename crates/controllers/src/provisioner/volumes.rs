//! What a claim's volume looks like, and what may be done to one.

use super::limits::{self, Limit};
use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, PersistentVolumeSpec};
use k8s_openapi::api::storage::v1::StorageClass;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use kube::{Resource, ResourceExt};
use std::collections::BTreeSet;
use upshift_protocol::storage::ProvisionerSettings;

const MADE_BY: &str = "pv.kubernetes.io/provisioned-by";
/// A volume that was made where sizes were not enforced lacks this, since it may have outgrown its own.
pub const LIMITED: &str = "upshift/limit-size";

fn is_own(settings: &ProvisionerSettings, volume: &PersistentVolume) -> bool {
    volume.annotations().get(MADE_BY) == Some(&settings.name)
}

pub fn directory(settings: &ProvisionerSettings, volume: &PersistentVolume) -> String {
    format!("{}/{}", settings.directory, volume.name_any())
}

/// Whoever may write a volume could give it any path, so only one that is as it was made counts.
pub fn is_to_go(settings: &ProvisionerSettings, volume: &PersistentVolume) -> bool {
    let (Some(spec), Some(status)) = (&volume.spec, &volume.status) else { return false };
    // Volumes on GlusterFS that an earlier release made are `local` ones.
    let paths = [
        spec.nfs.as_ref().map(|source| &source.path),
        spec.host_path.as_ref().map(|source| &source.path),
        spec.local.as_ref().map(|source| &source.path),
    ];
    let claim = spec.claim_ref.as_ref().and_then(|claim| claim.uid.as_ref());
    is_own(settings, volume)
        && status.phase.as_deref() == Some("Released")
        && spec.persistent_volume_reclaim_policy.as_deref() == Some("Delete")
        && claim.is_some_and(|uid| volume.name_any() == format!("pvc-{uid}"))
        && paths.contains(&Some(&directory(settings, volume)))
}

/// With the time at which the volume was made.
pub fn limit_of(settings: &ProvisionerSettings, volume: &PersistentVolume) -> Option<(Time, Limit)> {
    volume.annotations().get(LIMITED).filter(|limited| *limited == "true" && is_own(settings, volume))?;
    let name = volume.name_any();
    // A uid begins with random digits. The site's own projects have low numbers.
    let project = u32::from_str_radix(name.strip_prefix("pvc-")?.get(..8)?, 16).ok()? >> 2 | 1 << 30;
    let bytes = limits::bytes_of(&volume.spec.as_ref()?.capacity.as_ref()?.get("storage")?.0)?;
    Some((volume.creation_timestamp()?, Limit { volume: name, project, bytes }))
}

/// Of two that would share a project, the younger gives way.
pub fn with_projects_apart(mut limits: Vec<(Time, Limit)>) -> Vec<Limit> {
    limits.sort_by(|one, other| one.0.cmp(&other.0));
    let mut taken = BTreeSet::new();
    for (_, limit) in &mut limits {
        while !taken.insert(limit.project) {
            limit.project += 1;
        }
    }
    limits.into_iter().map(|(_, limit)| limit).collect()
}

pub fn for_claim(
    settings: &ProvisionerSettings,
    claim: &PersistentVolumeClaim,
    class: StorageClass,
) -> Result<PersistentVolume> {
    let asked = claim.spec.clone().unwrap_or_default();
    ensure!(
        asked.volume_mode.as_deref() != Some("Block"),
        "this class has directories, and no block devices"
    );
    ensure!(asked.data_source_ref.is_none(), "this class cannot fill a volume from a data source");
    ensure!(asked.selector.is_none(), "this class makes no volume for a claim with a selector");

    let name = format!("pvc-{}", claim.uid().unwrap_or_default());
    let mut place = settings.spec.clone();
    place[&settings.source]["path"] = format!("{}/{name}", settings.directory).into();
    let place: PersistentVolumeSpec = serde_json::from_value(place).context("the settings name no place")?;
    let spec = PersistentVolumeSpec {
        capacity: asked.resources.and_then(|resources| resources.requests),
        claim_ref: Some(claim.object_ref(&())),
        access_modes: asked.access_modes,
        storage_class_name: class.metadata.name,
        persistent_volume_reclaim_policy: class.reclaim_policy,
        mount_options: class.mount_options.or(place.mount_options),
        ..place
    };
    let annotations = Some([(MADE_BY.to_owned(), settings.name.clone())].into());
    let metadata = ObjectMeta { name: Some(name), annotations, ..ObjectMeta::default() };
    Ok(PersistentVolume { metadata, spec: Some(spec), status: None })
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, from_value, json};

    fn made(asked: Value) -> Result<(ProvisionerSettings, Value)> {
        let settings = ProvisionerSettings {
            version: 1,
            server: String::new(),
            name: "upshift/nfs".into(),
            directory: "/exports/volumes".into(),
            mount: None,
            spec: json!({"nfs": {"server": "192.0.2.1"}, "mountOptions": ["vers=4"]}),
            source: "nfs".into(),
        };
        let claim = from_value(json!({"metadata": {"uid": "1"}, "spec": asked}))?;
        let volume = for_claim(&settings, &claim, from_value(json!({"reclaimPolicy": "Delete"}))?)?;
        Ok((settings, json!(volume)))
    }

    fn typed(volume: &Value) -> PersistentVolume {
        from_value(volume.clone()).unwrap()
    }

    #[test]
    fn only_a_released_volume_that_is_as_it_was_made_is_deleted() {
        let (settings, mut volume) = made(json!({})).unwrap();
        assert_eq!(volume["spec"]["nfs"], json!({"server": "192.0.2.1", "path": "/exports/volumes/pvc-1"}));
        assert_eq!(volume["spec"]["mountOptions"], json!(["vers=4"]));
        volume["status"]["phase"] = json!("Released");
        assert!(is_to_go(&settings, &typed(&volume)));
        for (pointer, value) in [
            ("/status/phase", "Bound"),
            ("/spec/persistentVolumeReclaimPolicy", "Retain"),
            ("/spec/nfs/path", "/exports/registry"),
            ("/spec/claimRef/uid", "2"),
            ("/metadata/annotations/pv.kubernetes.io~1provisioned-by", "other"),
        ] {
            let mut changed = volume.clone();
            *changed.pointer_mut(pointer).unwrap() = json!(value);
            assert!(!is_to_go(&settings, &typed(&changed)), "{pointer}");
        }
    }

    #[test]
    fn each_new_volume_has_a_project_of_its_own_and_an_older_one_no_limit() {
        let (settings, mut volume) = made(json!({"resources": {"requests": {"storage": "1Gi"}}})).unwrap();
        let older = typed(&volume);
        volume["metadata"]["annotations"][LIMITED] = json!("true");
        let limits = [("pvc-00000004-a", 2027), ("pvc-00000005-b", 2026)].map(|(name, year)| {
            volume["metadata"]["name"] = json!(name);
            volume["metadata"]["creationTimestamp"] = json!(format!("{year}-01-01T00:00:00Z"));
            limit_of(&settings, &typed(&volume)).unwrap()
        });
        let limit = |volume: &str, project: u32| Limit {
            volume: volume.into(),
            project: project + (1 << 30),
            bytes: 1 << 30,
        };
        assert_eq!(
            with_projects_apart(limits.into()),
            [limit("pvc-00000005-b", 1), limit("pvc-00000004-a", 2)]
        );
        let older = PersistentVolume {
            metadata: ObjectMeta { annotations: older.metadata.annotations, ..typed(&volume).metadata },
            ..older
        };
        assert_eq!(limit_of(&settings, &older), None);
    }

    #[test]
    fn a_claim_for_what_a_new_directory_is_not_gets_none() {
        for asked in [json!({"volumeMode": "Block"}), json!({"dataSourceRef": {}}), json!({"selector": {}})] {
            assert!(made(asked).unwrap_err().to_string().starts_with("this class"));
        }
    }
}
