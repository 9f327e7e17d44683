//! Who belongs to a project: those named at its start, and whoever is in one of its groups now.

use std::collections::{BTreeMap, BTreeSet};

use modhost_sdk::directory::{self, Agent};
use modhost_sdk::{Audience, Error, Result, emit};
use serde::Serialize;

use crate::projects::Record;

pub fn sender() -> Result<Agent> {
    directory::sender().ok_or_else(denied)
}

pub fn denied() -> Error {
    Error::forbidden("Access denied")
}

pub fn named(project: &Record) -> impl Iterator<Item = &String> {
    [&project.initiator_agent_id].into_iter().chain(&project.collaborators)
}

pub fn admit(project: &Record, agent: &Agent) -> Result {
    let is_member = project.agent_groups.contains(&agent.group) || named(project).any(|id| *id == agent.id);
    if is_member { Ok(()) } else { Err(denied()) }
}

pub fn tell_all(project: &Record, name: &str, news: &impl Serialize) -> Result {
    emit(name, news).audience(audience(project)).send()
}

pub fn tell_others(project: &Record, actor: &str, name: &str, news: &impl Serialize) -> Result {
    emit(name, news).audience(audience(project).except(actor)).send()
}

fn audience(project: &Record) -> Audience {
    let named = named(project).fold(Audience::default(), Audience::agent);
    project.agent_groups.iter().fold(named, Audience::group).each_as_target()
}

/// Lists projects' members, asking the host about each group once.
#[derive(Default)]
pub struct Roster(BTreeMap<String, Vec<String>>);

impl Roster {
    pub fn members(&mut self, project: &Record) -> BTreeSet<String> {
        let mut members: BTreeSet<String> = named(project).cloned().collect();
        for group in &project.agent_groups {
            members.extend(self.0.entry(group.clone()).or_insert_with(|| registered_in(group)).iter().cloned());
        }
        members
    }
}

/// A group's config can list ids that never gave its password. They have no access, so they are left out.
fn registered_in(group: &str) -> Vec<String> {
    let mut ids = directory::group_members(group);
    ids.retain(|id| directory::find_agent(id).is_some_and(|agent| agent.group == group));
    ids
}
