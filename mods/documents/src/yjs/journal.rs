//! The stored form of a Yjs document: a snapshot, then each update since.

use common::Content;
use modhost_sdk::{Error, Result, Table};
use serde::{Deserialize, Serialize};

use super::MAX_STATE_BYTES;

const JOURNALS: Table<String, Journal> = Table::new("yjs");
/// The first rows are the snapshot.
const UPDATES: Table<(String, u64), Content> = Table::new("yjs_update");

/// What reading and applying one more row costs, in bytes of update.
const ROW_WEIGHT: usize = 256;
const MIN_TAIL_WEIGHT: usize = 16 << 10;

#[derive(Serialize, Deserialize)]
pub struct Journal {
    /// The Yjs client that saves and edits are made as.
    pub client: u32,
    rows: u64,
    snapshot_bytes: usize,
    tail_rows: usize,
    tail_bytes: usize,
}

impl Journal {
    pub fn create(id: &str, client: u32, snapshot: &[u8]) -> Result {
        Self { client, rows: 0, snapshot_bytes: snapshot.len(), tail_rows: 0, tail_bytes: 0 }.push(id, snapshot)
    }

    pub fn open(id: &str) -> Result<Self> {
        JOURNALS.get(id)?.ok_or_else(|| Error::internal("the document's text is missing"))
    }

    pub fn updates(id: &str) -> impl Iterator<Item = Result<Vec<u8>>> {
        UPDATES.under((id,)).map(|row| row?.1.bytes())
    }

    pub fn bytes(&self) -> usize {
        self.snapshot_bytes + self.tail_bytes
    }

    /// Stores an update. A new snapshot is taken only once the updates weigh half as much as the last,
    /// so its cost for each update does not grow with the document.
    pub fn append(&mut self, id: &str, update: &[u8], snapshot: impl FnOnce() -> Vec<Vec<u8>>) -> Result {
        self.tail_rows += 1;
        self.tail_bytes += update.len();
        if self.tail_bytes + self.tail_rows * ROW_WEIGHT <= MIN_TAIL_WEIGHT.max(self.snapshot_bytes / 2) {
            return self.push(id, update);
        }
        let snapshot = snapshot();
        let snapshot_bytes = snapshot.iter().map(Vec::len).sum();
        if snapshot_bytes > MAX_STATE_BYTES {
            return Err(Error::too_large(format!(
                "the document's Yjs state would be over {MAX_STATE_BYTES} bytes; copy its text to a new document"
            )));
        }
        for row in UPDATES.under((id,)) {
            let (key, update) = row?;
            update.free()?;
            UPDATES.delete(key)?;
        }
        *self = Self { client: self.client, rows: 0, snapshot_bytes, tail_rows: 0, tail_bytes: 0 };
        snapshot.iter().try_for_each(|part| self.push(id, part))
    }

    fn push(&mut self, id: &str, update: &[u8]) -> Result {
        UPDATES.put((id, self.rows), &Content::keep(update)?)?;
        self.rows += 1;
        JOURNALS.put(id, self)
    }
}
