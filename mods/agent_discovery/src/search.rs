//! Lists of the agents that match a filter.

use modhost_sdk::json::Whole;
use modhost_sdk::{Error, Event, Manifest, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::entries::{self, Entry};
use crate::index::Search;
use crate::{Discovery, terms};

pub const SEARCH: &str = "discovery.agents.search";
pub const LIST: &str = "discovery.agents.list";
const MAX_LIMIT: u64 = 10_000;
const PAGE_BYTES: usize = 8 << 20;

pub fn describe(manifest: &mut Manifest<Discovery>) {
    manifest.answer(SEARCH, find);
    manifest.answer(LIST, find);
}

/// Finds agents by their capabilities.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Find {
    /// Each key must be in an agent's capabilities. A list matches a list that has any of its items, an object
    /// matches an object by these same rules, and any other value must be equal. Up to 64 KiB and 256 values.
    /// Absent or empty, it matches everyone.
    #[schemars(with = "Option<Map<String, Value>>")]
    filter: Option<Box<RawValue>>,
    /// The most agents to return, from 1 to 10,000, which is the default. A page also ends at 8 MiB.
    limit: Option<Whole>,
    /// The `next` of the page before.
    after: Option<Whole>,
}

#[derive(Serialize, JsonSchema)]
struct Found {
    /// In order of registration.
    agents: Vec<Entry>,
    /// The length of `agents`.
    count: usize,
    /// The `after` of the following page. Absent from the last.
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<u64>,
}

fn find(_: &Discovery, _: &Event, request: Find) -> Result<Found> {
    let limit = request.limit.map_or(MAX_LIMIT, |limit| limit.0);
    if !(1..=MAX_LIMIT).contains(&limit) {
        return Err(Error::invalid(format!("limit: must be from 1 to {MAX_LIMIT}")));
    }
    let query = request.filter.as_deref().map(terms::of_filter).transpose()?.unwrap_or_default();
    let after = request.after.unwrap_or_default().0;
    let mut search = Search::new(query, after)?;
    let (mut agents, mut bytes, mut last) = (Vec::new(), 0, after);
    while let Some(hits) = search.next_hits()? {
        for position in hits.positions().filter(|position| *position > after) {
            if agents.len() as u64 == limit || bytes >= PAGE_BYTES {
                return Ok(Found { count: agents.len(), agents, next: Some(last) });
            }
            let entry = entries::at(position)?;
            bytes += entry.agent_id.len() + entry.capabilities.get().len();
            agents.push(entry);
            last = position;
        }
    }
    Ok(Found { count: agents.len(), agents, next: None })
}
