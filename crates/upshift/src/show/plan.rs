//! A plan as text, with the hosts that share a step folded together.

use super::findings::{harmless, hosts};
use super::{Output, counted};
use crate::report::{Exit, Report};
use std::collections::BTreeMap;
use upshift_engine::{Phase, Plan, Site, Step};
use upshift_findings::Finding;

/// Past this many, a step's reasons are counted unless `-v` is given.
const SHOWN_REASONS: usize = 3;
const SHOWN_DIFFERENCES: usize = 3;

pub fn report(plan: &Plan, findings: Vec<Finding>, output: &Output) -> Report {
    let mut report = Report::new(Exit::Done, findings).text(render(plan, output.verbose > 0));
    report.changed = plan.changes();
    report.detail("founds", plan.founds).detail("steps", &plan.steps)
}

pub fn render(plan: &Plan, in_full: bool) -> String {
    if plan.steps.is_empty() {
        return "Nothing to do.".to_owned();
    }
    let (mut folded, mut first_of_part) = (BTreeMap::<_, Vec<&Step>>::new(), BTreeMap::new());
    for (position, step) in plan.steps.iter().enumerate() {
        let order = *first_of_part.entry(step.part).or_insert(position);
        folded
            .entry((step.phase, order, &step.title, step.disruptive.then_some(step.at_once), &step.reasons))
            .or_default()
            .push(step);
    }
    let (mut text, mut heading) =
        (plan.heading.map(|stage| format!("{stage}\n\n")).unwrap_or_default(), None);
    let harms =
        plan.steps.iter().flat_map(|step| step.harms.iter().map(|harm| (step.host.as_str(), harm.clone())));
    if let harms @ [_, ..] = &by_host(harms)[..] {
        text += &format!("What this ends or erases\n{}\n", harms.concat());
    }
    for ((phase, _, title, at_once, reasons), steps) in folded {
        let names: Vec<_> = steps.iter().map(|step| step.host.clone()).collect();
        if heading.replace(phase) != Some(phase) {
            text += &format!("{}\n", phase.title());
        }
        let pace = at_once
            .map(|count| format!(" (interrupts it, on {} at a time)", counted(count, "host")))
            .unwrap_or_default();
        text += &format!(
            "  {}\n",
            harmless(&format!(
                "{title}{pace}: {}",
                if phase == Phase::Removal { names.join(", ") } else { hosts(&names) }
            ))
        );
        // What a removal erases is never folded away.
        let shown = if in_full || reasons.len() <= SHOWN_REASONS + 1 || phase == Phase::Removal {
            reasons.len()
        } else {
            SHOWN_REASONS
        };
        text.extend(reasons[..shown].iter().map(|reason| format!("      {}\n", harmless(reason))));
        if shown < reasons.len() {
            text += &format!("      and {} more (-v lists them)\n", reasons.len() - shown);
        }
        text += &differences(&steps, in_full);
    }
    let cluster = if plan.founds {
        "to found a new cluster".to_owned()
    } else {
        format!("to cluster {}", harmless(&plan.cluster_id))
    };
    format!("{text}\n{} {cluster}.", counted(plan.changes(), "change"))
}

/// A line for each different text, with every one of its hosts.
fn by_host<'h>(texts: impl IntoIterator<Item = (&'h str, String)>) -> Vec<String> {
    let mut folded = BTreeMap::<_, Vec<_>>::new();
    texts.into_iter().for_each(|(host, text)| folded.entry(text).or_default().push(host));
    folded
        .iter()
        .map(|(text, names)| format!("  {}\n", harmless(&format!("{text}: {}", names.join(", ")))))
        .collect()
}

/// The data that the wiped hosts still hold, as lines to go after a sentence.
pub fn left_behind(site: &Site, plan: &Plan) -> String {
    match by_host(upshift_engine::left_behind(site, &plan.steps)).concat().trim_end() {
        "" => String::new(),
        kept => format!("\nKept, until you delete it:\n{kept}"),
    }
}

fn differences(steps: &[&Step], in_full: bool) -> String {
    let mut folded = BTreeMap::<_, Vec<String>>::new();
    for step in steps {
        step.differences
            .iter()
            .for_each(|difference| folded.entry(difference).or_default().push(step.host.clone()));
    }
    let (shown, mut text) = (if in_full { folded.len() } else { SHOWN_DIFFERENCES }, String::new());
    for (difference, names) in folded.iter().take(shown) {
        text += &format!("      {}\n", harmless(&format!("in {} on {}:", difference.name, hosts(names))));
        text.extend(difference.lines.iter().map(|line| format!("        {}\n", harmless(line))));
    }
    if shown < folded.len() {
        text += &format!("      and {} (-v shows them)\n", counted(folded.len() - shown, "more difference"));
    }
    text
}
