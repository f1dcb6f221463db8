//! What fapolicyd would let run.

use crate::files::text;

/// The directories in which everything is allowed, ahead of any denial. Its rules are tried in order.
pub fn allowed_directories() -> Vec<String> {
    let is_permissive = |line: &str| line.split_whitespace().collect::<String>() == "permissive=1";
    if text("/etc/fapolicyd/fapolicyd.conf").lines().any(is_permissive) {
        return vec!["/".to_owned()];
    }
    let own = Some(text("/etc/fapolicyd/fapolicyd.rules")).filter(|rules| !rules.is_empty());
    allowed_by(&own.unwrap_or_else(|| text("/etc/fapolicyd/compiled.rules")))
}

fn allowed_by(rules: &str) -> Vec<String> {
    // A denial by pattern is about how a program is started, not where it is.
    let denies = |rule: &&str| rule.starts_with("deny") && !rule.contains("pattern=");
    let directory = |rule: &str| match rule.split_whitespace().collect::<Vec<_>>()[..] {
        ["allow", "perm=any", "all" | "uid=0", ":", "all"] => Some("/".to_owned()),
        ["allow", "perm=any", "all" | "uid=0", ":", object] => object.strip_prefix("dir=").map(str::to_owned),
        _ => None,
    };
    rules.lines().map(str::trim).take_while(|rule| !denies(rule)).filter_map(directory).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_what_is_allowed_outright_and_ahead_of_the_denials_counts() {
        let rules = "allow perm=any uid=0 trust=1 : all\nallow perm=any all : dir=/opt/cni/bin/\n\
            deny_audit perm=any pattern=ld_so : all\n allow  perm=any uid=0 : dir=/var/tmp/\n\
            allow perm=open all : dir=/srv/\ndeny_audit perm=execute all : all\nallow perm=any all : dir=/late/";
        assert_eq!(super::allowed_by(rules), ["/opt/cni/bin/", "/var/tmp/"]);
    }
}
