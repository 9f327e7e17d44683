//! The Yjs documents that were used last, kept in memory so that a keystroke does not load one.

use std::cell::RefCell;
use std::collections::VecDeque;

use modhost_sdk::Result;

use super::Replica;

const MAX_REPLICAS: usize = 256;
const MAX_MEMORY_BYTES: usize = 48 << 20;

/// Latest first, each with its size. They cannot get ahead of the state, since the host replaces an
/// instance whose writes it undoes.
#[derive(Default)]
pub struct Replicas(RefCell<VecDeque<(Replica, usize)>>);

impl Replicas {
    /// Work that fails may have half changed the replica, which is therefore dropped.
    pub fn with<T>(&self, id: &str, work: impl FnOnce(&mut Replica) -> Result<T>) -> Result<T> {
        let mut kept = self.0.borrow_mut();
        let found = kept.iter().position(|(replica, _)| replica.id() == id).and_then(|at| kept.remove(at));
        let mut replica = found.map_or_else(|| Replica::load(id), |(replica, _)| Ok(replica))?;
        let outcome = work(&mut replica)?;

        let size = replica.memory_bytes();
        let mut total = size + kept.iter().map(|(_, size)| size).sum::<usize>();
        while (total > MAX_MEMORY_BYTES || kept.len() >= MAX_REPLICAS)
            && let Some((_, freed)) = kept.pop_back()
        {
            total -= freed;
        }
        kept.push_front((replica, size));
        Ok(outcome)
    }
}
