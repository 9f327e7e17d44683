//! The directory's entries, kept in step with the index.

use std::collections::BTreeSet;

use modhost_sdk::directory::Agent;
use modhost_sdk::json::{self, Object};
use modhost_sdk::{Cell, Error, Result, Table};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::index::Changes;
use crate::terms::{self, Term};

const LAST_POSITION: Cell<u64> = Cell::new("last_position");
/// By position, which is the order of registration.
const ENTRIES: Table<u64, Entry> = Table::new("entry");
const REGISTRATIONS: Table<String, Registration> = Table::new("agent");

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Entry {
    pub agent_id: String,
    pub agent_group: String,
    /// As the agent gave them.
    pub capabilities: Box<RawValue>,
}

#[derive(Serialize, Deserialize)]
pub struct Registration {
    position: u64,
    /// Of the group and metadata. It shows whether the agent registered anew while the mod was not running.
    digest: String,
}

impl Registration {
    pub fn is_of(&self, agent: &Agent) -> bool {
        self.digest == digest(agent)
    }
}

fn digest(agent: &Agent) -> String {
    terms::digest(&[&*agent.group, &agent.metadata].join("\n"))
}

pub fn registrations() -> impl Iterator<Item = Result<(String, Registration)>> {
    REGISTRATIONS.rows()
}

pub fn at(position: u64) -> Result<Entry> {
    ENTRIES.get(position)?.ok_or_else(|| Error::internal(format!("the directory has no entry {position}")))
}

pub fn find(agent_id: &str) -> Result<Option<Entry>> {
    REGISTRATIONS.get(agent_id)?.map(|registration| at(registration.position)).transpose()
}

/// Lists an agent with the capabilities in its metadata. One that is listed already keeps its position.
pub fn register(agent: Agent, changes: &mut Changes) -> Result<Entry> {
    let (position, old) = match REGISTRATIONS.get(&agent.id)? {
        Some(Registration { position, .. }) => (position, at(position)?.terms()),
        None => (LAST_POSITION.increment()?, BTreeSet::new()),
    };
    REGISTRATIONS.put(&agent.id, &Registration { position, digest: digest(&agent) })?;
    let given = json::parse::<Object>(&agent.metadata).unwrap_or_default().get("capabilities");
    let capabilities = given.map_or_else(no_capabilities, ToOwned::to_owned);
    let entry = Entry { agent_id: agent.id, agent_group: agent.group, capabilities };
    entry.store(position, &old, changes)?;
    Ok(entry)
}

pub fn no_capabilities() -> Box<RawValue> {
    RawValue::from_string("{}".into()).expect("an empty object is JSON")
}

pub fn set_capabilities(agent_id: &str, capabilities: Box<RawValue>, changes: &mut Changes) -> Result<Entry> {
    let registration = REGISTRATIONS.get(agent_id)?;
    let position = registration.ok_or_else(|| Error::forbidden("only a registered agent has capabilities"))?.position;
    let entry = at(position)?;
    let old = entry.terms();
    let entry = Entry { capabilities, ..entry };
    entry.store(position, &old, changes)?;
    Ok(entry)
}

pub fn remove(agent_id: &str, changes: &mut Changes) -> Result {
    let Some(Registration { position, .. }) = REGISTRATIONS.get(agent_id)? else { return Ok(()) };
    at(position)?.terms().iter().try_for_each(|term| changes.set(term, position, false))?;
    ENTRIES.delete(position)?;
    REGISTRATIONS.delete(agent_id)
}

impl Entry {
    /// A mod cannot refuse a registration, so capabilities that cannot be searched match only an empty filter.
    fn terms(&self) -> BTreeSet<Term> {
        let mut terms = terms::of_capabilities(&self.capabilities).unwrap_or_default();
        terms.insert(Term::anyone());
        terms
    }

    fn store(&self, position: u64, old: &BTreeSet<Term>, changes: &mut Changes) -> Result {
        let new = self.terms();
        new.symmetric_difference(old).try_for_each(|term| changes.set(term, position, new.contains(term)))?;
        ENTRIES.put(position, self)
    }
}
