use std::ops::ControlFlow;

use anyhow::Result;
use serde::{Deserialize, Serialize};

/// An ordered key-value store with atomic, durable commits.
pub trait Store: Send + Sync {
    fn get(&self, key: &Key) -> Result<Option<Vec<u8>>>;

    /// Visits each entry in the range until told to stop. It may or may not see commits made meanwhile.
    fn scan(&self, range: &KeyRange, direction: Direction, visit: &mut Visit) -> Result<()>;

    /// Applies all of the writes or none, and returns only once they would outlast a power cut.
    /// No key appears twice.
    fn commit(&self, writes: &[Write]) -> Result<()>;

    /// As [`Store::commit`], for writes that are safe elsewhere: a power cut may undo the last of these.
    fn write(&self, writes: &[Write]) -> Result<()> {
        self.commit(writes)
    }
}

/// Is given a whole key, its space included, and its value.
pub type Visit<'a> = dyn FnMut(&[u8], &[u8]) -> Result<ControlFlow<()>> + 'a;

/// No value deletes the key.
pub type Write<'a> = (&'a Key, Option<&'a [u8]>);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Ascending,
    Descending,
}

/// Keys that are written in different patterns, which an engine may keep apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Space {
    /// The host's own small tables.
    Host = 0,
    /// Events. Only appended to.
    Log = 1,
    /// What recognises a repeated event. Only appended to.
    Receipts = 2,
    /// Mods' state.
    State = 3,
}

impl Space {
    pub const ALL: [Self; 4] = [Self::Host, Self::Log, Self::Receipts, Self::State];
}

/// A space's byte, then the rest. So a key is never empty.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key(Vec<u8>);

impl Key {
    pub fn new(space: Space, parts: &[&[u8]]) -> Self {
        let mut bytes = Vec::with_capacity(1 + parts.iter().map(|part| part.len()).sum::<usize>());
        bytes.push(space as u8);
        parts.iter().for_each(|part| bytes.extend_from_slice(part));
        Self(bytes)
    }

    /// From what [`Store::scan`] gave.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        Space::ALL.get(usize::from(*bytes.first()?)).map(|_| Self(bytes.into()))
    }

    /// The lowest key above this one.
    pub fn successor(&self) -> Self {
        Self([&self.0[..], &[0]].concat())
    }

    pub fn space(&self) -> Space {
        Space::ALL[usize::from(self.0[0])]
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

/// From `start` up to but without `end`, all in the space of `start`.
#[derive(Debug, Clone)]
pub struct KeyRange {
    pub start: Key,
    pub end: Key,
}

impl KeyRange {
    /// Every key that starts with this one.
    pub fn prefixed(prefix: Key) -> Self {
        let mut end = prefix.0.clone();
        while end.pop_if(|byte| *byte == u8::MAX).is_some() {}
        *end.last_mut().expect("a space's byte is never the highest") += 1;
        Self { start: prefix, end: Key(end) }
    }

    pub fn space(space: Space) -> Self {
        Self::prefixed(Key::new(space, &[]))
    }

    pub fn is_empty(&self) -> bool {
        self.start >= self.end
    }
}
