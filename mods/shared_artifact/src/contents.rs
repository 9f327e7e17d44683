//! What artifacts hold, kept apart from their records so that a list does not read it.

use common::{AnyText, Content, base64};
use modhost_sdk::{Error, Result, Table};

const CONTENTS: Table<String, Content> = Table::new("content");

/// Stores content in place of any other, and gives its size in bytes.
pub fn write(id: &str, mime_type: &str, content: AnyText) -> Result<u64> {
    let text = content.into_text("content")?;
    let bytes = if is_text(mime_type) { text.into_bytes() } else { base64::decode_leniently("content", text)? };
    delete(id)?;
    CONTENTS.put(id, &Content::keep(&bytes)?)?;
    Ok(bytes.len() as u64)
}

pub fn read(id: &str, mime_type: &str) -> Result<String> {
    let content = CONTENTS.get(id)?.ok_or_else(|| Error::internal("the artifact's content is missing"))?;
    if is_text(mime_type) { content.text() } else { Ok(base64::encode(&content.bytes()?)) }
}

pub fn delete(id: &str) -> Result {
    let Some(content) = CONTENTS.get(id)? else { return Ok(()) };
    content.free()?;
    CONTENTS.delete(id)
}

fn is_text(mime_type: &str) -> bool {
    mime_type.starts_with("text/")
        || matches!(mime_type, "application/json" | "application/xml" | "application/javascript")
}
