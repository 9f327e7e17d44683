//! Recognises an event that a client sends again, within a window that outlasts a restart.

use std::collections::VecDeque;
use std::ops::ControlFlow;

use anyhow::{Context, Result};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use crate::event::{self, Seq};
use crate::gateway::identity::Digest;
use crate::gateway::ports::{Direction, KeyRange, Space, Store};
use crate::limits;

/// Stands for a registration, an event id and a target.
pub type Fingerprint = [u8; 16];

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Receipt {
    pub fingerprint: Fingerprint,
    pub seq: Seq,
    pub unix_seconds: u64,
}

impl Receipt {
    fn has_expired(&self, unix_seconds: u64) -> bool {
        self.unix_seconds + limits::REPEAT_WINDOW.as_secs() < unix_seconds
    }
}

pub struct Receipts {
    seed: u64,
    seqs: HashMap<Fingerprint, Seq>,
    oldest_first: VecDeque<Receipt>,
    scratch: Vec<u8>,
}

impl Receipts {
    pub fn load(store: &dyn Store, secret: &[u8; 32]) -> Result<Self> {
        let now = event::now() / 1_000_000;
        let mut oldest_first = VecDeque::new();
        store.scan(&KeyRange::space(Space::Receipts), Direction::Descending, &mut |_, block| {
            let receipts: Vec<Receipt> = postcard::from_bytes(block).context("a block of receipts is damaged")?;
            for receipt in receipts.into_iter().rev() {
                if receipt.has_expired(now) || oldest_first.len() == limits::REPEAT_WINDOW_EVENTS {
                    return Ok(ControlFlow::Break(()));
                }
                oldest_first.push_front(receipt);
            }
            Ok(ControlFlow::Continue(()))
        })?;
        let seqs = oldest_first.iter().map(|receipt| (receipt.fingerprint, receipt.seq)).collect();
        Ok(Self { seed: xxh3_128_with_seed(secret, 0) as u64, seqs, oldest_first, scratch: Vec::new() })
    }

    pub fn fingerprint(&mut self, sender: &Digest, id: &str, target: &str) -> Fingerprint {
        self.scratch.clear();
        for part in [&sender.0[..], &(id.len() as u32).to_le_bytes(), id.as_bytes(), target.as_bytes()] {
            self.scratch.extend_from_slice(part);
        }
        xxh3_128_with_seed(&self.scratch, self.seed).to_le_bytes()
    }

    /// The `seq` of the event's first coming.
    pub fn find(&mut self, fingerprint: &Fingerprint, unix_seconds: u64) -> Option<Seq> {
        while let Some(expired) = self.oldest_first.pop_front_if(|receipt| receipt.has_expired(unix_seconds)) {
            self.forget(expired);
        }
        self.seqs.get(fingerprint).copied()
    }

    pub fn add(&mut self, receipt: Receipt) {
        if self.oldest_first.len() == limits::REPEAT_WINDOW_EVENTS
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.forget(oldest);
        }
        self.seqs.insert(receipt.fingerprint, receipt.seq);
        self.oldest_first.push_back(receipt);
    }

    fn forget(&mut self, receipt: Receipt) {
        self.seqs.remove(&receipt.fingerprint);
    }
}
