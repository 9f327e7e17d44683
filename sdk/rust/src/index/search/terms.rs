//! Cuts text into the terms under which it is filed.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{Document, Hit, Place};

/// Anything shorter is a [`Kind::Gram`].
const MIN_WORD_CHARS: usize = 3;
/// Longer runs, such as digests, seldom come twice, so they stay out of the vocabulary.
const MAX_WORD_CHARS: usize = 32;
const PIECE_CHARS: usize = 12;
/// Keeps the replacement of one document by another well within a call's time.
const MAX_ROWS_PER_DOCUMENT: usize = 30_000;
/// From here up are the scripts that put no spaces between words. Pairs of characters find those.
const FIRST_UNSPACED: char = '\u{2e80}';

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    /// Any one character, or any two in a row.
    Gram,
    /// A whole run of letters and digits.
    Word,
    /// What follows one position in a run that is too long to be a word.
    Piece,
    /// Stands in for all the terms of a document that has too many.
    Anything,
}

pub type Term<'a> = (Kind, &'a str);

pub const ANYTHING: Term = (Kind::Anything, "");

/// A document in lower case.
#[derive(Default, Serialize, Deserialize)]
pub struct Text {
    title: String,
    body: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    tags: Vec<String>,
}

impl Text {
    pub fn of(document: Document) -> Self {
        let tags = document.tags.iter().map(|tag| tag.to_lowercase()).collect();
        Self { title: document.title.to_lowercase(), body: document.body.to_lowercase(), tags }
    }

    pub fn bytes(&self) -> usize {
        self.title.len() + self.body.len() + self.tags.iter().map(String::len).sum::<usize>()
    }

    /// The definition of a match. The terms only avoid asking it of every document.
    pub fn hit(&self, query: &str) -> Hit {
        let in_tag = self.tags.iter().any(|tag| tag.contains(query));
        Hit::new(Place::of(query, &self.title), self.body.matches(query).count(), in_tag)
    }

    /// Every term, with the hit that a search for it would give.
    pub fn terms(&self) -> HashMap<Term<'_>, Hit> {
        let mut terms = HashMap::<_, Hit>::with_capacity(self.bytes().min(4096));
        let mut add = |term, hit| terms.entry(term).or_default().add(hit);
        each_term(&self.title, |at, term| {
            let place = if at == 0 { Place::of(term.1, &self.title) } else { Place::Inside };
            add(term, Hit::new(place, 0, false));
        });
        each_term(&self.body, |_, term| add(term, Hit::new(Place::Nowhere, 1, false)));
        for tag in &self.tags {
            each_term(tag, |_, term| add(term, Hit::new(Place::Nowhere, 0, true)));
        }
        if terms.keys().map(most_rows).sum::<usize>() > MAX_ROWS_PER_DOCUMENT {
            return HashMap::from([(ANYTHING, Hit::new(Place::Nowhere, 1, false))]);
        }
        terms
    }
}

/// A word that is new also enters the vocabulary.
fn most_rows(&(kind, term): &Term) -> usize {
    1 + if kind == Kind::Word { suffixes(term).count() } else { 0 }
}

fn each_term<'a>(text: &'a str, mut visit: impl FnMut(usize, Term<'a>)) {
    for (at, character) in text.char_indices() {
        visit(at, (Kind::Gram, &text[at..at + character.len_utf8()]));
    }
    let mut last = None;
    for (at, pair) in pairs(text) {
        // "aaa" holds "aa" once, since occurrences do not overlap.
        last = (last != Some(pair)).then_some(pair);
        if last.is_some() {
            visit(at, (Kind::Gram, pair));
        }
    }
    for (at, word) in words(text) {
        if word.chars().nth(MAX_WORD_CHARS).is_none() {
            visit(at, (Kind::Word, word));
        } else {
            suffixes(word).for_each(|(start, suffix)| visit(at + start, (Kind::Piece, piece(suffix))));
        }
    }
}

pub fn pairs(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let ends = text.char_indices().skip(1).map(|(at, second)| at + second.len_utf8());
    text.char_indices().zip(ends).map(|((start, _), end)| (start, &text[start..end]))
}

/// The runs of letters and digits that are longer than a gram, with their positions.
pub fn words(text: &str) -> impl Iterator<Item = (usize, &str)> {
    text.split(|character: char| character >= FIRST_UNSPACED || !character.is_alphanumeric())
        .filter(|run| !is_gram(run))
        .map(|word| (word.as_ptr().addr() - text.as_ptr().addr(), word))
}

/// The endings of a word that are longer than a gram, with their positions.
pub fn suffixes(word: &str) -> impl Iterator<Item = (usize, &str)> {
    word.char_indices().map(|(at, _)| (at, &word[at..])).take_while(|(_, suffix)| !is_gram(suffix))
}

pub fn piece(text: &str) -> &str {
    text.char_indices().nth(PIECE_CHARS).map_or(text, |(end, _)| &text[..end])
}

pub fn is_gram(text: &str) -> bool {
    text.chars().nth(MIN_WORD_CHARS - 1).is_none()
}
