//! Reactions. An agent counts once per message and type.

use std::collections::BTreeMap;

use modhost_sdk::{Audience, Error, Event, Manifest, Result, Table, emit};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Messaging;
use crate::messages::Location;
use crate::request::{Outcome, Request};

/// By the message's location.
pub const COUNTS: Table<(String, u64), Counts> = Table::new("reactions");
/// Message id, type, agent.
const GIVEN: Table<(String, String, String), ()> = Table::new("reacted");

const NOTIFICATION: &str = "thread.reaction.notification";
pub const TYPES: [&str; 20] = [
    "+1",
    "-1",
    "like",
    "heart",
    "laugh",
    "wow",
    "sad",
    "angry",
    "thumbs_up",
    "thumbs_down",
    "smile",
    "ok",
    "done",
    "fire",
    "party",
    "clap",
    "check",
    "cross",
    "eyes",
    "thinking",
];

/// By type, without zeros.
pub type Counts = BTreeMap<String, u64>;

pub fn describe(manifest: &mut Manifest<Messaging>) {
    manifest.answer("thread.reaction.add", |_, event, request| react(event, &request, Some(Action::Add)));
    manifest.answer("thread.reaction.remove", |_, event, request| react(event, &request, Some(Action::Remove)));
    manifest.answer("thread.reaction.toggle", |_, event, request| react(event, &request, None));
    manifest.answer("thread.reaction", |_, event, request: Request<React>| {
        react(event, &request, request.fields.action.or(Some(Action::Add)))
    });
    manifest.emits::<Notification>(NOTIFICATION);
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Add,
    Remove,
}

#[derive(Deserialize, JsonSchema)]
struct React {
    target_message_id: String,
    #[schemars(extend("enum" = TYPES))]
    reaction_type: String,
    /// Read only by `thread.reaction`.
    action: Option<Action>,
}

#[derive(Serialize, JsonSchema)]
struct Reacted {
    target_message_id: String,
    reaction_type: String,
    action_taken: Action,
    /// Of this type.
    total_reactions: u64,
}

#[derive(Serialize, JsonSchema)]
struct Notification<'a> {
    target_message_id: &'a str,
    reaction_type: &'a str,
    reacting_agent: &'a str,
    /// `added` or `removed`.
    action: &'a str,
    total_reactions: u64,
    /// The same again, where the client's `on_reaction` reads it.
    reaction: Reaction<'a>,
}

#[derive(Serialize, JsonSchema)]
struct Reaction<'a> {
    target_message_id: &'a str,
    sender_id: &'a str,
    reaction_type: &'a str,
    action: Action,
}

/// With no action, it toggles.
fn react(event: &Event, request: &Request<React>, action: Option<Action>) -> Result<Outcome<Reacted>> {
    let (id, kind, agent) = (&*request.fields.target_message_id, &*request.fields.reaction_type, event.source());
    if !TYPES.contains(&kind) {
        return Err(Error::invalid(format!("reaction_type: must be one of {}", TYPES.join(" "))));
    }
    let Some(location) = Location::find(id, agent)? else {
        return request.fail(event, format!("there is no message {id:?}"));
    };

    let possible = if GIVEN.contains((id, kind, agent)) { Action::Remove } else { Action::Add };
    let action = action.unwrap_or(possible);
    let mut counts = COUNTS.get(location.key())?.unwrap_or_default();
    let mut total_reactions = counts.get(kind).copied().unwrap_or(0);
    if action == possible {
        let past_tense = if action == Action::Add {
            GIVEN.put((id, kind, agent), &())?;
            total_reactions += 1;
            "added"
        } else {
            GIVEN.delete((id, kind, agent))?;
            total_reactions -= 1;
            "removed"
        };
        counts.insert(kind.into(), total_reactions);
        counts.retain(|_, count| *count > 0);
        COUNTS.put(location.key(), &counts)?;

        let notification = Notification {
            target_message_id: id,
            reaction_type: kind,
            reacting_agent: agent,
            action: past_tense,
            total_reactions,
            reaction: Reaction { target_message_id: id, sender_id: agent, reaction_type: kind, action },
        };
        let audience = readers(&location)?.except(agent).each_as_target();
        emit(NOTIFICATION, &notification).as_sender().audience(audience).send()?;
    }
    let reacted =
        Reacted { target_message_id: id.into(), reaction_type: kind.into(), action_taken: action, total_reactions };
    Ok(Outcome::new(action == possible, reacted, request.id(event)?))
}

fn readers(location: &Location) -> Result<Audience> {
    Ok(match location.0.channel_name() {
        Some(channel) => Audience::default().channel(channel).agent(location.message()?.source_id),
        None => location.0.agents().into_iter().flatten().fold(Audience::default(), Audience::agent),
    })
}
