//! A backup is a tar archive of four members in a fixed order, the last a digest of all before it.

use crate::pki::Authority;
use crate::record::Settings;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
use std::io::{self, ErrorKind, Read, Write};
use std::net::Ipv4Addr;
use upshift_protocol::snapshot;

pub const VERSION: u32 = 1;
pub const MANIFEST: &str = "upshift-backup.json";
const AUTHORITY: &str = "authority.json";
const SNAPSHOT: &str = "snapshot.db";
const DIGEST: &str = "sha256";
const BLOCK: u64 = 512;
const LARGEST_DOCUMENT: u64 = 4 << 20;

/// It holds no secret.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub version: u32,
    pub cluster_id: String,
    /// When the snapshot was taken.
    pub taken: String,
    pub settings: Settings,
    /// The masters and etcd hosts of that time, none of which may still run after a restore.
    pub control_plane: Vec<FormerHost>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FormerHost {
    pub host: String,
    /// As a node and an etcd member.
    pub name: String,
    pub address: Option<Ipv4Addr>,
}

/// Copies all that passes through it to `copy`.
struct Tee<T, W> {
    stream: T,
    copy: W,
}

impl<T: Read, W: Write> Read for Tee<T, W> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.stream.read(buffer)?;
        self.copy.write_all(&buffer[..count]).map(|()| count)
    }
}

impl<T: Write, W: Write> Write for Tee<T, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stream.write_all(bytes)?;
        self.copy.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.flush()
    }
}

fn padding(bytes: u64) -> u64 {
    bytes.next_multiple_of(BLOCK) - bytes
}

fn append(out: &mut impl Write, name: &str, bytes: u64, mut content: impl Read) -> io::Result<()> {
    let mut header = tar::Header::new_gnu();
    header.set_path(name)?;
    header.set_size(bytes);
    header.set_mode(0o600);
    header.set_cksum();
    out.write_all(header.as_bytes())?;
    io::copy(&mut content, out)?;
    io::copy(&mut io::repeat(0).take(padding(bytes)), out).map(drop)
}

/// The digest's member, and the end of the archive.
fn ending(digest: Sha256) -> io::Result<Vec<u8>> {
    let (mut ending, line) = (Vec::new(), format!("{:x}\n", digest.finalize()));
    append(&mut ending, DIGEST, line.len() as u64, line.as_bytes())?;
    ending.extend([0; 2 * BLOCK as usize]);
    Ok(ending)
}

pub fn write(
    out: impl Write,
    manifest: &Manifest,
    authority: &Authority,
    snapshot: impl Read,
    bytes: u64,
) -> io::Result<()> {
    let mut out = Tee { stream: out, copy: Sha256::new() };
    let documents = [
        (MANIFEST, serde_json::to_vec_pretty(manifest)?),
        (AUTHORITY, serde_json::to_vec_pretty(authority)?),
    ];
    for (name, text) in documents {
        append(&mut out, name, text.len() as u64, &text[..])?;
    }
    append(&mut out, SNAPSHOT, bytes, snapshot)?;
    out.stream.write_all(&ending(out.copy)?)
}

fn damaged(why: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, why.into())
}

fn member<R: Read, T>(
    input: &mut R,
    name: &str,
    take: impl FnOnce(io::Take<&mut R>) -> io::Result<T>,
) -> io::Result<T> {
    let mut header = tar::Header::new_gnu();
    input.read_exact(header.as_mut_bytes())?;
    let bytes =
        header.size().ok().filter(|bytes| *header.path_bytes() == *name.as_bytes() && *bytes < 1 << 48);
    let bytes = bytes.ok_or_else(|| damaged(format!("{name} is not where it should be")))?;
    let taken = take(input.take(bytes))?;
    input.read_exact(&mut vec![0; padding(bytes) as usize]).map(|()| taken)
}

/// The error never quotes the document, which may hold keys.
fn document<T: serde::de::DeserializeOwned>(input: &mut impl Read, name: &str, known: u32) -> io::Result<T> {
    let unreadable = |_| damaged(format!("{name} cannot be parsed"));
    let value: Value =
        member(input, name, |text| serde_json::from_reader(text.take(LARGEST_DOCUMENT)).map_err(unreadable))?;
    match value["version"].as_u64().filter(|version| *version > known.into()) {
        Some(version) => Err(io::Error::new(ErrorKind::Unsupported, format!("{name} has format {version}"))),
        None => serde_json::from_value(value).map_err(unreadable),
    }
}

/// Checks every byte, passing the snapshot on to `snapshot`. A newer format is [`ErrorKind::Unsupported`].
pub fn read(input: impl Read, snapshot: impl Write) -> io::Result<(Manifest, Authority)> {
    let mut input = Tee { stream: input, copy: Sha256::new() };
    let manifest = document(&mut input, MANIFEST, VERSION)?;
    let authority = document(&mut input, AUTHORITY, upshift_protocol::paths::AUTHORITY_FORMAT)?;
    member(&mut input, SNAPSHOT, |stream| {
        let bytes = stream.limit();
        snapshot::verify(Tee { stream, copy: snapshot }, bytes)
    })?;
    let (expected, mut found) = (ending(input.copy)?, Vec::new());
    input.stream.take(expected.len() as u64 + 1).read_to_end(&mut found)?;
    if found == expected { Ok((manifest, authority)) } else { Err(damaged("it does not match its checksum")) }
}
