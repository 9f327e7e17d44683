use std::fmt;

use serde::Serialize;

use crate::RefusalKind;
use crate::bindings::modhost::gateway::types::Refusal;

/// What handlers return.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// A refusal. From an intercept it undoes the event and becomes the sender's reply. From a listener
/// it undoes that listener's own effects and is logged.
#[derive(Debug, Clone)]
pub struct Error(pub(crate) Refusal);

impl Error {
    /// The request is malformed.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(RefusalKind::Invalid, message)
    }

    /// The sender may not do this.
    pub fn forbidden(message: impl Into<String>) -> Self {
        Self::new(RefusalKind::Forbidden, message)
    }

    /// The request names something that does not exist, as far as the sender may know.
    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(RefusalKind::NotFound, message)
    }

    /// The request does not suit the present state.
    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(RefusalKind::Conflict, message)
    }

    /// The request is past a limit.
    pub fn too_large(message: impl Into<String>) -> Self {
        Self::new(RefusalKind::TooLarge, message)
    }

    /// The mod is at fault.
    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(RefusalKind::Internal, message)
    }

    fn new(kind: RefusalKind, message: impl Into<String>) -> Self {
        Self(Refusal { kind, message: message.into(), data: None })
    }

    /// Gives the sender this object as the reply's `data`, in place of `{"error": message}`.
    #[must_use]
    pub fn with_data(mut self, data: &impl Serialize) -> Self {
        match crate::json::to_string(data) {
            Ok(data) => self.0.data = Some(data),
            Err(error) => return error,
        }
        self
    }

    /// Gives the sender null `data` in place of `{"error": message}`, unless it has data of its own.
    #[must_use]
    pub fn without_default_data(mut self) -> Self {
        self.0.data.get_or_insert_with(|| "{}".into());
        self
    }

    /// What the refusal means to the sender.
    pub fn kind(&self) -> RefusalKind {
        self.0.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::internal(error.to_string())
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self(refusal)
    }
}
