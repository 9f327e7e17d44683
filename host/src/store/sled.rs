use std::fs::File;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use parking_lot::Mutex;

use crate::gateway::ports::{Direction, Key, KeyRange, Store, Visit, Write};

/// How far behind the clock a file system may date a change.
const TIMESTAMP_SLACK: Duration = Duration::from_millis(50);

/// One tree for every space, since a batch is atomic only within a tree.
pub struct SledStore {
    tree: sled::Db,
    main_file: File,
    large_pages: File,
    all_synced_at: Mutex<SystemTime>,
}

impl SledStore {
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self {
            tree: sled::Config::new().path(path).cache_capacity(32 << 20).open()?,
            main_file: File::open(path.join("db"))?,
            large_pages: File::open(path.join("blobs"))?,
            all_synced_at: Mutex::new(SystemTime::UNIX_EPOCH),
        })
    }

    /// sled's flush is not enough for a power cut. On Linux it is `sync_file_range`, which reaches
    /// neither a file's length nor the disk's cache, and it never syncs the files that hold large pages.
    fn sync(&self) -> Result<()> {
        self.tree.flush()?;
        let mut all_synced_at = self.all_synced_at.lock();
        if self.large_pages.metadata()?.modified()? + TIMESTAMP_SLACK >= *all_synced_at {
            *all_synced_at = SystemTime::now();
            #[cfg(target_os = "linux")]
            rustix::fs::syncfs(&self.large_pages)?;
            #[cfg(not(target_os = "linux"))]
            rustix::fs::sync();
        }
        Ok(self.main_file.sync_data()?)
    }
}

impl Store for SledStore {
    fn get(&self, key: &Key) -> Result<Option<Vec<u8>>> {
        Ok(self.tree.get(key.as_bytes())?.map(|value| value.to_vec()))
    }

    fn scan(&self, range: &KeyRange, direction: Direction, visit: &mut Visit) -> Result<()> {
        if range.is_empty() {
            return Ok(());
        }
        super::visit_all(self.tree.range(range.start.as_bytes()..range.end.as_bytes()), direction, visit)
    }

    fn commit(&self, writes: &[Write]) -> Result<()> {
        let mut batch = sled::Batch::default();
        for &(key, value) in writes {
            match value {
                Some(value) => batch.insert(key.as_bytes(), value),
                None => batch.remove(key.as_bytes()),
            }
        }
        self.tree.apply_batch(batch)?;
        self.sync()
    }
}
