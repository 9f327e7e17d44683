//! Stored messages, and how they are found.

use std::fmt;

use modhost_sdk::json;
use modhost_sdk::{Error, Event, Result, Table, bare_agent_id};
use schemars::JsonSchema;
use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

pub const MESSAGES: Table<(String, u64), Stored> = Table::new("message");
const LOCATIONS: Table<String, Location> = Table::new("id");

const MAX_NAME_BYTES: usize = 256;
const QUOTE_CHARACTERS: usize = 100;

/// One history: `#CHANNEL`, or for a pair `@FIRST\nSECOND`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Place(String);

impl Place {
    pub fn channel(name: &str) -> Self {
        Self(["#", name].concat())
    }

    /// For a name that the host is not asked to open, and so does not check.
    pub fn checked_channel(name: &str) -> Result<Self> {
        if !is_name(name) {
            return Err(Error::invalid("channel: is not a channel's name"));
        }
        Ok(Self::channel(name))
    }

    pub fn pair(one: &str, other: &str) -> Result<Self> {
        let other = bare_agent_id(other);
        if !is_name(other) {
            return Err(Error::invalid("target_agent_id: is not an agent's id"));
        }
        Ok(Self(format!("@{}\n{}", one.min(other), one.max(other))))
    }

    pub fn key(&self) -> &str {
        &self.0
    }

    pub fn channel_name(&self) -> Option<&str> {
        self.0.strip_prefix('#')
    }

    pub fn agents(&self) -> Option<[&str; 2]> {
        self.0.strip_prefix('@')?.split_once('\n').map(Into::into)
    }

    fn is_readable_by(&self, agent: &str) -> bool {
        self.agents().is_none_or(|pair| pair.contains(&agent))
    }

    /// Whether the same agents can read both, so that one may show the other's messages.
    pub fn has_readers_of(&self, other: &Self) -> bool {
        self.agents() == other.agents()
    }
}

fn is_name(name: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control)
}

/// A place, and a position in it from 0. Positions have no gaps, so any page is one range.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Location(pub Place, pub u64);

impl Location {
    /// To all but its pair, a direct message does not exist.
    pub fn find(id: &str, reader: &str) -> Result<Option<Self>> {
        Ok(LOCATIONS.get(id)?.filter(|location| location.0.is_readable_by(reader)))
    }

    pub fn key(&self) -> (&str, u64) {
        (self.0.key(), self.1)
    }

    pub fn message(&self) -> Result<Message> {
        MESSAGES.get(self.key())?.map(Message::from).ok_or_else(|| Error::internal("an indexed message is missing"))
    }
}

/// The event that made a message.
#[derive(Serialize, JsonSchema)]
pub struct Message {
    pub event_id: String,
    pub event_name: String,
    pub source_id: String,
    pub destination_id: Option<String>,
    /// Unix seconds.
    pub timestamp: u64,
    pub payload: Box<RawValue>,
    pub metadata: Box<RawValue>,
    /// Only on direct messages that quote another.
    #[serde(skip)]
    pub quote: Option<String>,
}

/// A [`Message`]'s fields in order. Their names would add a third to every post.
pub type Stored = (String, String, String, Option<String>, u64, Box<RawValue>, Box<RawValue>, Option<String>);

impl From<Stored> for Message {
    fn from((event_id, event_name, source_id, destination_id, timestamp, payload, metadata, quote): Stored) -> Self {
        Self { event_id, event_name, source_id, destination_id, timestamp, payload, metadata, quote }
    }
}

impl Message {
    pub fn new(event: &Event, payload: &str) -> Result<Self> {
        // Senders choose ids, so a taken one must not replace the message that has it.
        let id = if LOCATIONS.contains(event.id()) { modhost_sdk::uuid() } else { event.id().into() };
        Ok(Self {
            event_id: id,
            event_name: event.name().into(),
            source_id: event.source().into(),
            destination_id: event.target_id().map(Into::into),
            timestamp: event.timestamp(),
            payload: json::parse(payload)?,
            metadata: json::parse(event.metadata())?,
            quote: None,
        })
    }

    pub fn store(&self, location: &Location) -> Result {
        let Self { event_id, event_name, source_id, destination_id, timestamp, payload, metadata, quote } = self;
        let stored = (event_id, event_name, source_id, destination_id, timestamp, payload, metadata, quote);
        MESSAGES.put_as(location.key(), &stored)?;
        LOCATIONS.put(&self.event_id, location)
    }

    /// All that its sender can make large.
    pub fn bytes(&self) -> usize {
        let Self { event_id, event_name, source_id, destination_id, timestamp: _, payload, metadata, quote } = self;
        let optional: usize = [destination_id, quote].into_iter().flatten().map(String::len).sum();
        event_id.len() + event_name.len() + source_id.len() + payload.get().len() + metadata.get().len() + optional
    }

    /// Its `content.text`. What `agent.message` brings has no fixed shape, so there may be none.
    pub fn text(&self) -> String {
        #[derive(Deserialize)]
        struct Body {
            content: Content,
        }
        json::parse::<Body>(self.payload.get()).ok().and_then(|body| body.content.text).unwrap_or_default()
    }
}

/// Further keys, such as `files`, are kept as they are.
#[derive(JsonSchema)]
pub struct Content {
    pub text: Option<String>,
}

// The derived form would also take an array of the fields.
impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Fields {
            text: Option<String>,
        }

        struct OnlyObject;

        impl<'de> Visitor<'de> for OnlyObject {
            type Value = Fields;

            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("an object")
            }

            fn visit_map<M: MapAccess<'de>>(self, map: M) -> Result<Fields, M::Error> {
                Fields::deserialize(MapAccessDeserializer::new(map))
            }
        }

        deserializer.deserialize_map(OnlyObject).map(|Fields { text }| Self { text })
    }
}

pub fn quote(id: &str, reader: &str) -> Result<String> {
    let Some(location) = Location::find(id, reader)? else { return Ok(format!("[Quoted message {id} not found]")) };
    let message = location.message()?;
    let text = message.text();
    let start = first_characters(&text, QUOTE_CHARACTERS);
    Ok(format!("{}: {start}{}", message.source_id, if start.len() < text.len() { "..." } else { "" }))
}

pub fn first_characters(text: &str, count: usize) -> &str {
    &text[..text.char_indices().nth(count).map_or(text.len(), |(at, _)| at)]
}
