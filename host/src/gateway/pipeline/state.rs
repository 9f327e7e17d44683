//! The host calls on a mod's own key-value space.

use std::ops::ControlFlow;

use anyhow::Result;

use super::Host;
use crate::event::Refusal;
use crate::gateway::commit::keys;
use crate::gateway::mods::Usage;
use crate::gateway::ports::Direction;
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
        self.transaction.reserve(key.len() + value_bytes.unwrap_or(0))?;

        let (owner, quota) = (self.active().state_id, self.active().running.spec.limits.state_mb);
        let stored_key = keys::state(owner, key);
        let entry_bytes = |value_bytes: Option<usize>| value_bytes.map_or(0, |bytes| (key.len() + bytes) as u64);
        let before = entry_bytes(self.transaction.size_of(&stored_key).map_err(Refusal::storage)?);
        let usage = self.transaction.usage(owner)?;
        let state_bytes = (usage.state_bytes + entry_bytes(value_bytes)).saturating_sub(before);
        if state_bytes > usage.state_bytes && state_bytes > quota.saturating_mul(1 << 20) {
            return Err(self.over_quota("state_mb", quota));
        }
        self.transaction.set_usage(owner, Usage { state_bytes, ..usage });
        self.transaction.write(stored_key, value.map(String::into_bytes));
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
        let limit = (limit as usize).clamp(1, limits::RANGE_ENTRIES);
        let (mut entries, mut bytes, mut more) = (Vec::new(), 0, false);
        self.transaction.scan(&range, direction, &mut |key, value| {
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

    pub(super) fn over_quota(&self, setting: &str, quota: u64) -> Refusal {
        let name = &self.active().running.spec.name;
        Refusal::too_large(format!("the storage of the mod {name} is full: its limits.{setting} is {quota}"))
    }
}
