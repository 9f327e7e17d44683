//! Group commit. One thread writes whatever the pipeline has gathered with one sync, and only then
//! delivers and replies.

mod disk;
pub mod keys;
pub mod log;
mod retention;
mod staging;

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use anyhow::{Context, Result};
pub use disk::{Disk, Extent};
pub use retention::Retention;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
pub use staging::{Reply, Staging};

use super::Shared;
use super::identity::{Change, Directory};
use super::mods::Usage;
use super::pipeline::Receipt;
use super::ports::{Direction, Key, KeyRange, Store, Write};
use crate::event::{Micros, Name, Record, Seq};

/// Under load the disk can fill between two rounds of upkeep, so it is also checked this often.
const SPACE_CHECK_BYTES: usize = 1 << 20;

/// No value deletes the key.
pub type Writes = BTreeMap<Key, Option<Vec<u8>>>;

/// The whole effect of one or more transactions, as a plain value.
#[derive(Default)]
pub struct Commit {
    /// Directory rows included.
    pub writes: Writes,
    /// In order of `seq`, unsaved ones included.
    pub records: Vec<Arc<Record>>,
    pub receipts: Vec<Receipt>,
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

    fn store(&self, shared: &Shared) -> Result<()> {
        if !self.new_blobs.is_empty() {
            // One that was deleted again may have no file any more.
            let dead: foldhash::HashSet<_> = self.dead_blobs.iter().collect();
            let living = self.new_blobs.iter().filter(|id| !dead.contains(id));
            shared.ports.blobs.sync(&living.map(Name::as_str).collect::<Vec<_>>())?;
        }
        let mut derived = log::blocks(&self.records)?;
        derived.push((keys::head(), serde_json::to_vec(&self.head)?));
        derived.extend(self.usage.iter().map(|(owner, usage)| (keys::usage(*owner), encode(usage))));
        if let Some(last) = self.receipts.last() {
            derived.push((keys::receipts(last.seq), postcard::to_stdvec(&self.receipts)?));
        }
        let derived = derived.iter().map(|(key, value)| (key, Some(value.as_slice())));
        let writes: Vec<Write> =
            self.writes.iter().map(|(key, value)| (key, value.as_deref())).chain(derived).collect();
        let mut disk = shared.disk.lock();
        let extent = disk.extent;
        disk.commit(&shared.ports, writes, extent)
    }
}

/// The commit thread. It ends once the pipeline has, or at the first failure: after a failed sync
/// nobody can say what the disk holds.
pub(super) fn run(shared: &Shared) -> Result<()> {
    let mut unchecked_bytes = 0;
    while let Some((commit, replies)) = shared.staging.next() {
        let is_durable = commit.is_durable();
        if is_durable {
            let (vitals, began) = (&shared.vitals, Instant::now());
            vitals.store.begin(crate::event::now());
            commit.store(shared).context("a commit failed")?;
            vitals.store.end();
            vitals.commits.fetch_add(1, Relaxed);
            vitals.commit_nanoseconds.fetch_add(began.elapsed().as_nanos() as u64, Relaxed);
            vitals
                .logged_events
                .fetch_add(commit.records.iter().filter(|record| record.event.saved).count() as u64, Relaxed);
            unchecked_bytes += commit.records.iter().map(|record| record.weight()).sum::<usize>();
            if unchecked_bytes >= SPACE_CHECK_BYTES {
                shared.check_free_space();
                unchecked_bytes = 0;
            }
        }
        shared.hub.publish(&commit, is_durable);
        shared.watchers.offer(&commit.records);
        if !commit.dead_blobs.is_empty() {
            shared.disk.lock().remove_blobs(&shared.ports, &commit.dead_blobs);
        }
        let late_replies = shared.staging.finish();
        replies.into_iter().chain(late_replies).for_each(|reply| reply());
    }
    Ok(())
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
