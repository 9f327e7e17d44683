//! Where everything is in the store. With the types that are stored, this is the data format.

use crate::event::Seq;
use crate::gateway::ports::{Key, KeyRange, Space};

fn host(table: &[u8], key: &[u8]) -> Key {
    Key::new(Space::Host, &[table, key])
}

/// [`super::Head`], as JSON.
pub fn head() -> Key {
    host(b"head", b"")
}

/// 32 random bytes, which seed mods' random numbers and the hashes in receipts.
pub fn secret() -> Key {
    host(b"secret", b"")
}

/// A [`crate::gateway::identity::Change`], as JSON.
pub fn directory_row(row: &str) -> Key {
    host(b"directory/", row.as_bytes())
}

/// The `seq` that an agent has polled up to, as JSON.
pub fn cursor(agent: &str) -> Key {
    host(b"cursor/", agent.as_bytes())
}

/// A [`crate::gateway::mods::ModRecord`], as JSON.
pub fn mod_record(name: &str) -> Key {
    host(b"mod/", name.as_bytes())
}

/// A [`crate::gateway::mods::Usage`], as JSON.
pub fn usage(owner: StateId) -> Key {
    host(b"usage/", &owner.to_be_bytes())
}

/// The owner and size of a blob, as JSON.
pub fn blob(id: &str) -> Key {
    host(b"blob/", id.as_bytes())
}

/// Records up to this `seq`, one after another in postcard's encoding.
pub fn log_block(last: Seq) -> Key {
    Key::new(Space::Log, &[&last.to_be_bytes()])
}

/// The receipts of one commit, up to this `seq`, in postcard's encoding.
pub fn receipts(last: Seq) -> Key {
    Key::new(Space::Receipts, &[&last.to_be_bytes()])
}

/// Stands for a mod's name in its keys.
pub type StateId = u32;

pub fn state(owner: StateId, key: &str) -> Key {
    Key::new(Space::State, &[&owner.to_be_bytes(), key.as_bytes()])
}

pub fn state_range(owner: StateId, start: &str, end: Option<&str>) -> KeyRange {
    let end = end.map_or_else(|| KeyRange::prefixed(state(owner, "")).end, |end| state(owner, end));
    KeyRange { start: state(owner, start), end }
}

/// The mod's own part of a key made by [`state`].
pub fn state_key(key: &[u8]) -> &[u8] {
    &key[1 + size_of::<StateId>()..]
}
