//! Entries as they are stored, and the news of each change.

use common::Content;
use modhost_sdk::access::AllowedGroups;
use modhost_sdk::blobs::Blob;
use modhost_sdk::{Error, Event, Manifest, Result, Table};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::SharedCache;

const ENTRIES: Table<String, Entry> = Table::new("entry");

const CREATED: &str = "shared_cache.notification.created";
const UPDATED: &str = "shared_cache.notification.updated";
const DELETED: &str = "shared_cache.notification.deleted";

pub fn describe(manifest: &mut Manifest<SharedCache>) {
    for name in [CREATED, UPDATED, DELETED] {
        manifest.emits::<Summary>(name);
    }
}

#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub summary: Summary,
    pub created_at: u64,
    pub updated_at: u64,
    pub body: Body,
}

/// An entry without its content. News of it goes to each agent that has access, except the one acting.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    /// The entry's id, a UUID.
    pub cache_id: String,
    /// The media type of the content.
    pub mime_type: String,
    /// The agent that created it.
    created_by: String,
    allowed_agent_groups: AllowedGroups,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Body {
    Value(Content),
    /// A blob however small, since only a blob can be streamed.
    File(FileFacts, Blob),
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct FileFacts {
    /// The file's name, without folders.
    pub filename: String,
    /// In bytes.
    pub file_size: u64,
}

impl Entry {
    pub fn create(event: &Event, mime_type: String, groups: Option<AllowedGroups>, body: Body) -> Result<Summary> {
        let summary = Summary {
            cache_id: modhost_sdk::uuid(),
            mime_type,
            created_by: event.source().into(),
            allowed_agent_groups: groups.unwrap_or_default(),
        };
        let entry = Self { summary, created_at: event.timestamp(), updated_at: event.timestamp(), body };
        ENTRIES.put(&entry.summary.cache_id, &entry)?;
        entry.summary.announce(event, CREATED)?;
        Ok(entry.summary)
    }

    /// The entry, if the sender has access to it.
    pub fn open(id: &str) -> Result<Self> {
        let entry = ENTRIES.get(id)?.ok_or_else(|| Error::not_found("there is no such cache entry"))?;
        entry.summary.allowed_agent_groups.check_sender()?;
        Ok(entry)
    }

    pub fn update(mut self, event: &Event, value: &str) -> Result {
        let Body::Value(content) = &mut self.body else {
            return Err(Error::conflict("a file cannot be updated; upload another"));
        };
        std::mem::replace(content, Content::keep(value.as_bytes())?).free()?;
        self.updated_at = event.timestamp();
        ENTRIES.put(&self.summary.cache_id, &self)?;
        self.summary.announce(event, UPDATED)
    }

    pub fn delete(self, event: &Event) -> Result {
        match self.body {
            Body::Value(content) => content.free()?,
            Body::File(_, blob) => blob.delete()?,
        }
        ENTRIES.delete(&self.summary.cache_id)?;
        self.summary.announce(event, DELETED)
    }
}

impl Summary {
    fn announce(&self, event: &Event, name: &str) -> Result {
        self.allowed_agent_groups.notify(event, name, self)
    }
}
