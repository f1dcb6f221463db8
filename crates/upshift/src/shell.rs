//! Words for a command that the operator may paste into a shell.

use std::path::Path;

pub fn join<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    // Only a NUL cannot be quoted, and no argument or path holds one.
    shlex::try_join(words).unwrap_or_default()
}

pub fn quote_path(path: &Path) -> String {
    join([&*path.to_string_lossy()])
}
