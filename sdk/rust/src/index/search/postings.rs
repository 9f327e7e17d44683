//! For each term, the documents that hold it; and for each part of a word, the words that hold it.

use std::collections::HashMap;

use super::Hit;
use super::terms::{self, Kind, Term};
use crate::{Result, Table};

/// One row covers this many consecutive ids.
pub const BLOCK_IDS: u64 = 64;
/// A posting is two characters counted from this one: the id within its block, and the packed hit.
const ZERO: u8 = b'0';
const SUFFIXES: &str = "suffix";

pub type Posting = (u64, Hit);

/// What is to become of each term's postings. A miss removes one.
#[derive(Default)]
pub struct Changes<'a>(HashMap<(Term<'a>, u64), Vec<Posting>>);

impl<'a> Changes<'a> {
    pub fn set(&mut self, term: Term<'a>, id: u64, hit: Hit) {
        self.0.entry((term, id / BLOCK_IDS)).or_default().push((id, hit));
    }
}

/// Both tables are under the index's name, told apart by the first part of the key.
pub struct Postings {
    /// Kind, term and block.
    blocks: Table<(String, String, u64), String>,
    /// [`SUFFIXES`], the end of a word, and the rest of it.
    vocabulary: Table<(String, String, String), ()>,
}

impl Postings {
    pub const fn new(name: &'static str) -> Self {
        Self { blocks: Table::new(name), vocabulary: Table::new(name) }
    }

    pub fn apply(&self, changes: Changes) -> Result {
        // Neighbouring keys are far quicker to reach than scattered ones.
        let mut changes = Vec::from_iter(changes.0);
        changes.sort_unstable_by_key(|(((kind, term), block), _)| (*kind as u8, *term, *block));
        for (((kind, term), block), changed) in changes {
            let key = (section(kind), term, block);
            let stored = self.blocks.get(key)?;
            let mut postings: Vec<_> = stored.iter().flat_map(|row| decode(block, row)).collect();
            postings.retain(|(id, _)| changed.iter().all(|(other, _)| other != id));
            postings.extend(changed.into_iter().filter(|(_, hit)| !hit.is_miss()));
            if postings.is_empty() {
                self.blocks.delete(key)?;
                if kind == Kind::Word {
                    self.forget_if_unused(term)?;
                }
            } else {
                self.blocks.put(key, &encode(&postings))?;
                if kind == Kind::Word && stored.is_none() {
                    self.learn(term)?;
                }
            }
        }
        Ok(())
    }

    /// A term's postings, a row at a time.
    pub fn of(&self, (kind, term): Term) -> impl Iterator<Item = Result<Vec<Posting>>> + use<> {
        self.blocks.under((section(kind), term)).map(decode_row)
    }

    /// The postings of the long runs that may hold this text, a row at a time.
    pub fn of_pieces(&self, text: &str) -> impl Iterator<Item = Result<Vec<Posting>>> + use<> {
        let (section, start) = (section(Kind::Piece), terms::piece(text));
        self.blocks.rows().from((section, start, 0)).before((section, past(start), 0)).map(decode_row)
    }

    /// The words that hold this text, once for each place where they do.
    pub fn words_holding(&self, text: &str) -> impl Iterator<Item = Result<String>> + use<> {
        let rows = self.vocabulary.rows().from((SUFFIXES, text, "")).before((SUFFIXES, past(text), ""));
        rows.map(|row| row.map(|((_, suffix, rest), ())| rest + &suffix))
    }

    fn learn(&self, word: &str) -> Result {
        if self.vocabulary.contains((SUFFIXES, word, "")) {
            return Ok(());
        }
        terms::suffixes(word).try_for_each(|(at, suffix)| self.vocabulary.put((SUFFIXES, suffix, &word[..at]), &()))
    }

    fn forget_if_unused(&self, word: &str) -> Result {
        if !self.blocks.under((section(Kind::Word), word)).page(1)?.rows.is_empty() {
            return Ok(());
        }
        terms::suffixes(word).try_for_each(|(at, suffix)| self.vocabulary.delete((SUFFIXES, suffix, &word[..at])))
    }
}

fn section(kind: Kind) -> &'static str {
    match kind {
        Kind::Gram => "gram",
        Kind::Word => "word",
        Kind::Piece => "piece",
        Kind::Anything => "anything",
    }
}

/// Sorts above every word that starts with this text.
fn past(start: &str) -> String {
    format!("{start}{}", char::MAX)
}

fn encode(postings: &[Posting]) -> String {
    let digits = postings.iter().flat_map(|(id, hit)| [(id % BLOCK_IDS) as u8, hit.pack()]);
    digits.map(|digit| char::from(ZERO + digit)).collect()
}

fn decode(block: u64, row: &str) -> impl Iterator<Item = Posting> {
    let (postings, _) = row.as_bytes().as_chunks();
    postings.iter().map(move |[id, hit]| (block * BLOCK_IDS + u64::from(id - ZERO), Hit::unpack(hit - ZERO)))
}

fn decode_row(row: Result<((String, String, u64), String)>) -> Result<Vec<Posting>> {
    row.map(|((_, _, block), row)| decode(block, &row).collect())
}
