//! What other agents hear of a document.

use std::collections::BTreeMap;

use modhost_sdk::json::Whole;
use modhost_sdk::{Audience, Manifest, Result, emit};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Documents;
use crate::documents::{Document, Summary};
use crate::presence::{Cursor, Presence};
use crate::splice::Operation;

pub const CREATED: &str = "document.created";
pub const SAVED: &str = "document.saved";
pub const RENAMED: &str = "document.renamed";
pub const EDITED: &str = "document.edited";
pub const USER_ENTERED: &str = "document.user_entered";
pub const USER_LEFT: &str = "document.user_left";
pub const CURSOR_UPDATED: &str = "document.cursor_updated";
/// These two are requests as well, relayed under their own names.
pub const CURSOR_UPDATE: &str = "document.cursor_update";
pub const YJS_UPDATE: &str = "document.yjs_update";

pub fn describe(manifest: &mut Manifest<Documents>) {
    for name in [CREATED, SAVED, RENAMED, EDITED, USER_ENTERED, USER_LEFT, CURSOR_UPDATED] {
        manifest.emits::<Notification>(name);
    }
    manifest.emits::<LiveCursor>(CURSOR_UPDATE);
    manifest.emits::<LiveUpdate>(YJS_UPDATE);
}

/// A document as an agent's request has left it.
pub struct Scene<'a> {
    pub document: &'a Document,
    pub content: &'a str,
    pub presence: &'a Presence,
    pub actor: &'a str,
}

/// Goes to each agent that may read the document, except the one acting.
#[derive(Serialize, JsonSchema)]
struct Notification<'a> {
    /// The document after the change.
    document: State<'a>,
    /// Only in `document.edited`.
    #[serde(skip_serializing_if = "Option::is_none")]
    operation: Option<&'a Operation>,
}

#[derive(Serialize, JsonSchema)]
struct State<'a> {
    #[serde(flatten)]
    summary: &'a Summary,
    /// The whole text.
    content: &'a str,
    /// The agents that have read the document and not left it.
    active_users: Vec<String>,
    /// By agent id.
    cursor_positions: BTreeMap<&'a str, Cursor>,
    /// The agent that acted.
    last_editor: &'a str,
}

/// A cursor as the Monaco editor gives it.
#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Position {
    /// 0 if absent.
    pub line_number: Whole,
    /// 0 if absent.
    pub column: Whole,
}

/// Goes to the document's other active users.
#[derive(Serialize, JsonSchema)]
pub struct LiveCursor<'a> {
    /// The document's id.
    pub document_id: &'a str,
    /// Whose cursor it is.
    pub agent_id: &'a str,
    pub position: Position,
}

/// Goes to the document's other active users. Once Yjs is in use on a document, each save and edit
/// also makes one, for all of its active users.
#[derive(Serialize, JsonSchema)]
pub struct LiveUpdate<'a> {
    /// The document's id.
    pub document_id: &'a str,
    /// A Yjs v1 update.
    pub update: &'a [u8],
    /// The agent that made the change.
    pub source_agent_id: &'a str,
}

impl Scene<'_> {
    pub fn announce(&self, name: &str, operation: Option<&Operation>) -> Result {
        let document = State {
            summary: &self.document.summary,
            content: self.content,
            active_users: self.presence.active_users(),
            cursor_positions: self.presence.cursors(),
            last_editor: self.actor,
        };
        let news = emit(name, &Notification { document, operation }).as_sender();
        let others = Audience::default().except(self.actor);
        match &self.document.members {
            Some(members) => news.audience(members.keys().fold(others, Audience::agent).each_as_target()).send(),
            None => news.to("agent:broadcast").audience(others.everyone()).send(),
        }
    }
}

/// Sends a live event to the active users.
pub fn relay(presence: &Presence, except: Option<&str>, name: &str, payload: &impl Serialize) -> Result {
    let mut recipients = presence.active_users();
    recipients.retain(|agent| Some(agent.as_str()) != except);
    if recipients.is_empty() {
        return Ok(());
    }
    emit(name, payload)
        .audience(recipients.into_iter().fold(Audience::default(), Audience::agent).each_as_target())
        .send()
}
