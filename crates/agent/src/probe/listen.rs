//! Stands in for the cluster's services for a moment, on their own ports.

use crate::guard;
use anyhow::{Context, Result};
use rustix::event::{Timespec, epoll};
use rustix::net::{AddressFamily, RecvFlags, SocketFlags, SocketType, eth, sockopt};
use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::mem::MaybeUninit;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4, TcpListener, TcpStream, UdpSocket};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};
use upshift_protocol::probe::{Arrival, Greeting, Heard, Listen, Listening};

/// IP's and UDP's.
pub const HEADERS: u32 = 28;
const LIFETIME: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };
/// Bounds one look at a socket, however busy the host is.
const MOST_AT_ONCE: usize = 5000;

static OPEN: Mutex<Option<Listeners>> = Mutex::new(None);

struct Listeners {
    wanted: Listen,
    opened: Instant,
    tcp: Vec<TcpListener>,
    udp: Option<UdpSocket>,
    /// A packet socket, which gets its copy before netfilter decides.
    wire: Option<OwnedFd>,
    heard: Heard,
}

pub fn open(wanted: Listen) -> Result<Listening> {
    let mut open = guard(&OPEN);
    *open = None;
    let tcp = |port: &u16| {
        let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, *port)).ok()?;
        listener.set_nonblocking(true).ok().map(|()| (*port, listener))
    };
    let (ports, tcp): (_, Vec<_>) = wanted.tcp.iter().filter_map(tcp).unzip();
    let udp = wanted.udp.and_then(|port| UdpSocket::bind((Ipv4Addr::UNSPECIFIED, port)).ok());
    let udp = udp.filter(|socket| socket.set_nonblocking(true).is_ok());
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let wire =
        || rustix::net::socket_with(AddressFamily::PACKET, SocketType::DGRAM, flags, Some(eth::IP)).ok();
    let wire = wanted.watch.then(wire).flatten();
    // The kernel grants what it can.
    let _ = udp.as_ref().map(|socket| sockopt::set_socket_recv_buffer_size(socket, 4 << 20));
    let _ = wire.as_ref().map(|socket| sockopt::set_socket_recv_buffer_size(socket, 4 << 20));

    // Unlike poll, epoll does not keep a closed socket's port taken.
    let arrivals = epoll::create(epoll::CreateFlags::CLOEXEC)?;
    let others = udp.iter().map(AsFd::as_fd).chain(wire.iter().map(AsFd::as_fd));
    for socket in tcp.iter().map(AsFd::as_fd).chain(others) {
        epoll::add(&arrivals, socket, epoll::EventData::new_u64(0), epoll::EventFlags::IN)?;
    }

    let listening = Listening { tcp: ports, udp: udp.is_some(), watching: wire.is_some() };
    let opened = Instant::now();
    *open = Some(Listeners { wanted, opened, tcp, udp, wire, heard: Heard::default() });
    thread::spawn(move || {
        while attend(opened) {
            thread::sleep(PAUSE);
            // A wait that is interrupted only brings the next look forward.
            let _ = epoll::wait(&arrivals, &mut [MaybeUninit::uninit()], Some(&LONGEST_PAUSE));
        }
    });
    Ok(listening)
}

/// Whether the listeners that were opened then are still wanted.
fn attend(opened: Instant) -> bool {
    let mut open = guard(&OPEN);
    open.take_if(|listeners| listeners.opened.elapsed() > LIFETIME);
    open.as_mut().filter(|listeners| listeners.opened == opened).map(Listeners::take_in).is_some()
}

/// The ports are free again when this returns.
pub fn collect(expected: &BTreeMap<u32, u32>, patience: Duration) -> Result<Heard> {
    let began = Instant::now();
    loop {
        let mut open = guard(&OPEN);
        let time_is_up = began.elapsed() > patience;
        open.as_mut().context("the listeners have closed")?.take_in();
        let complete = |listeners: &mut Listeners| {
            let came = |(id, size)| listeners.heard.datagrams.get(id).is_some_and(|a| a.largest >= size);
            time_is_up || expected.iter().map(|(id, size)| (id, *size)).all(came)
        };
        if let Some(listeners) = open.take_if(complete) {
            return Ok(listeners.heard);
        }
        drop(open);
        thread::sleep(PAUSE);
    }
}

impl Listeners {
    fn take_in(&mut self) {
        let (token, mut buffer) = (self.wanted.token.expose().as_bytes(), [0; 1 << 16]);
        for listener in &self.tcp {
            for (stream, caller) in (0..MOST_AT_ONCE).map_while(|_| listener.accept().ok()) {
                let (token, host) = (token.to_vec(), self.wanted.host.clone());
                let _ = thread::Builder::new().spawn(move || greet(stream, caller, &token, host));
            }
        }
        // The wire comes first: what was seen there has by then been delivered, or never will be.
        for _ in 0..MOST_AT_ONCE {
            let received = |wire| rustix::net::recv(wire, &mut buffer[..], RecvFlags::empty()).ok();
            let Some((length, _)) = self.wire.as_ref().and_then(received) else { break };
            match Packet::read(&buffer[..length]) {
                Some(Packet::Knock(from, to))
                    if self.wanted.tcp.contains(&to.port()) && self.heard.knocks.len() < MOST_AT_ONCE =>
                {
                    self.heard.knocks.insert((from, to));
                }
                Some(Packet::Datagram(from, payload)) => note(&mut self.heard, token, from, payload, false),
                _ => {}
            }
        }
        for _ in 0..MOST_AT_ONCE {
            let received = self.udp.as_ref().map(|socket| socket.recv_from(&mut buffer));
            let Some(Ok((length, SocketAddr::V4(from)))) = received else { break };
            note(&mut self.heard, token, *from.ip(), &buffer[..length], true);
        }
    }
}

fn greet(mut stream: TcpStream, caller: SocketAddr, token: &[u8], host: String) -> Option<()> {
    let SocketAddr::V4(caller) = caller else { return None };
    let mut offered = vec![0; token.len()];
    stream.set_read_timeout(Some(Duration::from_secs(10))).ok()?;
    stream.read_exact(&mut offered).ok().filter(|()| offered == token)?;
    stream.write_all(&serde_json::to_vec(&Greeting { host, caller: *caller.ip() }).ok()?).ok()
}

/// A datagram holds the token, its id, and padding.
fn note(heard: &mut Heard, token: &[u8], from: Ipv4Addr, payload: &[u8], delivered: bool) {
    let Some(id) = payload.strip_prefix(token).and_then(<[u8]>::first_chunk) else { return };
    let first = Arrival { from, largest: 0, delivered };
    let arrival = heard.datagrams.entry(u32::from_be_bytes(*id)).or_insert(first);
    arrival.largest = arrival.largest.max(payload.len() as u32 + HEADERS);
    arrival.delivered |= delivered;
}

#[derive(Debug, PartialEq)]
enum Packet<'a> {
    Knock(Ipv4Addr, SocketAddrV4),
    Datagram(Ipv4Addr, &'a [u8]),
}

impl<'a> Packet<'a> {
    fn read(packet: &'a [u8]) -> Option<Self> {
        const TCP: u8 = 6;
        const UDP: u8 = 17;
        const SYN: u8 = 2;
        let header: &[u8; 20] = packet.first_chunk()?;
        let address = |at: usize| Ipv4Addr::new(header[at], header[at + 1], header[at + 2], header[at + 3]);
        let body = packet.get(usize::from(header[0] & 15) * 4..)?;
        let port = u16::from_be_bytes(*body.get(2..)?.first_chunk()?);
        match header[9] {
            TCP if body.get(13)? & SYN != 0 => {
                Some(Self::Knock(address(12), SocketAddrV4::new(address(16), port)))
            }
            UDP => Some(Self::Datagram(address(12), body.get(8..)?)),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::dial;
    use super::*;
    use upshift_findings::Secret;
    use upshift_protocol::probe::{Datagrams, Dial, Dialled};

    #[test]
    fn only_a_caller_with_the_token_is_answered_and_the_ports_are_free_afterwards() {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let (to, patience) = (SocketAddrV4::new(Ipv4Addr::LOCALHOST, port), Duration::from_secs(30));
        let (token, guess) = (Secret::new("right"), Secret::new("wrong"));
        let host = "m1".to_owned();
        let wanted = Listen { token: token.clone(), host, tcp: [port].into(), udp: Some(port), watch: false };
        assert_eq!(open(wanted).unwrap(), Listening { tcp: [port].into(), udp: true, watching: false });

        let call =
            |token| dial::all(token, &[Dial { to, greeting_millis: Some(30_000) }], patience).remove(0);
        assert_eq!(call(&guess), Dialled::Connected);
        assert_eq!(call(&token), Dialled::Greeted(Greeting { host: "m1".into(), caller: *to.ip() }));
        for (id, token) in [(1, &guess), (2, &token)] {
            dial::send(token, &[Datagrams { id, from: *to.ip(), to, sizes: vec![1400, 576] }]);
        }
        let heard = collect(&[(2, 1400)].into(), patience).unwrap();
        assert_eq!(heard.datagrams, [(2, Arrival { from: *to.ip(), largest: 1400, delivered: true })].into());
        assert_eq!(call(&token), Dialled::Refused);
    }

    #[test]
    fn a_packet_cut_short_is_no_packet() {
        let mut syn = [0; 40];
        (syn[0], syn[9], syn[15], syn[19], syn[23], syn[33]) = (0x45, 6, 1, 2, 80, 2);
        assert_eq!(
            Packet::read(&syn),
            Some(Packet::Knock([0, 0, 0, 1].into(), "0.0.0.2:80".parse().unwrap()))
        );
        assert!((0..34).all(|length| Packet::read(&syn[..length]).is_none()));
    }
}
