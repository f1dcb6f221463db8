//! Groups and hosts, as the sources build them up.

use crate::limits::{self, HOSTS, MEMBERSHIPS, NESTING, RANGE_ENTRIES};
use crate::syntax::{self, address};
use crate::variable::{Variable, Vars, assign};
use indexmap::{IndexMap, IndexSet};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use upshift_findings::{Finding, Source, id};

/// Positions in [`Graph::groups`] and [`Graph::hosts`].
pub type GroupId = usize;
pub type HostId = usize;

/// One file of `group_vars` or `host_vars`, after the position of the source that it lies beside.
pub type FileVars = (usize, Vars);

pub const ALL: GroupId = 0;
pub const UNGROUPED: GroupId = 1;
pub const PRIORITY: &str = "ansible_group_priority";

/// One host of an inventory.
#[derive(Debug)]
pub struct Host {
    pub(crate) id: HostId,
    name: Arc<str>,
    source: Source,
    /// The groups that name it.
    member_of: Vec<GroupId>,
    /// Those groups and their ancestors but for `all`, from weakest to strongest.
    pub(crate) groups: Arc<[GroupId]>,
    pub(crate) vars: Vars,
    pub(crate) file_vars: Vec<FileVars>,
}

impl Host {
    /// Ansible's `inventory_hostname`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Where the host is first named.
    pub fn source(&self) -> &Source {
        &self.source
    }
}

#[derive(Default)]
pub struct Group {
    pub source: Option<Source>,
    pub hosts: IndexSet<HostId>,
    /// Each with the place that makes it a child.
    pub children: IndexMap<GroupId, Option<Source>>,
    parents: Vec<GroupId>,
    pub priority: i64,
    pub vars: Vars,
    pub file_vars: Vec<FileVars>,
}

pub struct Graph {
    pub groups: IndexMap<Arc<str>, Group>,
    pub hosts: IndexMap<Arc<str>, Host>,
    pub merge_hashes: bool,
    force_valid_names: bool,
    range_entries: usize,
}

impl Graph {
    pub fn new(config: &crate::Config) -> Self {
        let built_in =
            ["all", "ungrouped"].map(|name| (name.into(), Group { priority: 1, ..Group::default() }));
        let mut graph = Self {
            groups: built_in.into(),
            hosts: IndexMap::new(),
            merge_hashes: config.merge_hashes,
            force_valid_names: config.force_valid_group_names,
            range_entries: 0,
        };
        graph.add_child(ALL, UNGROUPED, None);
        graph
    }

    pub fn group_name(&self, group: GroupId) -> &str {
        self.groups.get_index(group).expect("groups are never removed").0
    }

    pub fn add_group(&mut self, name: &str, source: &Source) -> GroupId {
        let valid =
            |(at, c): (usize, char)| if c.is_alphabetic() || (at > 0 && c.is_numeric()) { c } else { '_' };
        let name: Arc<str> = if self.force_valid_names {
            name.char_indices().map(valid).collect::<String>().into()
        } else {
            name.into()
        };
        let entry = self.groups.entry(name);
        let id = entry.index();
        entry
            .or_insert_with(|| Group { priority: 1, ..Group::default() })
            .source
            .get_or_insert_with(|| source.clone());
        id
    }

    pub fn add_child(&mut self, parent: GroupId, child: GroupId, source: Option<Source>) {
        if self.groups[parent].children.insert(child, source).is_none() {
            self.groups[child].parents.push(parent);
        }
    }

    /// A port counts only where the host is first named.
    pub fn add_host(
        &mut self,
        name: &str,
        group: GroupId,
        port: Option<u64>,
        at: &Source,
    ) -> Result<HostId, Finding> {
        if name.is_empty() {
            return Err(syntax::error("a host's name is empty", "Name the host, or remove the entry."));
        }
        let id = self.hosts.get_index_of(name).unwrap_or(self.hosts.len());
        if id == HOSTS {
            return Err(limits::exceeded(format!("the inventory has over {HOSTS} hosts")));
        }
        if id == self.hosts.len() {
            let name: Arc<str> = name.into();
            let port =
                port.filter(|&port| port != 0).map(|port| Variable::new(port.into(), at.clone(), false));
            let vars = port.map(|port| ("ansible_port".into(), port)).into_iter().collect();
            let host = Host {
                id,
                name: name.clone(),
                source: at.clone(),
                member_of: Vec::new(),
                groups: Arc::default(),
                file_vars: Vec::new(),
                vars,
            };
            self.hosts.insert(name, host);
        }
        if self.groups[group].hosts.insert(id) {
            self.hosts[id].member_of.push(group);
        }
        Ok(id)
    }

    /// Adds the hosts of a pattern such as `node[1:3]:2222`, and returns how many it names.
    pub fn add_hosts(
        &mut self,
        pattern: &str,
        group: GroupId,
        vars: &Vars,
        at: &Source,
    ) -> Result<usize, Finding> {
        let (pattern, port) = address::parse(pattern).unwrap_or((pattern, None));
        let names = address::expand(pattern)?;
        if names.len() > 1 {
            self.range_entries += names.len() * (1 + usize::from(port.is_some()) + vars.len());
            if self.range_entries > RANGE_ENTRIES {
                return Err(limits::exceeded(format!(
                    "ranges make over {RANGE_ENTRIES} hosts and host variables"
                )));
            }
        }
        for name in &names {
            let host = self.add_host(name, group, port, at)?;
            self.set_host_vars(host, vars)?;
        }
        Ok(names.len())
    }

    /// As in Ansible, a group of the same name takes the variables instead.
    pub fn set_host_vars(&mut self, host: HostId, vars: &Vars) -> Result<(), Finding> {
        let namesake = self.groups.get_index_of(self.hosts[host].name());
        for (name, variable) in vars {
            match namesake {
                Some(group) => self.set_group_var(group, name, variable)?,
                None => assign(&mut self.hosts[host].vars, name, variable, self.merge_hashes),
            }
        }
        Ok(())
    }

    pub fn set_group_var(
        &mut self,
        group: GroupId,
        name: &Arc<str>,
        variable: &Arc<Variable>,
    ) -> Result<(), Finding> {
        if &**name != PRIORITY {
            assign(&mut self.groups[group].vars, name, variable, self.merge_hashes);
            return Ok(());
        }
        let value = &variable.value;
        let number = value.as_f64().map(|number| number as i64).or_else(|| value.as_bool().map(i64::from));
        self.groups[group].priority =
            number.or_else(|| value.as_str()?.trim().parse().ok()).ok_or_else(|| {
                syntax::error(
                    format!("{PRIORITY} must be a whole number"),
                    "Give a number; the default is 1.",
                )
                .at(variable.source.clone())
            })?;
        Ok(())
    }

    /// Puts loose groups under `all` and loose hosts in `ungrouped`, and ranks each host's groups.
    pub fn settle(&mut self) -> Result<(), Finding> {
        for group in UNGROUPED..self.groups.len() {
            if self.groups[group].parents.is_empty() {
                self.add_child(ALL, group, None);
            }
        }
        let depths = self.depths()?;
        let mut ranked: HashMap<Vec<GroupId>, Arc<[GroupId]>> = HashMap::new();
        let mut memberships = 0;
        for id in 0..self.hosts.len() {
            let mut member_of = std::mem::take(&mut self.hosts[id].member_of);
            member_of.retain(|&group| group > UNGROUPED);
            if member_of.is_empty() {
                member_of.push(UNGROUPED);
                self.groups[UNGROUPED].hosts.insert(id);
            }
            let groups = ranked.entry(member_of).or_insert_with_key(|member_of| {
                let mut groups = self.reach(member_of, |group| group.parents.iter());
                groups.retain(|&group| group != ALL);
                groups.sort_by_key(|&group| {
                    (depths[group], self.groups[group].priority, self.group_name(group))
                });
                groups.into()
            });
            memberships += groups.len();
            if memberships > MEMBERSHIPS {
                return Err(limits::exceeded(format!(
                    "hosts belong to groups over {MEMBERSHIPS} times in all"
                )));
            }
            self.hosts[id].groups = groups.clone();
        }
        let hosts = &self.hosts;
        self.groups[UNGROUPED].hosts.retain(|&host| hosts[host].groups.contains(&UNGROUPED));
        Ok(())
    }

    /// The longest way down from `all` to each group.
    fn depths(&self) -> Result<Vec<usize>, Finding> {
        let mut waiting: Vec<usize> = self.groups.values().map(|group| group.parents.len()).collect();
        let mut depths = vec![0; waiting.len()];
        let mut ready = if waiting[ALL] == 0 { vec![ALL] } else { Vec::new() };
        while let Some(parent) = ready.pop() {
            for (&child, source) in &self.groups[parent].children {
                depths[child] = depths[child].max(depths[parent] + 1);
                if depths[child] > NESTING {
                    return Err(limits::too_deep("groups").at(source.clone()));
                }
                waiting[child] -= 1;
                ready.extend((waiting[child] == 0).then_some(child));
            }
        }
        let Some(mut group) = waiting.iter().position(|&parents| parents > 0) else { return Ok(depths) };
        // Each group left over has a parent left over, so walking up must come round.
        let mut seen = HashSet::new();
        loop {
            let parent =
                *self.groups[group].parents.iter().find(|&&parent| waiting[parent] > 0).expect("left over");
            let source = &self.groups[parent].children[&group];
            if !seen.insert(group) && source.is_some() {
                let (child, parent) = (self.group_name(group), self.group_name(parent));
                return Err(Finding::error(
                    id::INVENTORY_GROUP_LOOP,
                    format!("group {child} contains itself, through {parent}"),
                )
                .fix(format!("Take {child} out of the children of {parent}."))
                .at(source.clone()));
            }
            group = parent;
        }
    }

    /// `start` and every group that `next` leads to, nearest first.
    fn reach<'a, I: Iterator<Item = &'a GroupId>>(
        &'a self,
        start: &[GroupId],
        next: impl Fn(&'a Group) -> I,
    ) -> Vec<GroupId> {
        let mut found: IndexSet<GroupId> = start.iter().copied().collect();
        let mut position = 0;
        while let Some(&group) = found.get_index(position) {
            found.extend(next(&self.groups[group]));
            position += 1;
        }
        found.into_iter().collect()
    }

    /// The hosts of a group and of its descendants.
    pub fn hosts_in(&self, group: GroupId) -> IndexSet<HostId> {
        let groups = self.reach(&[group], |group| group.children.keys());
        groups.into_iter().flat_map(|group| &self.groups[group].hosts).copied().collect()
    }
}
