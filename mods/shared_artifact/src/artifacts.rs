//! Artifacts' records, their catalog, and the news of each change.

use common::AnyText;
use common::catalog::{self, Continuation, Listed, Paging, Position, Shelf};
use modhost_sdk::access::AllowedGroups;
use modhost_sdk::{Error, Event, Manifest, Result, directory};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{SharedArtifact, contents};

const CREATED: &str = "shared_artifact.notification.created";
const UPDATED: &str = "shared_artifact.notification.updated";
const DELETED: &str = "shared_artifact.notification.deleted";

pub fn describe(manifest: &mut Manifest<SharedArtifact>) {
    for name in [CREATED, UPDATED, DELETED] {
        manifest.emits::<News>(name);
    }
}

pub struct Artifact {
    pub record: Record,
    position: Position,
}

/// An artifact without its content.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Record {
    /// The artifact's id, a UUID.
    pub artifact_id: String,
    /// Left out if it has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    /// The media type of the content.
    pub mime_type: String,
    /// The bytes of the text in UTF-8, or of other content once decoded.
    file_size: u64,
    /// `artifacts/ARTIFACT_ID`, a label only.
    file_path: String,
    allowed_agent_groups: AllowedGroups,
    /// The agent that created it.
    created_by: String,
    /// Unix seconds.
    created_at: u64,
    /// Unix seconds.
    updated_at: u64,
}

/// Goes to each agent that has access to the artifact, except the one acting.
#[derive(Serialize, JsonSchema)]
struct News<'a> {
    /// The artifact's id.
    artifact_id: &'a str,
    /// Null if it has none.
    name: Option<&'a str>,
    /// The media type of the content.
    mime_type: &'a str,
    /// The agent that created it.
    created_by: &'a str,
    allowed_agent_groups: &'a AllowedGroups,
}

impl Artifact {
    pub fn create(
        event: &Event,
        name: Option<String>,
        mime_type: String,
        allowed_agent_groups: AllowedGroups,
        content: AnyText,
    ) -> Result<Self> {
        let id = modhost_sdk::uuid();
        let record = Record {
            file_size: contents::write(&id, &mime_type, content)?,
            file_path: format!("artifacts/{id}"),
            artifact_id: id,
            name,
            mime_type,
            allowed_agent_groups,
            created_by: event.source().into(),
            created_at: event.timestamp(),
            updated_at: event.timestamp(),
        };
        let artifact = Self { position: catalog::add(&record.shelves(), &record.artifact_id, &record)?, record };
        artifact.announce(event, CREATED)?;
        Ok(artifact)
    }

    /// The artifact, if the sender has access to it.
    pub fn open(id: &str) -> Result<Self> {
        let (position, record): (_, Record) =
            catalog::find(id)?.ok_or_else(|| Error::not_found("there is no such artifact"))?;
        record.allowed_agent_groups.check_sender()?;
        Ok(Self { record, position })
    }

    /// A page of the records that the sender has access to.
    pub fn list(mime_type: Option<&str>, paging: &Paging) -> Result<(Listed<Record>, Continuation)> {
        let sender = directory::sender();
        let own = sender.as_ref().map(|sender| shelf(Some(&sender.group), mime_type));
        catalog::page(&shelf(None, mime_type), own.as_ref(), paging)
    }

    pub fn update(mut self, event: &Event, content: AnyText) -> Result {
        self.record.file_size = contents::write(self.id(), &self.record.mime_type, content)?;
        self.record.updated_at = event.timestamp();
        catalog::update(self.position, &self.record)?;
        self.announce(event, UPDATED)
    }

    pub fn delete(self, event: &Event) -> Result {
        contents::delete(self.id())?;
        catalog::remove(&self.record.shelves(), self.id(), self.position)?;
        self.announce(event, DELETED)
    }

    fn id(&self) -> &str {
        &self.record.artifact_id
    }

    fn announce(&self, event: &Event, event_name: &str) -> Result {
        let Record { artifact_id, name, mime_type, created_by, allowed_agent_groups, .. } = &self.record;
        let news = News { artifact_id, name: name.as_deref(), mime_type, created_by, allowed_agent_groups };
        allowed_agent_groups.notify(event, event_name, &news)
    }
}

impl Record {
    fn shelves(&self) -> Vec<Shelf<'_>> {
        let groups = match self.allowed_agent_groups.names() {
            [] => vec![None],
            names => names.iter().map(|name| Some(name.as_str())).collect(),
        };
        groups.into_iter().flat_map(|group| [shelf(group, None), shelf(group, Some(&self.mime_type))]).collect()
    }
}

/// Where a group, or everyone, finds the artifacts of one type, or of any.
fn shelf<'a>(group: Option<&'a str>, mime_type: Option<&'a str>) -> Shelf<'a> {
    let mut shelf = group.map_or_else(|| vec!["open"], |group| vec!["group", group]);
    shelf.extend(mime_type);
    shelf
}
