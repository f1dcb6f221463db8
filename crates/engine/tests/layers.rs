//! The engine's modules form no circle: each uses only those that `lib.rs` lists in its own group or above.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(Some(path.with_extension("rs")).filter(|file| file.is_file())),
    }
}

/// The first word after each `marker`, outside tests.
fn words_after(marker: &str, module: &Path, ends: fn(char) -> bool) -> Vec<String> {
    let files = sources(module)
        .into_iter()
        .filter(|file| !file.iter().any(|part| part == "tests" || part == "tests.rs"));
    let words = |file: PathBuf| {
        let text = fs::read_to_string(file).unwrap();
        let code = text
            .split("#[cfg(test)]\nmod tests {")
            .next()
            .unwrap()
            .lines()
            .filter(|line| !line.trim().starts_with("//"));
        let rests = code.flat_map(|line| line.split(marker).skip(1));
        Vec::from_iter(rests.map(|rest| rest.split(ends).next().unwrap().to_owned()))
    };
    files.flat_map(words).collect()
}

#[test]
fn modules_form_no_circle() {
    let entries = fs::read_dir("src")
        .unwrap()
        .map(|entry| entry.unwrap().path().file_stem().unwrap().to_str().unwrap().to_owned());
    let modules = BTreeSet::from_iter(
        entries.filter(|name| !["lib", "fixture", "simulation"].contains(&name.as_str())),
    );
    let uses = |module: &String| {
        let path = Path::new("src").join(module);
        // A group in braces would hide its names from this test.
        assert!(words_after("crate::{", &path, |_| true).is_empty(), "{module} has `use crate::{{`");
        let used = words_after("crate::", &path, |c| !c.is_alphanumeric() && c != '_');
        assert!(
            used.iter().all(|word| !word.starts_with(char::is_uppercase)),
            "{module} uses a name by way of lib.rs: {used:?}"
        );
        BTreeSet::from_iter(used.into_iter().filter(|other| other != module && modules.contains(other)))
    };
    let mut left = BTreeMap::from_iter(modules.iter().map(|module| (module.clone(), uses(module))));
    assert!(!left["plan"].contains("components") && !left["observe"].contains("guards"));
    while let Some(lowest) = left.iter().find(|(_, used)| used.is_empty()).map(|(name, _)| name.clone()) {
        left.remove(&lowest);
        left.values_mut().for_each(|used| _ = used.remove(&lowest));
    }
    assert_eq!(left, BTreeMap::new());
}

#[test]
fn each_part_is_declared_once() {
    let mut names = words_after("Part::new(\"", Path::new("src"), |c| c == '"');
    names.sort();
    assert!(names.len() > 50);
    assert_eq!(names.windows(2).find(|pair| pair[0] == pair[1]), None);
}
