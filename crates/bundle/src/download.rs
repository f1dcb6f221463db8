//! Downloads that are kept until a bundle is whole, so that a run that fails loses none and the next resumes.

use crate::digest::{self, BUFFER};
use crate::http::{Fault, retry};
use crate::registry::{header, successful};
use std::cell::RefCell;
use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek};
use std::path::{Path, PathBuf};
use ureq::Body;
use ureq::http::{Response, StatusCode};

/// Far above any release file or layer. A longer one fails its checksum.
const SIZE_LIMIT: u64 = 1 << 30;

type Headers<'a> = &'a [(&'a str, &'a str)];

/// Each file is named by the SHA-256 that it is to have, and is hashed before any use.
pub struct Downloads<'a> {
    dir: &'a Path,
    used: RefCell<Vec<PathBuf>>,
    pub progress: crate::Progress<'a>,
}

impl<'a> Downloads<'a> {
    pub fn new(dir: &'a Path, progress: crate::Progress<'a>) -> io::Result<Self> {
        fs::create_dir_all(dir)?;
        Ok(Self { dir, used: RefCell::default(), progress })
    }

    /// The file with this `sha256`, at its start. `get` asks for it with the headers that it is given.
    pub fn fetch(
        &self,
        sha256: &str,
        mut get: impl FnMut(Headers) -> Result<Response<Body>, Fault>,
    ) -> Result<File, Fault> {
        let path = self.dir.join(sha256);
        let unwritable = |error| Fault::Unwritable(format!("{}: {error}", path.display()));
        let mut file =
            File::options().read(true).append(true).create(true).open(&path).map_err(unwritable)?;
        file.lock()?;
        loop {
            let held = sum_of(&file)?;
            if held.hex == sha256 {
                break;
            }
            self.complete(&file, &mut get).inspect_err(|_| {
                if file.metadata().is_ok_and(|held| held.len() == 0) {
                    drop(fs::remove_file(&path));
                }
            })?;
            let found = sum_of(&file)?.hex;
            if found == sha256 {
                break;
            }
            file.set_len(0)?;
            // What an earlier run left may be what is wrong, and is worth one try without.
            if held.size == 0 {
                fs::remove_file(&path)?;
                return Err(Fault::Mismatch(format!("its SHA-256 is {found}, not {sha256}")));
            }
        }
        self.used.borrow_mut().push(path);
        file.rewind()?;
        Ok(file)
    }

    /// Only a try that brings nothing new counts as failed.
    fn complete(
        &self,
        file: &File,
        get: &mut impl FnMut(Headers) -> Result<Response<Body>, Fault>,
    ) -> Result<(), Fault> {
        let mut most = file.metadata()?.len();
        retry(self.progress, || {
            loop {
                let outcome = append(file, get);
                let held = file.metadata()?.len();
                if !matches!(outcome, Err(Fault::Passing(_))) || held <= most {
                    return outcome;
                }
                most = held;
            }
        })
    }

    /// For when the bundle holds them all.
    pub fn discard(self) {
        self.used.take().into_iter().for_each(|path| drop(fs::remove_file(path)));
    }
}

fn sum_of(mut file: &File) -> io::Result<digest::Sum> {
    file.rewind()?;
    digest::copy(file, io::sink())
}

fn append(
    mut file: &File,
    get: &mut impl FnMut(Headers) -> Result<Response<Body>, Fault>,
) -> Result<(), Fault> {
    let held = file.metadata()?.len();
    let range = format!("bytes={held}-");
    let response = get(&Vec::from_iter((held > 0).then_some(("range", range.as_str()))))?;
    if held > 0 && response.status() == StatusCode::RANGE_NOT_SATISFIABLE {
        return Ok(());
    }
    let response = successful(response)?;
    let resumes =
        header(&response, "content-range").is_some_and(|got| got.starts_with(&format!("bytes {held}-")));
    let start = if resumes { held } else { 0 };
    file.set_len(start)?;
    let body = response.into_body().into_reader().take(SIZE_LIMIT.saturating_sub(start));
    io::copy(&mut BufReader::with_capacity(BUFFER, body), &mut file)?;
    Ok(())
}
