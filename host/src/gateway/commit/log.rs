//! The log of events. Records are stored in blocks, since the cost of a commit is per key.

use std::mem::take;
use std::ops::ControlFlow;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::keys;
use crate::event::{Record, Seq};
use crate::gateway::ports::{Direction, Key, KeyRange, Store};

const BLOCK_BYTES: usize = 32 << 10;

/// The blocks, and the marks of those that hold a public event.
pub(super) fn rows(records: &[Arc<Record>]) -> Result<Vec<(Key, Vec<u8>)>> {
    let (mut rows, mut block, mut has_public) = (Vec::new(), Vec::new(), false);
    let mut saved = records.iter().filter(|record| record.event.saved).peekable();
    while let Some(record) = saved.next() {
        block = postcard::serialize_with_flavor(&**record, block)?;
        has_public |= record.is_public();
        if block.len() >= BLOCK_BYTES || saved.peek().is_none() {
            rows.push((keys::log_block(record.event.seq), take(&mut block)));
            rows.extend(take(&mut has_public).then(|| (keys::public_block(record.event.seq), Vec::new())));
        }
    }
    Ok(rows)
}

/// Visits the records with `after < seq <= until`, a block's worth at a time, until told to stop.
pub fn read(
    store: &dyn Store,
    after: Seq,
    until: Seq,
    visit: impl FnMut(Vec<Record>) -> ControlFlow<()>,
) -> Result<()> {
    read_as_newcomer(store, 0, after, until, visit)
}

/// As [`read`], for one who may see only what is public before `joined`. It passes over the blocks that have none.
pub fn read_as_newcomer(
    store: &dyn Store,
    joined: Seq,
    after: Seq,
    until: Seq,
    mut visit: impl FnMut(Vec<Record>) -> ControlFlow<()>,
) -> Result<()> {
    let mut visit_block = |block: &[u8]| {
        let mut records = decode(block)?;
        let is_last = records.last().is_none_or(|record| record.event.seq >= until);
        records.retain(|record| after < record.event.seq && record.event.seq <= until);
        Ok(if visit(records).is_break() || is_last { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    };
    // A block is under its last `seq`, so the first that is found is the one that holds the start.
    let (mut next, joined) = (after.saturating_add(1), joined.min(until));
    while let Some(last) = first_public_block(store, next, joined)? {
        if let Some(block) = store.get(&keys::log_block(last))?
            && visit_block(&block)?.is_break()
        {
            return Ok(());
        }
        next = last + 1;
    }
    let rest = KeyRange { start: keys::log_block(next.max(joined)), end: keys::log_block(Seq::MAX) };
    store.scan(&rest, Direction::Ascending, &mut |_, block| visit_block(block))
}

fn first_public_block(store: &dyn Store, from: Seq, before: Seq) -> Result<Option<Seq>> {
    let mut found = None;
    if from < before {
        let marks = KeyRange { start: keys::public_block(from), end: keys::public_block(before) };
        store.scan(&marks, Direction::Ascending, &mut |key, _| {
            found = Some(keys::seq_of(key));
            Ok(ControlFlow::Break(()))
        })?;
    }
    Ok(found)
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
