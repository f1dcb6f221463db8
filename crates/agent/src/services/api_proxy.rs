//! Passes a host's calls from its loopback to a master that works, so that it needs no balancer.
//!
//! All connections go to one master at a time, which is then the only one that must be watched. TLS passes through.

use crate::{files, guard, http};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::Duration;
use upshift_protocol::services::{
    API_PROXY_PORT, API_PROXY_SETTINGS, API_PROXY_STATE, ApiProxySettings, SETTINGS_VERSION,
};
use upshift_protocol::{Identity, Service};

const LOOK_EVERY: Duration = Duration::from_secs(4);
const LOOKS_PER_LESSON: u64 = 5;
const ANSWER_LIMIT: Duration = Duration::from_secs(3);
/// Each API server keeps its own address in this.
const MASTERS: &str = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes";

#[derive(Default, Serialize, Deserialize)]
struct Learned {
    version: u32,
    masters: Vec<String>,
}

#[derive(Default)]
struct Proxy {
    /// In the order in which they are tried. The last is the API's name.
    servers: Vec<String>,
    chosen: Option<String>,
    /// Both ends of each connection to the chosen one.
    open: Vec<Weak<[TcpStream; 2]>>,
}

pub fn run() -> Result<()> {
    let path = format!("{API_PROXY_STATE}/masters.json");
    let mut learned: Learned =
        files::versioned(&path, &files::text(&path), SETTINGS_VERSION).unwrap_or_default();
    let mut settings: ApiProxySettings = upshift_host::settings(API_PROXY_SETTINGS)?;
    // Each host has an order of its own, which spreads them over the masters.
    let order = RandomState::new();
    let proxy =
        Arc::new(Mutex::new(Proxy { servers: servers(&settings, &learned, &order), ..Proxy::default() }));
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, API_PROXY_PORT))
        .with_context(|| format!("cannot listen on 127.0.0.1:{API_PROXY_PORT}"))?;
    thread::spawn({
        let proxy = proxy.clone();
        move || serve(&listener, &proxy)
    });
    for look in 0u64.. {
        watch(&proxy, is_ready);
        let chosen = guard(&proxy).chosen.clone().filter(|_| look % LOOKS_PER_LESSON == 0);
        let masters = chosen.and_then(|server| ask_for_masters(&server, settings.identity));
        if let Some(masters) = masters.filter(|masters| *masters != learned.masters) {
            learned = Learned { version: SETTINGS_VERSION, masters };
            // With a full disk it still has them until it stops.
            let kept = files::write(&path, 0o600, None, json!(learned).to_string());
            kept.unwrap_or_else(|error| crate::log(format!("{error:#}")));
        }
        settings = upshift_host::settings(API_PROXY_SETTINGS).unwrap_or(settings);
        guard(&proxy).servers = servers(&settings, &learned, &order);
        thread::sleep(LOOK_EVERY);
    }
    Ok(())
}

fn servers(settings: &ApiProxySettings, learned: &Learned, order: &RandomState) -> Vec<String> {
    let mut servers = [&learned.masters[..], &settings.masters].concat();
    servers.sort_by_key(|server| (!learned.masters.contains(server), order.hash_one(server)));
    servers.dedup();
    servers.push(settings.endpoint.clone());
    servers
}

fn at(server: &str, identity: Identity) -> Service {
    Service { identity, servers: vec![format!("https://{server}")] }
}

/// A server that turns anonymous callers away has answered all the same.
fn is_ready(server: &str) -> bool {
    (200..500)
        .contains(&http::call_within(&at(server, Identity::Anonymous).get("/readyz"), ANSWER_LIMIT).status)
}

fn ask_for_masters(server: &str, identity: Identity) -> Option<Vec<String>> {
    let slice = http::call_within(&at(server, identity).get(MASTERS), ANSWER_LIMIT).json();
    let port = slice["ports"][0]["port"].as_u64()?;
    let addresses =
        slice["endpoints"].as_array()?.iter().filter_map(|master| master["addresses"][0].as_str());
    Some(Vec::from_iter(addresses.map(|address| format!("{address}:{port}")))).filter(|all| !all.is_empty())
}

/// Moves to another server only if that one is ready. The API's name is left as soon as a master is.
fn watch(proxy: &Mutex<Proxy>, is_ready: impl Fn(&str) -> bool) {
    let (servers, chosen) = {
        let proxy = guard(proxy);
        (proxy.servers.clone(), proxy.chosen.clone())
    };
    let master = chosen.as_ref().filter(|chosen| servers[..servers.len() - 1].contains(chosen));
    // One late answer is not worth every watch on the host.
    if master.is_some_and(|master| is_ready(master) || is_ready(master)) {
        return;
    }
    if let Some(better) = servers.iter().find(|server| Some(*server) != master && is_ready(server)) {
        guard(proxy).choose(better);
    }
}

impl Proxy {
    /// A master that hangs keeps its connections open, so they are cut.
    fn choose(&mut self, server: &str) {
        if self.chosen.replace(server.to_owned()).as_deref() != Some(server) {
            crate::log(format!("calls go to {server}"));
            self.open.drain(..).filter_map(|ends| ends.upgrade()).for_each(|ends| close(&ends));
        }
    }
}

fn serve(listener: &TcpListener, proxy: &Arc<Mutex<Proxy>>) {
    for caller in crate::callers(listener) {
        let proxy = proxy.clone();
        // With no thread to be had, this caller is dropped and tries again.
        drop(thread::Builder::new().spawn(move || pass(caller, &proxy)));
    }
}

fn pass(caller: TcpStream, proxy: &Mutex<Proxy>) -> Option<()> {
    let servers = {
        let proxy = guard(proxy);
        let others = proxy.servers.iter().filter(|server| Some(*server) != proxy.chosen.as_ref());
        Vec::from_iter(proxy.chosen.iter().chain(others).cloned())
    };
    let dial = |server: &String| {
        server
            .to_socket_addrs()
            .ok()?
            .find_map(|address| TcpStream::connect_timeout(&address, ANSWER_LIMIT).ok())
    };
    let (server, callee) = servers.iter().find_map(|server| Some((server, dial(server)?)))?;
    let ends = Arc::new([caller, callee]);
    ends.iter().for_each(|end| drop(end.set_nodelay(true)));
    {
        let mut proxy = guard(proxy);
        proxy.choose(server);
        proxy.open.retain(|ends| ends.strong_count() > 0);
        proxy.open.push(Arc::downgrade(&ends));
    }
    // TLS does not use half-closed connections, so the end of either direction ends both.
    let relay = |from: usize| {
        drop(io::copy(&mut &ends[from], &mut &ends[1 - from]));
        close(&ends);
    };
    thread::scope(|scope| thread::Builder::new().spawn_scoped(scope, || relay(0)).ok().map(|_| relay(1)))
}

fn close(ends: &[TcpStream; 2]) {
    ends.iter().for_each(|end| drop(end.shutdown(Shutdown::Both)));
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::{Read, Write};

    #[test]
    fn calls_pass_a_dead_master_by_and_leave_one_that_hangs_only_for_one_that_is_ready() {
        let listen = || TcpListener::bind("127.0.0.1:0").unwrap();
        let address = |listener: &TcpListener| listener.local_addr().unwrap().to_string();
        let [front, hanging, well] = [(); 3].map(|()| listen());
        let servers = vec![address(&listen()), address(&hanging), address(&well), "api.invalid:1".to_owned()];
        let proxy = Arc::new(Mutex::new(Proxy { servers, ..Proxy::default() }));
        let (way_in, served) = (address(&front), proxy.clone());
        thread::spawn(move || serve(&front, &served));
        let call = |master: &TcpListener| {
            let (mut caller, mut callee) = (TcpStream::connect(&way_in).unwrap(), master.accept().unwrap().0);
            callee.write_all(b"a").unwrap();
            caller.read_exact(&mut [0]).unwrap();
            (caller, callee)
        };

        let (mut caller, mut callee) = call(&hanging);
        watch(&proxy, |_| false);
        caller.write_all(b"b").unwrap();
        callee.read_exact(&mut [0]).unwrap();
        watch(&proxy, |server| server == address(&well));
        assert_eq!(caller.read(&mut [0]).unwrap(), 0);
        call(&well);
    }
}
