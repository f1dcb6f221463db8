//! Gets a bundle's programs and images to a host: from another node where that works, or else over SSH.

use super::sources::{Source, Sources};
use super::{Runner, Stop};
use crate::link::{Link, Program};
use crate::plan::Task;
use crate::planning::Plan;
use crate::site::{Machine, Site};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::net::SocketAddrV4;
use std::sync::OnceLock;
use upshift_bundle::{Binary, Bundle, Image};
use upshift_findings::Secret;
use upshift_protocol::paths;
use upshift_protocol::share::{BLOBS, Fetch, Offer, Peer, SHARE_PORT};
use upshift_protocol::{Installed, Request, Upload};

#[derive(Clone, Copy)]
pub enum Parcel<'a> {
    Program(&'a str, &'a Binary),
    Image(&'a Image),
    Controllers(&'a Program),
}

type Contents = (BTreeMap<String, u64>, BTreeMap<String, String>);

impl<'a> Parcel<'a> {
    fn of(task: &'a Task) -> Option<Self> {
        match task {
            Task::Program { path, binary } => Some(Self::Program(path, binary)),
            Task::Image(image) => Some(Self::Image(image)),
            Task::Controllers(program) => Some(Self::Controllers(program)),
            _ => None,
        }
    }

    /// A program's path on the host, and its digest.
    fn file(self) -> Result<(&'a str, &'a str), &'a Image> {
        match self {
            Self::Program(path, binary) => Ok((path, &binary.sha256)),
            Self::Controllers(program) => Ok((paths::CONTROLLERS, &program.sha256)),
            Self::Image(image) => Err(image),
        }
    }

    /// Hosts of two architectures have different files at one path.
    fn name(self) -> String {
        self.file().map_or_else(|image| image.digest.clone(), |(path, sha256)| format!("{path} {sha256}"))
    }

    fn is_in(self, installed: &Installed) -> bool {
        match self.file() {
            Ok((path, sha256)) => installed.files.get(path).is_some_and(|file| file.sha256 == sha256),
            Err(image) => installed.images.get(&image.reference) == Some(&image.digest),
        }
    }

    fn upload(self) -> Upload {
        match self.file() {
            Ok((path, sha256)) => Upload::Program { path: path.to_owned(), sha256: sha256.to_owned() },
            Err(image) => Upload::Images { references: vec![image.reference.clone()] },
        }
    }

    /// The files that a peer can send, and those that go with the request.
    fn contents(self, bundle: &Bundle) -> Option<Contents> {
        match self {
            Self::Program(_, binary) => {
                Some(([(binary.sha256.clone(), binary.size)].into(), BTreeMap::new()))
            }
            Self::Controllers(program) => {
                Some(([(program.sha256.clone(), program.bytes.len() as u64)].into(), BTreeMap::new()))
            }
            Self::Image(image) => {
                let layout = bundle.layout(&[image]).ok()?;
                let blobs =
                    layout.blobs.into_iter().map(|(digest, size)| (digest.replace("sha256:", ""), size));
                Some((blobs.collect(), layout.texts))
            }
        }
    }

    fn write(self, bundle: &Bundle, out: &mut dyn Write) -> io::Result<()> {
        match self {
            Self::Program(_, binary) => io::copy(&mut File::open(bundle.path_of(binary))?, out).map(drop),
            Self::Controllers(program) => out.write_all(program.bytes),
            Self::Image(image) => bundle.write_archive(&[image], out),
        }
    }
}

pub struct Delivery<'a> {
    sources: Sources<'a>,
    /// Each node, and whether it has taken the offer, once it has been asked to.
    nodes: BTreeMap<&'a str, (&'a Machine<'a>, OnceLock<bool>)>,
    token: Secret,
    /// All that the plan sends, which is all that is ever served.
    offered: BTreeMap<String, String>,
}

impl<'a> Delivery<'a> {
    pub fn new(plan: &Plan, site: &'a Site<'a>, bundle: Option<&Bundle>) -> Self {
        let parcels = plan.steps.iter().flat_map(|step| &step.tasks).filter_map(Parcel::of);
        let mut offered = BTreeMap::new();
        for parcel in BTreeMap::from_iter(parcels.map(|parcel| (parcel.name(), parcel))).into_values() {
            let (files, _) = bundle.and_then(|bundle| parcel.contents(bundle)).unwrap_or_default();
            offered.extend(files.into_keys().map(|sha256| match parcel.file() {
                Ok((path, _)) => (sha256, path.to_owned()),
                Err(_) => (sha256.clone(), format!("{BLOBS}/{sha256}")),
            }));
        }
        Self {
            sources: Sources::default(),
            nodes: site.nodes().map(|node| (node.host.name.as_str(), (node, OnceLock::new()))).collect(),
            token: Secret::new(hex::encode(crate::random::<32>())),
            offered,
        }
    }

    /// Masters come last, since they have better things to do.
    fn holders(&self, parcel: Parcel) -> Vec<&'a str> {
        let nodes = self.nodes.values().map(|(node, _)| *node);
        let mut holders = Vec::from_iter(nodes.filter(|node| parcel.is_in(&node.facts.installed)));
        holders.sort_by_key(|node| node.host.master);
        holders.into_iter().map(|node| node.host.name.as_str()).collect()
    }
}

impl Runner<'_> {
    fn bundle(&self) -> &Bundle {
        self.bundle.expect("a plan that uploads is made with a bundle")
    }

    pub(super) fn deliver(&self, link: &Link, parcel: Parcel) -> Result<(), Stop> {
        let (Delivery { sources, nodes, .. }, name) = (&self.delivery, &parcel.name());
        let Some((&host, _)) = nodes.get_key_value(link.host.as_str()) else {
            return self.in_turn(|| link.upload(parcel.upload(), |out| parcel.write(self.bundle(), out)));
        };
        let mut source = sources.claim(name, host, || self.delivery.holders(parcel));
        if let Source::Peer(peer) = source {
            let fetched = self.in_turn(|| Ok(self.fetch(link, peer, parcel).is_some())).unwrap_or(false);
            sources.release(name, host, source, fetched);
            if fetched {
                return Ok(());
            }
            // Where the fault is the host's own, SSH meets it too, and reports it.
            source = Source::Operator { first: false };
        }
        let mut sent = false;
        let outcome = self.in_turn(|| {
            link.upload(parcel.upload(), |out| {
                parcel.write(self.bundle(), out)?;
                // Others need not wait while an image is unpacked. A program has its name only once it is checked.
                sent = matches!(parcel, Parcel::Image(_));
                if sent {
                    sources.release(name, host, source, true);
                }
                Ok(())
            })
        });
        if !sent {
            sources.release(name, host, source, outcome.is_ok());
        }
        outcome
    }

    fn fetch(&self, link: &Link, peer: &str, parcel: Parcel) -> Option<()> {
        let (node, serves) = &self.delivery.nodes[peer];
        let from =
            Peer { address: SocketAddrV4::new(node.address, SHARE_PORT), token: self.delivery.token.clone() };
        let offer = || Request::Share(Offer { at: from.clone(), files: self.delivery.offered.clone() });
        serves.get_or_init(|| self.fleet.link(peer).call::<()>(offer()).is_ok()).then_some(())?;
        let (files, texts) = parcel.contents(self.bundle())?;
        link.call(Request::Fetch(Fetch { upload: parcel.upload(), from, files, texts })).ok()
    }
}
