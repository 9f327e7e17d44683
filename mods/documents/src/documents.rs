//! Documents' records, and who may find, read and change each.

use std::collections::BTreeMap;

use common::catalog::{self, Continuation, Listed, Paging, Position, Shelf};
use common::check_size;
use modhost_sdk::{Error, Result, Table, bare_agent_id};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::time;

/// Only for private documents. Kept apart so that a list does not read them.
const MEMBERS: Table<String, Members> = Table::new("members");

const MAX_LISTED_AGENTS: usize = 1_000;
const MAX_AGENT_ID_BYTES: usize = 256;

pub type Members = BTreeMap<String, Right>;

#[derive(Clone, Copy, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Right {
    Read,
    Write,
}

pub struct Document {
    pub summary: Summary,
    /// None if it is open to every agent.
    pub members: Option<Members>,
    position: Position,
}

/// A document without its text.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    /// The document's id, a UUID.
    pub document_id: String,
    /// It need not be unique.
    pub name: String,
    /// The agent that created it.
    pub creator_agent_id: String,
    /// ISO 8601 in UTC, without a zone.
    pub created_timestamp: String,
    /// When its text or name last changed, in the same form.
    pub last_modified: String,
    /// Starts at 1, and rises by 1 with each save, edit and Yjs update.
    pub version: u64,
}

impl Document {
    pub fn create(creator: &str, name: String, levels: &BTreeMap<String, String>) -> Result<Self> {
        let members = if levels.is_empty() { None } else { Some(members(creator, levels)?) };
        let summary = Summary {
            document_id: modhost_sdk::uuid(),
            name,
            creator_agent_id: creator.into(),
            created_timestamp: time::now(),
            last_modified: time::now(),
            version: 1,
        };
        let id = &summary.document_id;

        let shelves = match &members {
            Some(members) => {
                MEMBERS.put(id, members)?;
                members.keys().map(|agent| shelf(Some(agent))).collect()
            }
            None => vec![shelf(None)],
        };
        Ok(Self { position: catalog::add(&shelves, id, &summary)?, summary, members })
    }

    /// The document, if the agent has this right to it. One that it may not read does not exist for it.
    pub fn open(id: &str, agent: &str, wanted: Right) -> Result<Self> {
        let (position, summary) = catalog::find(id)?.ok_or_else(unknown)?;
        let document = Self { summary, members: MEMBERS.get(id)?, position };
        match document.members.as_ref().map_or(Some(&Right::Write), |members| members.get(agent)) {
            None => Err(unknown()),
            Some(&right) if right < wanted => Err(Error::forbidden("the sender's access to the document is read_only")),
            Some(_) => Ok(document),
        }
    }

    /// A page of the documents that the agent may read.
    pub fn list(agent: &str, paging: &Paging) -> Result<(Listed<Summary>, Continuation)> {
        catalog::page(&shelf(None), Some(&shelf(Some(agent))), paging)
    }

    pub fn id(&self) -> &str {
        &self.summary.document_id
    }

    /// Gives the old name.
    pub fn rename(&mut self, name: String) -> Result<String> {
        let old_name = std::mem::replace(&mut self.summary.name, name);
        self.touch()?;
        Ok(old_name)
    }

    pub fn raise_version(&mut self) -> Result {
        self.summary.version += 1;
        self.touch()
    }

    fn touch(&mut self) -> Result {
        self.summary.last_modified = time::now();
        catalog::update(self.position, &self.summary)
    }
}

fn members(creator: &str, levels: &BTreeMap<String, String>) -> Result<Members> {
    if levels.len() > MAX_LISTED_AGENTS {
        return Err(Error::too_large(format!("access_permissions: may list at most {MAX_LISTED_AGENTS} agents")));
    }
    let mut members = Members::new();
    for (agent, level) in levels {
        let agent = bare_agent_id(agent);
        check_size("an agent id in access_permissions", agent.len(), MAX_AGENT_ID_BYTES)?;
        members.insert(agent.into(), if level == "read_only" { Right::Read } else { Right::Write });
    }
    members.insert(creator.into(), Right::Write);
    Ok(members)
}

fn unknown() -> Error {
    Error::not_found("there is no such document")
}

/// Where one agent finds its private documents, or everyone the open ones.
fn shelf(agent: Option<&str>) -> Shelf<'_> {
    agent.map_or_else(|| vec!["open"], |agent| vec!["agent", agent])
}
