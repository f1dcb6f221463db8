//! Builds the agent as a static program, so that upshift carries it wherever it is installed.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    for input in ["../agent", "../protocol", "../findings", "../../Cargo.toml", "../../Cargo.lock"] {
        println!("cargo::rerun-if-changed={input}");
    }
    let (target, out) = (env::var("TARGET")?, PathBuf::from(env::var("OUT_DIR")?));
    // Beside the profiles' directories: this build holds the lock on its own, and all of them share the agent.
    let directory =
        out.ancestors().nth(4).ok_or("OUT_DIR is not inside a target directory")?.join("for-hosts");
    let status = Command::new(env::var("CARGO")?)
        .args(["build", "--locked", "--package", "upshift-agent", "--profile", "agent", "--target", &target])
        .arg("--target-dir")
        .arg(&directory)
        .env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+crt-static")
        // Seeded by the kernel, as Kubernetes and OpenSSH are. Gathering CPU jitter would delay every start.
        .env("AWS_LC_SYS_NO_JITTER_ENTROPY", "1")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()?;
    if !status.success() {
        return Err("the agent did not build".into());
    }
    std::fs::copy(directory.join(target).join("agent/upshift-agent"), out.join("agent"))?;
    Ok(())
}
