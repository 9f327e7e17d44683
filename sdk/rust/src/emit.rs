use serde::Serialize;

use crate::bindings::modhost::gateway::events;
use crate::bindings::modhost::gateway::types::{self, Draft, Source};
use crate::{Result, Visibility, json};

/// Starts an event. Unless narrowed, it is for whoever subscribes.
pub fn emit(name: &str, payload: &(impl Serialize + ?Sized)) -> Emit {
    Emit(json::to_string(payload).map(|payload| draft(name, payload)))
}

fn draft(name: &str, payload: String) -> Draft {
    Draft {
        name: name.into(),
        payload,
        metadata: None,
        id: None,
        source: Source::Mod,
        target: None,
        audience: None,
        visibility: Visibility::Network,
        quiet: false,
        save: true,
    }
}

/// An event being put together.
#[must_use = "nothing is emitted until `send` is called"]
pub struct Emit(pub(crate) Result<Draft>);

impl Emit {
    /// As [`emit`], for a payload that is already JSON text.
    pub fn from_json(name: &str, payload: String) -> Self {
        Self(Ok(draft(name, payload)))
    }

    fn with(mut self, change: impl FnOnce(&mut Draft)) -> Self {
        if let Ok(draft) = &mut self.0 {
            change(draft);
        }
        self
    }

    /// Addresses it to an agent id, `agent:broadcast`, `channel:NAME`, `group:NAME` or `mod:NAME`.
    pub fn to(self, target: impl Into<String>) -> Self {
        self.with(|draft| draft.target = Some(target.into()))
    }

    /// Addresses it to a channel's members.
    pub fn to_channel(self, name: &str) -> Self {
        self.to(["channel:", name].concat())
    }

    /// Names the recipients, in place of those that the target implies.
    pub fn audience(self, audience: Audience) -> Self {
        self.with(|draft| draft.audience = Some(audience.0))
    }

    /// Sets `event_id`, which is otherwise a random UUID.
    pub fn id(self, id: impl Into<String>) -> Self {
        self.with(|draft| draft.id = Some(id.into()))
    }

    /// Sets the metadata, which must be an object.
    pub fn metadata(self, metadata: &impl Serialize) -> Self {
        match json::to_string(metadata) {
            Ok(metadata) => self.with(|draft| draft.metadata = Some(metadata)),
            Err(error) => Self(Err(error)),
        }
    }

    /// Sets the visibility, which is otherwise `network`.
    pub fn visibility(self, visibility: Visibility) -> Self {
        self.with(|draft| draft.visibility = visibility)
    }

    /// Shows the source of the event being handled as this one's. Needs [`crate::Manifest::shows_source`].
    pub fn as_sender(self) -> Self {
        self.with(|draft| draft.source = Source::Sender)
    }

    /// Shows the network as the source. Needs [`crate::Manifest::shows_source`].
    pub fn as_network(self) -> Self {
        self.with(|draft| draft.source = Source::Network)
    }

    /// Keeps it from polling agents unless they subscribed with a pattern other than `*`.
    pub fn quiet(self) -> Self {
        self.with(|draft| draft.quiet = true)
    }

    /// Delivers it to those listening now, without logging it.
    pub fn unsaved(self) -> Self {
        self.with(|draft| draft.save = false)
    }

    /// Queues it to take the pipeline after the current event, skipping this mod.
    pub fn send(self) -> Result {
        Ok(events::emit(&self.0?)?)
    }
}

/// A set of recipients, empty at first. The event is logged once, however many they are.
#[derive(Debug, Clone)]
#[must_use]
pub struct Audience(types::Audience);

impl Default for Audience {
    fn default() -> Self {
        Self(types::Audience {
            everyone: false,
            agents: Vec::new(),
            groups: Vec::new(),
            channel: None,
            except: Vec::new(),
            each_as_target: false,
        })
    }
}

impl Audience {
    /// Adds every agent.
    pub fn everyone(mut self) -> Self {
        self.0.everyone = true;
        self
    }

    /// Adds an agent.
    pub fn agent(mut self, id: impl Into<String>) -> Self {
        self.0.agents.push(id.into());
        self
    }

    /// Adds the agents registered in a group.
    pub fn group(mut self, name: impl Into<String>) -> Self {
        self.0.groups.push(name.into());
        self
    }

    /// Adds a channel's members. An audience has at most one channel.
    pub fn channel(mut self, name: impl Into<String>) -> Self {
        self.0.channel = Some(name.into());
        self
    }

    /// Leaves an agent out, whatever else includes it.
    pub fn except(mut self, id: impl Into<String>) -> Self {
        self.0.except.push(id.into());
        self
    }

    /// Shows each recipient its own id as the target.
    pub fn each_as_target(mut self) -> Self {
        self.0.each_as_target = true;
        self
    }
}
