//! Each document's text: plain until an agent first uses Yjs on it, and a Yjs document from then on.
//!
//! Yjs must remember where every deleted character was. Plain text need not, so a document that is only
//! saved and edited stays as light as it began.

use common::{Content, check_size};
use modhost_sdk::{Result, Table};

use crate::splice::Splice;
use crate::yjs::{self, Replica, Replicas};

const PLAIN: Table<String, Content> = Table::new("text");

/// Every notification carries the whole text.
pub const MAX_TEXT_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Texts(Replicas);

pub struct Changed {
    pub content: String,
    /// What the document's Yjs editors need in order to follow.
    pub update: Option<Vec<u8>>,
}

impl Texts {
    pub fn create(&self, id: &str, content: &str) -> Result {
        check_size("initial_content", content.len(), MAX_TEXT_BYTES)?;
        PLAIN.put(id, &Content::keep(content.as_bytes())?)
    }

    pub fn read(&self, id: &str) -> Result<String> {
        match PLAIN.get(id)? {
            Some(plain) => plain.text(),
            None => self.0.with(id, |replica| Ok(replica.text())),
        }
    }

    /// Makes the change that `plan` works out from the present text.
    pub fn change<'a>(&self, id: &str, plan: impl FnOnce(&str) -> Splice<'a>) -> Result<Changed> {
        let plain = PLAIN.get(id)?;
        let old = plain.as_ref().map_or_else(|| self.read(id), Content::text)?;
        let splice = plan(&old);
        if splice.is_empty() {
            return Ok(Changed { content: old, update: None });
        }
        let content = splice.applied_to(&old);
        // Yjs counts in other units and may have let the text grow further. It can always shrink.
        check_size("the text", content.len(), MAX_TEXT_BYTES.max(old.len()))?;
        let update = match plain {
            Some(plain) => {
                plain.free()?;
                PLAIN.put(id, &Content::keep(content.as_bytes())?)?;
                None
            }
            None => Some(self.0.with(id, |replica| replica.splice(&old, &splice))?),
        };
        Ok(Changed { content, update })
    }

    pub fn merge(&self, id: &str, encoded: &[u8]) -> Result {
        let update = yjs::decode(encoded)?;
        self.with_replica(id, |replica| replica.merge(update, encoded))
    }

    pub fn yjs_state(&self, id: &str) -> Result<Vec<u8>> {
        self.with_replica(id, |replica| replica.state())
    }

    fn with_replica<T>(&self, id: &str, work: impl FnOnce(&mut Replica) -> Result<T>) -> Result<T> {
        if let Some(plain) = PLAIN.get(id)? {
            Replica::create(id, &plain.text()?)?;
            plain.free()?;
            PLAIN.delete(id)?;
        }
        self.0.with(id, work)
    }
}
