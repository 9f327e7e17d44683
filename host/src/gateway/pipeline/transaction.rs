//! The effects of one event and all that it causes, until they are staged or undone.

use std::cell::Cell;
use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::Arc;

use anyhow::Result;
use foldhash::HashMap;
use serde::de::DeserializeOwned;

use super::dispatch::{Origin, Pending};
use super::gaps::Gaps;
use crate::event::{self, Draft, Micros, Name, Principal, Record, Refusal, Seq};
use crate::gateway::Shared;
use crate::gateway::commit::keys::{self, StateId};
use crate::gateway::commit::{self, Commit, Head, Writes};
use crate::gateway::identity::{Change, Directory};
use crate::gateway::mods::{RunningMod, Usage};
use crate::gateway::ports::{Direction, Key, KeyRange, ModSubscription, Visit};
use crate::limits;

const REMEMBERED_SIZES: usize = 8;
/// A gap reaches as far as keys differ in only so many last bytes.
const LIST_DIGITS: usize = 3;

pub struct Transaction {
    shared: Arc<Shared>,
    /// With every change so far, committed or not.
    pub directory: Directory,
    pub(super) effects: Commit,
    /// Emitted events. Each is taken when its turn comes.
    pub(super) pending: Vec<Option<Pending>>,
    /// A mod's subscriptions have changed, or been changed back, since routes were last worked out.
    pub(super) has_changed_routes: bool,
    pub(super) frozen_clock: Option<Micros>,
    usage: HashMap<StateId, Usage>,
    /// Of the keys read last, as they were before this transaction. It spares their writes a second look-up.
    stored_sizes: VecDeque<(Key, Option<usize>)>,
    gaps: Gaps,
    /// Why a read of the store failed. A mod may trap on that or pass over it, so its own outcome does not tell.
    pub(super) failed_read: Cell<Option<String>>,
    undo: Vec<Undo>,
    bytes: usize,
}

enum Undo {
    /// With what the transaction had written under that key before.
    Write(Key, Option<Option<Vec<u8>>>),
    Directory(Change),
    Usage(StateId, Usage),
    BlobFile(Name),
    Subscriptions(Arc<RunningMod>, Arc<[ModSubscription]>),
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Savepoint {
    undo: usize,
    changes: usize,
    records: usize,
    new_blobs: usize,
    dead_blobs: usize,
    pending: usize,
    bytes: usize,
}

impl Transaction {
    pub(super) fn new(shared: Arc<Shared>, directory: Directory, head: Head) -> Self {
        let effects = Commit { head, ..Commit::default() };
        Self {
            frozen_clock: shared.options.frozen_clock,
            has_changed_routes: false,
            shared,
            directory,
            effects,
            pending: Vec::new(),
            usage: HashMap::default(),
            stored_sizes: VecDeque::new(),
            gaps: Gaps::default(),
            failed_read: Cell::default(),
            undo: Vec::new(),
            bytes: 0,
        }
    }

    pub fn next_seq(&self) -> Seq {
        self.effects.head.seq + 1
    }

    /// Takes a `seq`, so that no later event or change can have the same.
    pub fn skip_seq(&mut self) -> Seq {
        self.effects.head.seq += 1;
        self.effects.head.seq
    }

    /// What timers go by. It is never before the last event's time.
    pub(super) fn now(&self) -> Micros {
        self.frozen_clock.unwrap_or_else(event::now).max(self.effects.head.time)
    }

    /// The time for one event: the clock's, but always later than the last.
    pub(super) fn tick(&mut self) -> Micros {
        self.effects.head.time = self.now().max(self.effects.head.time + 1);
        self.effects.head.time
    }

    pub fn new_channel_id(&mut self) -> u64 {
        self.effects.head.channel_id += 1;
        self.effects.head.channel_id
    }

    pub fn new_state_id(&mut self) -> StateId {
        self.effects.head.state_id += 1;
        self.effects.head.state_id
    }

    /// Reads through this transaction's writes, then the uncommitted ones, then the store.
    pub fn get(&self, key: &Key) -> Result<Option<Vec<u8>>> {
        let written = self.effects.writes.get(key).cloned();
        match written.or_else(|| self.shared.staging.get(key, |value| value.map(<[u8]>::to_vec))) {
            Some(value) => Ok(value),
            None => self.noting_failure(self.shared.ports.store.get(key)),
        }
    }

    /// As [`Transaction::get`], for a key that is likely to be written next.
    pub(super) fn get_before_write(&mut self, key: Key) -> Result<Option<Vec<u8>>> {
        if let Some(value) = self.effects.writes.get(&key) {
            return Ok(value.clone());
        }
        let value = self.get(&key)?;
        if self.stored_sizes.len() == REMEMBERED_SIZES {
            self.stored_sizes.pop_front();
        }
        self.stored_sizes.push_back((key, value.as_ref().map(Vec::len)));
        Ok(value)
    }

    pub(super) fn size_of(&self, key: &Key) -> Result<Option<usize>> {
        let written = self.effects.writes.get(key).map(|value| value.as_ref().map(Vec::len));
        let remembered = || self.stored_sizes.iter().find(|(read, _)| read == key).map(|(_, size)| *size);
        match written.or_else(remembered).or_else(|| self.shared.staging.get(key, |value| value.map(<[u8]>::len))) {
            Some(size) => Ok(size),
            None => Ok(self.noting_failure(self.shared.ports.store.get(key))?.map(|value| value.len())),
        }
    }

    /// As [`Transaction::size_of`], for a key of a mod's state that is about to be written.
    pub(super) fn size_before_write(&mut self, key: &Key) -> Result<Option<usize>> {
        if self.gaps.holds(key) {
            return Ok(None);
        }
        let size = self.size_of(key)?;
        if size.is_none() && self.gaps.miss(key) {
            // Only a list's own keys are looked through, which spares the scan other tables' deleted ones.
            let stem =
                &key.as_bytes()[..key.as_bytes().len().saturating_sub(LIST_DIGITS).max(keys::STATE_PREFIX_BYTES)];
            let mut end = Key::from_bytes(stem).map_or(key.clone(), |stem| KeyRange::prefixed(stem).end);
            self.scan(&KeyRange { start: key.clone(), end: end.clone() }, Direction::Ascending, &mut |next, _| {
                end = Key::from_bytes(next).unwrap_or(key.clone());
                Ok(ControlFlow::Break(()))
            })?;
            self.gaps.add(key.clone(), end);
        }
        Ok(size)
    }

    pub fn load<T: DeserializeOwned>(&self, key: &Key) -> Result<Option<T>, Refusal> {
        self.get(key).and_then(|row| row.as_deref().map(commit::decode).transpose()).map_err(Refusal::storage)
    }

    /// As [`crate::gateway::ports::Store::scan`], through the same layers as [`Transaction::get`].
    pub fn scan(&self, range: &KeyRange, direction: Direction, visit: &mut Visit) -> Result<()> {
        if range.is_empty() {
            return Ok(());
        }
        let scanned = self.shared.staging.with_layers(|staged| {
            let mut overlay = overlay([&self.effects.writes].into_iter().chain(staged), range, direction).peekable();
            let mut flow = ControlFlow::Continue(());
            self.shared.ports.store.scan(range, direction, &mut |stored_key, stored_value| {
                let mut is_shadowed = false;
                while flow.is_continue()
                    && let Some((key, value)) =
                        overlay.next_if(|(key, _)| !precedes(stored_key, key.as_bytes(), direction))
                {
                    is_shadowed = key.as_bytes() == stored_key;
                    flow = value.as_ref().map_or(Ok(flow), |value| visit(key.as_bytes(), value))?;
                }
                if flow.is_continue() && !is_shadowed {
                    flow = visit(stored_key, stored_value)?;
                }
                Ok(flow)
            })?;
            while flow.is_continue()
                && let Some((key, value)) = overlay.next()
            {
                flow = value.as_ref().map_or(Ok(flow), |value| visit(key.as_bytes(), value))?;
            }
            Ok(())
        });
        self.noting_failure(scanned)
    }

    fn noting_failure<T>(&self, read: Result<T>) -> Result<T> {
        read.inspect_err(|error| self.failed_read.set(Some(format!("{error:#}"))))
    }

    pub fn write(&mut self, key: Key, value: Option<Vec<u8>>) {
        self.bytes += size_of::<Undo>() + key.as_bytes().len() + value.as_ref().map_or(0, Vec::len);
        self.gaps.fill(&key);
        let before = self.effects.writes.insert(key.clone(), value);
        self.undo.push(Undo::Write(key, before));
    }

    /// Deletes a row, and if it is a blob's, the file too.
    pub fn delete_with_file(&mut self, key: Key) {
        self.effects.dead_blobs.extend(keys::blob_id(key.as_bytes()).map(Name::from));
        self.write(key, None);
    }

    pub fn change(&mut self, change: Change) {
        let (row, remains) = change.row();
        self.write(keys::directory_row(&row), remains.then(|| commit::encode(&change)));
        self.effects.changes.push(change.clone());
        self.undo.push(Undo::Directory(self.directory.apply(change)));
    }

    /// Emits an event of the host's own.
    pub fn announce(&mut self, source: &str, draft: Draft) {
        self.emit(Pending { draft, origin: Origin::new(source.into(), None, Principal::Host) });
    }

    pub(super) fn emit(&mut self, pending: Pending) {
        self.bytes += pending.draft.weight();
        self.pending.push(Some(pending));
    }

    /// Charges what answers and rewrites have added to the bytes that were `counted` for its draft.
    pub(super) fn record(&mut self, record: Record, counted: usize) -> Result<(), Refusal> {
        let growth = record.weight().saturating_sub(counted);
        self.reserve(growth)?;
        self.bytes += growth;
        self.effects.records.push(Arc::new(record));
        Ok(())
    }

    pub(super) fn usage(&mut self, owner: StateId) -> Result<Usage, Refusal> {
        if let Some(usage) = self.usage.get(&owner) {
            return Ok(*usage);
        }
        let usage = self.load(&keys::usage(owner))?.unwrap_or_default();
        self.usage.insert(owner, usage);
        Ok(usage)
    }

    /// Every write by a mod comes with one of these, which is how an undo knows whose writes it took.
    pub(super) fn set_usage(&mut self, owner: StateId, usage: Usage) {
        let before = self.usage.insert(owner, usage).unwrap_or_default();
        self.undo.push(Undo::Usage(owner, before));
    }

    pub(super) fn set_subscriptions(&mut self, running: Arc<RunningMod>, subscriptions: Arc<[ModSubscription]>) {
        let before = running.replace_subscriptions(subscriptions);
        self.bytes += size_of_val(&*before);
        self.undo.push(Undo::Subscriptions(running, before));
        self.has_changed_routes = true;
    }

    pub(super) fn remove_blob_file_on_undo(&mut self, id: Name) {
        self.undo.push(Undo::BlobFile(id));
    }

    /// Refuses what would take the transaction past its size.
    pub(super) fn reserve(&self, bytes: usize) -> Result<(), Refusal> {
        if self.bytes + bytes > limits::TRANSACTION_BYTES {
            let limit = limits::TRANSACTION_BYTES >> 20;
            return Err(Refusal::too_large(format!("one event may write and emit at most {limit} MiB in all")));
        }
        Ok(())
    }

    pub(super) fn add_bytes(&mut self, bytes: usize) {
        self.bytes += bytes;
    }

    pub(super) fn savepoint(&self) -> Savepoint {
        Savepoint {
            undo: self.undo.len(),
            changes: self.effects.changes.len(),
            records: self.effects.records.len(),
            new_blobs: self.effects.new_blobs.len(),
            dead_blobs: self.effects.dead_blobs.len(),
            pending: self.pending.len(),
            bytes: self.bytes,
        }
    }

    /// Gives the owners of the writes that were undone.
    pub(super) fn roll_back(&mut self, to: Savepoint) -> Vec<StateId> {
        let mut owners = Vec::new();
        // A key whose deletion is undone may lie in one.
        if self.undo.len() > to.undo {
            self.gaps.clear();
        }
        for undo in self.undo.drain(to.undo..).rev() {
            match undo {
                Undo::Write(key, Some(before)) => _ = self.effects.writes.insert(key, before),
                Undo::Write(key, None) => _ = self.effects.writes.remove(&key),
                Undo::Directory(inverse) => _ = self.directory.apply(inverse),
                Undo::Usage(owner, before) => {
                    self.usage.insert(owner, before);
                    owners.push(owner);
                }
                Undo::Subscriptions(running, before) => {
                    running.replace_subscriptions(before);
                    self.has_changed_routes = true;
                }
                // What cannot be deleted now is swept at the next start.
                Undo::BlobFile(id) => _ = self.shared.ports.blobs.remove(&id),
            }
        }
        self.effects.changes.truncate(to.changes);
        self.effects.records.truncate(to.records);
        self.effects.new_blobs.truncate(to.new_blobs);
        self.effects.dead_blobs.truncate(to.dead_blobs);
        self.pending.truncate(to.pending);
        self.bytes = to.bytes;
        owners.dedup();
        owners
    }

    /// Hands the effects to the commit thread, and starts the next transaction.
    pub(super) fn stage(&mut self) {
        for undo in self.undo.drain(..) {
            if let Undo::Usage(owner, _) = undo {
                self.effects.usage.insert(owner, self.usage[&owner]);
            }
        }
        self.stored_sizes.clear();
        if !self.effects.is_empty() {
            self.shared.staging.add(&mut self.effects, self.bytes);
        }
        self.pending.clear();
        self.bytes = 0;
    }
}

fn precedes(one: &[u8], other: &[u8], direction: Direction) -> bool {
    if direction == Direction::Ascending { one < other } else { one > other }
}

/// The layers' entries in order. Where several have a key, the first layer's stands.
fn overlay<'a>(
    layers: impl Iterator<Item = &'a Writes>,
    range: &KeyRange,
    direction: Direction,
) -> impl Iterator<Item = (&'a Key, &'a Option<Vec<u8>>)> {
    let walk = |layer: &'a Writes| {
        let mut entries = layer.range(&range.start..&range.end);
        std::iter::from_fn(move || if direction == Direction::Ascending { entries.next() } else { entries.next_back() })
            .peekable()
    };
    let mut layers: Vec<_> = layers.map(walk).collect();
    std::iter::from_fn(move || {
        let heads = layers.iter_mut().filter_map(|layer| layer.peek().copied());
        let next = heads
            .reduce(|best, head| if precedes(head.0.as_bytes(), best.0.as_bytes(), direction) { head } else { best })?;
        layers.iter_mut().for_each(|layer| _ = layer.next_if(|(key, _)| *key == next.0));
        Some(next)
    })
}
