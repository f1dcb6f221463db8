//! Findings as a compiler shows them.

use std::fmt::Write;
use std::io::IsTerminal;
use upshift_findings::{Finding, Severity};

/// Past this many, hosts are counted rather than named. `--json` has them all.
const NAMED_HOSTS: usize = 6;
const BOLD: &str = "1";
const DIM: &str = "2";

/// For standard error, in colour where that is a terminal.
pub fn render(findings: &[Finding]) -> String {
    let unwanted = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
        || std::env::var_os("TERM").is_some_and(|term| term == "dumb");
    render_with(findings, std::io::stderr().is_terminal() && !unwanted)
}

/// Each finding ends in a blank line.
pub fn render_with(findings: &[Finding], colour: bool) -> String {
    findings.iter().map(|finding| one(finding, colour) + "\n").collect()
}

/// Spells out what could move the cursor, forge a line or reorder text, since hosts and files
/// supply much of what is shown.
pub fn harmless(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\t' => safe.push(' '),
            '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => safe.extend(c.escape_unicode()),
            _ if c.is_control() => safe.extend(c.escape_default()),
            _ => safe.push(c),
        }
    }
    safe
}

fn one(finding: &Finding, colour: bool) -> String {
    let paint = |style: &str, text: &str| {
        if colour { format!("\x1b[{style}m{text}\x1b[0m") } else { text.to_owned() }
    };
    let (severity, style) = match finding.severity {
        Severity::Error => ("error", "1;31"),
        Severity::Warning => ("warning", "1;33"),
        Severity::Info => ("info", "1;36"),
    };
    let mut message = finding.message.lines();
    let mut shown = format!(
        "{}: {}\n",
        paint(style, &format!("{severity}[{}]", harmless(&finding.id))),
        paint(BOLD, &harmless(message.next().unwrap_or_default()))
    );
    // Further lines are indented, so that none can pass for a finding of its own.
    let mut part = |first: &str, further: &str, text: &str| {
        for (index, line) in text.lines().enumerate() {
            let label = format!("{:>8}", if index == 0 { first } else { further });
            let _ = writeln!(shown, "{} {}", paint(DIM, &label), harmless(line));
        }
    };
    message.for_each(|line| part("", "", line));
    if let Some(source) = &finding.source {
        part("-->", "", &source.to_string());
    }
    part("|", "|", finding.text.as_deref().unwrap_or_default());
    part(if finding.hosts.len() == 1 { "host:" } else { "hosts:" }, "", &hosts(&finding.hosts));
    part("seen:", "", &finding.evidence.join("\n"));
    part("causes:", "", &finding.consequences.join("\n"));
    part("fix:", "", &finding.fix);
    shown
}

pub fn hosts(names: &[String]) -> String {
    match names.len() {
        ..=NAMED_HOSTS => names.join(", "),
        count => format!("{} and {} more", names[..NAMED_HOSTS - 1].join(", "), count - (NAMED_HOSTS - 1)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use upshift_findings::Source;

    #[test]
    fn every_part_is_shown_and_many_hosts_are_folded() {
        let mut finding = Finding::error(upshift_findings::id::PORT_IN_USE, "Port 8443 is taken")
            .at(Source { file: "hosts".into(), line: 12 })
            .text("port=8443")
            .on_all((1..=9).map(|n| format!("n{n}")))
            .evidence(["one", "two"])
            .fix("Move it.");
        finding.consequences.push("No API".into());
        let expected = [
            "error[port-in-use]: Port 8443 is taken",
            "     --> hosts:12",
            "       | port=8443",
            "  hosts: n1, n2, n3, n4, n5 and 4 more",
            "   seen: one",
            "         two",
            " causes: No API",
            "    fix: Move it.",
            "\n",
        ];
        assert_eq!(render_with(&[finding], false), expected.join("\n"));
    }

    #[test]
    fn text_from_a_host_cannot_drive_the_terminal_or_forge_a_finding() {
        let finding = Finding::warning(upshift_findings::id::PORT_IN_USE, "a\x1b[2J\nerror[fake]: b")
            .on("h\r\u{9b}")
            .evidence(["\u{202e}\x07"]);
        let shown = render_with(&[finding], false);
        assert!(shown.chars().all(|c| c == '\n' || c.is_ascii() && !c.is_control()), "{shown}");
        assert!(!shown.contains("\nerror"), "{shown}");
    }
}
