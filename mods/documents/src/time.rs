//! Times as OpenAgents clients parse them.

use chrono::DateTime;

/// The event's time in UTC, as ISO 8601 without a zone.
pub fn now() -> String {
    let time = DateTime::from_timestamp_micros(modhost_sdk::now().cast_signed()).unwrap_or_default();
    time.format("%Y-%m-%dT%H:%M:%S%.6f").to_string()
}
