//! runc for the lab's light hosts, which have no cgroup controllers. It takes a container's limits out of its
//! specification, and so refuses to work anywhere else.

use crate::files;
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use upshift_protocol::paths;

pub fn run(arguments: &[&str]) -> Result<()> {
    ensure!(
        Path::new(paths::LAB_MARKER).exists(),
        "this runtime enforces no limits, and is for lab hosts only"
    );
    if let Some([_, bundle]) = arguments.array_windows().find(|[flag, _]| *flag == "--bundle") {
        let path = format!("{bundle}/config.json");
        let mut spec: Value = serde_json::from_str(&files::text(&path)).with_context(|| path.clone())?;
        let linux = spec["linux"].as_object_mut().context("the container is not for Linux")?;
        linux.remove("cgroupsPath");
        if let Some(Value::Object(resources)) = linux.get_mut("resources") {
            resources.retain(|name, _| name == "devices");
        }
        std::fs::write(path, spec.to_string())?;
    }
    Err(Command::new(paths::RUNC_ON_LIGHT_HOSTS).args(arguments).exec().into())
}
