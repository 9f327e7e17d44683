use serde::{Deserialize, Serialize};

use super::Refusal;
use crate::limits;

/// A short string: an id, or the name of an event, group, channel or mod.
pub type Name = compact_str::CompactString;

pub fn check_event_name(name: &str) -> Result<(), Refusal> {
    let is_part = |part: &str| {
        part.len() >= 2
            && part.as_bytes()[0].is_ascii_lowercase()
            && part.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_')
    };
    if name.len() > limits::NAME_BYTES {
        Err(Refusal::too_large(format!("an event name is at most {} bytes", limits::NAME_BYTES)))
    } else if !name.contains('.') || !name.split('.').all(is_part) {
        Err(Refusal::invalid(format!(
            "{name:?} is not an event name: it needs two or more parts joined by dots, each a lower-case letter \
             followed by at least one lower-case letter, digit or underscore, as in order.created"
        )))
    } else if matches!(name, "transport.message" | "base.event" | "system.event") {
        Err(Refusal::invalid(format!("the event name {name} is reserved")))
    } else {
        Ok(())
    }
}

/// For a name that people choose freely, such as a channel's.
pub fn check_label(what: &str, label: &str) -> Result<(), Refusal> {
    if label.is_empty() {
        Err(Refusal::invalid(format!("{what} must not be empty")))
    } else if label.len() > limits::NAME_BYTES {
        Err(Refusal::invalid(format!("{what} is at most {} bytes", limits::NAME_BYTES)))
    } else if label.contains(char::is_control) {
        Err(Refusal::invalid(format!("{what} must not hold control characters")))
    } else {
        Ok(())
    }
}

pub fn check_agent_id(id: &str) -> Result<(), Refusal> {
    check_label("an agent id", id)?;
    if id.contains(':') {
        Err(Refusal::invalid("an agent id must not hold a colon"))
    } else if matches!(id, "system" | "mod" | "agent" | "channel" | "broadcast" | "all") {
        Err(Refusal::invalid(format!("the agent id {id} is reserved")))
    } else {
        Ok(())
    }
}

/// `*`, a prefix followed by `*`, or an exact name. A `*` anywhere else is an ordinary character.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Pattern(Name);

impl Pattern {
    pub fn new(pattern: &str) -> Result<Self, Refusal> {
        check_label("a pattern", pattern).map(|()| Self(pattern.into()))
    }

    pub fn matches(&self, name: &str) -> bool {
        self.0.strip_suffix('*').map_or(self.0 == name, |prefix| name.starts_with(prefix))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}
