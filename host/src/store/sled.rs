use std::fs::File;
use std::path::Path;
use std::sync::mpsc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, anyhow, bail, ensure};
use parking_lot::Mutex;

use crate::gateway::ports::{Direction, Key, KeyRange, Store, Visit, Write};
use crate::limits;

/// How far behind the clock a file system may date a change.
const TIMESTAMP_SLACK: Duration = Duration::from_millis(50);

/// A tree to flush, and where the result goes.
type Flush = (sled::Db, mpsc::Sender<sled::Result<usize>>);

/// One tree for every space, since a batch is atomic only within a tree.
pub struct SledStore {
    tree: sled::Db,
    flusher: mpsc::Sender<Flush>,
    main_file: File,
    large_pages: File,
    all_synced_at: Mutex<SystemTime>,
}

impl SledStore {
    pub fn open(path: &Path) -> Result<Self> {
        let (flusher, flushes) = mpsc::channel::<Flush>();
        std::thread::Builder::new().name("flush".into()).spawn(move || {
            for (tree, done) in flushes {
                let flushed = tree.flush();
                // Before the answer, so that dropping the store frees its folder at once.
                drop(tree);
                done.send(flushed).ok();
            }
        })?;
        Ok(Self {
            flusher,
            tree: sled::Config::new().path(path).cache_capacity(32 << 20).open()?,
            main_file: File::open(path.join("db"))?,
            large_pages: File::open(path.join("blobs"))?,
            all_synced_at: Mutex::new(SystemTime::UNIX_EPOCH),
        })
    }

    /// When sled cannot write a large page, as even a read or its own upkeep may try to, every later flush waits
    /// for ever. So the flush has a thread of its own, which can be given up on.
    fn flush(&self) -> Result<()> {
        let ((done, result), began) = (mpsc::channel(), Instant::now());
        self.flusher.send((self.tree.clone(), done)).map_err(|_| anyhow!("sled's flush has panicked"))?;
        loop {
            match result.recv_timeout(limits::STALL) {
                Ok(flushed) => return Ok(flushed.map(drop)?),
                Err(mpsc::RecvTimeoutError::Disconnected) => bail!("sled's flush has panicked"),
                Err(mpsc::RecvTimeoutError::Timeout) => {}
            }
            let disk = rustix::fs::fstatvfs(&self.main_file)?;
            ensure!(
                disk.f_bavail * disk.f_frsize >= limits::DISK_RESERVE_BYTES,
                "sled is stuck, on a nearly full disk"
            );
            ensure!(began.elapsed() < limits::SLED_FLUSH_TIME, "sled has been stuck for {:?}", limits::SLED_FLUSH_TIME);
        }
    }

    /// sled's flush is not enough for a power cut. On Linux it is `sync_file_range`, which reaches
    /// neither a file's length nor the disk's cache, and it never syncs the files that hold large pages.
    fn sync(&self) -> Result<()> {
        self.flush()?;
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
