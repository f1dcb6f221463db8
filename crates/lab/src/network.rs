//! The closed network: a bridge in a namespace whose only links lead to test hosts.

use crate::cgroup::Cgroup;
use crate::layout::{Host, Layout};
use crate::place::Place;
use crate::{SERVICE_ID, process};
use anyhow::{Context, Result};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use std::fs::{self, File};
use std::io::ErrorKind;
use std::net::Ipv4Addr;
use std::os::fd::AsFd;
use std::thread;

/// All of these belong to the lab's namespace alone.
const ROUTER_SETTINGS: [(&str, &str); 8] = [
    ("ipv4/ip_forward", "1"),
    // Hosts in different subnets keep talking through the router.
    ("ipv4/conf/all/send_redirects", "0"),
    ("ipv4/conf/default/send_redirects", "0"),
    // An address outside the lab fails at once.
    ("ipv4/icmp_ratelimit", "0"),
    ("ipv4/ip_unprivileged_port_start", "0"),
    ("ipv6/conf/default/disable_ipv6", "1"),
    ("bridge/bridge-nf-call-iptables", "0"),
    ("bridge/bridge-nf-call-ip6tables", "0"),
];

/// Proof that the current thread, and so whatever it starts, is on the lab's network.
pub struct Inside(());

fn cgroup(place: &Place) -> Cgroup {
    place.cgroup.child("network")
}

pub fn is_up(place: &Place) -> bool {
    cgroup(place).is_populated()
}

pub fn create(place: &Place, layout: &Layout) -> Result<()> {
    let cgroup = cgroup(place);
    cgroup.create()?;
    // The namespace comes first: whatever is found in this cgroup is taken to be on the lab's network.
    let join = cgroup.command();
    let mut holder = process::command("unshare");
    holder.arg("--net").arg(join.get_program()).args(join.get_args());
    holder.arg("setpriv").args(process::as_id(SERVICE_ID));
    holder.args(["setsid", "--fork", "sleep", "infinity"]);
    process::run_logged(&mut holder, &place.state.join("network.log"))
        .context("cannot make the lab's network")?;

    enter(place, |inside| {
        for (name, value) in ROUTER_SETTINGS {
            match fs::write(format!("/proc/sys/net/{name}"), value) {
                // The kernel lacks the part that would have to be turned off.
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                result => result.with_context(|| format!("cannot set {name} on the lab's network"))?,
            }
        }
        let gateway = layout.gateway;
        // A bridge's MTU and MAC follow its links, which tests change and cut, unless they were once changed.
        let mut batch = format!(
            "link set lo up\nlink add br0 address 02:00:00:00:00:01 type bridge\nlink set br0 mtu 1501\n\
             link set br0 mtu 1500 up\naddress add {gateway} dev br0\n"
        );
        for address in layout.hosts.iter().flat_map(|host| &host.addresses) {
            batch += &format!("route add {} dev br0 src {}\n", address.addr(), gateway.addr());
        }
        inside.ip(&batch)
    })
}

/// Runs `work` on a thread that is on the lab's network.
pub fn enter<T: Send>(place: &Place, work: impl FnOnce(&Inside) -> Result<T> + Send) -> Result<T> {
    let holder = cgroup(place).pids().pop().context("the lab's network is gone")?;
    let namespace = File::open(format!("/proc/{holder}/ns/net"))?;
    thread::scope(|scope| {
        process::join(scope.spawn(|| {
            move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network))?;
            work(&Inside(()))
        }))
    })
}

impl Inside {
    fn ip(&self, batch: &str) -> Result<()> {
        process::feed(process::command("ip").args(["-batch", "-"]), batch)
    }

    /// Cables the network namespace of `pid` to the bridge, and sets it up as `host`'s.
    pub fn plug(&self, host: &Host, gateway: Ipv4Addr, pid: u32) -> Result<()> {
        let Host { link, hostname, .. } = host;
        let mac = host.mac();
        self.ip(&format!(
            "link add {link} type veth peer name eth0 address {mac} netns {pid}\n\
             link set {link} alias {hostname} master br0 up\n"
        ))?;
        let mut batch = "link set lo up\nlink set eth0 up\n".to_owned();
        for address in &host.addresses {
            batch += &format!("address add {address} dev eth0\n");
        }
        batch += &format!("route add default via {gateway} dev eth0 onlink src {}\n", host.address());
        let target = format!("--target={pid}");
        process::feed(process::command("nsenter").args([&target, "--net", "ip", "-batch", "-"]), &batch)
    }

    /// Makes the link that a virtual machine's QEMU opens.
    pub fn tap(&self, Host { link, hostname, .. }: &Host) -> Result<()> {
        self.ip(&format!("tuntap add dev {link} mode tap\nlink set {link} alias {hostname} master br0 up\n"))
    }

    pub fn unplug(&self, host: &Host) {
        // This fails only where the link has already gone with its host.
        let _ = self.ip(&format!("link delete {}\n", host.link));
    }
}
