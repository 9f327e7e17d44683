//! A mod's place in the pipeline: its instance, and every call into it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use rand::rngs::StdRng;

use super::dispatch::Origin;
use super::transaction::Savepoint;
use super::{Host, Pipeline};
use crate::event::{Attachment, Code, Event, Micros, Name, Refusal, Seq};
use crate::gateway::commit::keys::StateId;
use crate::gateway::mods::{Level, Lineup, RunningMod};
use crate::gateway::ports::{Fault, Instance, Load, LoadReason, Mode, Verdict};

/// Senders choose event names, so the cache starts afresh when it holds this many.
const CACHED_NAMES: usize = 4_096;
/// Stands in for a handler's number in calls that have none.
const LIFECYCLE: u64 = u64::MAX;

pub struct Slot {
    pub running: Arc<RunningMod>,
    pub state_id: StateId,
    /// None after it trapped or its writes were undone, until the mod is next needed.
    pub instance: Option<Box<dyn Instance>>,
}

/// What the host calls need to know of the call that they come from.
#[derive(Default)]
pub struct Call {
    pub slot: usize,
    pub handler: u64,
    pub time: Micros,
    /// The event being handled, if any.
    pub cause: Option<(Seq, Origin)>,
    pub attachment: Option<Attachment>,
    pub emits: u32,
    pub random: Option<Box<StdRng>>,
    /// By the handlers of the whole transaction.
    pub spent: Duration,
}

pub struct Route {
    pub slot: usize,
    pub handler: u32,
    pub mode: Mode,
    pub source: Option<Name>,
}

/// The subscriptions that match each name, so that a mod which is not subscribed costs nothing.
#[derive(Default)]
pub struct Routes(HashMap<Name, Arc<[Route]>>);

impl Routes {
    pub fn matching(&mut self, name: &Name, lineup: &Lineup) -> Arc<[Route]> {
        if let Some(routes) = self.0.get(name) {
            return Arc::clone(routes);
        }
        if self.0.len() >= CACHED_NAMES {
            self.0.clear();
        }
        let routes = lineup.mods.iter().enumerate().flat_map(|(slot, running)| {
            let matching = running.manifest().subscriptions.iter().filter(|each| each.pattern.matches(name));
            matching.map(move |each| Route {
                slot,
                handler: each.handler,
                mode: each.mode,
                source: each.source_filter.clone(),
            })
        });
        Arc::clone(self.0.entry(name.clone()).or_insert(routes.collect()))
    }
}

impl Pipeline {
    pub(super) fn active(&self) -> &Slot {
        &self.slots[self.call.slot]
    }

    /// Undoes effects. An instance whose writes are among them may remember them, so it is dropped.
    pub(super) fn roll_back(&mut self, to: Savepoint) {
        let owners = self.transaction.roll_back(to);
        for slot in self.slots.iter_mut().filter(|slot| owners.contains(&slot.state_id)) {
            slot.instance = None;
        }
    }
}

impl Host {
    pub(super) fn on_event(&mut self, slot: usize, handler: u32, event: &Event) -> Result<Verdict, Refusal> {
        if self.slots[slot].instance.is_none() {
            self.recover_instance(slot)?;
        }
        let (time, began) = (self.slots[slot].running.spec.limits.time(), Instant::now());
        let verdict = self.enter(slot, handler.into(), |instance, host| instance.on_event(host, time, handler, event));
        let spent = began.elapsed();
        self.call.spent += spent;
        self.slots[slot].running.stats.count_call(spent);
        verdict
    }

    pub(super) fn on_load(
        &mut self,
        slot: usize,
        reason: LoadReason,
        state_version: Option<u32>,
    ) -> Result<(), Refusal> {
        let running = Arc::clone(&self.slots[slot].running);
        let (load, time) = (Load { reason, state_version, config: &running.config }, running.spec.limits.load_time());
        let loaded = self.enter(slot, LIFECYCLE, |instance, host| instance.on_load(host, time, &load))?;
        loaded.map_err(|refusal| {
            self.slots[slot].instance = None;
            let cause = running.hide_secrets(refusal.message);
            Refusal::new(Code::ModFailed, format!("the mod {} did not load: {cause}", running.spec.name))
        })
    }

    /// A failure costs only what the call itself did.
    pub(super) fn on_unload(&mut self, slot: usize) {
        let (savepoint, time) = (self.transaction.savepoint(), self.slots[slot].running.spec.limits.time());
        if self.slots[slot].instance.is_some()
            && self.enter(slot, LIFECYCLE, |instance, host| instance.on_unload(host, time)).is_err()
        {
            self.roll_back(savepoint);
        }
        self.slots[slot].instance = None;
    }

    fn recover_instance(&mut self, slot: usize) -> Result<(), Refusal> {
        let running = Arc::clone(&self.slots[slot].running);
        self.slots[slot].instance = Some(running.instantiate()?);
        // No event asked for this load, so nothing that it does is kept.
        let savepoint = self.transaction.savepoint();
        let loaded = self.on_load(slot, LoadReason::Recover, Some(running.manifest().state_version));
        self.transaction.roll_back(savepoint);
        loaded
    }

    /// Lends the host to a mod's instance for one call. An instance that faults is not put back.
    fn enter<T>(
        &mut self,
        slot: usize,
        handler: u64,
        call: impl FnOnce(&mut dyn Instance, &mut Host) -> Result<T, Fault>,
    ) -> Result<T, Refusal> {
        let mut instance = self.slots[slot].instance.take().expect("the caller has made sure of an instance");
        let context = &mut self.call;
        (context.slot, context.handler, context.emits, context.random) = (slot, handler, 0, None);
        let result = call(&mut *instance, self);
        let slot = &mut self.slots[slot];
        let value = result.map_err(|fault| slot.running.report(&fault))?;
        slot.running.stats.memory_bytes.store(instance.memory_bytes() as u64, Relaxed);
        slot.instance = Some(instance);
        Ok(value)
    }

    /// For a listener that returned an error, or anything else but "pass".
    pub(super) fn report_listener(&self, slot: usize, event: &Event, verdict: Verdict) {
        let running = &self.slots[slot].running;
        running.stats.errors.fetch_add(1, Relaxed);
        let cause = match verdict {
            Verdict::Reject(refusal) => refusal.message,
            _ => "a listener may only pass".into(),
        };
        running.log(Level::Warn, &format!("its listener for {} failed, and was undone: {cause}", event.name));
    }
}
