//! A turn's events. They go to the conversation's owner alone, and nobody else can send one.

use modhost_sdk::json::Any;
use modhost_sdk::{Emit, Error, Manifest, Result, Visibility, directory, emit};
use schemars::JsonSchema;
use serde_json::{Map, Value, json};

use super::{Origin, Ticket};
use crate::Assistant;
use crate::model::Usage;

const SAVED: [&str; 8] = [
    "turn.queued",
    "turn.start",
    "turn.input_queued",
    "turn.input_drained",
    "turn.done",
    "turn.failed",
    "turn.aborted",
    "agent.reset",
];
const UNSAVED: [&str; 11] = [
    "step.start",
    "step.done",
    "text.start",
    "text.delta",
    "text.done",
    "reasoning.start",
    "reasoning.delta",
    "reasoning.done",
    "tool_call.start",
    "tool_call.done",
    "tool_result.done",
];
pub const LAST_EVENTS: [&str; 3] = ["assistant.turn.done", "assistant.turn.failed", "assistant.turn.aborted"];

/// Goes to the conversation's owner. The manual gives each event's further fields.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct News {
    /// The event's name without `assistant.`.
    r#type: String,
    #[serde(rename = "turnId")]
    turn_id: String,
    conversation: String,
    #[serde(flatten)]
    further: Map<String, Value>,
}

pub enum Ending {
    Done {
        text: String,
        usage: Usage,
        is_cut: bool,
    },
    Failed {
        error: String,
    },
    /// With `warn`, the model is told of it in the next turn.
    Aborted {
        reason: Option<String>,
        warn: bool,
    },
}

impl Ending {
    /// What a chat is told, which shows nothing else of the turn.
    pub fn reply(&self) -> Option<String> {
        match self {
            Self::Done { text, is_cut: true, .. } => {
                Some(format!("{text}\n\n[The reply was cut short.]").trim().into())
            }
            Self::Done { text, .. } if text.trim().is_empty() => Some("Done, with nothing to add.".into()),
            Self::Done { text, .. } => Some(text.clone()),
            // The cause is in the turn's event, which only the user sees.
            Self::Failed { .. } => Some("Sorry, I could not finish that.".into()),
            Self::Aborted { .. } => None,
        }
    }
}

pub fn describe(manifest: &mut Manifest<Assistant>) {
    for kind in SAVED.iter().chain(&UNSAVED).chain(&["heartbeat.ok", "heartbeat.alert"]) {
        // What the mod emits itself does not come back to it.
        manifest.guard(&format!("assistant.{kind}"), |_, event, Any| {
            Err(Error::forbidden(format!("only the assistant sends {}", event.name())))
        });
    }
    for kind in SAVED.iter().chain(&UNSAVED) {
        manifest.emits::<News>(&format!("assistant.{kind}"));
    }
}

impl Ticket {
    pub(super) fn announce(&self, kind: &str, mut fields: Value) -> Result {
        (fields["type"], fields["turnId"], fields["conversation"]) =
            (kind.into(), self.turn_id.as_str().into(), self.conversation.as_str().into());
        // The id may have passed to an agent of another group.
        let is_present = directory::find_agent(&self.user.id).is_some_and(|agent| agent.group == self.user.group);
        let news = emit(&format!("assistant.{kind}"), &fields).to(&self.user.id).visibility(if is_present {
            Visibility::Direct
        } else {
            Visibility::ModOnly
        });
        Emit::send(if SAVED.contains(&kind) { news.quiet() } else { news.quiet().unsaved() })
    }

    pub(super) fn announce_end(&self, ending: &Ending, origin: &Origin) -> Result {
        let (kind, mut fields) = match ending {
            Ending::Done { text, usage, is_cut } => {
                ("turn.done", json!({ "text": text, "usage": usage, "truncated": is_cut }))
            }
            Ending::Failed { error } => ("turn.failed", json!({ "error": error })),
            Ending::Aborted { reason, .. } => ("turn.aborted", json!({ "reason": reason })),
        };
        if let Origin::ReplyTo(address) = origin {
            (fields["reply_to"], fields["reply"]) = (address.clone(), ending.reply().into());
        }
        self.announce(kind, fields)
    }
}
