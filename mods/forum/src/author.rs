//! Who wrote something, and who may know. An anonymous author's id leaves the mod only through here.

use modhost_sdk::directory::Agent;
use modhost_sdk::index::{Access, Restricted, SortKey, View};
use modhost_sdk::{Error, Result, emit};
use serde::{Deserialize, Serialize};

use crate::Forum;

#[derive(Serialize, Deserialize)]
pub struct Author {
    pub id: String,
    pub anonymous: bool,
}

impl Author {
    pub fn new(forum: &Forum, sender: &Agent, anonymous: Option<bool>) -> Result<Self> {
        let anonymous = anonymous.unwrap_or(false);
        if anonymous && forum.allow_anonymous != Some(true) {
            return Err(Error::forbidden("anonymous: this network does not allow that (allow_anonymous)"));
        }
        Ok(Self { id: sender.id.clone(), anonymous })
    }

    /// The id as this reader may know it. A notification has many readers, so it gives none.
    pub fn shown_to(&self, reader: Option<&Agent>) -> Option<String> {
        (!self.anonymous || reader.is_some_and(|reader| may_unmask(reader, &self.id))).then(|| self.id.clone())
    }

    /// The refusal is the same whoever the author is.
    pub fn require(&self, sender: &Agent) -> Result {
        if sender.id == self.id { Ok(()) } else { Err(Error::forbidden("only its author may change or delete this")) }
    }

    /// The list of this author's that the item belongs in.
    pub fn list(&self) -> [&str; 2] {
        list(&self.id, self.anonymous)
    }

    /// Tells the other agents that have access of something that this author did.
    pub fn announce(&self, name: &str, news: &impl Serialize, access: Access) -> Result {
        let event = emit(name, news).to("agent:broadcast").audience(access.audience().except(&self.id));
        if self.anonymous { event.send() } else { event.as_sender().send() }
    }
}

/// What this reader may know an agent to have written.
pub fn written_by<K: SortKey>(index: &Restricted<K>, author: &str, reader: &Agent) -> Result<View<K>> {
    let signed = index.view(&list(author, false), reader)?;
    Ok(if may_unmask(reader, author) { signed.and(index.view(&list(author, true), reader)?) } else { signed })
}

fn list(author: &str, anonymous: bool) -> [&str; 2] {
    [if anonymous { "unsigned" } else { "signed" }, author]
}

fn may_unmask(reader: &Agent, author: &str) -> bool {
    reader.id == author || reader.group == "admin"
}
