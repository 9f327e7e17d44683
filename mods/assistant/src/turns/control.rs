//! The requests that stop a conversation.

use modhost_sdk::limit::ID_LENGTH;
use modhost_sdk::{Manifest, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Ending, Ticket, abort_all};
use crate::Assistant;
use crate::conversations::{Conversation, Named};
use crate::requests::serve;
use crate::roles::User;

pub fn describe(manifest: &mut Manifest<Assistant>) {
    let (abort, interrupt) = (
        "Stop the running turn. Those that wait still run.",
        "As abort, and tell the model in the next turn that tools may have half run.",
    );
    serve(
        manifest,
        ("assistant.conversation.abort", "POST conversations/{conversation}/abort"),
        abort,
        |this, user, request| stop(this, user, request, false),
    );
    serve(
        manifest,
        ("assistant.conversation.interrupt", "POST conversations/{conversation}/interrupt"),
        interrupt,
        |this, user, request| stop(this, user, request, true),
    );
    serve(
        manifest,
        ("assistant.conversation.reset", "POST conversations/{conversation}/reset"),
        "Stop every turn, and empty the history.",
        reset,
    );
}

#[derive(Deserialize, JsonSchema)]
struct Stop {
    /// The conversation's name.
    conversation: String,
    /// For the `turn.aborted` event.
    reason: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Stopped {
    /// Null if no turn was running.
    #[serde(rename = "turnId")]
    turn_id: Option<String>,
}

fn running_turn(conversation: Option<&Conversation>) -> Stopped {
    Stopped { turn_id: conversation.and_then(|conversation| conversation.turns.first()).map(|turn| turn.id.clone()) }
}

fn stop(this: &Assistant, user: &User, Stop { conversation, reason }: Stop, warn: bool) -> Result<Stopped> {
    ID_LENGTH.check_chars("reason", reason.as_deref().unwrap_or_default())?;
    let conversation = Conversation::find(user, &conversation)?.filter(|conversation| !conversation.turns.is_empty());
    let stopped = running_turn(conversation.as_ref());
    conversation
        .map_or(Ok(()), |conversation| conversation.finish(this, Ending::Aborted { reason, warn }))
        .map(|()| stopped)
}

fn reset(_: &Assistant, user: &User, request: Named) -> Result<Stopped> {
    let Some(mut conversation) = Conversation::find(user, &request.conversation)? else {
        return Ok(running_turn(None));
    };
    let stopped = running_turn(Some(&conversation));
    abort_all(&mut conversation, "reset")?;
    conversation.clear()?;
    conversation.persona = None;
    conversation.save()?;
    let ticket = Ticket { user: user.clone(), conversation: conversation.name, turn_id: modhost_sdk::uuid() };
    ticket.announce("agent.reset", json!({})).map(|()| stopped)
}
