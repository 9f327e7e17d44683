//! Timers that outlast a restart. They are set and cancelled with the event's commit, and come back
//! through [`crate::Manifest::on_timer`].

use serde::Serialize;

use crate::bindings::modhost::gateway::timers;
use crate::{Result, json};

/// Brings the mod this event at `due`, in Unix microseconds. A timer with the same key is replaced.
pub fn set(key: &str, due: u64, event_name: &str, payload: &impl Serialize) -> Result {
    Ok(timers::set(key, due, event_name, &json::to_string(payload)?)?)
}

/// Does nothing if there is no such timer.
pub fn cancel(key: &str) -> Result {
    Ok(timers::cancel(key)?)
}
