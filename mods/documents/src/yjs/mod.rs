//! Yjs documents: in memory while they are in use, and stored as a snapshot and the updates since.

mod decoding;
mod journal;
mod replica;
mod replicas;
mod waiting;

pub use decoding::decode;
pub use replica::Replica;
pub use replicas::Replicas;

/// The largest encoded document, and so the largest update. It bounds the time that loading one takes.
const MAX_STATE_BYTES: usize = 2 << 20;
