//! Events and the plain values around them. Nothing here knows of storage, mods or sockets.

mod audience;
mod draft;
mod json;
mod name;
mod refusal;
mod target;

use std::sync::OnceLock;

pub use audience::{AgentSet, Audience, ChannelRef, Polling};
use bytes::Bytes;
pub use draft::{Attachment, Draft, Recipients};
pub use json::{Json, parse_json};
pub use name::{Name, Pattern, check_agent_id, check_event_name, check_label};
pub use refusal::{Code, Refusal};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use target::{Target, bare_agent_id, is_same_mod};

/// A position among all events. Positions increase, with gaps.
pub type Seq = u64;

/// Unix microseconds.
pub type Micros = u64;

pub fn now() -> Micros {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_micros() as Micros)
}

pub fn new_uuid() -> Name {
    Name::new(uuid::Uuid::new_v4().hyphenated().encode_lower(&mut uuid::Uuid::encode_buffer()))
}

// The log stores `Record` and all that it holds field by field, in order: a change is a new data format.

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Event {
    pub seq: Seq,
    pub time: Micros,
    pub id: Name,
    pub name: Name,
    pub source: Name,
    pub source_group: Option<Name>,
    /// As the sender wrote it.
    pub target: Option<Name>,
    pub payload: Json,
    pub metadata: Option<Json>,
    pub visibility: Visibility,
    pub cause: Option<Seq>,
    pub principal: Principal,
    pub saved: bool,
}

impl Event {
    pub fn target(&self) -> Target<'_> {
        Target::parse(self.target.as_deref().unwrap_or_default())
    }

    pub fn unix_seconds(&self) -> u64 {
        self.time / 1_000_000
    }
}

/// Who really sent an event. Authority comes from this alone.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Principal {
    Agent(Name),
    Mod(Name),
    Host,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Visibility {
    #[serde(alias = "PUBLIC")]
    Public,
    #[default]
    #[serde(alias = "NETWORK", alias = "")]
    Network,
    #[serde(alias = "CHANNEL")]
    Channel,
    #[serde(alias = "DIRECT")]
    Direct,
    #[serde(alias = "RESTRICTED")]
    Restricted,
    #[serde(alias = "MOD_ONLY")]
    ModOnly,
}

/// A mod's reply to a request.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub message: Option<String>,
    pub data: Option<Json>,
    /// The id of a blob.
    pub attachment: Option<Name>,
}

/// An event that has been through the pipeline, with who may see it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Record {
    pub event: Event,
    pub audience: Audience,
    pub answer: Option<Answer>,
    /// In pipeline order.
    pub steps: Vec<Step>,
    /// The event as streams send it, made once however many they are.
    #[serde(skip)]
    pub rendered: OnceLock<Bytes>,
}

/// One handler's part in an event. A rejection leaves no record to have one.
#[derive(Debug, Serialize, Deserialize)]
pub struct Step {
    #[serde(rename = "mod")]
    pub by: Name,
    pub decided: Decided,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decided {
    Listened,
    /// A listener, whose work was undone.
    Failed,
    Passed,
    Rewrote,
    Answered,
}

impl Record {
    pub fn answered_by(&self) -> Option<&Name> {
        self.steps.last().filter(|step| step.decided == Decided::Answered).map(|step| &step.by)
    }

    /// Roughly the bytes that it keeps in memory.
    pub fn weight(&self) -> usize {
        let json = [
            Some(&self.event.payload),
            self.event.metadata.as_ref(),
            self.answer.as_ref().and_then(|a| a.data.as_ref()),
        ];
        size_of::<Self>()
            + self.audience.listed() * size_of::<Name>()
            + size_of_val(&*self.steps)
            + json.iter().flatten().map(|json| json.as_str().len()).sum::<usize>()
    }

    /// The target that this reader is shown.
    pub fn target_for<'a>(&'a self, reader: Option<&'a str>) -> Option<&'a str> {
        reader.filter(|_| self.audience.each_as_target).or(self.event.target.as_deref())
    }

    /// Whether anyone may read it, with no credentials or from before they registered.
    pub fn is_public(&self) -> bool {
        self.event.visibility == Visibility::Public
            && self.audience.addressed.everyone
            && self.audience.except.is_empty()
    }
}
