//! The shapes that OpenAgents clients send and expect.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};

use crate::event::{Code, Draft, Json, Name, Principal, Record, Refusal, Visibility};
use crate::gateway::identity::{Digest, Registration};

/// Clients send `""` and null alike for what is absent.
pub fn given<T: AsRef<str>>(text: Option<T>) -> Option<T> {
    text.filter(|text| !text.as_ref().is_empty())
}

pub fn required<T: AsRef<str>>(field: &str, text: Option<T>) -> Result<T, Refusal> {
    given(text).ok_or_else(|| Refusal::invalid(format!("{field} is required")))
}

#[derive(Deserialize)]
pub struct Credentials {
    agent_id: Option<String>,
    pub secret: Option<String>,
}

impl Credentials {
    pub fn id(&self) -> Result<&str, Refusal> {
        required("agent_id", self.agent_id.as_deref())
    }
}

#[derive(Deserialize)]
pub struct RegisterRequest {
    agent_id: Option<Name>,
    metadata: Option<Json>,
    password_hash: Option<String>,
    agent_group: Option<Name>,
}

impl RegisterRequest {
    pub fn into_registration(self, transport: &str, replace: bool) -> Result<Registration, Refusal> {
        Ok(Registration {
            id: required("agent_id", self.agent_id)?,
            metadata: self.metadata.unwrap_or_default(),
            group: given(self.agent_group),
            credential: given(self.password_hash).map(Digest::of),
            transport: transport.into(),
            replace,
        })
    }
}

#[derive(Deserialize)]
pub struct SendRequest<'a> {
    event_id: Option<Name>,
    // A2A clients may write these three in camel case.
    #[serde(alias = "eventName")]
    event_name: Option<Name>,
    #[serde(alias = "sourceId")]
    source_id: Option<Name>,
    #[serde(alias = "destinationId")]
    destination_id: Option<Name>,
    #[serde(borrow)]
    secret: Option<Text<'a>>,
    target_agent_id: Option<Name>,
    target_id: Option<Name>,
    payload: Option<Json>,
    metadata: Option<Json>,
    visibility: Option<Visibility>,
    allowed_agents: Option<Vec<Name>>,
    required_permission: Option<Name>,
}

/// Borrowed where it has no escapes, which a `Cow` inside an `Option` never is.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

pub struct Sender<'a> {
    pub id: Name,
    pub secret: Option<Cow<'a, str>>,
}

impl<'a> SendRequest<'a> {
    pub fn into_parts(self) -> Result<(Sender<'a>, Draft), Refusal> {
        let draft = Draft {
            id: given(self.event_id),
            name: required("event_name", self.event_name)?,
            target: given(self.target_agent_id).or(given(self.destination_id)).or(given(self.target_id)),
            payload: self.payload.unwrap_or_default(),
            metadata: self.metadata.and_then(Json::non_empty),
            visibility: self.visibility.unwrap_or_default(),
            allowed_agents: self.allowed_agents,
            required_permission: given(self.required_permission),
            ..Draft::default()
        };
        // A malformed event is a bad request. One that is merely not allowed gets an ordinary refusal later.
        draft.check().or_else(|refusal| if refusal.code == Code::Forbidden { Ok(()) } else { Err(refusal) })?;
        Ok((Sender { id: required("source_id", self.source_id)?, secret: self.secret.map(|secret| secret.0) }, draft))
    }
}

/// Serialises as the list of events that a poll returns.
pub struct Polled<'a> {
    pub records: &'a [Arc<Record>],
    pub reader: &'a str,
}

#[derive(Serialize)]
struct Delivered<'a> {
    event_name: &'a str,
    event_id: &'a str,
    source_id: &'a str,
    destination_id: Option<&'a str>,
    timestamp: u64,
    payload: &'a Json,
    metadata: &'a Json,
    visibility: Visibility,
    source_agent_group: Option<&'a str>,
    source_type: &'a str,
    requires_response: bool,
    relevant_mod: (),
    response_to: (),
    thread_name: (),
    text_representation: (),
    secret: (),
    allowed_agents: (),
}

impl Serialize for Polled<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let no_metadata = Json::default();
        serializer.collect_seq(self.records.iter().map(|record| {
            let event = &record.event;
            Delivered {
                event_name: &event.name,
                event_id: &event.id,
                source_id: &event.source,
                destination_id: record.target_for(Some(self.reader)),
                timestamp: event.unix_seconds(),
                payload: &event.payload,
                metadata: event.metadata.as_ref().unwrap_or(&no_metadata),
                visibility: event.visibility,
                source_agent_group: event.source_group.as_deref(),
                source_type: match event.principal {
                    Principal::Mod(_) if event.source.starts_with("mod:") => "mod",
                    _ => "agent",
                },
                requires_response: false,
                relevant_mod: (),
                response_to: (),
                thread_name: (),
                text_representation: (),
                secret: (),
                allowed_agents: (),
            }
        }))
    }
}
