//! Conversations and their histories. Each belongs to one user, even where several talk in one channel, since
//! a history holds what that user's memory and rights have brought into it.

use modhost_sdk::json::Whole;
use modhost_sdk::limit::Limit;
use modhost_sdk::{Cell, Error, Manifest, Result, Table, now, timers};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Assistant;
use crate::model::{Message, Role};
use crate::requests::{Deleted, Nothing, serve};
use crate::roles::User;
use crate::turns::{self, Turn};

const CONVERSATIONS: Table<(String, String), Conversation> = Table::new("conversation");
const COUNTS: Table<String, u64> = Table::new("conversation_count");
/// Of all of a user's histories.
const BYTES: Table<String, u64> = Table::new("history_bytes");
const MESSAGES: Table<(u64, u64), Message> = Table::new("message");
const LAST_HISTORY: Cell<u64> = Cell::new("last_history");

const MOST: Limit = Limit::of(1_000);
const MOST_BYTES: u64 = 64 << 20;
const NAME_LENGTH: Limit = Limit::of(300);
const PAGE_SIZE: Limit = Limit::of(200);
const PAGE_BYTES: usize = 4 << 20;
const SWEEP: &str = "assistant.history.sweep";
const SWEPT_AT_ONCE: u64 = 2_000;
pub const DEFAULT_NAME: &str = "default";

pub fn describe(manifest: &mut Manifest<Assistant>) {
    serve(
        manifest,
        ("assistant.conversation.list", "GET conversations"),
        "List your conversations, the latest first.",
        list,
    );
    serve(
        manifest,
        ("assistant.conversation.get", "GET conversations/{conversation}"),
        "Read a conversation's latest messages.",
        get,
    );
    serve(
        manifest,
        ("assistant.conversation.delete", "DELETE conversations/{conversation}"),
        "Stop a conversation and delete it.",
        delete,
    );
    manifest.on_timer(SWEEP, |_, _, history: History| history.sweep());
}

#[derive(Serialize, Deserialize)]
pub struct Conversation {
    pub user: User,
    pub name: String,
    /// The one that was asked for, if any was.
    pub persona: Option<String>,
    /// The running one, and then those that wait.
    pub turns: Vec<Turn>,
    history: History,
    bytes: u64,
    updated_at: u64,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
struct History {
    id: u64,
    length: u64,
}

impl History {
    fn new() -> Result<Self> {
        Ok(Self { id: LAST_HISTORY.increment()?, length: 0 })
    }

    /// Deletes its messages, a long history's over several events.
    fn sweep(self) -> Result {
        let length = self.length.saturating_sub(SWEPT_AT_ONCE);
        (length..self.length).try_for_each(|at| MESSAGES.delete((self.id, at)))?;
        if length == 0 {
            Ok(())
        } else {
            timers::set(&format!("sweep:{}", self.id), now(), SWEEP, &Self { length, ..self })
        }
    }
}

impl Conversation {
    pub fn find(user: &User, name: &str) -> Result<Option<Self>> {
        CONVERSATIONS.get((user.key(), name))
    }

    pub fn existing(user: &User, name: &str) -> Result<Self> {
        Self::find(user, name)?.ok_or_else(|| Error::not_found("there is no such conversation"))
    }

    /// A new one if need be, which is stored by [`Conversation::save`].
    pub fn open(user: &User, name: &str) -> Result<Self> {
        let name = NAME_LENGTH.trimmed("conversation", name)?;
        if let Some(found) = Self::find(user, &name)? {
            return Ok(found);
        }
        MOST.check("conversations", COUNTS.get(user.key())?.unwrap_or(0) + 1)?;
        Ok(Self {
            user: user.clone(),
            name,
            persona: None,
            turns: Vec::new(),
            history: History { id: 0, length: 0 },
            bytes: 0,
            updated_at: 0,
        })
    }

    pub fn save(&mut self) -> Result {
        if self.history.id == 0 {
            self.history = History::new()?;
            COUNTS.put(self.user.key(), &(COUNTS.get(self.user.key())?.unwrap_or(0) + 1))?;
        }
        self.updated_at = now();
        CONVERSATIONS.put((self.user.key(), &self.name), self)
    }

    /// Asked before a turn, which may then go past the limit.
    pub fn check_room(&self) -> Result {
        if BYTES.get(self.user.key())?.unwrap_or(0) >= MOST_BYTES {
            return Err(Error::too_large(format!(
                "your conversations hold {} MiB, which is the limit: reset or delete one",
                MOST_BYTES >> 20
            )));
        }
        Ok(())
    }

    fn set_bytes(&mut self, bytes: u64) -> Result {
        let others = BYTES.get(self.user.key())?.unwrap_or(0).saturating_sub(std::mem::replace(&mut self.bytes, bytes));
        BYTES.put(self.user.key(), &(others + bytes))
    }

    pub fn append(&mut self, message: &Message) -> Result {
        self.set_bytes(self.bytes + message.bytes() as u64)?;
        self.history.length += 1;
        MESSAGES.put((self.history.id, self.history.length - 1), message)
    }

    pub fn clear(&mut self) -> Result {
        // The sweep comes first, since it is what makes room in a full store.
        self.history.sweep()?;
        self.history = History::new()?;
        self.set_bytes(0)
    }

    /// The latest whole exchanges that come to about this size.
    pub fn latest(&self, bytes: usize) -> Result<Vec<Message>> {
        let mut messages = self.before(self.history.length, usize::MAX, bytes)?;
        messages.drain(..messages.iter().position(|message| message.role == Role::User).unwrap_or(messages.len()));
        Ok(messages)
    }

    /// Oldest first, and never none if there are any.
    fn before(&self, end: u64, count: usize, bytes: usize) -> Result<Vec<Message>> {
        let (mut messages, mut taken) = (Vec::new(), 0);
        for row in MESSAGES.under((self.history.id,)).before((self.history.id, end)).reversed().take(count) {
            taken += messages.push_mut(row?.1).bytes();
            if taken > bytes {
                break;
            }
        }
        messages.reverse();
        Ok(messages)
    }

    fn summary(&self) -> Summary {
        Summary {
            conversation: self.name.clone(),
            persona: self.persona.clone(),
            message_count: self.history.length,
            active_turn_id: self.turns.first().map(|turn| turn.id.clone()),
            updated_at: self.updated_at as f64 / 1e6,
        }
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Named {
    /// The conversation's name.
    pub conversation: String,
}

#[derive(Deserialize, JsonSchema)]
struct Get {
    /// The conversation's name.
    conversation: String,
    /// The most messages to give: 50 if absent, at most 200.
    limit: Option<Whole>,
    /// The `first` of the page after this one.
    before: Option<Whole>,
}

#[derive(Serialize, JsonSchema)]
struct Summary {
    conversation: String,
    persona: Option<String>,
    message_count: u64,
    /// Null while it is idle.
    active_turn_id: Option<String>,
    /// Unix seconds.
    updated_at: f64,
}

#[derive(Serialize, JsonSchema)]
struct Listing {
    conversations: Vec<Summary>,
}

#[derive(Serialize, JsonSchema)]
struct Page {
    #[serde(flatten)]
    summary: Summary,
    /// Oldest first.
    messages: Vec<Message>,
    /// How many messages come before these.
    first: u64,
}

fn list(_: &Assistant, user: &User, _: Nothing) -> Result<Listing> {
    let mut conversations =
        CONVERSATIONS.under((user.key(),)).map(|row| Ok(row?.1.summary())).collect::<Result<Vec<_>>>()?;
    conversations.sort_by(|one, other| other.updated_at.total_cmp(&one.updated_at));
    Ok(Listing { conversations })
}

fn get(_: &Assistant, user: &User, request: Get) -> Result<Page> {
    let conversation = Conversation::existing(user, &request.conversation)?;
    let end = request.before.map_or(u64::MAX, |before| before.0).min(conversation.history.length);
    let messages = conversation.before(end, PAGE_SIZE.page_size(request.limit, 50)? as usize, PAGE_BYTES)?;
    Ok(Page { summary: conversation.summary(), first: end - messages.len() as u64, messages })
}

fn delete(_: &Assistant, user: &User, request: Named) -> Result<Deleted> {
    let Some(mut conversation) = Conversation::find(user, &request.conversation)? else {
        return Ok(Deleted { deleted: false });
    };
    turns::abort_all(&mut conversation, "deleted")?;
    conversation.history.sweep()?;
    conversation.set_bytes(0)?;
    COUNTS.put(user.key(), &COUNTS.get(user.key())?.unwrap_or(1).saturating_sub(1))?;
    CONVERSATIONS.delete((user.key(), &conversation.name)).map(|()| Deleted { deleted: true })
}
