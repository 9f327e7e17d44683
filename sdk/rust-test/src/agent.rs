use serde_json::{Value, json};

use crate::{Event, Network, Refusal, matching};

/// A registered agent.
#[derive(Clone)]
pub struct Agent<'a> {
    network: &'a Network,
    id: String,
    /// What each event that it sends has, besides its name and payload.
    envelope: Value,
}

impl<'a> Agent<'a> {
    pub(crate) fn register(network: &'a Network, id: &str, group: Option<&str>) -> Self {
        network.expect(json!({ "register": { "agent": id, "group": group } }));
        Self { network, id: id.into(), envelope: json!({}) }
    }

    /// The same agent, sending to an agent's id, `channel:NAME`, `group:NAME` or `mod:NAME`.
    #[must_use]
    pub fn to(&self, target: &str) -> Self {
        self.with("target_id", target.into())
    }

    /// The same agent, sending with another field of `POST /v1/events`, such as `visibility` or `event_id`.
    #[must_use]
    pub fn with(&self, field: &str, value: Value) -> Self {
        let mut agent = self.clone();
        agent.envelope[field] = value;
        agent
    }

    /// Gives the answer's data, or null if no mod answered.
    pub fn send(&self, event_name: &str, payload: Value) -> Result<Value, Refusal> {
        let event = self.with("event_name", event_name.into()).with("payload", payload).envelope;
        self.network.call(json!({ "send": { "agent": self.id, "event": event } }))
    }

    /// Gives the answer's data.
    pub fn call_tool(&self, name: &str, arguments: Value) -> Result<Value, Refusal> {
        self.network.call(json!({ "call_tool": { "agent": self.id, "name": name, "input": arguments } }))
    }

    /// The logged events of this name, or with this prefix and a `*`, that it may see, its own included.
    pub fn seen(&self, pattern: &str) -> Vec<Event> {
        matching(
            self.network.expect(json!({ "seen_by": { "agent": self.id } })).as_array().into_iter().flatten(),
            pattern,
        )
    }
}
