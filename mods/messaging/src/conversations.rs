//! Each pair's direct messages, in summary.

use std::cmp::Reverse;

use modhost_sdk::json::Any;
use modhost_sdk::{Event, Manifest, Result, Table, directory};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Messaging;
use crate::messages::{Location, Message, Place, first_characters};

const CONVERSATIONS: Table<String, Conversation> = Table::new("conversation");
/// Agent, then place.
const BY_AGENT: Table<(String, String), ()> = Table::new("conversations_of");

const PREVIEW_CHARACTERS: usize = 200;

pub fn describe(manifest: &mut Manifest<Messaging>) {
    manifest.answer("thread.conversations.list", list);
}

#[derive(Serialize, Deserialize)]
struct Conversation {
    changed_at: u64,
    summary: Summary,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Summary {
    agents: Vec<String>,
    message_count: u64,
    last_message: Preview,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Preview {
    content: String,
    sender: String,
    timestamp: u64,
}

#[derive(Serialize, JsonSchema)]
struct Conversations {
    /// Latest activity first.
    conversations: Vec<Summary>,
}

pub fn length(place: &Place) -> Result<u64> {
    Ok(CONVERSATIONS.get(place.key())?.map_or(0, |conversation| conversation.summary.message_count))
}

/// Makes room for a message between a pair.
pub fn add(place: Place, message: &Message) -> Result<Location> {
    let position = length(&place)?;
    let agents: Vec<String> = place.agents().into_iter().flatten().map(Into::into).collect();
    if position == 0 {
        agents.iter().try_for_each(|agent| BY_AGENT.put((agent, place.key()), &()))?;
    }
    let last_message = Preview {
        content: first_characters(&message.text(), PREVIEW_CHARACTERS).into(),
        sender: message.source_id.clone(),
        timestamp: message.timestamp,
    };
    let summary = Summary { agents, message_count: position + 1, last_message };
    CONVERSATIONS.put(place.key(), &Conversation { changed_at: modhost_sdk::now(), summary })?;
    Ok(Location(place, position))
}

fn list(_: &Messaging, event: &Event, _: Any) -> Result<Conversations> {
    let mut found: Vec<Conversation> = if directory::sender_is_admin() {
        CONVERSATIONS.rows().map(|row| Ok(row?.1)).collect::<Result<_>>()?
    } else {
        let own = BY_AGENT.under((event.agent()?,)).map(|row| CONVERSATIONS.get(row?.0.1));
        own.filter_map(Result::transpose).collect::<Result<_>>()?
    };
    found.sort_unstable_by_key(|conversation| Reverse(conversation.changed_at));
    Ok(Conversations { conversations: found.into_iter().map(|conversation| conversation.summary).collect() })
}
