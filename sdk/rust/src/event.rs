use crate::bindings::modhost::gateway::types;
use crate::{Error, Principal, Result, Visibility};

/// An event's envelope. Its payload reaches the handler parsed, and is here as text.
#[derive(Debug, Clone)]
pub struct Event(pub(crate) types::Event);

/// Whom an event is addressed to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Target<'a> {
    /// Nobody in particular.
    None,
    /// Every agent.
    Everyone,
    /// One agent, by its bare id.
    Agent(&'a str),
    /// A channel's members.
    Channel(&'a str),
    /// A group's agents.
    Group(&'a str),
    /// One mod.
    Mod(&'a str),
}

impl<'a> Target<'a> {
    /// Reads any spelling that a sender may use.
    pub fn parse(target: &'a str) -> Self {
        match (target, target.split_once(':')) {
            ("" | "system" | "mod", _) | (_, Some(("system", _))) => Self::None,
            ("agent:broadcast" | "broadcast" | "all", _) => Self::Everyone,
            (_, Some(("agent", id))) => Self::Agent(id),
            (_, Some(("channel", name))) => Self::Channel(name),
            (_, Some(("group", name))) => Self::Group(name),
            (_, Some(("mod", name))) => Self::Mod(name),
            _ => Self::Agent(target),
        }
    }
}

/// `agent:bob` and `bob` are the same agent. This gives `bob`.
pub fn bare_agent_id(id: &str) -> &str {
    id.strip_prefix("agent:").unwrap_or(id)
}

impl Event {
    /// Its position among all events.
    pub fn seq(&self) -> u64 {
        self.0.seq
    }

    /// Chosen by the sender, so two senders may use the same one.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    /// The dotted name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The sender as recipients see it. For authority use [`Event::principal`].
    pub fn source(&self) -> &str {
        &self.0.source
    }

    /// Whom it is addressed to.
    pub fn target(&self) -> Target<'_> {
        Target::parse(self.target_id().unwrap_or_default())
    }

    /// The target as the sender wrote it.
    pub fn target_id(&self) -> Option<&str> {
        self.0.target.as_deref()
    }

    /// The payload, a JSON object.
    pub fn payload(&self) -> &str {
        &self.0.payload
    }

    /// The metadata, a JSON object.
    pub fn metadata(&self) -> &str {
        self.0.metadata.as_deref().unwrap_or("{}")
    }

    /// Which agents may see it. A mod that repeats its content should not widen that.
    pub fn visibility(&self) -> Visibility {
        self.0.visibility
    }

    /// Unix seconds, as agents see them.
    pub fn timestamp(&self) -> u64 {
        self.0.timestamp / 1_000_000
    }

    /// The `seq` of the event whose handler emitted this one.
    pub fn cause(&self) -> Option<u64> {
        self.0.cause
    }

    /// False if it goes only to those listening now, and is not logged.
    pub fn saved(&self) -> bool {
        self.0.saved
    }

    /// Who really sent it.
    pub fn principal(&self) -> &Principal {
        &self.0.principal
    }

    /// Whether it comes from one of the receiving mod's own timers or jobs.
    pub(crate) fn is_from_self(&self) -> bool {
        self.source().starts_with("mod:")
            && self.target_id() == Some(self.source())
            && !matches!(self.principal(), Principal::Mod(_))
    }

    /// The id of the agent that really sent it, or a refusal if no agent did.
    pub fn agent(&self) -> Result<&str> {
        match self.principal() {
            Principal::Agent(id) => Ok(id),
            _ => Err(Error::forbidden(format!("only an agent can send {}", self.name()))),
        }
    }
}
