//! One metric out of a page that can have tens of megabytes.

use crate::http;
use anyhow::{Context, Result, ensure};
use std::io::{BufRead, BufReader};
use upshift_protocol::Service;

const MOST_SAMPLES: usize = 1000;

pub fn samples(service: &Service, name: &str) -> Result<Vec<String>> {
    let url = format!("{}/metrics", service.servers.first().context("no server")?);
    let response = http::client(service.identity)?.get(&url).call()?;
    ensure!(response.status().is_success(), "{url} answered {}", response.status());
    let lines = BufReader::new(response.into_body().into_reader()).lines();
    let wanted = lines.filter(|line| line.as_ref().map_or(true, |line| line.starts_with(name)));
    Ok(wanted.take(MOST_SAMPLES).collect::<Result<_, _>>()?)
}
