//! The releases that are built in, and those that a site adds.

use crate::Minor;
use std::path::Path;
use std::sync::OnceLock;
use upshift_findings::{Finding, Source, id};

/// Names a directory of release files, each of which is added, or replaces the one for its minor version.
pub const SITE_VARIABLE: &str = "UPSHIFT_RELEASES";

const BUILT_IN: &[&str] = include!(concat!(env!("OUT_DIR"), "/files.rs"));
const SIZE_LIMIT: u64 = 1 << 20;

static ALL: OnceLock<Vec<Minor>> = OnceLock::new();

/// Oldest first.
pub fn all() -> &'static [Minor] {
    ALL.get_or_init(|| with_built_in(Vec::new()))
}

/// For real hosts: the newest that has been proved.
pub fn default() -> &'static Minor {
    let newest_proved = all().iter().max_by_key(|minor| (minor.proved, minor.upstream.kubernetes));
    newest_proved.expect("releases are built in")
}

/// The minor version of `version`, which may be written as `1.36` or `1.36.5`.
pub fn find(version: &str) -> Option<&'static Minor> {
    all().iter().find(|minor| version.split('.').take(2).eq(minor.name().split('.')))
}

/// Their names, for a message.
pub fn listed() -> String {
    Vec::from_iter(all().iter().map(Minor::name)).join(", ")
}

/// Must come before any other call.
pub fn add_site_files(dir: &Path) -> Result<(), Finding> {
    let minors = with_built_in(read_dir(dir)?);
    ALL.get_or_init(|| minors);
    Ok(())
}

fn with_built_in(mut minors: Vec<Minor>) -> Vec<Minor> {
    for text in BUILT_IN {
        let minor: Minor = toml::from_str(text).expect("a test reads each built-in file");
        if minors.iter().all(|own| own.name() != minor.name()) {
            minors.push(minor);
        }
    }
    minors.sort_by_key(|minor| minor.upstream.kubernetes);
    minors
}

fn read_dir(dir: &Path) -> Result<Vec<Minor>, Finding> {
    let entries = dir.read_dir().map_err(|error| {
        invalid(dir, 0, &error.to_string()).fix(format!("Set {SITE_VARIABLE} to a directory, or unset it."))
    })?;
    let paths = entries.flatten().map(|entry| entry.path());
    let is_release = |name: &str| name.ends_with(".toml") && !name.starts_with('.');
    let files = paths.filter(|path| path.file_name().is_some_and(|name| is_release(&name.to_string_lossy())));
    files.map(|path| read_file(&path)).collect()
}

fn read_file(path: &Path) -> Result<Minor, Finding> {
    if path.metadata().is_ok_and(|file| !file.is_file() || file.len() > SIZE_LIMIT) {
        return Err(invalid(path, 0, "it is not a regular file of at most 1 MiB"));
    }
    let text = std::fs::read_to_string(path).map_err(|error| invalid(path, 0, &error.to_string()))?;
    let minor: Minor = toml::from_str(&text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start));
        invalid(path, before.map_or(0, |before| before.split('\n').count()), error.message())
    })?;
    if path.file_stem().is_none_or(|stem| *stem != *minor.name()) {
        let finding = invalid(path, 0, &format!("it describes Kubernetes {}", minor.upstream.kubernetes));
        return Err(finding.fix(format!("Name it {}.toml, or correct the version.", minor.name())));
    }
    Ok(minor)
}

fn invalid(path: &Path, line: usize, cause: &str) -> Finding {
    Finding::error(
        id::RELEASE_FILE_INVALID,
        format!("{} cannot be read as a release: {cause}", path.display()),
    )
    .at(Source { file: path.to_string_lossy().into(), line: line as u32 })
    .fix("Correct it: docs/releases.md describes the file.")
}

#[cfg(test)]
mod tests {
    use super::*;

    const DATA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/data");

    fn read(name: &str, text: &str) -> Result<Vec<Minor>, Finding> {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join(name), text).unwrap();
        read_dir(dir.path()).map(with_built_in)
    }

    #[test]
    fn the_built_in_files_are_sound_and_leave_no_step_of_an_upgrade_out() {
        assert_eq!(read_dir(Path::new(DATA)).unwrap().len(), all().len());
        for [older, newer] in all().array_windows() {
            assert_eq!(older.upstream.kubernetes.0[1] + 1, newer.upstream.kubernetes.0[1]);
            assert!(older.end_of_life < newer.end_of_life && older.upstream.etcd <= newer.upstream.etcd);
        }
        for minor in all() {
            assert!(minor.upstream.containerd >= minor.needs.containerd);
            assert_eq!(minor.flags_of("kubelet").find(|(flag, _)| *flag == "max-pods").unwrap().1, "int32");
        }
        assert!(default().proved && default().upstream.kubernetes.0 >= [1, 36, 0]);
    }

    #[test]
    fn a_version_finds_its_own_minor_alone() {
        let found = ["1.34", "1.34.99", "1.3", "1.340", "1", ""].map(|asked| find(asked).map(Minor::name));
        assert_eq!(found, [Some("1.34".into()), Some("1.34".into()), None, None, None, None]);
    }

    #[test]
    fn a_sites_file_adds_or_replaces_a_minor_however_it_was_saved() {
        let text = std::fs::read_to_string(format!("{DATA}/1.34.toml")).unwrap();
        let added = read("1.99.toml", &text.replace("1.34.", "1.99.")).unwrap();
        assert_eq!((added.len(), added[all().len()].name()), (all().len() + 1, "1.99".into()));

        let from_windows = format!("\u{feff}{}", text.replace("1.34.11", "1.34.12").replace('\n', "\r\n"));
        let replaced = read("1.34.toml", &from_windows).unwrap();
        assert_eq!((replaced.len(), replaced[1].upstream.kubernetes.0), (all().len(), [1, 34, 12]));
        assert!(replaced[1].flags_of("kubelet").eq(all()[1].flags_of("kubelet")));
    }

    #[test]
    fn a_fault_in_a_file_is_named_with_its_line() {
        let text = std::fs::read_to_string(format!("{DATA}/1.34.toml")).unwrap();
        for (sound, slip, cause) in [
            ("format = 1", "format = 2", "format 2"),
            ("\"1.3.6\"", "\"1.3.6/../x\"", "not a version"),
            ("proved", "prooved", "unknown field"),
            ("4777a226", "4777", "64 hexadecimal digits"),
        ] {
            let fault = read("1.34.toml", &text.replacen(sound, slip, 1)).unwrap_err();
            let line = text.lines().position(|line| line.contains(sound)).unwrap() as u32 + 1;
            assert!(
                fault.message.contains(cause) && fault.source.as_ref().unwrap().line == line,
                "{fault:?}"
            );
        }
        assert!(read("1.35.toml", &text).unwrap_err().fix.contains("1.34.toml"));
    }
}
