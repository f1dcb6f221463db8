//! Release files: downloaded, checked, and only then unpacked.

use super::Holds;
use crate::digest::is_hex;
use crate::download::Downloads;
use crate::http::{Fault, Network, retry};
use crate::oci::read_document;
use crate::registry::{Login, successful};
use crate::staging::Staging;
use flate2::read::GzDecoder;
use std::fs::File;
use ureq::http::Response;
use ureq::{Agent, Body};

pub struct Remote<'a> {
    agent: Agent,
    url: &'a str,
    login: Option<&'a Login>,
}

impl<'a> Remote<'a> {
    pub fn new(network: &Network, url: &'a str, login: Option<&'a Login>) -> Self {
        Self { agent: network.agent(url), url, login }
    }

    /// The login is sent unasked, since some mirrors answer a stranger with 404.
    fn get(&self, suffix: &str, headers: &[(&str, &str)]) -> Result<Response<Body>, Fault> {
        let basic = self.login.map(Login::basic);
        let all =
            headers.iter().copied().chain(basic.as_ref().map(|basic| ("authorization", basic.expose())));
        let request = self.agent.get(format!("{}{suffix}", self.url));
        Ok(all.fold(request, |request, (name, value)| request.header(name, value)).call()?)
    }

    /// The checksum that Kubernetes publishes beside each of its programs.
    pub fn published_checksum(&self, downloads: &Downloads) -> Result<String, Fault> {
        let bytes = retry(downloads.progress, || {
            Ok(read_document(successful(self.get(".sha256", &[])?)?.into_body().into_reader())?)
        })?;
        let text = String::from_utf8_lossy(&bytes);
        let sum = text.split_whitespace().next().filter(|sum| is_hex(sum));
        sum.map(str::to_owned).ok_or_else(|| Fault::Lasting("the answer is not a SHA-256".into()))
    }

    /// Stages the file's programs.
    pub fn stage(
        &self,
        sha256: &str,
        holds: &Holds,
        downloads: &Downloads,
        staging: &mut Staging,
    ) -> Result<(), Fault> {
        let file = downloads.fetch(sha256, |headers| self.get("", headers))?;
        match holds {
            Holds::Program(name) => Ok(staging.add_binary(name, file)?),
            Holds::Archive(names) => unpack(file, names, staging),
        }
    }
}

fn unpack(archive: File, names: &[&str], staging: &mut Staging) -> Result<(), Fault> {
    let mut wanted = names.to_vec();
    for entry in tar::Archive::new(GzDecoder::new(archive)).entries()? {
        let entry = entry?;
        let path = entry.path()?;
        let found = wanted.iter().position(|name| path.ends_with(name));
        if let Some(at) = found.filter(|_| entry.header().entry_type().is_file()) {
            staging.add_binary(wanted.swap_remove(at), entry)?;
        }
    }
    if wanted.is_empty() { Ok(()) } else { Err(Fault::Lasting(format!("it holds no {}", wanted.join(", ")))) }
}
