//! Which agents have each term, as bitmaps over their positions.
//!
//! One row covers 4,096 positions, so even terms that most agents have are combined and counted in a few reads.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use modhost_sdk::{Error, Result, Table};
use serde::{Deserialize, Serialize};

use crate::terms::{Query, Term};

/// By term and block number. An empty block has no row.
const BLOCKS: Table<(String, u64), Block> = Table::new("term");

const WORD_BITS: u64 = u64::BITS as u64;
const BLOCK_BITS: u64 = 64 * WORD_BITS;

/// The words that are not zero, each with its number, in order.
#[derive(Default, Serialize, Deserialize)]
struct Block(Vec<(u64, u64)>);

impl Block {
    fn word_mut(&mut self, number: u64) -> &mut u64 {
        let at = self.0.binary_search_by_key(&number, |word| word.0);
        let at = at.inspect_err(|&at| self.0.insert(at, (number, 0))).unwrap_or_else(|at| at);
        &mut self.0[at].1
    }
}

/// Changes to the index. Each row is written once, however many agents change in it.
#[derive(Default)]
pub struct Changes(BTreeMap<(Term, u64), Block>);

impl Changes {
    pub fn set(&mut self, term: &Term, position: u64, present: bool) -> Result {
        let block = match self.0.entry((term.clone(), position / BLOCK_BITS)) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                entry.insert(BLOCKS.get((term.as_str(), position / BLOCK_BITS))?.unwrap_or_default())
            }
        };
        let (word, bit) = (block.word_mut(position % BLOCK_BITS / WORD_BITS), 1 << (position % WORD_BITS));
        *word = if present { *word | bit } else { *word & !bit };
        Ok(())
    }

    /// Does some work and stores the changes that it makes.
    pub fn apply<T>(work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mut changes = Self::default();
        let result = work(&mut changes)?;
        for ((term, number), mut block) in changes.0 {
            block.0.retain(|word| word.1 != 0);
            let key = (term.as_str(), number);
            if block.0.is_empty() { BLOCKS.delete(key) } else { BLOCKS.put(key, &block) }?;
        }
        Ok(result)
    }
}

/// The matches in one block.
pub struct Hits {
    block: u64,
    words: [u64; (BLOCK_BITS / WORD_BITS) as usize],
}

impl Hits {
    fn none(block: u64) -> Self {
        Self { block, words: [0; _] }
    }

    pub fn count(&self) -> u64 {
        self.words.iter().map(|word| u64::from(word.count_ones())).sum()
    }

    /// In rising order.
    pub fn positions(&self) -> impl Iterator<Item = u64> {
        (0..).zip(self.words).filter(|(_, word)| *word != 0).flat_map(move |(number, word)| {
            let first = self.block * BLOCK_BITS + number * WORD_BITS;
            (0..WORD_BITS).filter(move |bit| word >> bit & 1 == 1).map(move |bit| first + bit)
        })
    }
}

/// The position of the match that has this many before it.
pub fn nth(blocks: &[Hits], mut rank: u64) -> Option<u64> {
    for hits in blocks {
        match rank.checked_sub(hits.count()) {
            Some(rest) => rank = rest,
            None => return hits.positions().nth(rank as usize),
        }
    }
    None
}

/// Finds the agents that match a query, block by block.
pub struct Search {
    query: Query,
    next_block: u64,
}

impl Search {
    pub const MAX_TERMS: usize = 256;

    /// Starts at the block that holds the position `from`.
    pub fn new(mut query: Query, from: u64) -> Result<Self> {
        if query.iter().map(|terms| terms.len()).sum::<usize>() > Self::MAX_TERMS {
            return Err(Error::too_large(format!("a search can ask for at most {} values", Self::MAX_TERMS)));
        }
        if query.is_empty() {
            query.push([Term::anyone()].into());
        }
        Ok(Self { query, next_block: from / BLOCK_BITS })
    }

    /// Each clause in turn skips ahead to its next block, until all are at the same one. So the rarest sets the pace.
    pub fn next_hits(&mut self) -> Result<Option<Hits>> {
        let (mut common, mut agreeing) = (Hits::none(self.next_block), 0);
        for terms in self.query.iter().cycle() {
            let Some(hits) = first_with_any(terms, common.block)? else { break };
            if agreeing > 0 && hits.block == common.block {
                common.words.iter_mut().zip(hits.words).for_each(|(word, other)| *word &= other);
                agreeing += 1;
            } else {
                (common, agreeing) = (hits, 1);
            }
            if agreeing == self.query.len() {
                self.next_block = common.block + 1;
                return Ok(Some(common));
            }
        }
        Ok(None)
    }
}

/// The first block, from this one on, in which an agent has one of the terms.
fn first_with_any<'a>(terms: impl IntoIterator<Item = &'a Term>, from: u64) -> Result<Option<Hits>> {
    let mut first: Option<Hits> = None;
    for term in terms {
        let rows = BLOCKS.under((term.as_str(),)).from((term.as_str(), from));
        let Some(((_, number), block)) = rows.page(1)?.rows.pop() else { continue };
        first.take_if(|hits| hits.block > number);
        let hits = first.get_or_insert_with(|| Hits::none(number));
        if hits.block == number {
            block.0.into_iter().for_each(|(at, word)| hits.words[at as usize] |= word);
        }
    }
    Ok(first)
}
