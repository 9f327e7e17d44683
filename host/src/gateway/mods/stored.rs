//! A mod's state from outside: measured, browsed and deleted.

use std::ops::ControlFlow;

use super::{ModRecord, Usage, canonical_name, position};
use crate::event::{Name, Refusal};
use crate::gateway::cluster::Call;
use crate::gateway::commit::keys::{self, StateId};
use crate::gateway::pipeline::BlobRecord;
use crate::gateway::ports::{Direction, Key, KeyRange};
use crate::gateway::{Gateway, Progress, commit};
use crate::limits;

/// Keys deleted in one transaction, which events wait for.
const KEYS_AT_ONCE: usize = 1_000;

impl Gateway {
    /// The full name of a mod that is listed, or has been.
    pub fn mod_name(&self, name: &str) -> Result<Name, Refusal> {
        let settings = self.directory().stored_settings().clone();
        let own = canonical_name(name, &*self.shared.ports.sandbox)?;
        let is_known = self.mod_record(&own)?.is_some() || self.shared.telemetry.lock().contains_key(&own);
        match position(&settings.live.mods, name) {
            _ if is_known => Ok(own),
            listed => listed.map(|at| settings.live.mods[at].name.clone()),
        }
    }

    pub fn mod_record(&self, name: &str) -> Result<Option<ModRecord>, Refusal> {
        commit::load(&*self.shared.ports.store, &keys::mod_record(name)).map_err(Refusal::storage)
    }

    pub fn mod_usage(&self, name: &str) -> Result<Usage, Refusal> {
        let Some(record) = self.mod_record(name)? else { return Ok(Usage::default()) };
        Ok(commit::load(&*self.shared.ports.store, &keys::usage(record.state_id))
            .map_err(Refusal::storage)?
            .unwrap_or_default())
    }

    /// The committed entries whose keys have the prefix and come after `after`, and whether there are more.
    pub fn mod_state(
        &self,
        name: &str,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<(Vec<(String, String)>, bool), Refusal> {
        let Some(ModRecord { state_id, .. }) = self.mod_record(name)? else { return Ok((Vec::new(), false)) };
        if prefix.len().max(after.map_or(0, str::len)) > limits::STATE_KEY_BYTES {
            return Err(Refusal::too_large(format!("a key has at most {} bytes", limits::STATE_KEY_BYTES)));
        }
        let mut range = keys::state_range(state_id, prefix, None);
        range.end = range.end.min(KeyRange::prefixed(range.start.clone()).end);
        range.start =
            after.map(|after| keys::state(state_id, &format!("{after}\0"))).into_iter().fold(range.start, Key::max);
        crate::gateway::pipeline::read_page(limit, |visit| {
            self.shared.ports.store.scan(&range, Direction::Ascending, visit)
        })
        .map_err(Refusal::storage)
    }

    /// Deletes the state, timers and blobs of a mod that is not running. Gives what they took up.
    pub async fn purge_mod(&self, name: Name, progress: Progress) -> Result<Usage, Refusal> {
        if let Some(leader) = self.leader() {
            return leader.call(Call::Purge(name)).await;
        }
        self.alone(async move |gateway| {
            if gateway.lineup().find(&name).is_some() {
                return Err(Refusal::conflict(format!("the mod {name} is running: disable or unload it first")));
            }
            let (record, usage) = (gateway.mod_record(&name)?, gateway.mod_usage(&name)?);
            let Some(ModRecord { state_id, .. }) = record else { return Ok(usage) };
            // From this commit on the state is gone, however long its deletion takes and whatever cuts it short.
            let forget = gateway.transact(move |host| {
                host.transaction.write(keys::mod_record(&name), None);
                host.transaction.write(keys::abandoned(state_id), Some(commit::encode(&state_id)));
                Ok(())
            });
            forget.await?;
            gateway.delete_state(state_id, &progress).await.map(|()| usage)
        })
        .await
    }

    pub(in crate::gateway) async fn sweep_abandoned_state(self) {
        let sweep = self.alone(async |gateway| {
            for (_, row) in gateway.next_rows(&mut keys::all_abandoned()).await? {
                gateway.delete_state(commit::decode(&row).map_err(Refusal::storage)?, &Progress::default()).await?;
            }
            Ok(())
        });
        if let Err(refusal) = sweep.await {
            tracing::warn!("cannot delete the state that a purge or backfill left: {refusal}");
        }
    }

    pub(super) async fn delete_state(&self, owner: StateId, progress: &Progress) -> Result<(), Refusal> {
        let mut deleted = 0;
        for mut range in [KeyRange::prefixed(keys::state(owner, "")), KeyRange::prefixed(keys::blob(""))] {
            while let mut rows = self.next_rows(&mut range).await?
                && !rows.is_empty()
            {
                let is_own = |row: &[u8]| commit::decode(row).is_ok_and(|blob: BlobRecord| blob.owner == owner);
                rows.retain(|(key, row)| keys::blob_id(key.as_bytes()).is_none() || is_own(row));
                deleted += rows.len();
                let delete = self.transact(|host| {
                    rows.into_iter().for_each(|(key, _)| host.transaction.delete_with_file(key));
                    Ok(())
                });
                delete.await?;
                progress.report(format!("deleted {deleted} entries"));
            }
        }
        self.transact(move |host| {
            [keys::usage(owner), keys::abandoned(owner)].into_iter().for_each(|key| host.transaction.write(key, None));
            Ok(())
        })
        .await
    }

    /// Takes the first rows off a range.
    async fn next_rows(&self, range: &mut KeyRange) -> Result<Vec<(Key, Vec<u8>)>, Refusal> {
        let (store, scanned) = (self.shared.ports.store.clone(), range.clone());
        let read = tokio::task::spawn_blocking(move || {
            let (mut rows, mut bytes) = (Vec::new(), 0);
            let scan = store.scan(&scanned, Direction::Ascending, &mut |key, value| {
                bytes += value.len();
                rows.extend(Key::from_bytes(key).map(|key| (key, value.to_vec())));
                Ok(if rows.len() < KEYS_AT_ONCE && bytes < limits::RANGE_BYTES {
                    ControlFlow::Continue(())
                } else {
                    ControlFlow::Break(())
                })
            });
            scan.map(|()| rows)
        });
        let rows = read.await.map_err(Refusal::storage)?.map_err(Refusal::storage)?;
        range.start = rows.last().map_or(range.end.clone(), |(key, _)| key.successor());
        Ok(rows)
    }
}
