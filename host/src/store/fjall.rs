use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use fjall::compaction::Leveled;
use fjall::config::{CompressionPolicy, PartitioningPolicy};
use fjall::{CompressionType, Database, Keyspace, KeyspaceCreateOptions, OwnedWriteBatch, PersistMode};

use crate::gateway::ports::{Direction, Key, KeyRange, Space, Store, Visit, Write};

const MIB: u64 = 1 << 20;

/// A keyspace per [`Space`], so that the log, which only grows at one end, is never rewritten.
pub struct FjallStore {
    database: Database,
    keyspaces: Vec<Keyspace>,
}

impl FjallStore {
    pub fn open(path: &Path) -> Result<Self> {
        // A restart replays the journals, so their size bounds its time and memory.
        let database = Database::builder(path).cache_size(32 * MIB).max_journaling_size(64 * MIB);
        // With two workers, one spins for as long as the other compacts.
        let database = database.worker_threads(4).open()?;
        let keyspaces = Space::ALL.iter().map(|space| {
            let (name, memtable) = match space {
                Space::Host => ("host", 2 * MIB),
                Space::Log => ("log", 8 * MIB),
                Space::Receipts => ("receipts", 2 * MIB),
                Space::State => ("state", 16 * MIB),
            };
            database.keyspace(name, || {
                KeyspaceCreateOptions::default()
                    .max_memtable_size(memtable)
                    // A flush spans every mod's keys, so merging it rewrites the whole first level. These keep that small.
                    .compaction_strategy(Arc::new(
                        Leveled::default().with_table_target_size(4 * MIB).with_l0_threshold(6),
                    ))
                    // A whole table's filter or index can be too large for the cache, and would then be read
                    // from disk again for every key.
                    .filter_block_partitioning_policy(PartitioningPolicy::all(true))
                    .index_block_partitioning_policy(PartitioningPolicy::all(true))
                    .data_block_compression_policy(CompressionPolicy::all(CompressionType::Lz4))
            })
        });
        let keyspaces = keyspaces.collect::<Result<_, _>>()?;
        Ok(Self { database, keyspaces })
    }

    fn apply(&self, writes: &[Write], mode: PersistMode) -> Result<()> {
        let mut batch = OwnedWriteBatch::with_capacity(self.database.clone(), writes.len()).durability(Some(mode));
        for &(key, value) in writes {
            match value {
                Some(value) => batch.insert(self.keyspace(key), key.as_bytes(), value),
                None => batch.remove(self.keyspace(key), key.as_bytes()),
            }
        }
        Ok(batch.commit()?)
    }

    fn keyspace(&self, key: &Key) -> &Keyspace {
        &self.keyspaces[key.space() as usize]
    }
}

impl Store for FjallStore {
    fn get(&self, key: &Key) -> Result<Option<Vec<u8>>> {
        Ok(self.keyspace(key).get(key.as_bytes())?.map(|value| value.to_vec()))
    }

    fn scan(&self, range: &KeyRange, direction: Direction, visit: &mut Visit) -> Result<()> {
        if range.is_empty() {
            return Ok(());
        }
        let entries = self.keyspace(&range.start).range(range.start.as_bytes()..range.end.as_bytes());
        super::visit_all(entries.map(fjall::Guard::into_inner), direction, visit)
    }

    fn commit(&self, writes: &[Write]) -> Result<()> {
        self.apply(writes, PersistMode::SyncData)
    }

    fn write(&self, writes: &[Write]) -> Result<()> {
        self.apply(writes, PersistMode::Buffer)
    }
}
