//! The sizes that a sender controls. Together they keep a full project's answer near 20 MiB.

use modhost_sdk::{Error, Result};

/// A project's name, a key, or the id of an agent or a message.
pub const NAME_BYTES: usize = 1 << 10;
/// A goal, a summary or a reason.
pub const TEXT_BYTES: usize = 256 << 10;
/// A value, or a message with its attachments.
pub const JSON_BYTES: usize = 4 << 20;
pub const COLLABORATORS: usize = 256;
pub const SPACE_KEYS: u64 = 10_000;
pub const SPACE_BYTES: usize = 8 << 20;
/// Of messages, or of projects.
pub const PAGE_ITEMS: u64 = 10_000;
pub const PAGE_BYTES: usize = 8 << 20;

pub fn within(field: &str, size: usize, bytes: usize) -> Result {
    if size > bytes { Err(Error::too_large(format!("{field}: must be at most {bytes} bytes"))) } else { Ok(()) }
}

pub fn filled(field: &str, text: &str, bytes: usize) -> Result {
    if text.is_empty() {
        return Err(Error::invalid(format!("{field}: must not be empty")));
    }
    within(field, text.len(), bytes)
}

pub fn optional(field: &str, text: Option<&str>, bytes: usize) -> Result {
    within(field, text.map_or(0, str::len), bytes)
}
