//! The shapes of `/v1`. Their comments are also the OpenAPI document's descriptions.

use bytes::Bytes;
use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::event::{Draft, Json, Name, Pattern, Record, Refusal, Seq, Visibility, bare_agent_id};
use crate::gateway::Outcome;
use crate::gateway::delivery::Selector;
use crate::limits;
use crate::transport::http::Problem;

/// An event to send.
#[derive(Deserialize, JsonSchema)]
// A misspelt `visibility` or `target_id` must not widen an event's audience in silence.
#[serde(deny_unknown_fields)]
pub struct NewEvent {
    #[schemars(with = "String", regex(pattern = r"^[a-z][a-z0-9_]+(\.[a-z][a-z0-9_]+)+$"))]
    event_name: Name,
    /// `ID`, `agent:ID`, `agent:broadcast`, `channel:NAME`, `group:NAME` or `mod:NAME`.
    /// With none, the event is for whoever subscribes and may see it.
    #[schemars(with = "Option<String>")]
    target_id: Option<Name>,
    payload: Option<Json>,
    metadata: Option<Json>,
    /// `network` if absent, or `restricted` if `allowed_agents` or `required_permission` is given.
    visibility: Option<Visibility>,
    /// Makes it safe to send the event again: a repeat changes nothing and gets the first result.
    #[schemars(with = "Option<String>")]
    event_id: Option<Name>,
    /// If false, the event goes to those listening now and is not logged.
    save: Option<bool>,
    /// With visibility `restricted`, the agents that may see it.
    #[schemars(with = "Option<Vec<String>>")]
    allowed_agents: Option<Vec<Name>>,
    /// With visibility `restricted`, the agents whose group has this permission may see it.
    #[schemars(with = "Option<String>")]
    required_permission: Option<Name>,
    // The server sets these two, whatever is sent.
    #[schemars(skip)]
    #[serde(rename = "source_id")]
    _source_id: Option<IgnoredAny>,
    #[schemars(skip)]
    #[serde(rename = "timestamp")]
    _timestamp: Option<IgnoredAny>,
}

impl From<NewEvent> for Draft {
    fn from(event: NewEvent) -> Self {
        let is_restricted = event.allowed_agents.is_some() || event.required_permission.is_some();
        Self {
            id: event.event_id.filter(|id| !id.is_empty()),
            name: event.event_name,
            target: event.target_id.filter(|target| !target.is_empty()),
            payload: event.payload.unwrap_or_default(),
            metadata: event.metadata.and_then(Json::non_empty),
            visibility: event.visibility.unwrap_or(if is_restricted {
                Visibility::Restricted
            } else {
                Visibility::Network
            }),
            unsaved: event.save == Some(false),
            allowed_agents: event.allowed_agents,
            required_permission: event.required_permission,
            for_subscribers: true,
            ..Self::default()
        }
    }
}

/// What became of one event.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub enum SendResult {
    Accepted {
        #[schemars(extend("const" = true))]
        success: bool,
        #[schemars(with = "String")]
        event_id: Name,
        /// Null if it was not logged: an unsaved event, a command, or a request that changed nothing.
        seq: Option<Seq>,
        /// From the mod that answered.
        #[serde(skip_serializing_if = "Option::is_none")]
        message: Option<String>,
        /// The reply of the mod or command that answered.
        data: Option<Json>,
    },
    Refused {
        #[schemars(extend("const" = false))]
        success: bool,
        error: Problem,
    },
}

impl From<Outcome> for SendResult {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Ok(accepted) => {
                let answer = accepted.answer.unwrap_or_default();
                Self::Accepted {
                    success: true,
                    event_id: accepted.id,
                    seq: accepted.seq,
                    message: answer.message,
                    data: answer.data,
                }
            }
            Err(refusal) => Self::Refused { success: false, error: refusal.into() },
        }
    }
}

/// An event as it is read.
#[derive(Serialize, JsonSchema)]
pub struct Event<'a> {
    /// Its position. Positions increase, with gaps. Null for an unsaved event.
    seq: Option<Seq>,
    event_id: &'a str,
    event_name: &'a str,
    /// A bare agent id, `mod:NAME`, the network's id or `system`.
    source_id: &'a str,
    source_agent_group: Option<&'a str>,
    /// Unix seconds.
    timestamp: u64,
    visibility: Visibility,
    /// The `seq` of the event that a mod emitted this one for.
    cause: Option<Seq>,
    payload: &'a Json,
    metadata: &'a Json,
    // It can differ from reader to reader, so `write_event` adds it to the part that they share.
    #[serde(skip_serializing_if = "Option::is_none")]
    target_id: Option<&'a str>,
}

/// Appends the event as JSON, on one line.
pub fn write_event(out: &mut Vec<u8>, record: &Record, reader: Option<&str>) {
    out.extend_from_slice(record.rendered.get_or_init(|| shared_part(record)));
    if record.audience.each_as_target {
        write_target(out, record.target_for(reader));
    }
}

fn write_target(out: &mut Vec<u8>, target: Option<&str>) {
    serde_json::to_writer(&mut *out, &target).expect("a vector takes any string");
    out.push(b'}');
}

/// For the operator, who is none of its recipients.
pub fn event_json(record: &Record) -> String {
    let mut json = Vec::new();
    write_event(&mut json, record, None);
    String::from_utf8_lossy(&json).into()
}

fn shared_part(Record { event, audience, .. }: &Record) -> Bytes {
    let shown = Event {
        seq: event.saved.then_some(event.seq),
        event_id: &event.id,
        event_name: &event.name,
        source_id: &event.source,
        source_agent_group: event.source_group.as_deref(),
        timestamp: event.unix_seconds(),
        visibility: event.visibility,
        cause: event.cause,
        payload: &event.payload,
        metadata: &event.metadata.clone().unwrap_or_default(),
        target_id: None,
    };
    let mut json = Vec::with_capacity(event.payload.as_str().len() + 320);
    serde_json::to_writer(&mut json, &shown).expect("an event's JSON was checked on the way in");
    json.pop();
    json.extend_from_slice(br#","target_id":"#);
    if !audience.each_as_target {
        write_target(&mut json, event.target.as_deref());
    }
    json.into()
}

/// Each of `patterns` may be several, joined by commas. None at all means `*`.
pub fn selector<'a>(
    label: Name,
    patterns: impl Iterator<Item = &'a str>,
    source: Option<&str>,
    after: Seq,
) -> Result<Selector, Refusal> {
    let patterns = patterns.filter(|patterns| !patterns.is_empty()).flat_map(|patterns| patterns.split(','));
    let mut patterns = patterns.map(|pattern| Pattern::new(pattern.trim())).collect::<Result<Vec<_>, _>>()?;
    if patterns.len() > limits::PATTERNS_PER_SUBSCRIPTION {
        return Err(Refusal::too_large(format!(
            "a subscription has at most {} patterns",
            limits::PATTERNS_PER_SUBSCRIPTION
        )));
    }
    if patterns.is_empty() {
        patterns.push(Pattern::new("*")?);
    }
    let source = source.filter(|source| !source.is_empty()).map(bare_agent_id);
    source.map(|source| crate::event::check_label("a source", source)).transpose()?;
    Ok(Selector { label, patterns, source: source.map(Name::from), after })
}
