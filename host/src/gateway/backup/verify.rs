//! Reads all that is stored, and checks that its parts agree with each other.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use crate::gateway::Progress;
use crate::gateway::commit::keys::{self, StateId};
use crate::gateway::commit::{self, Extent, Head, log};
use crate::gateway::mods::{Usage, read_component};
use crate::gateway::pipeline::{BlobRecord, Receipt};
use crate::gateway::ports::{Direction, KeyRange, Ports, Space};

/// Is given each key and value of a range.
type Check<'a> = dyn FnMut(&[u8], &[u8]) -> Result<()> + 'a;

#[derive(Debug, Default, Serialize)]
pub struct Inventory {
    pub events: u64,
    pub agents: usize,
    pub state_entries: u64,
    pub blobs: u64,
    pub components: usize,
}

/// Nothing may write meanwhile.
pub fn verify(ports: &Ports, progress: &Progress) -> Result<Inventory> {
    let (store, mut found) = (&*ports.store, Inventory::default());
    let each = |range: KeyRange, visit: &mut Check| {
        store.scan(&range, Direction::Ascending, &mut |key, value| visit(key, value).map(ControlFlow::Continue))
    };
    let head: Head = commit::load(store, &keys::head())?.context("it holds no network")?;
    let extent: Extent = commit::load(store, &keys::log_extent())?.unwrap_or_default();

    let (mut last, mut log_bytes) = (extent.floor, 0);
    each(KeyRange::space(Space::Log), &mut |key, block| {
        for record in log::decode(block)? {
            ensure!(
                last < record.event.seq && record.event.seq <= head.seq,
                "the log is out of order after seq {last}"
            );
            (last, found.events) = (record.event.seq, found.events + 1);
        }
        ensure!(keys::seq_of(key) == last, "the log's block that ends at seq {last} is under another key");
        log_bytes += block.len() as u64;
        progress.report(format!("checked {} events", found.events));
        Ok(())
    })?;
    ensure!(log_bytes == extent.bytes, "the log holds {log_bytes} bytes, and should hold {}", extent.bytes);
    each(KeyRange::space(Space::Receipts), &mut |_, block| {
        postcard::from_bytes::<Vec<Receipt>>(block).map(drop).context("a block of receipts is damaged")
    })?;

    progress.report("checking the mods' state");
    let mut held: BTreeMap<StateId, Usage> = BTreeMap::new();
    each(KeyRange::space(Space::State), &mut |key, value| {
        held.entry(keys::state_owner(key)).or_default().state_bytes +=
            (keys::state_key(key).len() + value.len()) as u64;
        found.state_entries += 1;
        Ok(())
    })?;
    each(KeyRange::prefixed(keys::blob("")), &mut |key, row| {
        let (id, record): (_, BlobRecord) = (keys::blob_id(key).unwrap_or_default(), commit::decode(row)?);
        let size = ports
            .blobs
            .open(id)
            .and_then(|file| file.metadata())
            .with_context(|| format!("the blob {id} is missing"))?
            .len();
        ensure!(size >= record.size, "the blob {id} has {size} bytes, and should have {}", record.size);
        found.blobs += 1;
        Ok(())
    })?;
    for (owner, held) in held {
        let recorded: Usage = commit::load(store, &keys::usage(owner))?.unwrap_or_default();
        let is_being_deleted = store.get(&keys::abandoned(owner))?.is_some();
        let (held, recorded) = (held.state_bytes, recorded.state_bytes);
        ensure!(is_being_deleted || held == recorded, "a mod's state holds {held} bytes, and should hold {recorded}");
    }

    let directory = commit::load_directory(store)?;
    for digest in directory.stored_settings().components() {
        read_component(ports, &digest)?;
        found.components += 1;
    }
    Ok(Inventory { agents: directory.agent_count(), ..found })
}
