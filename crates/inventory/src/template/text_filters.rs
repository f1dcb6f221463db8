//! Ansible's filters and tests for text, regular expressions and paths.

use super::invalid;
use super::lookups::split_keywords;
use super::session::Session;
use super::value_filters::text;
use crate::limits::VALUE_BYTES;
use base64::prelude::{BASE64_STANDARD, Engine};
use minijinja::value::{Kwargs, Rest, ValueOrKwargs};
use minijinja::{Environment, Error, State, Value};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use regex::{Captures, Regex, RegexBuilder};
use sha2::{Digest, Sha256, Sha512};
use std::path::PathBuf;

/// What compiling an expression is charged, in bytes.
const REGEX_COST: usize = 1024;
/// What Python's `quote` escapes.
const URL_ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'_').remove(b'.').remove(b'-').remove(b'~').remove(b'/');

pub fn register(environment: &mut Environment) {
    let mut simple = |name: &'static str, filter: fn(&str) -> String| {
        environment.add_filter(name, move |state: &State, value: Value| {
            text(state, &value).map(|text| filter(&text))
        });
    };
    simple("b64encode", |text| BASE64_STANDARD.encode(text));
    simple("basename", |path| path.rsplit('/').next().unwrap_or_default().to_owned());
    simple("dirname", dirname);
    simple("expanduser", |path| crate::text::expand_home(path).to_string_lossy().into_owned());
    simple("realpath", |path| {
        let real = std::fs::canonicalize(path).or_else(|_| std::path::absolute(path));
        real.map_or_else(|_| path.to_owned(), |real| real.to_string_lossy().into_owned())
    });
    simple("quote", shell_quote);
    simple("urlencode", |text| utf8_percent_encode(text, URL_ESCAPED).to_string());
    simple("regex_escape", regex::escape);
    environment.add_filter("b64decode", |state: &State, value: Value| {
        let bytes = BASE64_STANDARD.decode(text(state, &value)?.split_whitespace().collect::<String>());
        bytes
            .ok()
            .and_then(|bytes| String::from_utf8(bytes).ok())
            .ok_or_else(|| invalid("this is not base64 text"))
    });
    environment.add_filter("hash", |state: &State, value: Value, kind: Option<&str>| match kind {
        Some("sha256") => Ok(hex::encode(Sha256::digest(text(state, &value)?))),
        Some("sha512") => Ok(hex::encode(Sha512::digest(text(state, &value)?))),
        _ => Err(invalid("upshift's hash filter has only sha256 and sha512")),
    });
    environment.add_filter("path_join", |parts: Vec<String>| {
        parts.iter().collect::<PathBuf>().to_string_lossy().into_owned()
    });
    environment.add_filter("splitext", |path: &str| {
        let extension = std::path::Path::new(path).extension().map_or(0, |extension| extension.len() + 1);
        let (stem, extension) = path.split_at_checked(path.len() - extension).unwrap_or((path, ""));
        vec![stem.to_owned(), extension.to_owned()]
    });
    environment.add_filter("regex_replace", replace);
    environment.add_filter("regex_search", search);
    environment.add_filter("regex_findall", find_all);
    for (name, anchor) in [("match", r"\A"), ("search", ""), ("regex", "")] {
        environment.add_test(name, move |state: &State, value: Value, pattern: &str, options: Kwargs| {
            Ok::<_, Error>(
                compile(state, &format!("{anchor}(?:{pattern})"), &options)?.is_match(&text(state, &value)?),
            )
        });
    }
}

fn dirname(path: &str) -> String {
    let head = &path[..path.rfind('/').map_or(0, |slash| slash + 1)];
    Some(head.trim_end_matches('/')).filter(|trimmed| !trimmed.is_empty()).unwrap_or(head).to_owned()
}

/// Spelt as Python spells it, so that a rendered value equals Ansible's.
fn shell_quote(text: &str) -> String {
    if !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_@%+=:,./-".contains(c)) {
        return text.to_owned();
    }
    format!("'{}'", text.replace('\'', r#"'"'"'"#))
}

fn compile(state: &State, pattern: &str, options: &Kwargs) -> Result<Regex, Error> {
    let flag = |name| options.get::<Option<bool>>(name).map(|flag| flag == Some(true));
    let mut builder = RegexBuilder::new(&pattern.replace(r"\Z", r"\z"));
    builder.case_insensitive(flag("ignorecase")?).multi_line(flag("multiline")?);
    options.assert_all_used()?;
    Session::of(state).spend(REGEX_COST + pattern.len())?;
    builder
        .build()
        .map_err(|_| invalid("a regular expression is malformed, or uses look-around or a back-reference"))
}

/// The group that a leading `\1` or `\g<name>` refers to, and the text after that.
fn reference<'a>(found: &Captures<'a>, text: &'a str) -> Option<(&'a str, &'a str)> {
    let after = text.strip_prefix('\\')?;
    let digits = after.bytes().take(2).take_while(u8::is_ascii_digit).count();
    let (name, rest) =
        if digits > 0 { after.split_at(digits) } else { after.strip_prefix("g<")?.split_once('>')? };
    let group = name.parse().map_or_else(|_| found.name(name), |index| found.get(index));
    Some((group.map_or("", |group| group.as_str()), rest))
}

fn replace(
    state: &State,
    value: Value,
    pattern: &str,
    with: Option<&str>,
    options: Kwargs,
) -> Result<String, Error> {
    let count = options.get::<Option<usize>>("count")?.filter(|&count| count > 0).unwrap_or(usize::MAX);
    let (session, subject) = (Session::of(state), text(state, &value)?);
    let (mut out, mut copied) = (String::new(), 0);
    for found in compile(state, pattern, &options)?.captures_iter(&subject).take(count) {
        let whole = found.get_match();
        out.push_str(&subject[copied..whole.start()]);
        copied = whole.end();
        let mut rest = with.unwrap_or_default();
        while let Some(first) = rest.chars().next() {
            let escapes = [(r"\\", "\\"), (r"\n", "\n"), (r"\t", "\t")];
            let escape =
                || escapes.into_iter().find_map(|(code, text)| Some((text, rest.strip_prefix(code)?)));
            let (piece, after) =
                reference(&found, rest).or_else(escape).unwrap_or(rest.split_at(first.len_utf8()));
            session.spend(1 + piece.len())?;
            out.push_str(piece);
            rest = after;
        }
    }
    Ok(out + &subject[copied..])
}

fn search(state: &State, value: Value, pattern: &str, rest: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let (wanted, options) = split_keywords(rest)?;
    let subject = text(state, &value)?;
    let Some(found) = compile(state, pattern, &options)?.captures(&subject) else { return Ok(().into()) };
    if wanted.is_empty() {
        return Ok(found[0].into());
    }
    Session::of(state).spend(wanted.len() * found[0].len())?;
    let group = |name: &Value| Some(Value::from(reference(&found, name.as_str()?)?.0));
    wanted
        .iter()
        .map(group)
        .collect::<Option<Value>>()
        .ok_or_else(|| invalid(r"a group must be named as \1 or \g<name>"))
}

fn find_all(state: &State, value: Value, pattern: &str, options: Kwargs) -> Result<Value, Error> {
    let (session, subject) = (Session::of(state), text(state, &value)?);
    let item = |found: Captures| {
        session.spend(found.len() * (VALUE_BYTES + found[0].len()))?;
        let mut groups =
            found.iter().skip(1).map(|group| Value::from(group.map_or("", |group| group.as_str())));
        Ok(if found.len() > 2 { groups.collect() } else { groups.next().unwrap_or_else(|| found[0].into()) })
    };
    compile(state, pattern, &options)?.captures_iter(&subject).map(item).collect()
}
