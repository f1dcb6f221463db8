//! Words for a command that the operator may paste into a shell.

use std::path::Path;

pub fn join<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    // Only a NUL cannot be quoted, and no argument or path holds one.
    shlex::try_join(words).unwrap_or_default()
}

/// Secrets go first, since quoting can cut one into pieces that no longer look like a secret.
pub fn join_redacted(words: &[&str]) -> String {
    let redacted: Vec<_> = words.iter().copied().map(upshift_diagnosis::redact).collect();
    join(redacted.iter().map(String::as_str))
}

pub fn quote_path(path: &Path) -> String {
    join([&*path.to_string_lossy()])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_that_needs_two_kinds_of_quotes_is_removed_whole() {
        let line = join_redacted(&["restart", "--run", "patch --password='hun$ter2' --all"]);
        assert_eq!(shlex::split(&line).unwrap(), ["restart", "--run", "patch --password='[redacted]' --all"]);
    }
}
