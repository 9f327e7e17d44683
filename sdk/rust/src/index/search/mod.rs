//! Substring search.
//!
//! Text is filed under its characters, its pairs of characters and its words, and each new word under
//! its endings. Those answer a query of one or two characters, or of any part of a word, outright. Any
//! other query is checked against the documents that hold its rarest parts.
//!
//! The newest few documents wait unfiled and are searched directly. Filing them together writes one row
//! for each term that they share. A document too varied to file in time, such as a long run of base64,
//! is also searched directly, by every query.

mod candidates;
mod hit;
mod postings;
mod terms;

pub use hit::{Hit, Place};
use postings::{BLOCK_IDS, Changes, Postings};
use serde::{Deserialize, Serialize};
use terms::Text;

use crate::limit::QUERY_LENGTH;
use crate::{Cell, Error, Result, Table};

const TEXTS: &str = "text";
const MAX_WAITING_BYTES: usize = 32 << 10;
/// What one search may read of the documents themselves.
const MAX_CHECKED_BYTES: usize = 48 << 20;
/// Fetching a document costs about as much as reading this many bytes of it.
const BYTES_PER_FETCH: usize = 2 << 10;
/// How far [`Search::newest`] looks directly, for each match that it is asked for.
const GLANCE_BYTES_PER_MATCH: usize = 8 << 10;
const MAX_GLANCE_BYTES: usize = 4 << 20;

/// The text of one item. A match lies within the title, the body or one tag.
#[derive(Debug, Clone, Copy, Default)]
pub struct Document<'a> {
    /// Its title.
    pub title: &'a str,
    /// Its main text.
    pub body: &'a str,
    /// Its tags.
    pub tags: &'a [String],
}

#[derive(Default, Serialize, Deserialize)]
struct Waiting {
    /// Documents from this id up are not filed.
    from: u64,
    bytes: usize,
}

/// Finds the documents that hold a query anywhere, both in Unicode lower case. Declare it as a constant.
///
/// Number documents consecutively, as [`Cell::increment`] does. A query so common that it would overrun
/// the call's time is refused as too broad.
pub struct Search {
    texts: Table<(String, u64), Text>,
    waiting: Cell<Waiting>,
    postings: Postings,
}

impl Search {
    /// The name follows the rules for a table's, and no table or cell of the mod shares it.
    pub const fn new(name: &'static str) -> Self {
        Self { texts: Table::new(name), waiting: Cell::new(name), postings: Postings::new(name) }
    }

    /// Adds a document, or replaces the one with this id.
    pub fn put(&self, id: u64, document: Document) -> Result {
        let text = Text::of(document);
        let mut waiting = self.waiting.get()?.unwrap_or_default();
        if id < waiting.from {
            self.refile(id, &text)?;
            return self.texts.put((TEXTS, id), &text);
        }
        self.texts.put((TEXTS, id), &text)?;
        waiting.bytes += text.bytes();
        if waiting.bytes > MAX_WAITING_BYTES || (id + 1).is_multiple_of(BLOCK_IDS) {
            waiting = self.file(waiting.from)?;
        }
        self.waiting.set(&waiting)
    }

    /// Removes a document, if it is there.
    pub fn remove(&self, id: u64) -> Result {
        if id < self.first_waiting()? {
            self.refile(id, &Text::default())?;
        }
        self.texts.delete((TEXTS, id))
    }

    /// Every match whose id is `wanted`, from the highest id down.
    pub fn all(&self, query: &str, wanted: impl FnMut(u64) -> Result<bool>) -> Result<Vec<(u64, Hit)>> {
        self.find(query, wanted, usize::MAX, 0)
    }

    /// The `limit` matches with the highest ids, from the highest down.
    pub fn newest(&self, query: &str, limit: usize) -> Result<Vec<u64>> {
        // A common query has its matches among the last documents, and the index would list all the others too.
        let glance = limit.saturating_mul(GLANCE_BYTES_PER_MATCH).min(MAX_GLANCE_BYTES);
        Ok(self.find(query, |_| Ok(true), limit, glance)?.into_iter().map(|(id, _)| id).collect())
    }

    fn find(
        &self,
        query: &str,
        mut wanted: impl FnMut(u64) -> Result<bool>,
        limit: usize,
        glance_bytes: usize,
    ) -> Result<Vec<(u64, Hit)>> {
        QUERY_LENGTH.check_chars("query", query)?;
        let (query, first_waiting) = (query.to_lowercase(), self.first_waiting()?);
        let (mut found, mut checked_bytes, mut checked_from) = (Vec::new(), 0, first_waiting);

        // An empty query has no terms, and every document matches it.
        let glance_bytes = if query.is_empty() { usize::MAX } else { glance_bytes };
        let start = if glance_bytes == 0 { first_waiting } else { 0 };
        for row in self.texts.under((TEXTS,)).from((TEXTS, start)).reversed() {
            let ((_, id), text) = row?;
            if found.len() == limit || (id < first_waiting && checked_bytes >= glance_bytes) {
                break;
            }
            let hit = text.hit(&query);
            if !hit.is_miss() && wanted(id)? {
                found.push((id, hit));
            }
            checked_bytes += BYTES_PER_FETCH + text.bytes();
            checked_from = checked_from.min(id);
        }
        if found.len() == limit || query.is_empty() {
            return Ok(found);
        }

        for (id, settled) in candidates::find(&self.postings, &query)?.into_iter().rev() {
            if id >= checked_from || !wanted(id)? {
                continue;
            }
            let hit = match settled {
                Some(hit) => hit,
                None if checked_bytes > MAX_CHECKED_BYTES => return Err(too_broad()),
                None => {
                    let text = self.texts.get((TEXTS, id))?.unwrap_or_default();
                    checked_bytes += BYTES_PER_FETCH + text.bytes();
                    text.hit(&query)
                }
            };
            found.extend((!hit.is_miss()).then_some((id, hit)));
            if found.len() == limit {
                break;
            }
        }
        Ok(found)
    }

    fn first_waiting(&self) -> Result<u64> {
        Ok(self.waiting.get()?.unwrap_or_default().from)
    }

    /// Files the documents from this id up.
    fn file(&self, from: u64) -> Result<Waiting> {
        let texts = self.texts.under((TEXTS,)).from((TEXTS, from)).collect::<Result<Vec<_>>>()?;
        let mut changes = Changes::default();
        for ((_, id), text) in &texts {
            text.terms().into_iter().for_each(|(term, hit)| changes.set(term, *id, hit));
        }
        self.postings.apply(changes)?;
        Ok(Waiting { from: texts.last().map_or(from, |((_, id), _)| id + 1), bytes: 0 })
    }

    /// Writes only what differs, so that a small edit of a long document is cheap.
    fn refile(&self, id: u64, text: &Text) -> Result {
        let old_text = self.texts.get((TEXTS, id))?.unwrap_or_default();
        let (mut old_terms, mut changes) = (old_text.terms(), Changes::default());
        for (term, hit) in text.terms() {
            if old_terms.remove(&term) != Some(hit) {
                changes.set(term, id, hit);
            }
        }
        old_terms.into_keys().for_each(|term| changes.set(term, id, Hit::default()));
        self.postings.apply(changes)
    }
}

fn too_broad() -> Error {
    Error::too_large("query: is too broad to answer in time; add a less common word")
}
