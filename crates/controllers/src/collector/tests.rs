//! Against Distribution itself, on loopback.

use super::{DAY, Store, collect};
use aws_lc_rs::digest::{SHA256, SHA512, digest};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

const IMAGE: &str = "application/vnd.oci.image.manifest.v1+json";
const INDEX: &str = "application/vnd.oci.image.index.v1+json";

struct Registry {
    server: Child,
    url: String,
    files: tempfile::TempDir,
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.server.kill().unwrap();
        self.server.wait().unwrap();
    }
}

fn describe(kind: &str, content: &str) -> Value {
    let digest = format!("sha256:{}", hex::encode(digest(&SHA256, content.as_bytes())));
    json!({"mediaType": kind, "digest": digest, "size": content.len()})
}

fn name(described: &Value) -> &str {
    described["digest"].as_str().unwrap()
}

impl Registry {
    fn start() -> Self {
        let files = tempfile::tempdir().unwrap();
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let settings = json!({
            "version": "0.1", "http": {"addr": address}, "storage": {"filesystem": {"rootdirectory": files.path()}},
        });
        let path = files.path().join("settings.yaml");
        std::fs::write(&path, settings.to_string()).unwrap();
        let mut command = Command::new("docker-registry");
        let server =
            command.arg("serve").arg(path).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        (0..600).find(|_| {
            TcpStream::connect(address).inspect_err(|_| std::thread::sleep(Duration::from_millis(50))).is_ok()
        });
        Self { server, url: format!("http://{address}/v2"), files }
    }

    fn client() -> ureq::Agent {
        ureq::Agent::config_builder().proxy(None).build().into()
    }

    fn blob(&self, repository: &str, kind: &str, content: &str) -> Value {
        self.upload(repository, describe(kind, content), content)
    }

    fn upload(&self, repository: &str, blob: Value, content: &str) -> Value {
        let begun =
            Self::client().post(format!("{}/{repository}/blobs/uploads/", self.url)).send_empty().unwrap();
        let place = begun.headers()["location"].to_str().unwrap();
        Self::client().put(format!("{place}&digest={}", name(&blob))).send(content).unwrap();
        blob
    }

    /// With no tag, it is pushed by its digest.
    fn manifest(&self, repository: &str, tag: Option<&str>, kind: &str, mut fields: Value) -> Value {
        (fields["schemaVersion"], fields["mediaType"]) = (json!(2), json!(kind));
        let (text, manifest) = (fields.to_string(), describe(kind, &fields.to_string()));
        let url = format!("{}/{repository}/manifests/{}", self.url, tag.unwrap_or(name(&manifest)));
        Self::client().put(url).content_type(kind).send(text).unwrap();
        manifest
    }

    /// Every image shares a base layer, and has one of its own.
    fn parts(&self, repository: &str, content: &str) -> Value {
        let layers = ["base", content]
            .map(|layer| self.blob(repository, "application/vnd.oci.image.layer.v1.tar", layer));
        json!({"config": self.blob(repository, "application/vnd.oci.image.config.v1+json", "{}"), "layers": layers})
    }

    fn image(&self, repository: &str, tag: Option<&str>, content: &str) -> Value {
        self.manifest(repository, tag, IMAGE, self.parts(repository, content))
    }

    fn pulls(&self, repository: &str, manifest: &Value) -> bool {
        let get = |kind: &str, part: &Value| {
            let request = Self::client().get(format!("{}/{repository}/{kind}/{}", self.url, name(part)));
            request
                .header("Accept", format!("{IMAGE}, {INDEX}"))
                .call()
                .ok()?
                .body_mut()
                .read_to_string()
                .ok()
        };
        let Some(text) = get("manifests", manifest) else { return false };
        let held: Value = serde_json::from_str(&text).unwrap();
        let list = |field: &str| held[field].as_array().cloned().unwrap_or_default();
        list("manifests").iter().all(|part| self.pulls(repository, part))
            && list("layers").iter().chain(held.get("config")).all(|part| get("blobs", part).is_some())
    }

    fn store(&self) -> Store {
        Store::open(&self.files.path().join("docker")).unwrap()
    }

    fn holds(&self, content: &str) -> bool {
        let blob = describe("", content);
        self.store().items().unwrap().iter().any(|item| name(&blob).ends_with(&item.digest))
    }

    fn collect_on(&self, day: u64, in_use: &[&Value], meanwhile: impl FnOnce()) -> anyhow::Result<usize> {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() + day * DAY;
        let in_use = BTreeSet::from_iter(in_use.iter().flat_map(|image| super::digests_in(name(image))));
        Ok(collect(&self.store(), || Ok(in_use.clone()), now, 30 * DAY, meanwhile)?.len())
    }
}

#[test]
#[ignore = "needs docker-registry: scripts/test"]
fn only_what_nothing_has_named_for_a_month_goes() {
    let registry = Registry::start();
    let [old, running, revived] =
        ["old", "running", "revived"].map(|content| registry.image("a/b", Some("1"), content));
    let platforms = ["amd64", "arm64"].map(|content| registry.image("a/b", None, content));
    let index = registry.manifest("a/b", Some("1"), INDEX, json!({"manifests": platforms}));
    let mut signed = registry.parts("a/b", "signature");
    signed["subject"] = index.clone();
    let signature = registry.manifest("a/b", None, IMAGE, signed);
    let elsewhere = registry.image("c", Some("_uploads"), "shared");
    let shared = registry.image("a/b", None, "shared");
    let foreign = registry.image("never/tagged", None, "foreign");
    registry.parts("a/b", "abandoned");
    let long = format!("sha512:{}", hex::encode(digest(&SHA512, b"long")));
    let mut parts = registry.parts("a/b", "base");
    parts["layers"][1] =
        registry.upload("a/b", json!({"mediaType": IMAGE, "digest": long, "size": 4}), "long");
    let by_sha512 = registry.manifest("a/b", Some("long"), IMAGE, parts);

    assert_eq!(registry.collect_on(0, &[&running], || ()).unwrap(), 0);
    registry.collect_on(29, &[&running, &revived], || ()).unwrap();
    assert!(registry.pulls("a/b", &old) && !registry.holds("abandoned"));
    registry.collect_on(31, &[&running], || ()).unwrap();
    assert!(!registry.pulls("a/b", &old) && !registry.holds("old") && !registry.pulls("a/b", &shared));
    assert!(
        [&running, &revived, &index, &signature, &by_sha512].iter().all(|image| registry.pulls("a/b", image))
    );
    assert!(registry.pulls("c", &elsewhere) && registry.pulls("never/tagged", &foreign));
    assert_eq!(registry.image("a/b", Some("2"), "old"), old);
    assert!(registry.pulls("a/b", &old));
}

#[test]
#[ignore = "needs docker-registry: scripts/test"]
fn a_push_that_races_with_it_stays_whole_and_a_round_that_is_cut_short_loses_nothing() {
    let registry = Registry::start();
    let [raced, other, _] = ["raced", "other", "new"].map(|content| registry.image("a", Some("1"), content));
    registry.collect_on(0, &[], || ()).unwrap();
    let cut_short = std::panic::AssertUnwindSafe(|| registry.collect_on(31, &[], || panic!("killed")));
    assert!(std::panic::catch_unwind(cut_short).is_err() && !registry.pulls("a", &other));
    registry.store();
    assert!(registry.pulls("a", &other));

    let started = std::cell::RefCell::new(BTreeSet::new());
    let start_pod = || started.borrow_mut().extend(super::digests_in(name(&other)));
    assert!(collect(&registry.store(), || Ok(started.borrow().clone()), 1 << 40, DAY, start_pod).is_err());
    assert!(registry.pulls("a", &other));

    // The registry had checked the image's parts just before they were set aside, and now writes the tag.
    let tag = registry.files.path().join("docker/registry/v2/repositories/a/_manifests/tags/1/current/link");
    registry.collect_on(31, &[], || std::fs::write(&tag, name(&raced)).unwrap()).unwrap();
    assert!(registry.pulls("a", &raced) && !registry.holds("other"));

    std::fs::write(&tag, name(&other)).unwrap();
    assert!(registry.collect_on(99, &[], || ()).unwrap_err().to_string().contains("cannot be read"));
    assert!(registry.pulls("a", &raced));
}
