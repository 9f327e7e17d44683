//! Bounds on what a sender asks for, with refusals that say which bound it was.

use crate::json::Whole;
use crate::{Error, Result};

/// The characters in an id or a name that is looked up. It keeps a key within what the host allows.
pub const ID_LENGTH: Limit = Limit::of(500);
/// The characters in the query of a search.
pub const QUERY_LENGTH: Limit = Limit::of(1_000);

/// The most that something may be: a bound of the mod's own, or a lower one from its config.
#[derive(Debug, Clone, Copy)]
pub struct Limit {
    most: u64,
    key: Option<&'static str>,
}

impl Limit {
    /// No bound, unless the config sets one.
    pub const NONE: Self = Self::of(u64::MAX);

    /// A bound that holds whatever the config says.
    pub const fn of(most: u64) -> Self {
        Self { most, key: None }
    }

    /// Lowers it to the value of a config key, if that is set. Refusals then name the key.
    #[must_use]
    pub fn lowered_by(self, key: &'static str, value: Option<Whole>) -> Self {
        match value {
            Some(Whole(most)) if most <= self.most => Self { most, key: Some(key) },
            _ => self,
        }
    }

    /// Refuses an amount past the limit. `what` names a field, or the things counted.
    pub fn check(self, what: &str, amount: u64) -> Result {
        self.check_in("", what, amount)
    }

    /// Refuses a text with more characters than the limit.
    pub fn check_chars(self, field: &str, text: &str) -> Result {
        self.check_in(" characters", field, text.chars().count() as u64)
    }

    /// Trims a text, and refuses it if it is then empty or has more characters than the limit.
    pub fn trimmed(self, field: &str, text: &str) -> Result<String> {
        match text.trim() {
            "" => Err(Error::invalid(format!("{field}: must not be blank"))),
            text => self.check_chars(field, text).map(|()| text.into()),
        }
    }

    /// The `limit` of a request, or if it gave none, as much of `default` as is allowed.
    pub fn page_size(self, asked: Option<Whole>, default: u64) -> Result<u64> {
        let size = asked.map_or(default.min(self.most), |asked| asked.0);
        self.check("limit", size).map(|()| size)
    }

    fn check_in(self, unit: &str, what: &str, amount: u64) -> Result {
        if amount <= self.most {
            return Ok(());
        }
        let origin = self.key.map(|key| format!(" ({key})")).unwrap_or_default();
        Err(Error::too_large(format!("{what}: at most {}{unit}{origin}", self.most)))
    }
}

/// Refuses a request for a feature whose config key is set to `false`.
pub fn require_enabled(key: &str, switch: Option<bool>) -> Result {
    match switch {
        Some(false) => Err(Error::forbidden(format!("this network has turned that off ({key})"))),
        _ => Ok(()),
    }
}
