//! Gives each claim of one StorageClass a directory and a volume, limits it to its size, and deletes those that
//! are released.
//!
//! Several may run at once: a volume is named after its claim's uid, so all do the same thing. They do it
//! in turn, since GlusterFS can split a directory in two when several clients make it at once.

use super::api::Api;
use crate::storage::mounts;
use crate::storage::quotas::{self, Limit, Limiter};
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use upshift_protocol::Method;
use upshift_protocol::storage::{CLAIMS_LOCK, ProvisionerSettings};

const VOLUMES: &str = "/api/v1/persistentvolumes";
/// Kubernetes sets this on a claim for which it has found no volume.
const ASKED_OF: &str = "volume.kubernetes.io/storage-provisioner";
const MADE_BY: &str = "pv.kubernetes.io/provisioned-by";

/// A volume that was made where sizes were not enforced lacks this, since it may have outgrown its own.
const LIMITED: &str = "upshift/limit-size";

struct Provisioner {
    api: Api,
    settings: ProvisionerSettings,
}

pub fn run(path: &str) -> Result<()> {
    let settings: ProvisionerSettings = super::settings(path)?;
    let provisioner = Provisioner { api: Api::new(&settings.server)?, settings };
    let Provisioner { api, settings } = &provisioner;
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let released = |volume: &Value| is_to_go(settings, volume).then(|| volume.clone());
            api.follow(VOLUMES, released, |volumes| {
                each(volumes.values(), |volume| provisioner.delete(volume))
            })
        });
        scope.spawn(|| {
            let mut limiter = Limiter::new(settings.mount.is_some());
            api.follow(
                VOLUMES,
                |volume| limit_of(settings, volume),
                |volumes| {
                    let limits = with_projects_apart(volumes.values().cloned().collect());
                    places(settings)
                        .iter()
                        .map(|place| limiter.enforce(place, &limits))
                        .fold(Ok(()), Result::and)
                },
            )
        });
        let waiting = |claim: &Value| {
            (claim["metadata"]["annotations"][ASKED_OF] == settings.name
                && claim["spec"]["volumeName"].is_null())
            .then(|| claim.clone())
        };
        api.follow("/api/v1/persistentvolumeclaims", waiting, |claims| {
            each(claims.values(), |claim| provisioner.answer(claim))
        })
    })
}

/// One that fails does not hold up the others.
fn each<'v>(objects: impl Iterator<Item = &'v Value>, act: impl Fn(&Value) -> Result<()>) -> Result<()> {
    objects.map(act).fold(Ok(()), Result::and)
}

fn text<'v>(object: &'v Value, pointer: &str) -> &'v str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

/// Whoever may write a volume could give it any path, so only one that is as it was made counts.
fn is_to_go(settings: &ProvisionerSettings, volume: &Value) -> bool {
    let name = text(volume, "/metadata/name");
    volume["metadata"]["annotations"][MADE_BY] == settings.name
        && volume["status"]["phase"] == "Released"
        && volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
        && name.strip_prefix("pvc-") == Some(text(volume, "/spec/claimRef/uid"))
        // Volumes on GlusterFS that an earlier release made are `local` ones.
        && [settings.source.as_str(), "local"]
            .iter()
            .any(|source| volume["spec"][source]["path"] == format!("{}/{name}", settings.directory))
}

/// Where this host's own disks hold the volumes.
fn places(settings: &ProvisionerSettings) -> Vec<String> {
    if settings.mount.is_some() { quotas::on_bricks() } else { vec![settings.directory.clone()] }
}

/// With the time at which the volume was made.
fn limit_of(settings: &ProvisionerSettings, volume: &Value) -> Option<(String, Limit)> {
    let (annotations, name) = (&volume["metadata"]["annotations"], text(volume, "/metadata/name"));
    if annotations[MADE_BY] != settings.name || annotations[LIMITED] != "true" {
        return None;
    }
    // A uid begins with random digits. The site's own projects have low numbers.
    let project = u32::from_str_radix(name.strip_prefix("pvc-")?.get(..8)?, 16).ok()? >> 2 | 1 << 30;
    let bytes = quotas::bytes_of(text(volume, "/spec/capacity/storage"))?;
    Some((
        text(volume, "/metadata/creationTimestamp").to_owned(),
        Limit { volume: name.to_owned(), project, bytes },
    ))
}

/// Of two that would share a project, the younger gives way.
fn with_projects_apart(mut limits: Vec<(String, Limit)>) -> Vec<Limit> {
    limits.sort_by(|one, other| one.0.cmp(&other.0));
    let mut taken = BTreeSet::new();
    for (_, limit) in &mut limits {
        while !taken.insert(limit.project) {
            limit.project += 1;
        }
    }
    limits.into_iter().map(|(_, limit)| limit).collect()
}

fn volume_for(settings: &ProvisionerSettings, claim: &Value, class: &Value) -> Result<Value> {
    let (asked, metadata) = (&claim["spec"], &claim["metadata"]);
    ensure!(asked["volumeMode"] != "Block", "this class has directories, and no block devices");
    ensure!(asked["dataSourceRef"].is_null(), "this class cannot fill a volume from a data source");
    ensure!(asked["selector"].is_null(), "this class makes no volume for a claim with a selector");
    let name = format!("pvc-{}", text(claim, "/metadata/uid"));
    let mut spec = settings.spec.clone();
    spec[&settings.source]["path"] = json!(format!("{}/{name}", settings.directory));
    spec["capacity"] = json!({"storage": asked["resources"]["requests"]["storage"]});
    spec["claimRef"] =
        json!({"namespace": metadata["namespace"], "name": metadata["name"], "uid": metadata["uid"]});
    spec["accessModes"] = asked["accessModes"].clone();
    spec["storageClassName"] = class["metadata"]["name"].clone();
    spec["persistentVolumeReclaimPolicy"] = class["reclaimPolicy"].clone();
    if class["mountOptions"].is_array() {
        spec["mountOptions"] = class["mountOptions"].clone();
    }
    let metadata = json!({"name": name, "annotations": {MADE_BY: settings.name}});
    Ok(json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": spec}))
}

impl Provisioner {
    fn directory(&self, volume: &Value) -> String {
        format!("{}/{}", self.settings.directory, text(volume, "/metadata/name"))
    }

    /// The turn lasts until the file is closed. An NFS server has no rival.
    fn take_turn(&self) -> Result<Option<File>> {
        let Some(mount) = &self.settings.mount else { return Ok(None) };
        mounts::answers(mount).context("the storage is not mounted")?;
        let path = format!("{mount}/{CLAIMS_LOCK}");
        let locked =
            File::options().append(true).create(true).open(&path).and_then(|file| file.lock().map(|()| file));
        locked.map(Some).with_context(|| format!("cannot lock {path}"))
    }

    /// `taken` is the status that says that another provisioner was first.
    fn send(&self, method: Method, path: &str, body: &Value, taken: u16) -> Result<()> {
        let reply = self.api.send(method, path, &body.to_string())?;
        ensure!(reply.is_success() || reply.status == taken, "{path}: {}", reply.complaint());
        Ok(())
    }

    /// A failure goes where the claim's owner looks for it, in `kubectl describe`.
    fn answer(&self, claim: &Value) -> Result<()> {
        let class = claim["metadata"]["annotations"]["volume.beta.kubernetes.io/storage-class"].as_str();
        let class = class.unwrap_or(text(claim, "/spec/storageClassName"));
        let class =
            self.api.send(Method::Get, &format!("/apis/storage.k8s.io/v1/storageclasses/{class}"), "")?;
        ensure!(class.is_success(), "{}", class.complaint());
        match volume_for(&self.settings, claim, &class.json()) {
            Ok(mut volume) => {
                let places = places(&self.settings);
                if !places.is_empty() && places.iter().all(|place| quotas::are_enforced(place)) {
                    volume["metadata"]["annotations"][LIMITED] = json!("true");
                }
                self.make(&volume).inspect_err(|error| drop(self.tell(claim, error)))
            }
            Err(refusal) => self.tell(claim, &refusal),
        }
    }

    fn make(&self, volume: &Value) -> Result<()> {
        let (_turn, directory) = (self.take_turn()?, self.directory(volume));
        if !fs::exists(&directory)? {
            fs::create_dir_all(&directory).with_context(|| format!("cannot make {directory}"))?;
        }
        // A pod may run as any user.
        fs::set_permissions(&directory, Permissions::from_mode(0o777))?;
        self.send(Method::Post, VOLUMES, volume, 409)
    }

    fn tell(&self, claim: &Value, problem: &anyhow::Error) -> Result<()> {
        let metadata = &claim["metadata"];
        let event = json!({
            "metadata": {"name": format!("provisioning-{}", text(claim, "/metadata/uid"))},
            "involvedObject": {
                "apiVersion": "v1", "kind": "PersistentVolumeClaim",
                "namespace": metadata["namespace"], "name": metadata["name"], "uid": metadata["uid"],
            },
            "type": "Warning", "reason": "ProvisioningFailed", "message": format!("{problem:#}"),
            "source": {"component": self.settings.name},
        });
        let path = format!("/api/v1/namespaces/{}/events", text(claim, "/metadata/namespace"));
        self.send(Method::Post, &path, &event, 409)
    }

    fn delete(&self, seen: &Value) -> Result<()> {
        let path = format!("{VOLUMES}/{}", text(seen, "/metadata/name"));
        let (_turn, directory) = (self.take_turn()?, self.directory(seen));
        // Someone may have chosen to keep it since.
        if !is_to_go(&self.settings, &self.api.send(Method::Get, &path, "")?.json()) {
            return Ok(());
        }
        match fs::remove_dir_all(&directory) {
            Err(error) if error.kind() == ErrorKind::NotFound && !fs::exists(&directory)? => {}
            removed => removed.with_context(|| format!("cannot delete {directory}"))?,
        }
        crate::log(format!("deleted {directory}"));
        self.send(Method::Delete, &path, &json!({}), 404)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn made(asked: Value) -> Result<(ProvisionerSettings, Value)> {
        let settings = ProvisionerSettings {
            version: 1,
            server: String::new(),
            name: "upshift/nfs".into(),
            directory: "/exports/volumes".into(),
            mount: None,
            spec: json!({"nfs": {"server": "192.0.2.1"}}),
            source: "nfs".into(),
        };
        let claim = json!({"metadata": {"uid": "1"}, "spec": asked});
        let volume = volume_for(&settings, &claim, &json!({"reclaimPolicy": "Delete"}))?;
        Ok((settings, volume))
    }

    #[test]
    fn only_a_released_volume_that_is_as_it_was_made_is_deleted() {
        let (settings, mut volume) = made(json!({})).unwrap();
        assert_eq!(volume["spec"]["nfs"], json!({"server": "192.0.2.1", "path": "/exports/volumes/pvc-1"}));
        volume["status"]["phase"] = json!("Released");
        assert!(is_to_go(&settings, &volume));
        for (pointer, value) in [
            ("/status/phase", "Bound"),
            ("/spec/persistentVolumeReclaimPolicy", "Retain"),
            ("/spec/nfs/path", "/exports/registry"),
            ("/spec/claimRef/uid", "2"),
            ("/metadata/annotations/pv.kubernetes.io~1provisioned-by", "other"),
        ] {
            let mut changed = volume.clone();
            *changed.pointer_mut(pointer).unwrap() = json!(value);
            assert!(!is_to_go(&settings, &changed), "{pointer}");
        }
    }

    #[test]
    fn each_new_volume_has_a_project_of_its_own_and_an_older_one_no_limit() {
        let (settings, mut volume) = made(json!({"resources": {"requests": {"storage": "1Gi"}}})).unwrap();
        volume["metadata"]["annotations"][LIMITED] = json!("true");
        let limits = [("pvc-00000004-a", "2027"), ("pvc-00000005-b", "2026")].map(|(name, made)| {
            (volume["metadata"]["name"], volume["metadata"]["creationTimestamp"]) =
                (json!(name), json!(made));
            limit_of(&settings, &volume).unwrap()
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
        volume["metadata"]["annotations"][LIMITED].take();
        assert_eq!(limit_of(&settings, &volume), None);
    }

    #[test]
    fn a_claim_for_what_a_new_directory_is_not_gets_none() {
        for asked in [json!({"volumeMode": "Block"}), json!({"dataSourceRef": {}}), json!({"selector": {}})] {
            assert!(made(asked).is_err());
        }
    }
}
