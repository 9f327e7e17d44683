//! Ranges that are known to hold no key. A write is charged for what it replaces, and most writes add to the
//! end of a list, where this spares them a search of the store.

use std::collections::{BTreeMap, VecDeque};

use crate::gateway::ports::Key;

const KEPT: usize = 1_024;
const RECENT_MISSES: usize = 8;

#[derive(Default)]
pub struct Gaps {
    /// By the key just past each gap, the key just before it.
    starts: BTreeMap<Key, Key>,
    misses: VecDeque<Key>,
}

impl Gaps {
    pub fn holds(&self, key: &Key) -> bool {
        self.starts.range(key..).next().is_some_and(|(end, start)| start < key && key < end)
    }

    /// A list grows upwards, so the part above the key is the one that is kept.
    pub fn fill(&mut self, key: &Key) {
        if let Some((_, start)) = self.starts.range_mut(key..).next().filter(|(end, start)| **start < *key && key < end)
        {
            start.clone_from(key);
        }
    }

    /// Notes a key that was not there. True if it looks like the next of a list, whose gap is then worth finding.
    pub fn miss(&mut self, key: &Key) -> bool {
        fn stem(key: &Key) -> Option<&[u8]> {
            key.as_bytes().split_last().map(|(_, stem)| stem)
        }
        if self.misses.iter().any(|earlier| stem(earlier) == stem(key) && earlier < key) {
            return true;
        }
        self.misses.truncate(RECENT_MISSES - 1);
        self.misses.push_front(key.clone());
        false
    }

    /// No key lies between these two.
    pub fn add(&mut self, start: Key, end: Key) {
        if self.starts.len() == KEPT {
            self.clear();
        }
        // Gaps must not overlap, since a write narrows only the one that it is found in.
        self.starts.retain(|other_end, other_start| *other_end <= start || *other_start >= end);
        self.starts.insert(end, start);
    }

    pub fn clear(&mut self) {
        self.starts.clear();
    }
}
