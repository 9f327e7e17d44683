//! Pages of a channel's or a pair's messages.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use modhost_sdk::json::{self, Object, Whole};
use modhost_sdk::{Error, Event, Manifest, Result, Rows, Table};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::messages::{Content, MESSAGES, Message, Place};
use crate::reactions::{self, Counts};
use crate::request::{Outcome, Request, given};
use crate::{Messaging, channels, conversations, threads};

const DEFAULT_LIMIT: u64 = 200;
const MAX_LIMIT: u64 = 500;
/// A page ends early once it holds this much, and its `limit` then says how many entries it has.
const PAGE_BYTES: usize = 8 << 20;

pub fn describe(manifest: &mut Manifest<Messaging>) {
    manifest.answer("thread.channel_messages.retrieve", channel_history);
    manifest.answer("thread.messages.retrieve", channel_history);
    manifest.answer("thread.direct_messages.retrieve", direct_history);
}

#[derive(Deserialize, JsonSchema)]
struct Retrieve {
    /// For a channel's history.
    channel: Option<String>,
    /// For the history between the sender and this agent.
    target_agent_id: Option<String>,
    /// From 1 to 500; 200 if absent.
    limit: Option<Whole>,
    offset: Option<Whole>,
    /// True if absent.
    include_threads: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
struct Page<E> {
    #[serde(skip_serializing_if = "Option::is_none")]
    channel: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    target_agent_id: Option<String>,
    messages: Vec<E>,
    total_count: u64,
    offset: u64,
    limit: u64,
    has_more: bool,
}

/// What others have added to a message.
#[derive(Serialize, JsonSchema)]
struct Additions {
    thread_info: Option<ThreadInfo>,
    reactions: Counts,
}

#[derive(Serialize, JsonSchema)]
struct ThreadInfo {
    thread_id: String,
    is_root: bool,
    #[schemars(with = "threads::Tree")]
    #[serde(serialize_with = "shared")]
    thread_structure: Rc<RawValue>,
}

fn shared<S: serde::Serializer>(json: &Rc<RawValue>, serializer: S) -> Result<S::Ok, S::Error> {
    json.as_ref().serialize(serializer)
}

#[derive(Serialize, JsonSchema)]
struct ChannelEntry {
    message_id: String,
    sender_id: String,
    timestamp: u64,
    #[serde(flatten)]
    posted: Posted,
    #[serde(flatten)]
    additions: Additions,
}

/// The keys of a stored payload that a channel entry repeats.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
struct Posted {
    channel: String,
    content: Option<Box<RawValue>>,
    message_type: String,
    reply_to_id: Option<String>,
    quoted_message_id: Option<String>,
    quoted_text: Option<String>,
    #[serde(skip_deserializing)]
    thread_level: u64,
}

#[derive(Serialize, JsonSchema)]
struct DirectEntry {
    #[serde(flatten)]
    message: Message,
    quoted_message_id: Option<Box<RawValue>>,
    quoted_text: Option<String>,
    #[serde(flatten)]
    additions: Additions,
}

/// Newest first.
fn channel_history(_: &Messaging, event: &Event, request: Request<Retrieve>) -> Result<Outcome<Page<ChannelEntry>>> {
    let (offset, limit) = request.fields.window()?;
    let Some(channel) = given(&request.fields.channel) else { return request.fail(event, "channel is required") };
    let Some(length) = channels::length(channel)? else {
        return request.fail(event, format!("there is no channel {channel:?}"));
    };
    let end = length.saturating_sub(offset);
    let slice = Slice { place: Place::channel(channel), positions: end.saturating_sub(limit)..end, newest_first: true };
    let page = slice.read(&request.fields, length, |message, level, additions| {
        // One malformed message must not cost the reader the whole page.
        let blank = |_| Posted { channel: channel.into(), message_type: "channel_message".into(), ..Posted::default() };
        let mut posted: Posted = json::parse(message.payload.get()).unwrap_or_else(blank);
        posted.content = Some(posted.content.and_then(with_text).map_or_else(|| json::parse(r#"{"text":""}"#), Ok)?);
        posted.thread_level = level.max(1);
        Ok(ChannelEntry {
            message_id: message.event_id,
            sender_id: message.source_id,
            timestamp: message.timestamp,
            posted,
            additions,
        })
    })?;
    request.succeed(event, Page { channel: Some(channel.into()), ..page })
}

/// Clients count on `content.text`. None if the content is malformed.
fn with_text(content: Box<RawValue>) -> Option<Box<RawValue>> {
    if json::parse::<Content>(content.get()).ok()?.text.is_some() {
        return Some(content);
    }
    let mut content = content.get().to_owned();
    json::set(&mut content, "text", "").ok()?;
    json::parse(&content).ok()
}

/// Oldest first.
fn direct_history(_: &Messaging, event: &Event, request: Request<Retrieve>) -> Result<Outcome<Page<DirectEntry>>> {
    let (offset, limit) = request.fields.window()?;
    let Some(other) = given(&request.fields.target_agent_id) else {
        return request.fail(event, "target_agent_id is required");
    };
    let place = Place::pair(event.agent()?, other)?;
    let length = conversations::length(&place)?;
    let slice = Slice { place, positions: offset..offset.saturating_add(limit), newest_first: false };
    let page = slice.read(&request.fields, length, |mut message, _, additions| {
        let quoted_text = message.quote.take();
        let payload: Object = json::parse(message.payload.get()).unwrap_or_default();
        let quoted_message_id = payload.get("quoted_message_id").map(ToOwned::to_owned);
        Ok(DirectEntry { message, quoted_message_id, quoted_text, additions })
    })?;
    request.succeed(event, Page { target_agent_id: Some(other.into()), ..page })
}

impl Retrieve {
    fn window(&self) -> Result<(u64, u64)> {
        let limit = self.limit.map_or(DEFAULT_LIMIT, |limit| limit.0);
        if !(1..=MAX_LIMIT).contains(&limit) {
            return Err(Error::invalid(format!("limit: must be from 1 to {MAX_LIMIT}")));
        }
        Ok((self.offset.unwrap_or_default().0, limit))
    }
}

struct Slice {
    place: Place,
    positions: Range<u64>,
    newest_first: bool,
}

impl Slice {
    fn rows<V: Serialize + DeserializeOwned>(&self, table: &Table<(String, u64), V>) -> Rows<(String, u64), V> {
        let key = |position| (self.place.key(), position);
        let rows = table.rows().from(key(self.positions.start)).before(key(self.positions.end));
        if self.newest_first { rows.reversed() } else { rows }
    }

    fn by_position<V: Serialize + DeserializeOwned>(
        &self,
        table: &Table<(String, u64), V>,
    ) -> Result<BTreeMap<u64, V>> {
        self.rows(table).map(|row| row.map(|((_, position), value)| (position, value))).collect()
    }

    /// `entry` is given each message, its level in its thread (0 outside one) and its additions.
    fn read<E>(
        &self,
        request: &Retrieve,
        total_count: u64,
        entry: impl Fn(Message, u64, Additions) -> Result<E>,
    ) -> Result<Page<E>> {
        let (offset, mut limit) = request.window()?;
        let mut reactions = self.by_position(&reactions::COUNTS)?;
        let mut memberships = self.by_position(&threads::MEMBERSHIPS)?;
        let mut trees: BTreeMap<String, Option<Rc<RawValue>>> = BTreeMap::new();
        let (mut messages, mut bytes) = (Vec::new(), 0);

        for row in self.rows(&MESSAGES) {
            if bytes >= PAGE_BYTES {
                limit = messages.len() as u64;
                break;
            }
            let ((_, position), stored) = row?;
            let message = Message::from(stored);
            let membership = memberships.remove(&position);
            let level = membership.as_ref().map_or(0, |membership| membership.level);
            let mut thread_info = None;
            if let Some(membership) = membership.filter(|_| request.include_threads != Some(false)) {
                let thread_id = membership.thread_id;
                if !trees.contains_key(&thread_id) {
                    trees.insert(thread_id.clone(), threads::tree(&thread_id)?.map(Rc::from));
                }
                if let Some(thread_structure) = trees[&thread_id].clone() {
                    bytes += thread_structure.get().len();
                    thread_info = Some(ThreadInfo { thread_id, is_root: level == 0, thread_structure });
                }
            }
            bytes += message.bytes();
            let reactions = reactions.remove(&position).unwrap_or_default();
            messages.push(entry(message, level, Additions { thread_info, reactions })?);
        }
        let has_more = offset.saturating_add(limit) < total_count;
        Ok(Page { channel: None, target_agent_id: None, messages, total_count, offset, limit, has_more })
    }
}
