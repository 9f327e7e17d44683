//! The requests that create, list and rename documents.

use std::collections::BTreeMap;

use common::catalog::{Continuation, Listed, Paging};
use common::{MAX_NAME_BYTES, check_size};
use modhost_sdk::{Manifest, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::documents::{Document, Right, Summary};
use crate::history::{self, Action};
use crate::news::{self, Scene};
use crate::presence::Presence;
use crate::{Documents, request};

const CREATE: &str = "document.create";
const LIST: &str = "document.list";
const RENAME: &str = "document.rename";

pub fn describe(manifest: &mut Manifest<Documents>) {
    request::answer(manifest, CREATE, create);
    request::answer(manifest, LIST, list);
    request::answer(manifest, RENAME, rename);
    manifest.request_tool::<Create>("create_document", CREATE, "Start a shared text document, and get its id.");
    manifest.request_tool::<Paging>("list_documents", LIST, "List the documents that you may read, oldest first.");
    manifest.request_tool::<Rename>("rename_document", RENAME, "Give a document another name.");
}

/// Creates a document. It can never be deleted.
#[derive(Deserialize, JsonSchema)]
struct Create {
    /// Up to 1,024 bytes. It need not be unique.
    document_name: String,
    /// Up to 1 MiB; empty if absent.
    initial_content: Option<String>,
    /// Up to 1,000 agent ids, each with a level: `read_only`, or any other, such as `read_write`, to allow
    /// changes. Only they and the creator have access. If there are none, every agent may read and change it.
    access_permissions: Option<BTreeMap<String, String>>,
}

#[derive(Serialize, JsonSchema)]
struct Created {
    /// The new document's id, a UUID.
    document_id: String,
    /// Its name.
    document_name: String,
    /// The sender.
    creator_id: String,
    /// Its text.
    content: String,
}

#[derive(Serialize, JsonSchema)]
struct Listing {
    /// Those that the sender may read, oldest first.
    documents: Listed<Summary>,
    #[serde(flatten)]
    continuation: Continuation,
}

/// Renames a document. Its version stays.
#[derive(Deserialize, JsonSchema)]
struct Rename {
    /// The document's id.
    document_id: String,
    /// Up to 1,024 bytes.
    new_name: String,
}

#[derive(Serialize, JsonSchema)]
struct Renamed {
    /// The document's id.
    document_id: String,
    /// Its name until now.
    old_name: String,
    /// Its name from now on.
    new_name: String,
}

fn create(this: &Documents, actor: &str, request: Create) -> Result<Created> {
    let Create { document_name, initial_content, access_permissions } = request;
    check_size("document_name", document_name.len(), MAX_NAME_BYTES)?;
    let content = initial_content.unwrap_or_default();
    let document = Document::create(actor, document_name.clone(), &access_permissions.unwrap_or_default())?;
    this.texts.create(document.id(), &content)?;
    history::record(&document, actor, Action::Create { document_name: document_name.clone() })?;
    let presence = Presence::of(document.id())?;
    Scene { document: &document, content: &content, presence: &presence, actor }.announce(news::CREATED, None)?;
    Ok(Created { document_id: document.summary.document_id, document_name, creator_id: actor.into(), content })
}

fn list(_: &Documents, agent: &str, paging: Paging) -> Result<Listing> {
    let (documents, continuation) = Document::list(agent, &paging)?;
    Ok(Listing { documents, continuation })
}

fn rename(this: &Documents, actor: &str, Rename { document_id, new_name }: Rename) -> Result<Renamed> {
    check_size("new_name", new_name.len(), MAX_NAME_BYTES)?;
    let mut document = Document::open(&document_id, actor, Right::Write)?;
    let old_name = document.rename(new_name.clone())?;
    history::record(&document, actor, Action::Rename { old_name: old_name.clone(), new_name: new_name.clone() })?;
    let (content, presence) = (this.texts.read(&document_id)?, Presence::of(&document_id)?);
    Scene { document: &document, content: &content, presence: &presence, actor }.announce(news::RENAMED, None)?;
    Ok(Renamed { document_id, old_name, new_name })
}
