//! An engine takes damage at the end of its journal for a write that a crash cut short, and drops all from there
//! on without a word. So the head of each commit is also noted in a file, after its sync, and compared at the start.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Result, ensure};

use crate::gateway::commit::{self, Head, keys};
use crate::gateway::ports::{Direction, Key, KeyRange, Store, Visit, Write};

const FILE: &str = "acknowledged";

pub struct Witnessed<S> {
    store: S,
    /// Never synced, so after a power cut it may be behind, but never ahead.
    file: File,
    head_key: Key,
}

impl<S: Store> Witnessed<S> {
    pub fn open(store: S, folder: &Path) -> Result<Self> {
        let (path, mut noted) = (folder.join(FILE), Vec::new());
        let mut file = File::options().read(true).write(true).create(true).truncate(false).open(&path)?;
        file.read_to_end(&mut noted)?;
        let stored: Head = commit::load(&store, &keys::head())?.unwrap_or_default();
        let noted: Head = commit::decode(&noted).unwrap_or_default();
        ensure!(
            (stored.seq, stored.time) >= (noted.seq, noted.time),
            "the store is damaged: it ends at seq {}, and events up to {} were acknowledged. Restore a backup, or delete {} to go on without them",
            stored.seq,
            noted.seq,
            path.display()
        );
        Ok(Self { store, file, head_key: keys::head() })
    }
}

impl<S: Store> Store for Witnessed<S> {
    fn get(&self, key: &Key) -> Result<Option<Vec<u8>>> {
        self.store.get(key)
    }

    fn scan(&self, range: &KeyRange, direction: Direction, visit: &mut Visit) -> Result<()> {
        self.store.scan(range, direction, visit)
    }

    fn commit(&self, writes: &[Write]) -> Result<()> {
        self.store.commit(writes)?;
        if let Some((_, Some(head))) = writes.iter().rfind(|(key, _)| **key == self.head_key) {
            // Its numbers only grow, so it covers the one before. The commit stands even if this fails.
            self.file.write_all_at(head, 0).ok();
        }
        Ok(())
    }

    fn write(&self, writes: &[Write]) -> Result<()> {
        self.store.write(writes)
    }
}
