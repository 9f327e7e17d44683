//! What a turn's job tells the mod, and is told back.

use modhost_sdk::{Error, Event, Manifest, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Ending, Ticket};
use crate::Assistant;
use crate::conversations::Conversation;
use crate::library::{Library, Persona};
use crate::memory::{self, Fact};
use crate::model::{BYTES_PER_TOKEN, Message, Usage};
use crate::projects::{self, Project};

pub const BEGIN: &str = "assistant.job.begin";
pub const PROGRESS: &str = "assistant.job.progress";
pub const STEP: &str = "assistant.job.step";

pub fn describe(manifest: &mut Manifest<Assistant>) {
    manifest.on_report(BEGIN, begin);
    manifest.on_report(PROGRESS, progress);
    manifest.on_report(STEP, step);
}

/// All that a turn starts from.
#[derive(Serialize, Deserialize)]
pub struct Context {
    /// It ends with what the user has just said.
    pub history: Vec<Message>,
    pub persona: Persona,
    pub library: Library,
    pub tools: Option<Vec<String>>,
    pub facts: Vec<Fact>,
    pub keys: Vec<String>,
    pub project: Project,
}

/// Unsaved events, each with its kind and its fields.
#[derive(Serialize, Deserialize)]
pub struct Progress {
    pub ticket: Ticket,
    pub news: Vec<(String, Value)>,
}

/// The model's message, and the result of each call in it. They enter the history together or not at all,
/// since a model's server refuses a call that has no result.
#[derive(Serialize, Deserialize)]
pub struct Step {
    pub ticket: Ticket,
    pub messages: Vec<Message>,
    pub usage: Usage,
    pub is_cut: bool,
}

fn check_present(ticket: &Ticket) -> Result {
    if ticket.user.is_sender() { Ok(()) } else { Err(Error::forbidden("the user has left the network")) }
}

fn conversation_of(this: &Assistant, ticket: &Ticket) -> Result<Conversation> {
    check_present(ticket).and_then(|()| this.user())?;
    ticket.running()?.ok_or_else(|| Error::conflict("the turn has ended"))
}

fn begin(this: &Assistant, _: &Event, ticket: Ticket) -> Result<Context> {
    let (mut conversation, library) = (conversation_of(this, &ticket)?, Library::current(this)?);
    let mut history = conversation.latest(this.model.context_tokens.get() as usize * BYTES_PER_TOKEN)?;
    history.extend(conversation.drain(&ticket.turn_id)?);
    conversation.save()?;
    let turn = conversation.turns.remove(0);
    let (persona, user) = (library.route(Some(&turn.persona), "")?.clone(), &ticket.user);
    ticket.announce("turn.start", json!({ "persona": persona.id }))?;
    Ok(Context {
        history,
        persona,
        library,
        tools: turn.tools,
        facts: memory::facts(user)?,
        keys: memory::keys(user)?,
        project: projects::current(user)?,
    })
}

fn progress(_: &Assistant, _: &Event, Progress { ticket, news }: Progress) -> Result {
    check_present(&ticket)?;
    news.into_iter().try_for_each(|(kind, fields)| ticket.announce(&kind, fields))
}

/// Gives the input that has joined. With none, and no call to answer, the turn is done.
fn step(this: &Assistant, _: &Event, Step { ticket, messages, usage, is_cut }: Step) -> Result<Joined> {
    let mut conversation = conversation_of(this, &ticket)?;
    messages.iter().try_for_each(|message| conversation.append(message))?;
    let joined = conversation.drain(&ticket.turn_id)?;
    if !joined.is_empty() {
        ticket.announce("turn.input_drained", json!({ "count": joined.len() }))?;
    }
    let (is_done, replies) = (joined.is_empty() && messages.len() == 1, &mut conversation.turns[0].replies);
    if let [reply] = &messages[..] {
        replies.push(reply.text.clone());
    }
    if is_done {
        let text = replies.join("\n\n");
        conversation.finish(this, Ending::Done { text, usage, is_cut })?;
    } else {
        conversation.save()?;
    }
    Ok(Joined { messages: joined, is_done })
}

#[derive(Serialize, Deserialize)]
pub struct Joined {
    pub messages: Vec<Message>,
    pub is_done: bool,
}
