//! Who did what to each document.

use modhost_sdk::json::Whole;
use modhost_sdk::{Error, Manifest, Result, Table};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::documents::{Document, Right};
use crate::{Documents, request, time};

/// Numbered from 0 without gaps, so an offset is a key.
const ENTRIES: Table<(String, u64), Entry> = Table::new("history");
const LENGTHS: Table<String, u64> = Table::new("history_length");

const GET_HISTORY: &str = "document.get_history";
const DEFAULT_LIMIT: u64 = 50;
const MAX_LIMIT: u64 = 1_000;

pub fn describe(manifest: &mut Manifest<Documents>) {
    request::answer(manifest, GET_HISTORY, read);
    manifest.request_tool::<Read>("get_document_history", GET_HISTORY, "See who did what to a document, oldest first.");
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase", tag = "operation_type", content = "details")]
pub enum Action {
    /// The document was created with this name.
    Create { document_name: String },
    /// A save made this version.
    Save { version: u64 },
    /// Its name changed.
    Rename { old_name: String, new_name: String },
    /// The agent became an active user.
    Enter {},
    /// The agent stopped being one.
    Leave {},
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Entry {
    /// A UUID.
    operation_id: String,
    #[serde(flatten)]
    action: Action,
    /// The agent that acted.
    agent_id: String,
    /// ISO 8601 in UTC, without a zone.
    timestamp: String,
}

/// Reads a document's history. Edits and Yjs updates are not in it.
#[derive(Deserialize, JsonSchema)]
struct Read {
    /// The document's id.
    document_id: String,
    /// The most entries to give, up to 1,000; 50 if absent.
    limit: Option<Whole>,
    /// The entries to skip.
    offset: Option<Whole>,
}

#[derive(Serialize, JsonSchema)]
struct History {
    /// The document's id.
    document_id: String,
    /// Oldest first.
    operations: Vec<Entry>,
    /// The length of the whole history.
    total_operations: u64,
}

pub fn record(document: &Document, agent: &str, action: Action) -> Result {
    let (id, length) = (document.id(), length(document)?);
    let entry = Entry { operation_id: modhost_sdk::uuid(), action, agent_id: agent.into(), timestamp: time::now() };
    ENTRIES.put((id, length), &entry)?;
    LENGTHS.put(id, &(length + 1))
}

fn read(_: &Documents, agent: &str, request: Read) -> Result<History> {
    let document = Document::open(&request.document_id, agent, Right::Read)?;
    let limit = request.limit.map_or(DEFAULT_LIMIT, |limit| limit.0);
    if limit > MAX_LIMIT {
        return Err(Error::invalid(format!("limit: must be at most {MAX_LIMIT}")));
    }
    let (id, offset) = (document.id(), request.offset.unwrap_or_default().0);
    let page = ENTRIES.under((id,)).from((id, offset)).page(limit as usize)?;
    let operations = page.rows.into_iter().map(|(_, entry)| entry).collect();
    Ok(History { document_id: request.document_id, operations, total_operations: length(&document)? })
}

fn length(document: &Document) -> Result<u64> {
    Ok(LENGTHS.get(document.id())?.unwrap_or(0))
}
