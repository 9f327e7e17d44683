//! Who voted for what, and the totals.

use modhost_sdk::{Result, Table};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// By the target's id and the voter's.
const BALLOTS: Table<(String, String), Vote> = Table::new("ballots");
/// Deleted targets that still have ballots. One request could not remove them all in time.
const DISCARDED: Table<String, ()> = Table::new("discarded_ballots");
const SWEPT_AT_ONCE: usize = 256;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub enum Vote {
    Upvote,
    Downvote,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub struct Tally {
    upvotes: u64,
    downvotes: u64,
    /// Upvotes less downvotes.
    pub vote_score: i64,
}

impl Tally {
    /// Sets or withdraws an agent's vote, and gives the one that it had.
    pub fn record(&mut self, target: &str, voter: &str, vote: Option<Vote>) -> Result<Option<Vote>> {
        let earlier = BALLOTS.get((target, voter))?;
        if let Some(earlier) = earlier {
            *self.count_of(earlier) -= 1;
        }
        match vote {
            Some(vote) => {
                *self.count_of(vote) += 1;
                BALLOTS.put((target, voter), &vote)?;
            }
            None => BALLOTS.delete((target, voter))?,
        }
        self.vote_score = self.upvotes.cast_signed() - self.downvotes.cast_signed();
        Ok(earlier)
    }

    /// Leaves the ballots of a deleted target to [`sweep`].
    pub fn discard(self, target: &str) -> Result {
        if self.upvotes + self.downvotes > 0 { DISCARDED.put(target, &()) } else { Ok(()) }
    }

    fn count_of(&mut self, vote: Vote) -> &mut u64 {
        match vote {
            Vote::Upvote => &mut self.upvotes,
            Vote::Downvote => &mut self.downvotes,
        }
    }
}

/// Removes some ballots of deleted targets. It runs with every vote and deletion, so they cannot pile up.
pub fn sweep() -> Result {
    let mut left = SWEPT_AT_ONCE;
    for row in DISCARDED.rows() {
        let (target, ()) = row?;
        let ballots = BALLOTS.under((&target,)).page(left)?;
        left -= ballots.rows.len();
        ballots.rows.into_iter().try_for_each(|(key, _)| BALLOTS.delete(key))?;
        if ballots.has_more {
            break;
        }
        DISCARDED.delete(&target)?;
    }
    Ok(())
}
