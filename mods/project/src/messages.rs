//! A project's conversation.

use modhost_sdk::{Error, Event, Manifest, Result, Table, json};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::bounds::{self, JSON_BYTES, NAME_BYTES, PAGE_BYTES, PAGE_ITEMS};
use crate::projects::Project;
use crate::{Projects, members};

/// By the project's number and the `seq` of the request. Kept as text, since it is only ever passed on.
const MESSAGES: Table<(u64, u64), Box<RawValue>> = Table::new("message");

pub const SEND: &str = "project.message.send";
const RECEIVED: &str = "project.notification.message_received";

pub fn describe(manifest: &mut Manifest<Projects>) {
    manifest.answer(SEND, send);
    manifest.emits::<MessageNews>(RECEIVED);
}

/// Adds a message to a project and tells the other members. With its attachments it has up to 4 MiB.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct SendMessage {
    project_id: String,
    /// Any object, by custom `{"text": "..."}`.
    #[schemars(with = "Map<String, Value>")]
    content: Box<RawValue>,
    /// The id of the message that this one answers.
    reply_to_id: Option<String>,
    /// By custom, objects with a `file_id`, a `filename` and a `mime_type`.
    #[schemars(with = "Option<Vec<Value>>")]
    attachments: Option<Box<RawValue>>,
}

#[derive(Serialize, JsonSchema)]
struct Sent {
    message_id: String,
    /// Unix seconds.
    timestamp: u64,
}

#[derive(Serialize, JsonSchema)]
struct Said {
    #[serde(flatten)]
    sent: Sent,
    sender_id: String,
    content: Box<RawValue>,
    reply_to_id: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Message<'a> {
    #[serde(flatten)]
    said: &'a Said,
    #[schemars(with = "Vec<Value>")]
    attachments: &'a RawValue,
}

/// Gives the other members a message.
#[derive(Serialize, JsonSchema)]
struct MessageNews<'a> {
    project_id: &'a str,
    #[serde(flatten)]
    said: &'a Said,
}

#[derive(Serialize, JsonSchema)]
pub struct Latest {
    /// Oldest first. Of more than 10,000 or 8 MiB, the latest.
    #[schemars(with = "Vec<Message>")]
    messages: Vec<Box<RawValue>>,
    /// If there are earlier messages, the `messages_before` that reads them.
    #[serde(skip_serializing_if = "Option::is_none")]
    messages_before: Option<u64>,
}

fn send(_: &Projects, event: &Event, request: SendMessage) -> Result<Sent> {
    let (content, attachments) = (request.content, request.attachments.map_or_else(|| json::parse("[]"), Ok)?);
    if !content.get().starts_with('{') {
        return Err(Error::invalid("content: must be an object"));
    }
    if !attachments.get().starts_with('[') {
        return Err(Error::invalid("attachments: must be a list"));
    }
    bounds::within("content and attachments", content.get().len() + attachments.get().len(), JSON_BYTES)?;
    bounds::optional("reply_to_id", request.reply_to_id.as_deref(), NAME_BYTES)?;
    let (project, sender_id) = Project::open(&request.project_id)?;

    let sent = Sent { message_id: modhost_sdk::uuid(), timestamp: event.timestamp() };
    let said = Said { sent, sender_id, content, reply_to_id: request.reply_to_id };
    MESSAGES.put_as((project.number, event.seq()), &Message { said: &said, attachments: &attachments })?;
    let news = MessageNews { project_id: &request.project_id, said: &said };
    members::tell_others(&project.record, &said.sender_id, RECEIVED, &news)?;
    Ok(said.sent)
}

pub fn latest(project: &Project, before: u64) -> Result<Latest> {
    let (mut messages, mut bytes, mut messages_before) = (Vec::new(), 0, None);
    for row in MESSAGES.under((project.number,)).before((project.number, before)).reversed() {
        let ((_, seq), message) = row?;
        bytes += message.get().len();
        if messages.len() as u64 == PAGE_ITEMS || bytes > PAGE_BYTES {
            messages_before = Some(seq + 1);
            break;
        }
        messages.push(message);
    }
    messages.reverse();
    Ok(Latest { messages, messages_before })
}
