//! What a program needs from the system, read from its ELF tables so that it need not run here.

use crate::manifest::{Arch, numbers};
use elf::abi::{DT_NEEDED, EI_NIDENT, EM_AARCH64, EM_X86_64, SHT_GNU_VERNEED};
use elf::endian::AnyEndian;
use elf::file::{FileHeader, parse_ident};
use elf::gnu_symver::VerNeedIterator;
use elf::{ElfStream, ParseError};
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

#[derive(Default)]
pub struct Needs {
    pub libraries: Vec<String>,
    pub glibc: Option<String>,
}

pub fn needs(path: &Path) -> io::Result<Needs> {
    match File::open(path).map_err(ParseError::from).and_then(read) {
        // conda-forge's Go programs have a table that leads outside the file, and need only the loader.
        Err(ParseError::BadOffset(_)) => Ok(Needs::default()),
        read => read.map_err(|error| io::Error::other(format!("{}: {error}", path.display()))),
    }
}

/// `None` for a file that is no program, or one for another processor.
pub fn architecture(path: &Path) -> Option<Arch> {
    let mut start = [0; 64];
    File::open(path).ok()?.read_exact(&mut start).ok()?;
    let (identity, rest) = start.split_at(EI_NIDENT);
    match FileHeader::<AnyEndian>::parse_tail(parse_ident(identity).ok()?, rest).ok()?.e_machine {
        EM_X86_64 => Some(Arch::Amd64),
        EM_AARCH64 => Some(Arch::Arm64),
        _ => None,
    }
}

/// `names`, and every library in `dir` that they load in turn.
pub fn closure(dir: &Path, mut names: Vec<String>) -> io::Result<BTreeSet<String>> {
    let mut found = BTreeSet::new();
    while let Some(name) = names.pop() {
        if found.insert(name.clone()) {
            names.extend(needs(&dir.join(name))?.libraries);
        }
    }
    Ok(found)
}

/// The size and bytes of a 64-bit program up to the end of its last segment, which is all that is loaded.
pub fn loaded_part(mut file: File) -> io::Result<(u64, impl Read)> {
    let elf = ElfStream::<AnyEndian, _>::open_stream(&file).map_err(io::Error::other)?;
    let end = elf.segments().iter().map(|segment| segment.p_offset + segment.p_filesz).max().unwrap_or(0);
    let mut header = [0; 64];
    file.rewind()?;
    file.read_exact(&mut header)?;
    // The section table is cut off, so the header must not point at it: e_shoff, then e_shnum and e_shstrndx.
    header[40..48].fill(0);
    header[60..].fill(0);
    Ok((end, io::Cursor::new(header).chain(file).take(end)))
}

fn read(file: File) -> Result<Needs, ParseError> {
    let mut elf = ElfStream::<AnyEndian, _>::open_stream(file)?;
    let Some(&strings) = elf.section_header_by_name(".dynstr")? else { return Ok(Needs::default()) };
    let needed = elf.dynamic()?.into_iter().flatten().filter(|entry| entry.d_tag == DT_NEEDED);
    let libraries: Vec<_> = needed.map(|entry| entry.d_val() as usize).collect();

    let mut versions = Vec::new();
    if let Some(&table) = elf.section_headers().iter().find(|section| section.sh_type == SHT_GNU_VERNEED) {
        let (endian, class) = (elf.ehdr.endianness, elf.ehdr.class);
        let files = VerNeedIterator::new(endian, class, table.sh_info.into(), 0, elf.section_data(&table)?.0);
        versions.extend(files.flat_map(|(_, versions)| versions).map(|version| version.vna_name as usize));
    }

    let strings = elf.section_data_as_strtab(&strings)?;
    let glibc = versions.into_iter().filter_map(|at| strings.get(at).ok()?.strip_prefix("GLIBC_"));
    Ok(Needs {
        glibc: glibc.max_by_key(|version| numbers(version)).map(str::to_owned),
        libraries: libraries
            .into_iter()
            .map(|at| strings.get(at).map(str::to_owned))
            .collect::<Result<_, _>>()?,
    })
}
