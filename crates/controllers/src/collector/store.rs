//! Distribution's files: blobs, and the links by which each repository has some of them.

use anyhow::{Context, Result, ensure};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Blob,
    Layer,
    Manifest,
    Tag,
    /// A note that a tag once had this manifest.
    FormerTag,
}

/// A folder with one file in it.
#[derive(Debug)]
pub struct Item {
    pub kind: Kind,
    pub path: String,
    /// Empty for a blob.
    pub repository: String,
    pub digest: String,
    pub written: u64,
}

/// The digests that each repository needs, and under the empty name all of them.
#[derive(Default)]
pub struct Needs(BTreeMap<String, BTreeSet<String>>);

impl Needs {
    pub fn has(&self, item: &Item) -> bool {
        item.kind == Kind::Tag || self.0.get(&item.repository).is_some_and(|own| own.contains(&item.digest))
    }

    /// Whether it is new.
    fn add(&mut self, repository: &str, digest: &str) -> bool {
        self.0.entry(String::new()).or_default().insert(digest.to_owned());
        self.0.entry(repository.to_owned()).or_default().insert(digest.to_owned())
    }
}

/// Every form of manifest names what it is made of in this way.
pub fn digests_in(text: &str) -> impl Iterator<Item = String> {
    let candidates = text.split("sha256:").skip(1).filter_map(|rest| rest.get(..64));
    candidates.filter(|digits| digits.bytes().all(|byte| byte.is_ascii_hexdigit())).map(str::to_owned)
}

fn classify(path: &str) -> Option<(Kind, &str)> {
    if path.starts_with("blobs/sha256/") {
        return Some((Kind::Blob, ""));
    }
    // No part of a repository's name begins with an underscore.
    let (repository, rest) = path.strip_prefix("repositories/")?.split_once("/_")?;
    let kind = match Vec::from_iter(rest.split('/'))[..] {
        ["layers", _, _] => Kind::Layer,
        ["manifests", "revisions", _, _] => Kind::Manifest,
        ["manifests", "tags", _, "current"] => Kind::Tag,
        ["manifests", "tags", _, "index", _, _] => Kind::FormerTag,
        _ => return None,
    };
    Some((kind, repository))
}

pub struct Store {
    pub directory: PathBuf,
    live: PathBuf,
    aside: PathBuf,
}

impl Store {
    /// Undoes a round that was cut short.
    pub fn open(directory: &Path) -> Result<Self> {
        let (live, aside) = (directory.join("registry/v2"), directory.join(".upshift-aside"));
        let store = Self { directory: directory.to_owned(), live, aside };
        store.put_all_back()?;
        Ok(store)
    }

    pub fn items(&self) -> Result<Vec<Item>> {
        let mut items = Vec::new();
        let walk = WalkDir::new(&self.live).into_iter();
        let is_upload = |entry: &walkdir::DirEntry| {
            entry.path().ends_with("_uploads") && !entry.path().ends_with("tags/_uploads")
        };
        for entry in walk.filter_entry(|entry| !is_upload(entry)) {
            let entry = entry?;
            let folder = entry.path().parent().and_then(|folder| folder.strip_prefix(&self.live).ok());
            let path = folder.and_then(Path::to_str).unwrap_or_default();
            let Some((kind, repository)) = classify(path).filter(|_| entry.file_type().is_file()) else {
                continue;
            };
            let digest = match (kind, entry.file_name().to_str()) {
                (Kind::Blob, Some("data")) => path.rsplit('/').next().map(str::to_owned),
                (_, Some("link")) => digests_in(&fs::read_to_string(entry.path())?).next(),
                _ => None,
            };
            // A tag is empty for a moment as it is written, and its image would seem unnamed.
            let is_unwritten = digest.is_none() && entry.file_name() == "link";
            let written = u64::try_from(entry.metadata()?.mtime()).unwrap_or_default();
            ensure!(!is_unwritten || kind != Kind::Tag, "{} names no image", entry.path().display());
            let (path, repository) = (path.to_owned(), repository.to_owned());
            items.extend(digest.map(|digest| Item { kind, path, repository, digest, written }));
        }
        Ok(items)
    }

    pub fn has_had_tags(&self, item: &Item) -> bool {
        self.live.join("repositories").join(&item.repository).join("_manifests/tags").exists()
    }

    /// All that the tags and the wanted manifests are made of, with the signatures and notes that refer to it.
    pub fn needs(&self, items: &[Item], is_wanted: impl Fn(&Item) -> bool) -> Result<Needs> {
        let (mut leads_to, mut due) = (BTreeMap::<(&str, String), Vec<String>>::new(), Vec::new());
        for item in items.iter().filter(|item| matches!(item.kind, Kind::Tag | Kind::Manifest)) {
            let (repository, text) = (item.repository.as_str(), self.manifest(&item.digest)?);
            let document: serde_json::Value = serde_json::from_str(&text).unwrap_or_default();
            for subject in digests_in(document["subject"]["digest"].as_str().unwrap_or_default()) {
                leads_to.entry((repository, subject)).or_default().push(item.digest.clone());
            }
            leads_to.entry((repository, item.digest.clone())).or_default().extend(digests_in(&text));
            if item.kind == Kind::Tag || is_wanted(item) {
                due.push((repository, item.digest.clone()));
            }
        }
        // A manifest names such a link by another digest than the one in it, so its use cannot be seen.
        let is_alias = |item: &&Item| {
            matches!(item.kind, Kind::Layer | Kind::Manifest)
                && item.path.rsplit('/').nth(1) != Some("sha256")
        };
        due.extend(items.iter().filter(is_alias).map(|item| (item.repository.as_str(), item.digest.clone())));
        let mut needs = Needs::default();
        while let Some((repository, digest)) = due.pop() {
            if !needs.add(repository, &digest) {
                continue;
            }
            // A new index may name a manifest that has been set aside.
            let link = format!("repositories/{repository}/_manifests/revisions/sha256/{digest}");
            if fs::exists(self.aside.join(link))? {
                due.extend(digests_in(&self.manifest(&digest)?).map(|part| (repository, part)));
            }
            due.extend(
                leads_to.remove(&(repository, digest)).into_iter().flatten().map(|part| (repository, part)),
            );
        }
        Ok(needs)
    }

    fn manifest(&self, digest: &str) -> Result<String> {
        let path = format!("blobs/sha256/{}/{digest}/data", &digest[..2]);
        let text =
            fs::read_to_string(self.live.join(&path)).or_else(|_| fs::read_to_string(self.aside.join(&path)));
        text.with_context(|| format!("nothing is deleted while the manifest sha256:{digest} cannot be read"))
    }

    pub fn set_aside(&self, item: &Item) -> Result<()> {
        relocate(&self.live.join(&item.path), &self.aside.join(&item.path))
    }

    pub fn put_back(&self, path: &str) -> Result<()> {
        relocate(&self.aside.join(path), &self.live.join(path))
    }

    pub fn put_all_back(&self) -> Result<()> {
        if !fs::exists(&self.aside)? {
            return Ok(());
        }
        let entries: Vec<_> = WalkDir::new(&self.aside).into_iter().collect::<Result<_, _>>()?;
        for file in entries.iter().filter(|entry| entry.file_type().is_file()) {
            let folder = file.path().strip_prefix(&self.aside)?.parent().and_then(Path::to_str);
            self.put_back(folder.context("a name is not text")?)?;
        }
        self.delete_what_is_aside()
    }

    /// It is renamed first, so that no half-deleted image is ever put back.
    pub fn delete_what_is_aside(&self) -> Result<()> {
        let doomed = self.directory.join(".upshift-deleted");
        if fs::exists(&doomed)? {
            fs::remove_dir_all(&doomed)?;
        }
        fs::rename(&self.aside, &doomed)?;
        Ok(fs::remove_dir_all(&doomed)?)
    }
}

/// One that a push has written again is as good, and one that has gone needs no moving.
fn relocate(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to.parent().context("no parent directory")?)?;
    match fs::rename(from, to) {
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::DirectoryNotEmpty | ErrorKind::AlreadyExists | ErrorKind::NotFound
            ) =>
        {
            Ok(())
        }
        moved => moved.with_context(|| format!("cannot move {}", from.display())),
    }
}
