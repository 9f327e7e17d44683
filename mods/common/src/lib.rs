//! What `documents`, `shared_artifact` and `shared_cache` have in common.

pub mod base64;
pub mod catalog;
mod content;
mod fields;

pub use content::Content;
pub use fields::{AnyText, MAX_NAME_BYTES, check_size, mime_type_or};
