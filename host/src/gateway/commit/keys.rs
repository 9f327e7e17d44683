//! Where everything is in the store. With the types that are stored, this is the data format.

use crate::event::{Micros, Seq};
use crate::gateway::ports::{Key, KeyRange, Space};

/// Raised with any change to what is stored, together with a migration from the version before.
pub const FORMAT_VERSION: u32 = 1;

/// Starts the host's own rows among a mod's state. No text starts with this byte.
const HOSTS_OWN: u8 = 0xFF;

fn host(table: &[u8], key: &[u8]) -> Key {
    Key::new(Space::Host, &[table, key])
}

/// [`super::Head`], as JSON.
pub fn head() -> Key {
    host(b"head", b"")
}

/// A [`crate::gateway::Bookmark`], as JSON, in the store of a cluster's node.
pub fn bookmark() -> Key {
    host(b"bookmark", b"")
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

/// Empty. The block of the log under this `seq` holds a public event.
pub fn public_block(last: Seq) -> Key {
    host(b"public/", &last.to_be_bytes())
}

/// The receipts of one commit, up to this `seq`, in postcard's encoding.
pub fn receipts(last: Seq) -> Key {
    Key::new(Space::Receipts, &[&last.to_be_bytes()])
}

/// Stands for a mod's name in its keys.
pub type StateId = u32;

pub const STATE_PREFIX_BYTES: usize = 1 + size_of::<StateId>();

pub fn state(owner: StateId, key: &str) -> Key {
    Key::new(Space::State, &[&owner.to_be_bytes(), key.as_bytes()])
}

pub fn state_range(owner: StateId, start: &str, end: Option<&str>) -> KeyRange {
    let end =
        end.map_or_else(|| Key::new(Space::State, &[&owner.to_be_bytes(), &[HOSTS_OWN]]), |end| state(owner, end));
    KeyRange { start: state(owner, start), end }
}

/// The mod's own part of a key made by [`state`].
pub fn state_key(key: &[u8]) -> &[u8] {
    &key[STATE_PREFIX_BYTES..]
}

pub fn state_owner(key: &[u8]) -> StateId {
    key.get(1..).and_then(<[u8]>::first_chunk).map_or(0, |bytes| StateId::from_be_bytes(*bytes))
}

/// A timer, as JSON, in the order in which they come due.
pub fn timer(owner: StateId, due: Micros, key: &str) -> Key {
    Key::new(Space::State, &[&owner.to_be_bytes(), &[HOSTS_OWN], format!("timer {due:020} {key}").as_bytes()])
}

pub fn timers_from(owner: StateId, due: Micros) -> KeyRange {
    KeyRange { start: timer(owner, due, ""), end: timer(owner, Micros::MAX, "") }
}

/// When the timer with this key is due, as JSON.
pub fn timer_due(owner: StateId, key: &str) -> Key {
    Key::new(Space::State, &[&owner.to_be_bytes(), &[HOSTS_OWN], b"due ", key.as_bytes()])
}

/// A job that has not ended, as JSON.
pub fn job(owner: StateId, key: &str) -> Key {
    Key::new(Space::State, &[&owner.to_be_bytes(), &[HOSTS_OWN], b"job ", key.as_bytes()])
}

/// Marks state that belongs to no mod and is to be deleted. It holds the id again, as JSON.
pub fn abandoned(owner: StateId) -> Key {
    host(b"abandoned/", &owner.to_be_bytes())
}

pub fn all_abandoned() -> KeyRange {
    KeyRange::prefixed(host(b"abandoned/", b""))
}

/// [`super::Extent`], as JSON.
pub fn log_extent() -> Key {
    host(b"extent", b"")
}

/// From a key made by [`log_block`], [`public_block`] or [`receipts`].
pub fn seq_of(key: &[u8]) -> Seq {
    key.last_chunk().map_or(0, |bytes| Seq::from_be_bytes(*bytes))
}

/// If this is a key made by [`blob`].
pub fn blob_id(key: &[u8]) -> Option<&str> {
    str::from_utf8(key.strip_prefix(&[Space::Host as u8])?.strip_prefix(b"blob/")?).ok()
}
