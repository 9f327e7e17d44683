//! Group commit. One thread writes whatever the pipeline has gathered with one sync, and only then
//! delivers and replies.

mod apply;
mod disk;
pub mod keys;
pub mod log;
mod retention;
mod staging;

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use anyhow::{Context, Result};
pub use apply::Applier;
pub(super) use apply::run;
pub use disk::{Disk, Extent};
pub use retention::Retention;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
pub use staging::{Reply, Staging};

use super::Shared;
use super::identity::{Change, Directory};
use super::mods::Usage;
use super::pipeline::Receipt;
use super::ports::{Direction, Key, KeyRange, Store};
use crate::event::{Micros, Name, Record, Seq};

/// No value deletes the key.
pub type Writes = BTreeMap<Key, Option<Vec<u8>>>;

/// The whole effect of one or more transactions, as a plain value.
#[derive(Default, Serialize, Deserialize)]
pub struct Commit {
    /// Directory rows included.
    pub writes: Writes,
    /// In order of `seq`, unsaved ones included.
    pub records: Vec<Arc<Record>>,
    pub receipts: Vec<Receipt>,
    #[serde(with = "super::cluster::as_json")]
    pub changes: Vec<Change>,
    /// Kept apart from `writes`, since nearly every transaction changes it.
    pub usage: BTreeMap<keys::StateId, Usage>,
    /// To be synced first.
    pub new_blobs: Vec<Name>,
    /// To be deleted afterwards.
    pub dead_blobs: Vec<Name>,
    pub head: Head,
}

/// The counters that must never run backwards.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Head {
    /// The last that was given out.
    pub seq: Seq,
    pub time: Micros,
    pub channel_id: u64,
    pub state_id: keys::StateId,
}

impl Commit {
    /// Whether any of it goes to disk.
    pub fn is_durable(&self) -> bool {
        !self.writes.is_empty() || self.records.iter().any(|record| record.event.saved)
    }

    pub fn is_empty(&self) -> bool {
        self.writes.is_empty() && self.records.is_empty()
    }

    /// For other nodes. A post is in it three times, so it compresses well.
    fn encode(&self) -> Result<Vec<u8>> {
        Ok(zstd::bulk::compress(&postcard::to_vec(self)?, 1)?)
    }

    pub fn decode(entry: &[u8]) -> Result<Self> {
        Ok(postcard::from_bytes(&zstd::decode_all(entry)?)?)
    }

    fn sync_blobs(&self, shared: &Shared) -> Result<()> {
        if self.new_blobs.is_empty() {
            return Ok(());
        }
        // One that was deleted again may have no file any more.
        let dead: foldhash::HashSet<_> = self.dead_blobs.iter().collect();
        let living = self.new_blobs.iter().filter(|id| !dead.contains(id));
        Ok(shared.ports.blobs.sync(&living.map(Name::as_str).collect::<Vec<_>>())?)
    }
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("the host's own values have string keys")
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).context("one of the host's stored rows is damaged")
}

pub fn load<T: DeserializeOwned>(store: &dyn Store, key: &Key) -> Result<Option<T>> {
    store.get(key)?.as_deref().map(decode).transpose()
}

pub fn load_directory(store: &dyn Store) -> Result<Directory> {
    let mut directory = Directory::default();
    store.scan(&KeyRange::prefixed(keys::directory_row("")), Direction::Ascending, &mut |_, row| {
        directory.apply(decode(row)?);
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(directory)
}
