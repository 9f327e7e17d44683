//! The requests that the mod answers, each also a tool.

use common::catalog::{Continuation, Listed, Paging};
use common::{AnyText, MAX_NAME_BYTES, check_size, mime_type_or};
use modhost_sdk::access::{self, AllowedGroups};
use modhost_sdk::{Event, Manifest, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::artifacts::{Artifact, Record};
use crate::{SharedArtifact, contents};

const CREATE: &str = "shared_artifact.create";
const GET: &str = "shared_artifact.get";
const UPDATE: &str = "shared_artifact.update";
const DELETE: &str = "shared_artifact.delete";
const LIST: &str = "shared_artifact.list";

pub fn describe(manifest: &mut Manifest<SharedArtifact>) {
    access::answer(manifest, CREATE, create);
    access::answer(manifest, GET, get);
    access::answer(manifest, UPDATE, update);
    access::answer(manifest, DELETE, delete);
    access::answer(manifest, LIST, list);
    manifest.request_tool::<Create>(
        "create_artifact",
        CREATE,
        "Share text, or binary content as base64, and get its id.",
    );
    manifest.request_tool::<Named>("get_artifact", GET, "Read an artifact's content and details.");
    manifest.request_tool::<Update>("update_artifact", UPDATE, "Replace an artifact's content.");
    manifest.request_tool::<Named>("delete_artifact", DELETE, "Remove an artifact for good.");
    manifest.request_tool::<List>("list_artifacts", LIST, "List the artifacts that you have access to, oldest first.");
}

/// Stores an artifact under a new id.
#[derive(Deserialize, JsonSchema)]
struct Create {
    /// Text for `text/*`, `application/json`, `application/xml` and `application/javascript`, and base64
    /// for any other type. Up to 16 MiB as JSON. What is not a string stands for its JSON text.
    content: AnyText,
    /// Up to 1,024 bytes. It need not be unique.
    name: Option<String>,
    /// Up to 256 bytes; `text/plain` if absent.
    mime_type: Option<String>,
    /// The groups that have access. Every agent has if there are none.
    allowed_agent_groups: Option<AllowedGroups>,
}

/// Names one artifact.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Named {
    /// The artifact's id.
    artifact_id: String,
}

/// Replaces an artifact's content. Its name, type and groups stay.
#[derive(Deserialize, JsonSchema)]
struct Update {
    /// The artifact's id.
    artifact_id: String,
    /// Text or base64, as the artifact's type asks. Up to 16 MiB as JSON.
    content: AnyText,
}

/// Lists the artifacts that the sender has access to.
#[derive(Deserialize, JsonSchema)]
struct List {
    /// Only those of exactly this type.
    mime_type: Option<String>,
    #[serde(flatten)]
    paging: Paging,
}

#[derive(Serialize, JsonSchema)]
struct Found {
    #[serde(flatten)]
    record: Record,
    /// Text or base64, as `mime_type` asks.
    content: String,
}

#[derive(Serialize, JsonSchema)]
struct Listing {
    /// Oldest first.
    artifacts: Listed<Record>,
    #[serde(flatten)]
    continuation: Continuation,
}

fn create(event: &Event, request: Create) -> Result<Named> {
    check_size("name", request.name.as_ref().map_or(0, String::len), MAX_NAME_BYTES)?;
    let mime_type = mime_type_or("text/plain", request.mime_type)?;
    let groups = request.allowed_agent_groups.unwrap_or_default();
    let artifact = Artifact::create(event, request.name, mime_type, groups, request.content)?;
    Ok(Named { artifact_id: artifact.record.artifact_id })
}

fn get(_: &Event, request: Named) -> Result<Found> {
    let record = Artifact::open(&request.artifact_id)?.record;
    Ok(Found { content: contents::read(&record.artifact_id, &record.mime_type)?, record })
}

fn update(event: &Event, request: Update) -> Result<Named> {
    Artifact::open(&request.artifact_id)?.update(event, request.content)?;
    Ok(Named { artifact_id: request.artifact_id })
}

fn delete(event: &Event, request: Named) -> Result<Named> {
    Artifact::open(&request.artifact_id)?.delete(event)?;
    Ok(request)
}

fn list(_: &Event, request: List) -> Result<Listing> {
    let mime_type = Some(mime_type_or("", request.mime_type)?).filter(|mime_type| !mime_type.is_empty());
    let (artifacts, continuation) = Artifact::list(mime_type.as_deref(), &request.paging)?;
    Ok(Listing { artifacts, continuation })
}
