//! Who is in each document, and where their cursors are.
//!
//! This is state, so that it outlasts a replaced instance. A visit counts only if it began after both
//! the server's start and its agent's arrival, so one write ends any number of visits.

use std::collections::BTreeMap;

use modhost_sdk::json::Whole;
use modhost_sdk::{Cell, Result, Table, now};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const STARTED: Cell<u64> = Cell::new("started");
/// When each agent first visited a document, since it registered.
const ARRIVALS: Table<String, u64> = Table::new("arrival");
/// By document, earliest first.
const VISITS: Table<String, Vec<Visit>> = Table::new("visits");
const RECENT: Table<String, Vec<String>> = Table::new("recent");

/// One more ends the earliest, since agents that only read seldom say that they leave.
const MAX_VISITS: usize = 256;
/// An agent's departure is announced in each of these, with the whole text.
const MAX_RECENT: usize = 16;

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Cursor {
    /// 0 if absent.
    pub line: Whole,
    /// 0 if absent.
    pub column: Whole,
}

#[derive(Serialize, Deserialize)]
struct Visit {
    agent: String,
    began: u64,
    /// An agent may set a cursor without having entered.
    entered: bool,
    cursor: Option<Cursor>,
}

pub struct Presence {
    document: String,
    visits: Vec<Visit>,
}

pub fn end_every_visit() -> Result {
    STARTED.set(&now())
}

pub fn end_visits_of(agent: &str) -> Result {
    if !ARRIVALS.contains(agent) {
        return Ok(());
    }
    RECENT.delete(agent)?;
    ARRIVALS.delete(agent)
}

/// The documents that the agent entered last, latest first.
pub fn recent_documents(agent: &str) -> Result<Vec<String>> {
    Ok(RECENT.get(agent)?.unwrap_or_default())
}

impl Presence {
    pub fn of(document: &str) -> Result<Self> {
        let started = STARTED.get()?.unwrap_or(0);
        let mut visits = Vec::new();
        for visit in VISITS.get(document)?.unwrap_or_default() {
            if visit.began >= started && ARRIVALS.get(&visit.agent)?.is_some_and(|arrival| visit.began >= arrival) {
                visits.push(visit);
            }
        }
        Ok(Self { document: document.into(), visits })
    }

    pub fn active_users(&self) -> Vec<String> {
        self.visits.iter().filter(|visit| visit.entered).map(|visit| visit.agent.clone()).collect()
    }

    pub fn cursors(&self) -> BTreeMap<&str, Cursor> {
        self.visits.iter().filter_map(|visit| Some((visit.agent.as_str(), visit.cursor?))).collect()
    }

    /// False if the agent was already active.
    pub fn enter(&mut self, agent: &str) -> Result<bool> {
        if std::mem::replace(&mut self.visit(agent)?.entered, true) {
            return Ok(false);
        }
        let mut recent = recent_documents(agent)?;
        recent.retain(|document| *document != self.document);
        recent.insert(0, self.document.clone());
        recent.truncate(MAX_RECENT);
        RECENT.put(agent, &recent)?;
        self.save()?;
        Ok(true)
    }

    /// False if the agent was not active.
    pub fn leave(&mut self, agent: &str) -> Result<bool> {
        let Some(at) = self.position(agent) else { return Ok(false) };
        let visit = self.visits.remove(at);
        self.save()?;
        Ok(visit.entered)
    }

    pub fn set_cursor(&mut self, agent: &str, cursor: Cursor) -> Result {
        self.visit(agent)?.cursor = Some(cursor);
        self.save()
    }

    /// The agent's visit, begun now if it has none.
    fn visit(&mut self, agent: &str) -> Result<&mut Visit> {
        if let Some(at) = self.position(agent) {
            return Ok(&mut self.visits[at]);
        }
        if !ARRIVALS.contains(agent) {
            ARRIVALS.put(agent, &now())?;
        }
        if self.visits.len() == MAX_VISITS {
            self.visits.remove(0);
        }
        Ok(self.visits.push_mut(Visit { agent: agent.into(), began: now(), entered: false, cursor: None }))
    }

    fn position(&self, agent: &str) -> Option<usize> {
        self.visits.iter().position(|visit| visit.agent == agent)
    }

    fn save(&self) -> Result {
        VISITS.put(&self.document, &self.visits)
    }
}
