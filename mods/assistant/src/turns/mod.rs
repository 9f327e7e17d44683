//! A conversation's turns: one runs, as a job, and the others wait. Every turn that is queued gets exactly
//! one last event, in the commit that ends it.

mod control;
mod news;
mod places;
pub mod reports;

use modhost_sdk::jobs::{self, Ended, Kind};
use modhost_sdk::limit::Limit;
use modhost_sdk::{Event, Manifest, Result, Table};
pub use news::{Ending, LAST_EVENTS};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::conversations::Conversation;
use crate::library::Library;
use crate::model::{Message, Role};
use crate::roles::User;
use crate::{Assistant, dispatch, heartbeat, run};

/// A tool's effect cannot be undone, so a turn never begins twice.
const TURN: Kind<Ticket> = Kind::run_once("turn");
/// What the user has said for a turn, and the model has yet to be given.
const INPUTS: Table<String, Vec<String>> = Table::new("input");
const MESSAGE_LENGTH: Limit = Limit::of(100_000);
/// Of the turns in a conversation, and of the messages that wait to join one.
const WAITING: Limit = Limit::of(32);
const CUT_SHORT: &str =
    "<turn_aborted>The last turn was cut short. Its tools may have run in part or in full.</turn_aborted>";

pub fn describe(manifest: &mut Manifest<Assistant>) {
    manifest.job(TURN, run::turn);
    manifest.on_job_end(TURN, job_ended);
    news::describe(manifest);
    reports::describe(manifest);
    control::describe(manifest);
    places::describe(manifest);
}

#[derive(Serialize, Deserialize)]
pub struct Turn {
    pub id: String,
    pub origin: Origin,
    persona: String,
    /// No tool but these, if the turn that scheduled it had no others.
    tools: Option<Vec<String>>,
    /// The replies that were whole when further input joined.
    replies: Vec<String>,
}

/// Where a turn is answered, besides in its events.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    #[default]
    Request,
    /// Whatever a bridge needs, which the last event repeats.
    ReplyTo(Value),
    DirectMessage,
    AgentMessage,
    Channel {
        name: String,
        message_id: String,
    },
}

/// Names a turn, for its job and its events.
#[derive(Clone, Serialize, Deserialize)]
pub struct Ticket {
    pub user: User,
    pub conversation: String,
    pub turn_id: String,
}

pub struct Input {
    pub text: String,
    pub conversation: String,
    pub persona: Option<String>,
    pub tools: Option<Vec<String>>,
    pub origin: Origin,
    /// Wait for a running turn, rather than join it.
    pub queue: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Submitted {
    #[serde(rename = "turnId")]
    turn_id: String,
    conversation: String,
    /// Whether the message joined a turn that was running.
    joined: bool,
}

impl Conversation {
    fn ticket(&self, turn: &Turn) -> Ticket {
        Ticket { user: self.user.clone(), conversation: self.name.clone(), turn_id: turn.id.clone() }
    }

    /// Moves what the user has said for a turn into the history.
    fn drain(&mut self, turn_id: &str) -> Result<Vec<Message>> {
        let messages: Vec<_> =
            INPUTS.get(turn_id)?.into_iter().flatten().map(|text| Message::new(Role::User, text)).collect();
        messages.iter().try_for_each(|message| self.append(message))?;
        INPUTS.delete(turn_id).map(|()| messages)
    }

    /// Ends the first turn. What the user said for it stays in the history.
    fn end_first(&mut self, ending: &Ending) -> Result<Turn> {
        let turn = self.turns.remove(0);
        self.drain(&turn.id)?;
        jobs::cancel(&turn.id)?;
        self.ticket(&turn).announce_end(ending, &turn.origin).map(|()| turn)
    }

    /// Ends the running turn, answers it where it came from, and starts the next.
    fn finish(mut self, this: &Assistant, ending: Ending) -> Result {
        let turn = self.end_first(&ending)?;
        dispatch::reply(&self.ticket(&turn), &turn.origin, &ending)?;
        heartbeat::note_ending(this, &self.user, &ending)?;
        if matches!(ending, Ending::Failed { .. } | Ending::Aborted { warn: true, .. }) {
            self.append(&Message::new(Role::Note, CUT_SHORT.into()))?;
        }
        self.start_first()?;
        self.save()
    }
}

/// The event being handled must be the user's, since the turn's job acts as whoever caused it.
/// It writes nothing unless it succeeds or the store is full.
pub fn submit(this: &Assistant, user: &User, input: Input) -> Result<Submitted> {
    let text = MESSAGE_LENGTH.trimmed("message", &input.text)?;
    let mut conversation = Conversation::open(user, &input.conversation)?;
    conversation.check_room()?;
    let library = Library::current(this)?;
    // One that was chosen earlier may have been removed since.
    conversation.persona = input.persona.or(conversation.persona.filter(|id| library.route(Some(id), "").is_ok()));
    let persona = library.route(conversation.persona.as_deref(), &conversation.name)?.id.clone();

    // A message must not gain tools by joining, nor be answered in another's place.
    let is_alike = |turn: &&Turn| turn.persona == persona && turn.tools == input.tools && turn.origin == input.origin;
    let running = conversation.turns.first().filter(is_alike).filter(|_| !input.queue);
    let (ticket, joined) = match running {
        Some(turn) => (conversation.ticket(turn), true),
        None => {
            WAITING.check("turns waiting in the conversation", conversation.turns.len() as u64 + 1)?;
            let turn = Turn {
                id: modhost_sdk::uuid(),
                origin: input.origin,
                persona,
                tools: input.tools,
                replies: Vec::new(),
            };
            let ticket = conversation.ticket(&turn);
            conversation.turns.push(turn);
            (ticket, false)
        }
    };
    let mut inputs = INPUTS.get(&ticket.turn_id)?.unwrap_or_default();
    WAITING.check("messages waiting to join the turn", inputs.len() as u64 + 1)?;
    inputs.push(text);
    INPUTS.put(&ticket.turn_id, &inputs)?;
    ticket.announce(if joined { "turn.input_queued" } else { "turn.queued" }, json!({}))?;
    if !joined && conversation.turns.len() == 1 {
        conversation.start_first()?;
    }
    conversation.save()?;
    Ok(Submitted { turn_id: ticket.turn_id, conversation: conversation.name, joined })
}

pub fn abort_all(conversation: &mut Conversation, reason: &str) -> Result {
    while !conversation.turns.is_empty() {
        conversation.end_first(&Ending::Aborted { reason: Some(reason.into()), warn: false })?;
    }
    conversation.start_first()
}

/// A turn that succeeds ends in its last report, which cancels its job. So a job that ends has failed.
fn job_ended(this: &Assistant, _: &Event, Ended { input: ticket, outcome, .. }: Ended<Ticket, ()>) -> Result {
    let error = outcome.err().map_or("the turn ended without a reply".into(), |failure| failure.to_string());
    ticket.running()?.map_or(Ok(()), |conversation| conversation.finish(this, Ending::Failed { error }))
}

impl Ticket {
    /// Its conversation, if it is the turn that runs there.
    fn running(&self) -> Result<Option<Conversation>> {
        let conversation = Conversation::find(&self.user, &self.conversation)?;
        Ok(conversation.filter(|conversation| conversation.turns.first().is_some_and(|turn| turn.id == self.turn_id)))
    }
}
