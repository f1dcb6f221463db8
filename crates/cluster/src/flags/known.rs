//! What each release's programs accept, and upshift's rules about their flags.

use crate::table::fits;
use upshift_findings::Id;
use upshift_releases::Minor;

/// The releases that a cluster may turn out to run: the one that its inventory names, or else any.
pub struct Release {
    /// The likeliest first.
    pub minors: Vec<&'static Minor>,
}

impl Release {
    pub fn of(version: Option<&str>) -> Self {
        let any = || {
            let default = upshift_releases::default();
            let others = upshift_releases::all().iter().rev().filter(|minor| minor.name() != default.name());
            [default].into_iter().chain(others).collect()
        };
        Self { minors: version.and_then(upshift_releases::find).map_or_else(any, |minor| vec![minor]) }
    }
}

/// `list` is a program, `gate` or `admission`.
pub fn type_in(minor: &'static Minor, list: &str, name: &str) -> Option<&'static str> {
    minor.flags_of(list).find(|(own, _)| *own == name).map(|(_, kind)| kind)
}

/// The rules of `data/flag-rules.txt`, which describes them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rule {
    Owned(Option<&'static str>),
    Lost(Id),
    Obsolete,
    Removed(&'static str),
    Renamed(&'static str),
    Field(&'static str),
}

/// Each rule with its program and its flags.
pub fn rules() -> impl Iterator<Item = (&'static str, Rule, &'static str)> {
    let lines = include_str!("../../data/flag-rules.txt").lines().filter(|line| !line.starts_with('#'));
    lines.filter_map(|line| line.split_once(": ")).map(|(head, flags)| {
        let words: Vec<_> = head.split(' ').collect();
        let rule = match words[1..] {
            ["owned"] => Rule::Owned(None),
            ["owned", variable] => Rule::Owned(Some(variable)),
            ["lost", id] => Rule::Lost(Id::named(id).expect("a declared id")),
            ["obsolete"] => Rule::Obsolete,
            ["removed", release] => Rule::Removed(release),
            ["renamed", flag] => Rule::Renamed(flag),
            ["field", field] => Rule::Field(field),
            _ => panic!("unknown rule: {head}"),
        };
        (words[0], rule, flags)
    })
}

pub fn rule(program: &str, flag: &str) -> Option<Rule> {
    static ALL: std::sync::LazyLock<Vec<(&str, Rule, &str)>> = std::sync::LazyLock::new(|| rules().collect());
    let applies =
        |owner, flags: &str| fits(owner, program) && flags.split(' ').any(|known| fits(known, flag));
    ALL.iter().find(|(owner, _, flags)| applies(owner, flags)).map(|(_, rule, _)| *rule)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rules_agree_with_the_real_programs() {
        for minor in upshift_releases::all() {
            for (program, rule, flags) in rules() {
                for flag in flags.split(' ') {
                    match rule {
                        Rule::Field(_) => assert!(type_in(minor, program, flag).is_some(), "{flag}"),
                        Rule::Renamed(new) => assert!(type_in(minor, program, new).is_some(), "{new}"),
                        Rule::Removed(_) => assert_eq!(type_in(minor, program, flag), None, "{flag}"),
                        Rule::Lost(id) => assert!(upshift_findings::table::LOSSES.has(id.as_str()), "{id}"),
                        Rule::Owned(Some(name)) => {
                            assert!(crate::table::TABLE.position(name).is_some(), "{name}")
                        }
                        Rule::Owned(None) | Rule::Obsolete => {}
                    }
                }
            }
        }
    }
}
