//! Holds back updates that overtook an earlier one from the same client.
//!
//! `yrs` would apply them across the gap, but cannot always load such a document to the same text again.

use modhost_sdk::{Error, Result};
use yrs::{IdSet, ReadTxn, StateVector, TransactionMut, Update};

const MAX_WAITING: usize = 1_000;

#[derive(Default)]
pub struct Waiting(Vec<Held>);

struct Held {
    update: Update,
    encoded: Vec<u8>,
    insertions: IdSet,
}

impl Waiting {
    /// Applies the update if it is next in line, and then those that were waiting for it.
    pub fn offer(&mut self, transaction: &mut TransactionMut, update: Update, encoded: &[u8]) -> Result {
        let insertions = update.insertions(true);
        if !follows(&insertions, &transaction.state_vector()) {
            if self.0.len() == MAX_WAITING {
                let cause = format!("{MAX_WAITING} updates already wait for earlier ones; send your whole state");
                return Err(Error::conflict(cause));
            }
            self.0.push(Held { update, encoded: encoded.into(), insertions });
            return Ok(());
        }
        let mut next = Some(update);
        while let Some(update) = next {
            let applied = transaction.apply_update(update);
            applied.map_err(|error| Error::invalid(format!("update: does not fit the document: {error}")))?;
            next = self.release(transaction);
        }
        Ok(())
    }

    pub fn encoded(&self) -> impl Iterator<Item = Vec<u8>> {
        self.0.iter().map(|held| held.encoded.clone())
    }

    fn release(&mut self, transaction: &TransactionMut) -> Option<Update> {
        if self.0.is_empty() {
            return None;
        }
        let known = transaction.state_vector();
        let at = self.0.iter().position(|held| follows(&held.insertions, &known))?;
        Some(self.0.remove(at).update)
    }
}

/// Whether these leave no gap after what is known of each client.
fn follows(insertions: &IdSet, known: &StateVector) -> bool {
    insertions.iter().all(|(client, ranges)| {
        let reached = ranges
            .iter()
            .try_fold(known.get(client), |clock, range| (range.start <= clock).then_some(clock.max(range.end)));
        reached.is_some()
    })
}
