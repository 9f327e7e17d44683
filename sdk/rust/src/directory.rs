//! Who is in the network.

use crate::bindings::modhost::gateway::directory;
pub use crate::bindings::modhost::gateway::directory::{
    Agent, Intermediary, acting_mod, agents, dismiss, find_agent, group_members, is_member, members, sender,
};
use crate::{Error, Result};

/// As [`sender`], with a refusal if no agent sent the current event.
pub fn sending_agent() -> Result<Agent> {
    sender().ok_or_else(|| Error::forbidden("only an agent can send this"))
}

/// Whether the current event's principal is an agent of the group `admin`.
pub fn sender_is_admin() -> bool {
    sender().is_some_and(|agent| agent.group == "admin")
}

/// Creates a channel that every agent, present or future, is in until it leaves.
/// A channel that exists keeps its members.
pub fn open_channel(name: &str) -> Result {
    Ok(directory::open_channel(name)?)
}
