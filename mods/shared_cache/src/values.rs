//! The requests that create and update strings, and that read and delete any entry.

use common::{AnyText, Content, mime_type_or};
use modhost_sdk::access::{self, AllowedGroups};
use modhost_sdk::{Event, Manifest, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::SharedCache;
use crate::entries::{Body, Entry, FileFacts, Summary};

const CREATE: &str = "shared_cache.create";
const GET: &str = "shared_cache.get";
const UPDATE: &str = "shared_cache.update";
const DELETE: &str = "shared_cache.delete";

pub fn describe(manifest: &mut Manifest<SharedCache>) {
    access::answer(manifest, CREATE, create);
    access::answer(manifest, GET, get);
    access::answer(manifest, UPDATE, update);
    access::answer(manifest, DELETE, delete);
    manifest.request_tool::<Create>("create_cache", CREATE, "Store a string for other agents, and get its id.");
    manifest.request_tool::<Named>("get_cache", GET, "Read a cached string, or the name and size of a cached file.");
    manifest.request_tool::<Update>("update_cache", UPDATE, "Replace a cached string.");
    manifest.request_tool::<Named>("delete_cache", DELETE, "Remove a cached string or file for good.");
}

/// Stores a string under a new id. It stays until it is deleted.
#[derive(Deserialize, JsonSchema)]
struct Create {
    /// Up to 16 MiB as JSON. What is not a string is stored as its JSON text.
    value: AnyText,
    /// Up to 256 bytes; `text/plain` if absent.
    mime_type: Option<String>,
    /// The groups that have access. Every agent has if there are none.
    allowed_agent_groups: Option<AllowedGroups>,
}

/// Names one entry.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Named {
    /// The entry's id.
    cache_id: String,
}

/// Replaces an entry's string. A file cannot be updated.
#[derive(Deserialize, JsonSchema)]
struct Update {
    /// The entry's id.
    cache_id: String,
    /// Up to 16 MiB as JSON. What is not a string is stored as its JSON text.
    value: AnyText,
}

#[derive(Serialize, JsonSchema)]
struct Found {
    #[serde(flatten)]
    summary: Summary,
    /// The string. For a file it is only a label: use `shared_cache.file.download`.
    value: String,
    /// Unix seconds.
    created_at: u64,
    /// Unix seconds.
    updated_at: u64,
    /// Whether it is a file, and so has `filename` and `file_size`.
    is_file: bool,
    #[serde(flatten)]
    file: Option<FileFacts>,
}

fn create(event: &Event, request: Create) -> Result<Named> {
    let mime_type = mime_type_or("text/plain", request.mime_type)?;
    let body = Body::Value(Content::keep(request.value.into_text("value")?.as_bytes())?);
    Ok(Named { cache_id: Entry::create(event, mime_type, request.allowed_agent_groups, body)?.cache_id })
}

fn get(_: &Event, request: Named) -> Result<Found> {
    let Entry { summary, created_at, updated_at, body } = Entry::open(&request.cache_id)?;
    let (value, file) = match body {
        Body::Value(content) => (content.text()?, None),
        Body::File(facts, _) => (format!("files/{}", summary.cache_id), Some(facts)),
    };
    Ok(Found { summary, value, created_at, updated_at, is_file: file.is_some(), file })
}

fn update(event: &Event, request: Update) -> Result<Named> {
    Entry::open(&request.cache_id)?.update(event, &request.value.into_text("value")?)?;
    Ok(Named { cache_id: request.cache_id })
}

fn delete(event: &Event, request: Named) -> Result<Named> {
    Entry::open(&request.cache_id)?.delete(event)?;
    Ok(request)
}
