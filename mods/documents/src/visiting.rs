//! The requests that enter and leave a document, and move a cursor in it.

use modhost_sdk::{Event, Manifest, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Documents;
use crate::documents::{Document, Right, Summary};
use crate::history::{self, Action};
use crate::news::{self, LiveCursor, Position, Scene};
use crate::presence::{self, Cursor, Presence};
use crate::request::{self, Named};

const GET: &str = "document.get";
const UNREGISTERED: &str = "system.notification.unregister_agent";

pub fn describe(manifest: &mut Manifest<Documents>) {
    request::answer(manifest, GET, get);
    request::answer(manifest, "document.leave", leave);
    request::answer(manifest, "document.update_cursor", announce_cursor);
    request::answer(manifest, news::CURSOR_UPDATE, relay_cursor);
    // Two listeners, so that the visits end even if telling of it fails.
    manifest.listen(UNREGISTERED, announce_departure);
    manifest.listen(UNREGISTERED, |_, _, Unregistered { agent_id }| presence::end_visits_of(&agent_id));
    manifest.request_tool::<Named>(
        "get_document",
        GET,
        "Read a document's text and version, and become an active user of it.",
    );
}

/// The document. Reading it makes the sender an active user.
#[derive(Serialize, JsonSchema)]
struct Opened {
    /// The document's id.
    document_id: String,
    /// Its name.
    document_name: String,
    /// The whole text.
    content: String,
    /// Starts at 1, and rises by 1 with each save, edit and Yjs update.
    version: u64,
    /// The agent that created it.
    creator_agent_id: String,
    /// ISO 8601 in UTC, without a zone.
    created_timestamp: String,
    /// When its text or name last changed, in the same form.
    last_modified: String,
    /// The last 256 agents that have read it since the server started, and not left.
    active_users: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct Left {
    /// The document's id.
    document_id: String,
    /// Those that remain.
    active_users: Vec<String>,
}

/// Sets the sender's cursor, and tells every agent that may read the document.
#[derive(Deserialize, JsonSchema)]
struct AnnounceCursor {
    /// The document's id.
    document_id: String,
    #[serde(flatten)]
    cursor: Cursor,
}

/// Sets the sender's cursor, and tells only the other active users.
#[derive(Deserialize, JsonSchema)]
struct RelayCursor {
    /// The document's id.
    document_id: String,
    position: Position,
}

#[derive(Deserialize, JsonSchema)]
struct Unregistered {
    agent_id: String,
}

fn get(this: &Documents, actor: &str, request: Named) -> Result<Opened> {
    let document = Document::open(&request.document_id, actor, Right::Read)?;
    let (content, mut presence) = (this.texts.read(document.id())?, Presence::of(document.id())?);
    if presence.enter(actor)? {
        history::record(&document, actor, Action::Enter {})?;
        let scene = Scene { document: &document, content: &content, presence: &presence, actor };
        scene.announce(news::USER_ENTERED, None)?;
    }
    let Summary { document_id, name, creator_agent_id, created_timestamp, last_modified, version } = document.summary;
    Ok(Opened {
        document_id,
        document_name: name,
        content,
        version,
        creator_agent_id,
        created_timestamp,
        last_modified,
        active_users: presence.active_users(),
    })
}

fn leave(this: &Documents, actor: &str, Named { document_id }: Named) -> Result<Left> {
    let document = Document::open(&document_id, actor, Right::Read)?;
    let mut presence = Presence::of(&document_id)?;
    if presence.leave(actor)? {
        history::record(&document, actor, Action::Leave {})?;
        let content = this.texts.read(&document_id)?;
        Scene { document: &document, content: &content, presence: &presence, actor }.announce(news::USER_LEFT, None)?;
    }
    Ok(Left { document_id, active_users: presence.active_users() })
}

fn announce_departure(this: &Documents, _: &Event, Unregistered { agent_id }: Unregistered) -> Result {
    for document_id in presence::recent_documents(&agent_id)? {
        leave(this, &agent_id, Named { document_id })?;
    }
    Ok(())
}

fn announce_cursor(this: &Documents, actor: &str, request: AnnounceCursor) -> Result<Named> {
    let document = Document::open(&request.document_id, actor, Right::Read)?;
    let (content, mut presence) = (this.texts.read(document.id())?, Presence::of(document.id())?);
    presence.set_cursor(actor, request.cursor)?;
    let scene = Scene { document: &document, content: &content, presence: &presence, actor };
    scene.announce(news::CURSOR_UPDATED, None)?;
    Ok(Named { document_id: request.document_id })
}

fn relay_cursor(_: &Documents, actor: &str, RelayCursor { document_id, position }: RelayCursor) -> Result<Named> {
    let document = Document::open(&document_id, actor, Right::Read)?;
    let mut presence = Presence::of(document.id())?;
    presence.set_cursor(actor, Cursor { line: position.line_number, column: position.column })?;
    let live = LiveCursor { document_id: &document_id, agent_id: actor, position };
    news::relay(&presence, Some(actor), news::CURSOR_UPDATE, &live)?;
    Ok(Named { document_id })
}
