//! Later patch releases, pinned digests, logins, and downloads that break.

use super::mirror::{LATER_PATCH, Mirror, program};
use super::quiet;
use super::server::Reply;
use crate::create::cached_by;
use crate::http::pause_in;
use crate::{Origin, Recipe};
use std::fs;
use std::time::{Duration, SystemTime};
use tempfile::TempDir;
use upshift_releases::Sha256;

fn asked_for(mirror: &Mirror, ending: &str) -> Vec<Option<String>> {
    let requests = mirror.server.seen().into_iter().filter(|request| request.path.ends_with(ending));
    requests.map(|request| request.range).collect()
}

#[test]
fn a_later_patch_is_checked_against_its_published_checksums_which_are_recorded() {
    let (mirror, dir) = (Mirror::start(), TempDir::new().unwrap());
    let later = |version: &str| Recipe { kubernetes: Some(version.into()), ..mirror.recipe() };
    let manifest = mirror.create(&later(LATER_PATCH), dir.path()).unwrap().manifest().clone();
    assert_eq!(
        (manifest.kubernetes.as_str(), manifest.image("kube-proxy").unwrap().tag.as_str()),
        (LATER_PATCH, "v1.36.99")
    );
    let published = &manifest.inputs["dl.k8s.io/release/v1.36.99/bin/linux/amd64/kubelet.sha256"];
    assert_eq!(published, &manifest.binary("kubelet").unwrap().sha256);

    assert_eq!(mirror.create(&later("1.36.98"), dir.path()).unwrap_err().id, "bundle-version-unknown");
    mirror.alter("1.36.99/bin/linux/amd64/kubectl.sha256", |replies| replies[0].body = vec![b'0'; 64]);
    assert_eq!(mirror.create(&later(LATER_PATCH), dir.path()).unwrap_err().id, "bundle-checksum-mismatch");
    let packaged = Recipe { origin: Origin::Packages, ..later("1.34.99") };
    assert!(packaged.validate().unwrap_err().fix.contains("--programs"));
}

#[test]
fn a_running_cluster_keeps_an_earlier_patch_and_any_cached_bundle_of_it() {
    let (mirror, cache) = (Mirror::start(), TempDir::new().unwrap());
    let earlier = Recipe { kubernetes: Some("1.36.0".into()), ..mirror.recipe() };
    assert!(earlier.validate().is_err() && Recipe { is_running: true, ..earlier }.validate().is_ok());

    let recipe = Recipe { kubernetes: Some("1.34.11".into()), is_running: true, ..mirror.recipe() };
    let old = mirror.create(&recipe, &cache.path().join("upstream-1.34.11-amd64-0ther0ne")).unwrap();
    let found =
        |recipe: &Recipe| cached_by(recipe, cache.path(), &quiet, |dir| mirror.create(recipe, dir)).unwrap();
    assert_eq!(found(&recipe).dir(), old.dir());
    const OPTIONAL: crate::Addon = crate::Addon { optional: true, ..super::mirror::ADDON };
    assert_eq!(found(&Recipe { addons: vec![&OPTIONAL], ..recipe.clone() }).dir(), old.dir());
    assert_ne!(found(&Recipe { addons: vec![&super::mirror::ADDON], ..recipe.clone() }).dir(), old.dir());
    assert_ne!(found(&Recipe { is_running: false, ..recipe }).dir(), old.dir());
}

#[test]
fn a_pinned_image_is_taken_by_its_digest_whatever_its_tag_now_means() {
    let (mut mirror, dir) = (Mirror::start(), TempDir::new().unwrap());
    let inputs = mirror.create(&mirror.recipe(), dir.path()).unwrap().manifest().inputs.clone();
    let (name, digest) = inputs.iter().find(|(name, _)| name.contains("/pause:")).unwrap();
    mirror.digests.insert(name.clone(), Sha256::try_from(digest.clone()).unwrap());
    mirror.alter("/pause/manifests/3", |replies| replies[0] = Reply::ok("{}"));
    assert_eq!(mirror.create(&mirror.recipe(), dir.path()).unwrap().manifest().inputs, inputs);
    mirror.alter(digest, |replies| replies[0].body.push(b' '));
    assert_eq!(mirror.create(&mirror.recipe(), dir.path()).unwrap_err().id, "bundle-checksum-mismatch");
}

#[test]
fn a_broken_download_resumes_and_one_whose_server_cannot_begins_again() {
    let (mirror, dir) = (Mirror::start(), TempDir::new().unwrap());
    mirror.alter("amd64/kubelet", |replies| {
        let whole = replies.remove(0);
        // More breaks than there are tries: each brings something new.
        for start in 0..8 {
            let range = format!("bytes {start}-{}/{}", whole.body.len() - 1, whole.body.len());
            let rest =
                Reply { status: 206, ..Reply::ok(&whole.body[start..]) }.header("content-range", range);
            replies.push(Reply { cut_at: (start < 7).then_some(1), ..rest });
        }
    });
    mirror
        .alter("amd64/kubectl", |replies| replies.insert(0, Reply { cut_at: Some(9), ..replies[0].clone() }));
    let bundle = mirror.create(&mirror.recipe(), dir.path()).unwrap();
    let name = format!("dl.k8s.io/release/v{}/bin/linux/amd64/kubelet", bundle.manifest().kubernetes);
    assert_eq!(fs::read(dir.path().join("bin/kubelet")).unwrap(), program(&name));
    assert_eq!(asked_for(&mirror, "/kubelet").last().unwrap().as_deref(), Some("bytes=7-"));
    assert_eq!(asked_for(&mirror, "/kubectl"), [None, Some("bytes=9-".into())]);
}

#[test]
fn what_was_fetched_outlasts_a_later_failure_unless_it_is_damaged() {
    let (mirror, dir) = (Mirror::start(), TempDir::new().unwrap());
    let recipe = Recipe { addons: vec![&super::mirror::ADDON], ..mirror.recipe() };
    let limited = Reply::status(429).header("retry-after", "21600");
    mirror.alter("/traefik/manifests/v", |replies| replies.insert(0, limited.clone()));
    let refusal = mirror.create(&recipe, dir.path()).unwrap_err();
    assert!(refusal.message.contains("21600 s") && refusal.fix.contains("--auth-file"), "{refusal:?}");

    let kubectl =
        format!("dl.k8s.io/release/v{}/bin/linux/amd64/kubectl", recipe.kubernetes_version().unwrap());
    fs::write(recipe.downloads.join(crate::digest::hex_of(&program(&kubectl))), "damaged").unwrap();
    let before = mirror.server.seen().len();
    assert_eq!(mirror.create(&recipe, dir.path()).unwrap().verify(), []);
    let again = mirror.server.seen().split_off(before).into_iter().map(|request| request.path);
    let again = again.filter(|path| {
        !path.contains("/manifests/") && !path.contains("traefik") && !path.starts_with("/storage")
    });
    assert_eq!(Vec::from_iter(again), [format!("/{kubectl}")]);
    assert_eq!(recipe.downloads.read_dir().unwrap().count(), 0);
}

#[test]
fn retry_after_is_seconds_or_a_date() {
    let date = |time| httpdate::fmt_http_date(time);
    assert_eq!(
        [pause_in("7"), pause_in(&date(SystemTime::UNIX_EPOCH)), pause_in("soon")],
        [Some(Duration::from_secs(7)), Some(Duration::ZERO), None]
    );
    let hours = pause_in(&date(SystemTime::now() + Duration::from_secs(9000))).unwrap().as_secs() / 3600;
    assert_eq!(hours, 2);
}

#[test]
fn a_login_goes_to_its_own_server_alone_and_a_bad_file_shows_no_password() {
    let (mirror, other, dir) = (Mirror::start(), Mirror::start(), TempDir::new().unwrap());
    let mut recipe = Recipe { auth_file: Some(dir.path().join("auth.json")), ..mirror.recipe() };
    recipe.mirrors.push(format!("github.com={}/github.com", other.server.url));
    let with = |entry: &str| {
        let text = format!("\u{feff}{{\"auths\": {{\"{}/v1/\": {entry}}}}}\r\n", mirror.server.url);
        fs::write(dir.path().join("auth.json"), text).unwrap();
        mirror.create(&recipe, &dir.path().join("bundle"))
    };
    let with_tokens = format!(
        r#"{{"auth": "YWxpOmh1bnRlcjI="}}, "{}/v1/refresh-token": {{"auth": "YTpi"}}"#,
        mirror.server.url
    );
    for entry in [r#"{"username": "ali", "password": "hunter2"}"#, &with_tokens] {
        let before = mirror.server.seen().len();
        with(entry).unwrap();
        assert_eq!(mirror.server.seen()[before].authorization.as_deref(), Some("Basic YWxpOmh1bnRlcjI="));
    }
    assert!(other.server.seen().iter().all(|request| request.authorization.is_none()));
    for entry in [r#""hunter2""#, "{}", r#"{"auth": "hunter2"}"#] {
        let refusal = with(entry).unwrap_err();
        assert!(
            refusal.id == "bundle-bad-setting" && !format!("{refusal:?}").contains("hunter2"),
            "{refusal:?}"
        );
    }
}

#[test]
fn programs_that_cannot_make_a_bundle_are_refused_before_anything_is_fetched() {
    let dir = TempDir::new().unwrap();
    let recipe =
        Recipe { origin: Origin::Packages, programs: Some(dir.path().into()), ..Mirror::start().recipe() };
    let add = |name: &str| fs::write(dir.path().join(name), "#!/bin/sh\n").unwrap();
    let refusal = |recipe: &Recipe| recipe.validate().unwrap_err().message;
    assert!(refusal(&recipe).contains("holds none"));
    add("etcd");
    assert!(refusal(&recipe).contains("etcd without etcdctl, etcdutl"));
    ["etcdctl", "etcdutl"].into_iter().for_each(add);
    assert!(refusal(&recipe).contains("etcd is not a Linux program for amd64"));
    assert!(refusal(&Recipe { origin: Origin::Upstream, ..recipe }).contains("Only the packages source"));
}
