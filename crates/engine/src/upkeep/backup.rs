//! Chooses a snapshot, and streams it from its host into a backup.

use crate::backup::VERSION;
use crate::backup::{Draft, FormerHost, Manifest, unwritable};
use crate::link::{Fleet, Link, Pending};
use crate::pki::Authority;
use crate::platform::etcd;
use crate::site::{Machine, Site};
use base64::prelude::{BASE64_STANDARD, Engine};
use std::cmp::Reverse;
use std::collections::VecDeque;
use std::io::{self, Cursor, Read};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;
use upshift_findings::{Finding, id};
use upshift_protocol::etcd::Status;
use upshift_protocol::snapshot::{self, PIECE, Piece};
use upshift_protocol::{Change, Request};

/// Pieces asked for ahead, so that a distant host's round trips overlap.
const AHEAD: usize = 4;
/// Bounds what a host can make upshift write. etcd's own advice is to stay under 8 GiB.
const LARGEST: u64 = 64 << 30;

/// What a backup is to be made from.
pub struct Source<'a> {
    pub host: &'a str,
    /// Those to turn to if that host cannot take the snapshot, the best last.
    spares: Vec<&'a str>,
    /// On that host.
    pub path: String,
    /// The snapshot is yet to be taken, and is removed from the host afterwards.
    pub fresh: bool,
    pub manifest: Manifest,
    pub findings: Vec<Finding>,
    authority: &'a Authority,
}

impl<'a> Source<'a> {
    /// `stored` names a snapshot that an etcd host keeps, or is `latest`. Without it a new one is taken.
    pub fn choose(site: &'a Site, fleet: &Fleet, stored: Option<&str>) -> Result<Self, Finding> {
        let held = site.survey.authority().zip(site.survey.settings().next());
        let (authority, settings) = held.ok_or_else(crate::survey::not_installed)?;
        let (id, mut findings) = (&authority.cluster_id, Vec::new());
        let strangers =
            site.survey.hosts.iter().filter(|(_, host)| host.cluster_ids().any(|other| other != id));
        let strangers: Vec<_> = strangers.map(|(name, _)| name).collect();
        if !strangers.is_empty() {
            let message = format!(
                "these hosts belong to another cluster than {id}, so the keys might not fit the snapshot"
            );
            return Err(Finding::error(id::CLUSTER_ID_MIXED, message)
                .on_all(strangers)
                .fix("list one cluster's hosts only"));
        }
        let mut spares = Vec::new();
        let (machine, path, taken) = match stored {
            Some(name) => kept(site, name)?,
            None => {
                let (healthy, machine, others) = freshest(site, fleet)?;
                spares = others;
                if !healthy {
                    let message = "etcd has no quorum, so the snapshot is of the member that has seen most, and may lack the last writes";
                    findings.push(
                        Finding::warning(id::SNAPSHOT_WITHOUT_QUORUM, message)
                            .on(&machine.host.name)
                            .fix("`upshift etcd restore` rebuilds etcd from this backup"),
                    );
                }
                (machine, snapshot::path(id, "backup", site.survey.now), site.survey.now)
            }
        };
        let former = |host: &upshift_cluster::Host| {
            let machine = site.machines.iter().find(|machine| machine.host.name == host.name);
            let name = machine.map(|machine| &machine.name).or(host.name_override.as_ref());
            FormerHost {
                host: host.name.clone(),
                name: name.cloned().unwrap_or_else(|| host.name.to_lowercase()),
                address: machine.map(|machine| machine.address),
            }
        };
        let manifest = Manifest {
            version: VERSION,
            cluster_id: id.clone(),
            taken: taken.truncate_to_second().format(&Rfc3339).unwrap_or_default(),
            settings: settings.clone(),
            control_plane: site
                .cluster
                .hosts
                .iter()
                .filter(|host| host.master || host.etcd)
                .map(former)
                .collect(),
        };
        Ok(Self {
            host: &machine.host.name,
            spares,
            path,
            fresh: stored.is_none(),
            manifest,
            findings,
            authority,
        })
    }

    fn take_snapshot(&mut self, fleet: &Fleet) -> Result<(), Finding> {
        while let Err(failure) =
            fleet.link(self.host).change(vec![Change::Snapshot { path: self.path.clone(), keep: 1 }])
        {
            let Some(spare) = self.spares.pop() else { return Err(failure) };
            let passed_over = Finding::warning(
                id::SNAPSHOT_FAILED,
                "this member could not save a snapshot, so another was asked",
            );
            self.findings.push(
                passed_over
                    .on(self.host)
                    .evidence([failure.message])
                    .fix("put that right: its scheduled snapshots fail too"),
            );
            self.host = spare;
        }
        Ok(())
    }

    /// Needs the host's lock. Returns the backup's size.
    pub fn save(&mut self, fleet: &Fleet, draft: Draft) -> Result<u64, Finding> {
        if self.fresh {
            self.take_snapshot(fleet)?;
        }
        let link = fleet.link(self.host);
        let change = |change| if self.fresh { link.change(vec![change]) } else { Ok(()) };
        let filled = Download::start(link, &self.path).and_then(|mut download| {
            let bytes = download.bytes;
            let filled = draft.fill(&self.manifest, self.authority, &mut download, bytes);
            filled.map_err(|error| download.failure.unwrap_or_else(|| unwritable(&draft.path, &error)))
        });
        let removed = change(Change::Remove { path: self.path.clone() });
        filled?;
        draft.publish().and_then(|bytes| removed.map(|()| bytes))
    }
}

fn kept<'a>(site: &'a Site, name: &str) -> Result<(&'a Machine<'a>, String, OffsetDateTime), Finding> {
    let all = etcd::snapshot::kept(site);
    let named = |path: &str| name == "latest" || path == name || path.rsplit('/').next() == Some(name);
    let Some((machine, stored)) = all.iter().find(|(_, stored)| named(&stored.path)) else {
        return Err(Finding::error(
            id::SNAPSHOT_MISSING,
            format!("no etcd host that answered keeps a snapshot `{name}`"),
        )
        .evidence(all.iter().map(|(machine, stored)| format!("{}: {}", machine.host.name, stored.path)))
        .fix("name one that is kept, or leave --snapshot out to take a new one"));
    };
    let taken = OffsetDateTime::from_unix_timestamp(stored.taken).unwrap_or(OffsetDateTime::UNIX_EPOCH);
    Ok((machine, stored.path.clone(), taken))
}

/// Whether etcd has a quorum, the best member to take a snapshot of, and the hosts of those that would do as well.
fn freshest<'a>(site: &'a Site, fleet: &Fleet) -> Result<(bool, &'a Machine<'a>, Vec<&'a str>), Finding> {
    let (mut answering, mut complaints) = (Vec::new(), Vec::new());
    for machine in site.etcd_hosts() {
        let link = fleet.link(&machine.host.name);
        let reply = link.http(Status::ask(&site.etcd([machine])))?;
        match Status::read(&reply).filter(|status| !status.learner) {
            Some(_) if link.http(etcd::health(site, machine))?.is_success() => {
                answering.push((None, machine))
            }
            Some(status) => answering.push((Some(Reverse(status.applied)), machine)),
            None => complaints.push(format!("{}: {}", machine.host.name, reply.complaint())),
        }
    }
    answering.sort_by_key(|(lag, _)| *lag);
    let Some(&(least_lag, best)) = answering.first() else {
        return Err(Finding::error(
            id::SNAPSHOT_MISSING,
            "no etcd member answers, so no snapshot can be taken",
        )
        .evidence(complaints)
        .fix("`--snapshot latest` uses the newest that an etcd host keeps"));
    };
    let equals = answering[1..].iter().rev().filter(|(lag, _)| *lag == least_lag);
    Ok((least_lag.is_none(), best, equals.map(|(_, machine)| machine.host.name.as_str()).collect()))
}

struct Download<'a> {
    link: &'a Link,
    path: &'a str,
    bytes: u64,
    asked: u64,
    coming: VecDeque<Pending<'a>>,
    piece: Cursor<Vec<u8>>,
    /// What an error of [`Read`] stands for.
    failure: Option<Finding>,
}

impl<'a> Download<'a> {
    fn start(link: &'a Link, path: &'a str) -> Result<Self, Finding> {
        let Piece { of, .. } = link.call(Request::ReadSnapshot { path: path.to_owned(), offset: 0 })?;
        let (coming, piece) = Default::default();
        Ok(Self { link, path, bytes: of.min(LARGEST), asked: 0, coming, piece, failure: None })
    }
}

impl Read for Download<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.piece.position() == self.piece.get_ref().len() as u64 {
            while self.asked < self.bytes && self.coming.len() < AHEAD {
                self.coming.push_back(
                    self.link.start(Request::ReadSnapshot { path: self.path.to_owned(), offset: self.asked }),
                );
                self.asked += PIECE;
            }
            let Some(next) = self.coming.pop_front() else { return Ok(0) };
            let piece: Piece = next.wait().map_err(|finding| {
                self.failure = Some(finding);
                io::ErrorKind::BrokenPipe
            })?;
            self.piece = Cursor::new(BASE64_STANDARD.decode(piece.base64).map_err(io::Error::other)?);
        }
        self.piece.read(buffer)
    }
}
