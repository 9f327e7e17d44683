//! The log of events. Records are stored in blocks, since the cost of a commit is per key.

use std::ops::ControlFlow;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::keys;
use crate::event::{Record, Seq};
use crate::gateway::ports::{Direction, Key, KeyRange, Store};

const BLOCK_BYTES: usize = 32 << 10;

pub(super) fn blocks(records: &[Arc<Record>]) -> Result<Vec<(Key, Vec<u8>)>> {
    let (mut blocks, mut block) = (Vec::new(), Vec::new());
    let mut saved = records.iter().filter(|record| record.event.saved).peekable();
    while let Some(record) = saved.next() {
        postcard::to_io(&**record, &mut block)?;
        if block.len() >= BLOCK_BYTES || saved.peek().is_none() {
            blocks.push((keys::log_block(record.event.seq), std::mem::take(&mut block)));
        }
    }
    Ok(blocks)
}

/// Visits the records with `after < seq <= until`, a block's worth at a time, until told to stop.
pub fn read(
    store: &dyn Store,
    after: Seq,
    until: Seq,
    mut visit: impl FnMut(Vec<Record>) -> ControlFlow<()>,
) -> Result<()> {
    // A block is under its last `seq`, so the first that is found is the one that holds the start.
    let range = KeyRange { start: keys::log_block(after.saturating_add(1)), end: keys::log_block(Seq::MAX) };
    store.scan(&range, Direction::Ascending, &mut |_, block| {
        let mut records = decode(block)?;
        let is_last = records.last().is_none_or(|record| record.event.seq >= until);
        records.retain(|record| after < record.event.seq && record.event.seq <= until);
        Ok(if visit(records).is_break() || is_last { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })
}

pub fn find(store: &dyn Store, seq: Seq) -> Result<Option<Record>> {
    let mut found = None;
    read(store, seq - 1, seq, |mut records| {
        found = records.pop();
        ControlFlow::Break(())
    })?;
    Ok(found)
}

/// The newest record that is wanted. It reads the log backwards until it has one.
pub fn find_last(store: &dyn Store, mut wanted: impl FnMut(&Record) -> bool) -> Result<Option<Record>> {
    let (mut found, range) = (None, KeyRange { start: keys::log_block(0), end: keys::log_block(Seq::MAX) });
    store.scan(&range, Direction::Descending, &mut |_, block| {
        found = decode(block)?.into_iter().rfind(&mut wanted);
        Ok(if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    Ok(found)
}

pub fn decode(mut block: &[u8]) -> Result<Vec<Record>> {
    let mut records = Vec::new();
    while !block.is_empty() {
        let (record, rest) = postcard::take_from_bytes(block).context("a block of the event log is damaged")?;
        records.push(record);
        block = rest;
    }
    Ok(records)
}
