//! The host calls on a mod's own key-value space.

use std::ops::ControlFlow;

use anyhow::Result;

use super::Host;
use crate::event::Refusal;
use crate::gateway::commit::keys;
use crate::gateway::mods::Usage;
use crate::gateway::ports::{Direction, Key, Visit};
use crate::limits;

impl Host {
    pub fn state_get(&mut self, key: &str) -> Result<Option<String>> {
        if key.len() > limits::STATE_KEY_BYTES {
            return Ok(None);
        }
        let key = keys::state(self.active().state_id, key);
        Ok(self.transaction.get_before_write(key)?.map(String::from_utf8).transpose()?)
    }

    /// No value deletes the key.
    pub fn state_write(&mut self, key: &str, value: Option<String>) -> Result<(), Refusal> {
        let value_bytes = value.as_ref().map(String::len);
        for (what, size, limit) in
            [("key", Some(key.len()), limits::STATE_KEY_BYTES), ("value", value_bytes, limits::STATE_VALUE_BYTES)]
        {
            if let Some(size) = size.filter(|size| *size > limit) {
                return Err(Refusal::too_large(format!(
                    "a {what} in a mod's state has {size} bytes, and the limit is {limit}"
                )));
            }
        }
        self.write_counted(self.call.slot, keys::state(self.active().state_id, key), value.map(String::into_bytes))
    }

    /// For writes without which a mod whose storage is full could not go on, and so never free any.
    pub(super) fn past_quota<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let before = std::mem::replace(&mut self.is_past_quota, true);
        let result = work(self);
        self.is_past_quota = before;
        result
    }

    /// Writes a row of a mod's state, against its quota.
    pub(super) fn write_counted(&mut self, slot: usize, key: Key, value: Option<Vec<u8>>) -> Result<(), Refusal> {
        let (owner, quota) = (self.slots[slot].state_id, self.slots[slot].running.spec.limits.state_mb);
        let key_bytes = keys::state_key(key.as_bytes()).len();
        let entry_bytes = |value_bytes: Option<usize>| value_bytes.map_or(0, |bytes| (key_bytes + bytes) as u64);
        let after = entry_bytes(value.as_ref().map(Vec::len));
        self.transaction.reserve(key_bytes.max(after as usize))?;
        let before = entry_bytes(self.transaction.size_before_write(&key).map_err(Refusal::storage)?);
        let usage = self.transaction.usage(owner)?;
        let state_bytes = (usage.state_bytes + after).saturating_sub(before);
        if after > before && !self.is_past_quota && state_bytes > quota.saturating_mul(1 << 20) {
            return Err(self.over_quota(slot, "state_mb", quota));
        }
        self.transaction.set_usage(owner, Usage { state_bytes, ..usage });
        self.transaction.write(key, value);
        Ok(())
    }

    /// Also says whether the range holds more.
    pub fn state_range(
        &self,
        start: &str,
        end: Option<&str>,
        direction: Direction,
        limit: u32,
    ) -> Result<(Vec<(String, String)>, bool)> {
        // No key is longer than the limit, so a bound that is cut just past it divides them in the same place.
        let cut = |bound: &'_ str| bound[..bound.ceil_char_boundary(limits::STATE_KEY_BYTES + 1)].to_owned();
        let range = keys::state_range(self.active().state_id, &cut(start), end.map(cut).as_deref());
        read_page(limit as usize, |visit| self.transaction.scan(&range, direction, visit))
    }

    pub(super) fn over_quota(&self, slot: usize, setting: &str, quota: u64) -> Refusal {
        let name = &self.slots[slot].running.spec.name;
        Refusal::too_large(format!("the storage of the mod {name} is full: its limits.{setting} is {quota}"))
    }
}

/// The first entries that a scan of a mod's state finds, and whether it finds more.
pub fn read_page(limit: usize, scan: impl FnOnce(&mut Visit) -> Result<()>) -> Result<(Vec<(String, String)>, bool)> {
    let limit = limit.clamp(1, limits::RANGE_ENTRIES);
    let (mut entries, mut bytes, mut more) = (Vec::new(), 0, false);
    scan(&mut |key, value| {
        more = entries.len() == limit || bytes >= limits::RANGE_BYTES;
        if more {
            return Ok(ControlFlow::Break(()));
        }
        bytes += key.len() + value.len();
        entries.push((str::from_utf8(keys::state_key(key))?.to_owned(), str::from_utf8(value)?.to_owned()));
        Ok(ControlFlow::Continue(()))
    })?;
    Ok((entries, more))
}
