//! What stands in the way of planning the components.
//!
//! Each is judged against the cluster as it is: a host that is unlisted, limited away or silent still exists.

use super::{Component, Components, Ending, View};
use crate::kube::listing::Paths;
use crate::live::Live;
use crate::plan::Selection;
use crate::site::Machine;
use upshift_cluster::Cluster;
use upshift_findings::{Finding, Severity, id};

/// An error, or a warning where `upshift_accept` names it.
pub fn unless_accepted(cluster: &Cluster, mut harm: Finding) -> Finding {
    if cluster.accepts(&harm.id) {
        return Finding { severity: Severity::Warning, message: harm.message + " (accepted)", ..harm };
    }
    // `-e` replaces the inventory's value, so the line repeats what that accepts.
    let all = Vec::from_iter(cluster.upkeep.accepted.iter().chain([&harm.id]).cloned()).join(",");
    harm.fix += &format!("; to go ahead all the same, add -e upshift_accept={all}");
    harm
}

impl Components {
    /// For any run that plans them.
    pub fn guards(&self, view: View, live: &Live, is_selected: Selection) -> Vec<Finding> {
        let all_wanted =
            view.site.survey.authority().map(|held| self.wanted_paths(view, held)).unwrap_or_default();
        let mut findings =
            Vec::from_iter(self.iter().flat_map(|component| component.lacking_images(view, live)));
        findings
            .extend(self.iter().filter_map(|component| component.ends(view, live, is_selected, &all_wanted)));
        findings
            .extend(self.available(view).flat_map(|component| (component.guards)(view, live, is_selected)));
        findings.extend(self.available(view).filter_map(|component| (component.obstacle)(view, live)));
        findings
    }

    pub fn checks(&self, view: View) -> Vec<Finding> {
        self.iter().flat_map(|component| (component.checks)(view)).chain(self.warnings(view)).collect()
    }

    /// For `remove`.
    pub fn removal_guards(&self, view: View, live: &Live) -> Vec<Finding> {
        let of_hosts = |component: &'static Component| {
            view.site.leaving.iter().filter_map(move |machine| (component.removal_guard)(view, machine))
        };
        let ended = self.iter().filter_map(|component| component.ends_with_hosts(view, live));
        ended.chain(self.iter().flat_map(of_hosts)).collect()
    }
}

impl Component {
    /// An optional one is left out, unless it runs: it would then be left with certificates that nobody renews.
    fn lacking_images(&self, view: View, live: &Live) -> Vec<Finding> {
        let runs = || view.nodes().any(|node| self.is_placed_on(node)) || !self.unseen(view, live).is_empty();
        let lack = |image: &super::Image| {
            let name = self.name;
            let finding = match image.addon.is_some_and(|addon| addon.optional) && !runs() {
                true => Finding::warning(
                    id::BUNDLE_LACKS_IMAGE,
                    format!("the bundle has no {} image, so it is not installed", image.name),
                ),
                false => Finding::error(
                    id::BUNDLE_LACKS_IMAGE,
                    format!("the bundle has no {} image, which the {name} needs", image.name),
                ),
            };
            let fix = format!("make one with `upshift bundle create -i INVENTORY`{}", self.or_turn_off());
            finding.at(view.cluster.source_of("upshift_bundle")).fix(fix)
        };
        self.missing_images(view).map(lack).collect()
    }

    /// The nodes that run it, by what the API says, and that this run has not surveyed.
    fn unseen<'l>(&self, view: View, live: &'l Live) -> Vec<&'l str> {
        let nodes = self.services().flat_map(|service| live.nodes_running(service.part));
        nodes.filter(|node| !view.sees(node)).collect()
    }

    fn is_served_unseen(&self, view: View, live: &Live) -> bool {
        self.unseen(view, live).iter().any(|node| live.is_ready(node) && !view.site.removes(node))
    }

    fn or_turn_off(&self) -> String {
        self.ending
            .iter()
            .flat_map(|ending| ending.switch)
            .map(|switch| format!(", or set {switch}=false"))
            .collect()
    }

    fn unless_turned_off(&self, view: View) -> Option<&Ending> {
        self.ending.as_ref().filter(|ending| !(ending.turned_off)(view.cluster))
    }

    fn ends(&self, view: View, live: &Live, is_selected: Selection, all_wanted: &Paths) -> Option<Finding> {
        let ending = self.unless_turned_off(view)?;
        let placed = Vec::from_iter(view.nodes().filter(|node| self.is_placed_on(node)));
        let unseen = self.unseen(view, live);
        let has_objects = || {
            let mut sets =
                self.objects().filter_map(|objects| Some(objects.set(view, view.site.survey.authority()?)));
            // Those of a service that no longer runs anywhere serve nobody.
            self.services().next().is_none() && sets.any(|set| !set.leftovers(live, all_wanted).is_empty())
        };
        let runs_afterwards = |node: &Machine| match is_selected(node) {
            true => self.services().any(|service| (service.on)(view, node)),
            false => self.is_placed_on(node),
        };
        let (why, fix) = if !(ending.wanted)(view.cluster)
            && (!placed.is_empty() || !unseen.is_empty() || has_objects())
        {
            (ending.why, format!("{}{}", ending.fix, self.or_turn_off()))
        } else if !placed.is_empty()
            && !view.nodes().any(runs_afterwards)
            && !self.is_served_unseen(view, live)
        {
            (
                "the nodes that are to take it over are not in this run",
                "widen --limit, or bring those nodes back".to_owned(),
            )
        } else {
            return None;
        };
        let finding = Finding::error(ending.id, format!("this would end the {}, since {why}", self.name));
        let hosts = placed.iter().map(|node| node.host.name.as_str()).chain(unseen);
        Some(unless_accepted(view.cluster, finding.on_all(hosts).fix(fix)))
    }

    fn ends_with_hosts(&self, view: View, live: &Live) -> Option<Finding> {
        let ending = self.unless_turned_off(view)?;
        let listed = view.site.leaving.iter().filter(|node| self.is_placed_on(node));
        let unlisted =
            self.unseen(view, live).into_iter().filter(|node| live.is_ready(node) && view.site.removes(node));
        let going = Vec::from_iter(listed.map(|node| node.host.name.as_str()).chain(unlisted));
        let stays = view.nodes().any(|node| self.is_placed_on(node)) || self.is_served_unseen(view, live);
        (!going.is_empty() && !stays).then(|| {
            let message = format!("this would end the {}, which runs on no other host", self.name);
            let finding = Finding::error(ending.id, message).on_all(going);
            unless_accepted(
                view.cluster,
                finding.fix("first give another node its labels, and run `upshift apply`"),
            )
        })
    }
}
