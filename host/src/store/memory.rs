use std::collections::BTreeMap;
use std::convert::Infallible;

use anyhow::Result;
use parking_lot::RwLock;

use crate::gateway::ports::{Direction, Key, KeyRange, Store, Visit, Write};

/// A store that lasts as long as the value does, for scratch networks and tests.
#[derive(Default)]
pub struct MemoryStore(RwLock<BTreeMap<Key, Vec<u8>>>);

impl Store for MemoryStore {
    fn get(&self, key: &Key) -> Result<Option<Vec<u8>>> {
        Ok(self.0.read().get(key).cloned())
    }

    fn scan(&self, range: &KeyRange, direction: Direction, visit: &mut Visit) -> Result<()> {
        if range.is_empty() {
            return Ok(());
        }
        let entries = self.0.read();
        let entries =
            entries.range(&range.start..&range.end).map(|(key, value)| Ok::<_, Infallible>((key.as_bytes(), value)));
        super::visit_all(entries, direction, visit)
    }

    fn commit(&self, writes: &[Write]) -> Result<()> {
        let mut entries = self.0.write();
        for &(key, value) in writes {
            match value {
                Some(value) => entries.insert(key.clone(), value.into()),
                None => entries.remove(key),
            };
        }
        Ok(())
    }
}
