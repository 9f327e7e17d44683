//! Fields of requests, and their bounds.

use modhost_sdk::{Error, Result, json};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::value::RawValue;

pub const MAX_NAME_BYTES: usize = 1024;
const MAX_MIME_TYPE_BYTES: usize = 256;
/// Measured as JSON, so that escapes cannot swell the answer that gives it back.
const MAX_TEXT_BYTES: usize = 16 << 20;

pub fn check_size(field: &str, bytes: usize, limit: usize) -> Result {
    if bytes > limit {
        return Err(Error::too_large(format!("{field}: has {bytes} bytes, and the limit is {limit}")));
    }
    Ok(())
}

/// Clients send `""` and null alike for a type that is absent.
pub fn mime_type_or(default: &str, given: Option<String>) -> Result<String> {
    let mime_type = given.filter(|given| !given.is_empty()).unwrap_or_else(|| default.into());
    check_size("mime_type", mime_type.len(), MAX_MIME_TYPE_BYTES)?;
    Ok(mime_type)
}

/// A string, or any other value but null, which stands for its JSON text.
#[derive(Deserialize, JsonSchema)]
#[schemars(inline, extend("type" = ["string", "object", "array", "number", "boolean"]))]
pub struct AnyText(Box<RawValue>);

impl AnyText {
    pub fn into_text(self, field: &str) -> Result<String> {
        check_size(field, self.0.get().len(), MAX_TEXT_BYTES)?;
        match self.0.get() {
            "null" => Err(Error::invalid(format!("{field}: is required, and must not be null"))),
            string if string.starts_with('"') => json::parse(string),
            other => Ok(other.into()),
        }
    }
}
