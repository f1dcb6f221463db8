//! Logins for mirrors and Docker Hub, from a file as `docker login` and `podman login` write it.

use crate::oci::read_document;
use crate::recipe::bad_setting;
use crate::registry::Login;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;
use upshift_findings::{Finding, Secret, Source};

const DOCKER_HUB: [&str; 3] = ["docker.io", "index.docker.io", "registry-1.docker.io"];

#[derive(Deserialize)]
struct Document {
    auths: BTreeMap<String, Entry>,
}

#[derive(Deserialize)]
struct Entry {
    auth: Option<String>,
    username: Option<String>,
    password: Option<String>,
}

/// By host and port. `None` is an entry whose login a credential helper keeps.
#[derive(Default)]
pub struct Logins(BTreeMap<String, Option<Login>>);

impl Logins {
    pub fn read(path: Option<&Path>) -> Result<Self, Finding> {
        let Some(path) = path else { return Ok(Self::default()) };
        let unusable = |cause: &str, line: usize| {
            bad_setting(format!("{} cannot serve as a file of logins: {cause}", path.display()))
                .at(Source { file: path.to_string_lossy().into(), line: line as u32 })
                .fix(r#"Write {"auths": {"HOST": {"username": "NAME", "password": "PASSWORD"}}}."#)
        };
        let bytes =
            File::open(path).and_then(read_document).map_err(|error| unusable(&error.to_string(), 0))?;
        // The parser's own message could quote a password.
        let Document { auths } = serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0)
            .map_err(|error| unusable("it is not JSON of the expected form", error.line()))?;
        // The shortest name for a host wins: `docker login` keeps tokens that are no passwords beneath it.
        Ok(Self(auths.into_iter().rev().map(|(place, entry)| (host_of(&place), entry.login())).collect()))
    }

    pub fn of(&self, url: &str) -> Result<Option<&Login>, Finding> {
        let host = host_of(url);
        let unreadable = || {
            bad_setting(format!("The file of logins names {host}, but holds no user and password for it"))
                .fix("Write them in the file as username and password: upshift runs no credential helper.")
        };
        self.0.get(&host).map(|login| login.as_ref().ok_or_else(unreadable)).transpose()
    }
}

impl Entry {
    fn login(self) -> Option<Login> {
        let (user, password) = self.username.zip(self.password).or_else(|| {
            let pair = String::from_utf8(BASE64_STANDARD.decode(self.auth?).ok()?).ok()?;
            pair.split_once(':').map(|(user, password)| (user.to_owned(), password.to_owned()))
        })?;
        Some(Login { user, password: Secret::new(password) })
    }
}

fn host_of(place: &str) -> String {
    let rest = place.split_once("://").map_or(place, |(_, rest)| rest);
    let host = rest.split('/').next().unwrap_or(rest).trim_end_matches(":443").to_lowercase();
    if DOCKER_HUB.contains(&host.as_str()) { DOCKER_HUB[0].to_owned() } else { host }
}
