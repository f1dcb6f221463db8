//! The small program that upshift runs on a host: during a run over SSH, and between runs as services.

mod change;
mod command;
mod etcd;
mod evidence;
mod files;
mod firewall;
mod history;
mod http;
mod keys;
mod ledger;
mod light_runtime;
mod lock;
mod names;
mod own_program;
mod packages;
mod probe;
mod revert;
mod services;
mod session;
mod share;
mod static_pods;
mod storage;
mod survey;
mod uninstall;
mod upkeep;
mod upload;
mod wait;

use anyhow::{Result, anyhow};
use services::host_nft;
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::ExitCode;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

fn main() -> ExitCode {
    // Whatever the login's mask, services must be able to enter the directories that are made for them.
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o022));
    let words: Vec<String> = std::env::args().collect();
    let outcome = names::use_built_in_sources().and_then(|()| {
        match &Vec::from_iter(words.iter().map(String::as_str))[..] {
            [name, arguments @ ..] if Path::new(name).ends_with(host_nft::NAME) => host_nft::run(arguments),
            [_, arguments @ ..] | arguments @ [] => run(arguments),
        }
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            log(format!("fatal: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: &[&str]) -> Result<()> {
    match arguments {
        ["session"] => session::serve(),
        ["session", "--temporary"] => {
            own_program::unlink()?;
            session::serve()
        }
        ["firewall"] => firewall::apply(),
        ["firewall", "keep"] => firewall::keep(),
        ["light-runtime", arguments @ ..] => light_runtime::run(arguments),
        ["network"] => services::network::run(),
        ["api-proxy"] => services::api_proxy::run(),
        ["answers", url] => wait::answers(url),
        ["upkeep"] => upkeep::run(),
        ["upkeep", "release-kubelet"] => upkeep::release_kubelet(),
        ["no-token-from", key_id] => keys::no_token_from(key_id),
        ["approver"] => services::approver::run(),
        ["snapshot"] => etcd::snapshots::scheduled(),
        ["collector"] => services::collector::run(),
        ["login"] => services::login::run(),
        ["provisioner", settings] => services::provisioner::run(settings),
        ["mount", "prepare", name] => storage::mounts::prepare(name),
        ["mount", "release", name] => storage::mounts::release(name),
        ["mount", "check", name] => storage::mounts::check(name),
        ["gluster", "peers", addresses @ ..] => storage::gluster::has_peers(addresses),
        ["gluster", "serves"] => storage::gluster::serves(),
        ["gluster", "unused", disk] => storage::gluster::clear_unused(disk),
        ["gluster", "whole"] => storage::gluster::is_whole(),
        ["tidy-proxy-rules"] => host_nft::put_on_path().and_then(|()| services::proxy_rules::tidy()),
        ["proof-server"] => services::proof::server(),
        ["proof-client", service] => services::proof::client(service),
        _ => Err(anyhow!("this program is started by upshift and by its systemd units")),
    }
}

/// A line for the journal or the pod's log.
fn log(line: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "{line}");
}

/// The agent aborts on a panic, so no lock is ever poisoned.
fn guard<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A listener's callers. Accepting one may fail for a while, as when no file can be opened.
fn callers(listener: &TcpListener) -> impl Iterator<Item = TcpStream> {
    let pause = |_: &std::io::Error| std::thread::sleep(Duration::from_millis(100));
    listener.incoming().filter_map(move |caller| caller.inspect_err(pause).ok())
}
