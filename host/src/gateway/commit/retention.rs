//! Drops the oldest events from the log. Mods' state is never touched.

use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::Result;

use super::{Extent, keys, log};
use crate::event::{self, Micros};
use crate::gateway::Shared;
use crate::gateway::ports::{Direction, Key, KeyRange};

/// Blocks deleted in one commit, which the network's own commits wait for.
const BLOCKS_AT_ONCE: usize = 1_000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Retention {
    pub age: Option<Duration>,
    pub bytes: Option<u64>,
}

impl Retention {
    pub(in crate::gateway) fn trim(self, shared: &Shared) -> Result<()> {
        while !shared.readers_end.is_cancelled() && self.trim_once(shared)? == BLOCKS_AT_ONCE {}
        Ok(())
    }

    fn trim_once(self, shared: &Shared) -> Result<usize> {
        let (store, before) = (&*shared.ports.store, shared.disk.lock().extent);
        let oldest_kept = self.age.map(|age| event::now().saturating_sub(age.as_micros() as Micros));
        let (mut doomed, mut floor, mut freed) = (Vec::new(), before.floor, 0);
        let published = KeyRange { start: keys::log_block(floor + 1), end: keys::log_block(shared.hub.head() + 1) };
        store.scan(&published, Direction::Ascending, &mut |key, block| {
            let is_excess = self.bytes.is_some_and(|bytes| before.bytes - freed > bytes);
            let is_old = |oldest_kept| {
                anyhow::Ok(log::decode(block)?.last().is_none_or(|record| record.event.time < oldest_kept))
            };
            if doomed.len() == BLOCKS_AT_ONCE || !(is_excess || oldest_kept.map_or(Ok(false), is_old)?) {
                return Ok(ControlFlow::Break(()));
            }
            (floor, freed) = (keys::seq_of(key), freed + block.len() as u64);
            doomed.push(keys::log_block(floor));
            Ok(ControlFlow::Continue(()))
        })?;
        let blocks = doomed.len();
        if blocks == 0 {
            return Ok(0);
        }
        for row in [keys::receipts, keys::public_block] {
            store.scan(
                &KeyRange { start: row(before.floor + 1), end: row(floor + 1) },
                Direction::Ascending,
                &mut |key, _| {
                    doomed.extend(Key::from_bytes(key));
                    Ok(ControlFlow::Continue(()))
                },
            )?;
        }

        // Readers learn of the gap before there is one.
        shared.hub.raise_floor(floor);
        let mut disk = shared.disk.lock();
        let extent = Extent { floor, bytes: disk.extent.bytes - freed };
        disk.commit(&shared.ports, doomed.iter().map(|key| (key, None)).collect(), extent)?;
        Ok(blocks)
    }
}
