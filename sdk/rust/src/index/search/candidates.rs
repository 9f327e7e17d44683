//! Narrows a query down to the filed documents that may match it.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::postings::{Posting, Postings};
use super::terms::{self, Kind};
use super::{Hit, Place, too_broad};
use crate::Result;

/// Reading this many rows of the index takes a good part of a call's time.
const MAX_ROWS: usize = 120_000;
const FIRST_ROUND_ROWS: usize = 32;
/// Starting a range costs about as much as reading this many rows of it.
const ROWS_PER_RANGE: usize = 4;
const MAX_CLUES: usize = 8;

/// A document's id, with its hit if the index alone settles that.
pub type Candidate = (u64, Option<Hit>);

/// A part of the query, which every match must hold.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Clue<'a> {
    Letters { text: &'a str, starts_word: bool, ends_word: bool },
    Gram(&'a str),
}

/// The rows that may still be read.
struct Allowance(usize);

impl Allowance {
    fn spend(&mut self, rows: usize) -> bool {
        self.0 = self.0.saturating_sub(rows);
        self.0 > 0
    }
}

/// In ascending order of id.
pub fn find(postings: &Postings, query: &str) -> Result<Vec<Candidate>> {
    let mut found = by_terms(postings, query)?;
    let complete = gather(postings.of(terms::ANYTHING), |_| None, &mut Allowance(MAX_ROWS), &mut found)?;
    complete.then(|| merged(found)).ok_or_else(too_broad)
}

fn by_terms(postings: &Postings, query: &str) -> Result<Vec<Candidate>> {
    let whole = match terms::words(query).next() {
        Some((_, text)) if text == query => Clue::Letters { text, starts_word: false, ends_word: false },
        _ if terms::is_gram(query) => Clue::Gram(query),
        _ => return Ok(holding_all(postings, clues(query))?.into_iter().map(|id| (id, None)).collect()),
    };
    follow(postings, whole, Allowance(MAX_ROWS))?.ok_or_else(too_broad)
}

/// The longest words, and then the pairs of characters that are in no word.
fn clues(query: &str) -> Vec<Clue<'_>> {
    let mut words: Vec<_> = terms::words(query).collect();
    words.sort_by_key(|(_, word)| Reverse(word.len()));
    let is_gap = |character: Option<char>| character.is_some_and(|character| !character.is_alphanumeric());
    let letters = words.iter().map(|&(at, text)| Clue::Letters {
        text,
        starts_word: is_gap(query[..at].chars().next_back()),
        ends_word: is_gap(query[at + text.len()..].chars().next()),
    });
    let pairs = terms::pairs(query).map(|(_, pair)| pair);
    let grams = pairs.filter(|pair| !words.iter().any(|(_, word)| word.contains(pair))).map(Clue::Gram);
    let mut seen = BTreeSet::new();
    letters.chain(grams).filter(|clue| seen.insert(*clue)).take(MAX_CLUES).collect()
}

/// Gives every clue the same growing allowance, so that the cost is set by the rarest.
fn holding_all(postings: &Postings, mut clues: Vec<Clue>) -> Result<Vec<u64>> {
    let (mut ids, mut rows) = (None::<Vec<u64>>, FIRST_ROUND_ROWS);
    while !clues.is_empty() && rows * clues.len() <= MAX_ROWS {
        for clue in std::mem::take(&mut clues) {
            // With so few left, reading them is cheaper than following another clue.
            if let Some(few) = ids.take_if(|ids| ids.len() <= rows / 2) {
                return Ok(few);
            }
            let Some(found) = follow(postings, clue, Allowance(rows))? else {
                clues.push(clue);
                continue;
            };
            let in_all = |id: &u64| ids.as_ref().is_none_or(|ids| ids.binary_search(id).is_ok());
            ids = Some(found.into_iter().map(|(id, _)| id).filter(in_all).collect());
        }
        rows *= 4;
    }
    ids.ok_or_else(too_broad)
}

/// The documents that hold a clue, or `None` if the allowance does not reach.
fn follow(postings: &Postings, clue: Clue, mut allowance: Allowance) -> Result<Option<Vec<Candidate>>> {
    let mut found = Vec::new();
    let complete = match clue {
        Clue::Gram(gram) => gather(postings.of((Kind::Gram, gram)), Some, &mut allowance, &mut found)?,
        Clue::Letters { text, starts_word, ends_word } => {
            let fits = |word: &str| (!starts_word || word.starts_with(text)) && (!ends_word || word.ends_with(text));
            gather_words(postings, text, fits, &mut allowance, &mut found)?
                && gather(postings.of_pieces(text), |_| None, &mut allowance, &mut found)?
        }
    };
    Ok(complete.then(|| merged(found)))
}

fn gather_words(
    postings: &Postings,
    text: &str,
    fits: impl Fn(&str) -> bool,
    allowance: &mut Allowance,
    found: &mut Vec<Candidate>,
) -> Result<bool> {
    let mut seen = BTreeSet::new();
    for word in postings.words_holding(text) {
        let word = word?;
        if !allowance.spend(1) {
            return Ok(false);
        }
        if fits(&word) && !seen.contains(&word) {
            let (place, repeats) = (Place::of(text, &word), word.matches(text).count());
            let narrow = |hit: Hit| Some(hit.narrowed(place, repeats));
            if !gather(postings.of((Kind::Word, &word)), narrow, allowance, found)? {
                return Ok(false);
            }
            seen.insert(word);
        }
    }
    Ok(true)
}

fn gather(
    rows: impl Iterator<Item = Result<Vec<Posting>>>,
    settle: impl Fn(Hit) -> Option<Hit>,
    allowance: &mut Allowance,
    found: &mut Vec<Candidate>,
) -> Result<bool> {
    for row in rows {
        if !allowance.spend(1) {
            return Ok(false);
        }
        found.extend(row?.into_iter().map(|(id, hit)| (id, settle(hit))));
    }
    Ok(allowance.spend(ROWS_PER_RANGE))
}

fn merged(mut found: Vec<Candidate>) -> Vec<Candidate> {
    found.sort_by_key(|(id, _)| *id);
    found.dedup_by(|(id, hit), (kept_id, kept)| {
        if id == kept_id {
            match (kept.as_mut(), hit) {
                (Some(kept), Some(hit)) => kept.add(*hit),
                _ => *kept = None,
            }
        }
        id == kept_id
    });
    found
}
