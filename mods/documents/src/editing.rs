//! The requests that change a document's text.

use common::check_size;
use modhost_sdk::json::Whole;
use modhost_sdk::{Error, Manifest, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Documents;
use crate::documents::{Document, Right};
use crate::history::{self, Action};
use crate::news::{self, LiveUpdate, Scene};
use crate::presence::{Cursor, Presence};
use crate::request::{self, Named};
use crate::splice::{Operation, Splice};
use crate::texts::{Changed, MAX_TEXT_BYTES};

const SAVE: &str = "document.save";

pub fn describe(manifest: &mut Manifest<Documents>) {
    request::answer(manifest, SAVE, save);
    request::answer(manifest, "document.edit", edit);
    request::answer(manifest, news::YJS_UPDATE, merge);
    request::answer(manifest, "document.yjs_sync", sync);
    manifest.request_tool::<Save>("save_document", SAVE, "Replace a document's whole text.");
}

/// Replaces the whole text.
#[derive(Deserialize, JsonSchema)]
struct Save {
    /// The document's id.
    document_id: String,
    /// Up to 1 MiB.
    content: String,
    /// The save is refused unless this is the present version. Without it the later of two saves wins.
    expected_version: Option<Whole>,
}

/// Changes one stretch of the text as it is now. The text may grow to 1 MiB.
#[derive(Deserialize, JsonSchema)]
struct Edit {
    /// The document's id.
    document_id: String,
    operation: Operation,
    /// Where the sender's cursor is afterwards.
    cursor: Option<Cursor>,
}

/// Merges changes that were made concurrently, in any order. The document's text is the Yjs text `monaco`.
#[derive(Deserialize, JsonSchema)]
struct Merge {
    /// The document's id.
    document_id: String,
    /// A Yjs v1 update as byte values. It, and the document's whole Yjs state, may be up to 2 MiB.
    update: Vec<Byte>,
}

/// Some clients send every number as a float.
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "Whole")]
#[schemars(inline, description = "From 0 to 255.")]
struct Byte(u8);

impl TryFrom<Whole> for Byte {
    type Error = String;

    fn try_from(Whole(number): Whole) -> Result<Self, String> {
        number.try_into().map(Self).map_err(|_| format!("expected a byte, not {number}"))
    }
}

#[derive(Serialize, JsonSchema)]
struct Versioned {
    /// The document's id.
    document_id: String,
    /// The version that the change made.
    version: u64,
}

#[derive(Serialize, JsonSchema)]
struct YjsState {
    /// The whole document as one Yjs v1 update.
    yjs_state: Vec<u8>,
}

fn save(this: &Documents, actor: &str, request: Save) -> Result<Versioned> {
    let mut document = Document::open(&request.document_id, actor, Right::Write)?;
    let present = document.summary.version;
    if let Some(Whole(expected)) = request.expected_version.filter(|expected| expected.0 != present) {
        return Err(Error::conflict(format!("expected_version: is {expected}, and the document is at {present}")));
    }
    let changed = this.texts.change(document.id(), |text| Splice::between(text, &request.content))?;
    document.raise_version()?;
    history::record(&document, actor, Action::Save { version: document.summary.version })?;
    publish(&document, &Presence::of(document.id())?, actor, &changed, None)
}

fn edit(this: &Documents, actor: &str, request: Edit) -> Result<Versioned> {
    check_size("operation.text", request.operation.text.as_ref().map_or(0, String::len), MAX_TEXT_BYTES)?;
    let mut document = Document::open(&request.document_id, actor, Right::Write)?;
    let changed = this.texts.change(document.id(), |text| Splice::of(&request.operation, text))?;
    document.raise_version()?;
    let mut presence = Presence::of(document.id())?;
    if let Some(cursor) = request.cursor {
        presence.set_cursor(actor, cursor)?;
    }
    publish(&document, &presence, actor, &changed, Some(&request.operation))
}

/// Tells of an edit, or without an operation of a save.
fn publish(
    document: &Document,
    presence: &Presence,
    actor: &str,
    changed: &Changed,
    operation: Option<&Operation>,
) -> Result<Versioned> {
    if let Some(update) = &changed.update {
        // The server made this update, so the actor's own editor lacks it too.
        let live = LiveUpdate { document_id: document.id(), update, source_agent_id: actor };
        news::relay(presence, None, news::YJS_UPDATE, &live)?;
    }
    let name = if operation.is_some() { news::EDITED } else { news::SAVED };
    Scene { document, content: &changed.content, presence, actor }.announce(name, operation)?;
    Ok(Versioned { document_id: document.id().into(), version: document.summary.version })
}

fn merge(this: &Documents, actor: &str, Merge { document_id, update }: Merge) -> Result<Named> {
    let mut document = Document::open(&document_id, actor, Right::Write)?;
    let update: Vec<u8> = update.into_iter().map(|byte| byte.0).collect();
    this.texts.merge(&document_id, &update)?;
    document.raise_version()?;
    let live = LiveUpdate { document_id: &document_id, update: &update, source_agent_id: actor };
    news::relay(&Presence::of(&document_id)?, Some(actor), news::YJS_UPDATE, &live)?;
    Ok(Named { document_id })
}

fn sync(this: &Documents, agent: &str, request: Named) -> Result<YjsState> {
    let document = Document::open(&request.document_id, agent, Right::Read)?;
    Ok(YjsState { yjs_state: this.texts.yjs_state(document.id())? })
}
