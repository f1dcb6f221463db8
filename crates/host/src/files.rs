//! Reading and replacing files.

use crate::command;
use anyhow::{Context, Result, ensure};
use aws_lc_rs::digest;
use serde::de::DeserializeOwned;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, chown, fchown};
use std::path::{Path, PathBuf};

/// A file's text, or nothing: for facts that a host may not offer.
pub fn text(path: impl AsRef<Path>) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).trim().to_owned()
}

/// For files whose absence means something: any other failure must not pass for it.
pub fn read_if_present(path: &str) -> Result<Option<String>> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => read.map(Some).with_context(|| format!("cannot read {path}")),
    }
}

/// Parses a stored document, unless a newer upshift wrote it.
pub fn versioned<T: DeserializeOwned>(path: &str, text: &str, known: u32) -> Result<T> {
    let document: serde_json::Value =
        serde_json::from_str(text).with_context(|| format!("{path} is damaged"))?;
    let version = document["version"].as_u64().unwrap_or_default();
    ensure!(version <= known.into(), "{path} has format {version}, which needs a newer upshift");
    // serde's message would quote the value, which may be a secret.
    serde_json::from_value(document)
        .ok()
        .with_context(|| format!("{path} is damaged: a field has the wrong form"))
}

/// The names in a directory, sorted; none if it cannot be read.
pub fn names_in(directory: impl AsRef<Path>) -> Vec<String> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    names.sort();
    names
}

/// The same, for names that decide what is deleted: only a missing directory passes for an empty one.
pub fn all_names_in(directory: &str) -> Result<Vec<String>> {
    let list = || -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in fs::read_dir(directory)? {
            names.push(entry?.file_name().to_string_lossy().into_owned());
        }
        names.sort();
        Ok(names)
    };
    match list() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        listed => listed.with_context(|| format!("cannot list {directory}")),
    }
}

pub fn sha256(path: &str) -> io::Result<String> {
    let (mut file, mut digest) = (BufReader::new(File::open(path)?), digest::Context::new(&digest::SHA256));
    while let chunk @ [_, ..] = file.fill_buf()? {
        digest.update(chunk);
        let length = chunk.len();
        file.consume(length);
    }
    Ok(hex::encode(digest.finish()))
}

pub fn remove_if_present(path: impl AsRef<Path>) -> Result<()> {
    match fs::remove_file(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.with_context(|| format!("cannot remove {}", path.as_ref().display())),
    }
}

/// Always the same name, so that a draft that a dead run left does not stay. The kubelet and most other
/// readers of a directory skip names that begin with a dot.
pub fn draft_of(path: &str) -> PathBuf {
    let path = Path::new(path);
    path.with_file_name(format!(".upshift-{}.draft", path.file_name().unwrap_or_default().display()))
}

/// Replaces `path` with what `fill` writes, so that a crash leaves the old file or the new one.
pub fn replace(
    path: &str,
    mode: u32,
    owner: Option<&str>,
    fill: impl FnOnce(&mut File) -> Result<()>,
) -> Result<()> {
    let attempt = || -> Result<()> {
        let directory = Path::new(path).parent().context("no parent directory")?;
        DirBuilder::new().recursive(true).mode(0o755).create(directory)?;
        let draft = draft_of(path);
        remove_if_present(&draft)?;
        let mut draft = tempfile::Builder::new()
            .prefix(draft.file_name().unwrap_or_default())
            .rand_bytes(0)
            .tempfile_in(directory)?;
        fill(draft.as_file_mut())?;
        set_access(draft.path(), mode, owner)?;
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        Ok(File::open(directory)?.sync_all()?)
    };
    attempt().with_context(|| format!("cannot write {path}"))
}

/// The same, for content that is at hand.
pub fn write(path: &str, mode: u32, owner: Option<&str>, content: impl AsRef<[u8]>) -> Result<()> {
    replace(path, mode, owner, |file| Ok(file.write_all(content.as_ref())?))
}

/// Replaces `path` with a copy of `source` that has its mode and owner.
pub fn replace_with_copy(path: &str, source: File) -> Result<()> {
    replace_like(path, &source.metadata()?, source)
}

/// Replaces `path` with a file that has this mode and owner.
pub fn replace_like(path: &str, metadata: &fs::Metadata, mut source: impl io::Read) -> Result<()> {
    replace(path, metadata.mode() & 0o7777, None, |file| {
        io::copy(&mut source, file)?;
        Ok(fchown(&*file, Some(metadata.uid()), Some(metadata.gid()))?)
    })
}

/// Missing parents are made private too.
pub fn make_private_directory(path: impl AsRef<Path>) -> Result<()> {
    let path = path.as_ref();
    let made = DirBuilder::new().recursive(true).mode(0o700).create(path);
    made.with_context(|| format!("cannot make {}", path.display()))
}

pub fn set_access(path: &Path, mode: u32, owner: Option<&str>) -> Result<()> {
    if let Some(owner) = owner {
        // A static program cannot rely on the host's name service modules.
        let id = |flag| -> Result<u32> { Ok(command::run(&["id", flag, owner])?.trim().parse()?) };
        chown(path, Some(id("-u")?), Some(id("-g")?))?;
    }
    Ok(fs::set_permissions(path, Permissions::from_mode(mode))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directory_that_cannot_be_listed_is_not_taken_for_empty() {
        let directory = tempfile::tempdir().unwrap();
        let path = |name: &str| format!("{}/{name}", directory.path().display());
        fs::write(path("file"), "").unwrap();
        assert_eq!(all_names_in(&path("")).unwrap(), ["file"]);
        assert!(all_names_in(&path("missing")).unwrap().is_empty());
        assert!(all_names_in(&path("file")).is_err());
    }

    #[test]
    fn a_damaged_document_is_not_quoted() {
        let error = versioned::<Vec<u8>>("settings", r#""hunter2""#, 1).unwrap_err();
        assert_eq!(format!("{error:#}"), "settings is damaged: a field has the wrong form");
    }

    #[test]
    fn a_copy_has_the_content_mode_and_owner_of_its_source() {
        let directory = tempfile::tempdir().unwrap();
        let [source, copy] =
            ["source", "kept/copy"].map(|name| format!("{}/{name}", directory.path().display()));
        write(&source, 0o640, None, "the site's").unwrap();
        // Only root can give a file away.
        let _ = chown(&source, Some(1), Some(2));
        replace_with_copy(&copy, File::open(&source).unwrap()).unwrap();
        let access =
            |path: &str| fs::metadata(path).map(|file| (file.mode(), file.uid(), file.gid())).unwrap();
        assert_eq!(access(&copy), access(&source));
        assert_eq!(text(&copy), "the site's");
    }
}
