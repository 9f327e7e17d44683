use std::fmt::Display;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Json;

/// Why something was not done, in words for whoever asked.
#[derive(Debug, Clone, PartialEq, thiserror::Error, Serialize, Deserialize)]
#[error("{message}")]
pub struct Refusal {
    pub code: Code,
    pub message: String,
    /// From the mod that refused.
    pub data: Option<Json>,
}

/// Clients match on these, so a name never changes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    Invalid,
    SchemaMismatch,
    Unauthenticated,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    Conflict,

    TooLarge,
    Unanswered,
    RateLimited,
    Overloaded,
    Stopping,
    ModFailed,
    ModSuspended,
    EmitLoop,
    StorageFull,
    StorageFailed,
    OutcomeUnknown,
}

impl Refusal {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Code::Invalid, message)
    }

    pub fn unauthenticated(message: impl Into<String>) -> Self {
        Self::new(Code::Unauthenticated, message)
    }

    pub fn ended() -> Self {
        Self::unauthenticated("this registration has ended")
    }

    pub fn forbidden(message: impl Into<String>) -> Self {
        Self::new(Code::Forbidden, message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(Code::NotFound, message)
    }

    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(Code::Conflict, message)
    }

    pub fn too_large(message: impl Into<String>) -> Self {
        Self::new(Code::TooLarge, message)
    }

    /// The cause can name paths on the server, so it goes to the operator's log alone.
    pub fn storage(cause: impl Display) -> Self {
        tracing::error!("storage failed: {cause:#}");
        Self::new(Code::StorageFailed, "the server's storage failed; its log has the cause")
    }
}
