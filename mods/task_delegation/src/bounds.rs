//! The sizes that a sender controls. Together they keep the fullest task's answer under 32 MiB.

use modhost_sdk::{Error, Result};
use serde_json::value::RawValue;

const AGENT_ID_BYTES: usize = 256;
const TEXT_BYTES: usize = 256 << 10;
const JSON_BYTES: usize = 4 << 20;
pub const REPORTS: u64 = 10_000;
pub const HISTORY_BYTES: usize = 8 << 20;
pub const TIMEOUT_SECONDS: f64 = 1e9;
pub const PAGE_TASKS: u64 = 1_000;
pub const PAGE_BYTES: usize = 4 << 20;

pub fn agent_id(field: &str, id: &str) -> Result {
    filled(field, id)?;
    within(field, id, AGENT_ID_BYTES)
}

pub fn filled(field: &str, text: &str) -> Result {
    if text.is_empty() { Err(Error::invalid(format!("{field}: must not be empty"))) } else { Ok(()) }
}

pub fn text(field: &str, text: &str) -> Result {
    within(field, text, TEXT_BYTES)
}

/// Any JSON. What is absent or null becomes `{}`.
pub fn json(field: &str, value: Option<Box<RawValue>>) -> Result<Box<RawValue>> {
    let value = value.map_or_else(|| modhost_sdk::json::parse("{}"), Ok)?;
    within(field, value.get(), JSON_BYTES)?;
    Ok(value)
}

/// As [`json`], for what must be an object.
pub fn object(field: &str, value: Option<Box<RawValue>>) -> Result<Box<RawValue>> {
    let value = json(field, value)?;
    if is_object(&value) { Ok(value) } else { Err(Error::invalid(format!("{field}: must be an object"))) }
}

pub fn is_object(value: &RawValue) -> bool {
    value.get().starts_with('{')
}

fn within(field: &str, text: &str, bytes: usize) -> Result {
    if text.len() > bytes { Err(Error::too_large(format!("{field}: must be at most {bytes} bytes"))) } else { Ok(()) }
}
