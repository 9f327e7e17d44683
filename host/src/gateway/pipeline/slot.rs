//! A mod's place in the pipeline: its instance, and every call into it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use rand::rngs::StdRng;

use super::dispatch::Origin;
use super::transaction::Savepoint;
use super::{Host, Pipeline};
use crate::event::{Attachment, Code, Draft, Event, Json, Micros, Name, Refusal, Seq};
use crate::gateway::commit::keys::StateId;
use crate::gateway::mods::{Level, Lineup, RunningMod};
use crate::gateway::ports::{Fault, Instance, Load, LoadReason, ModSubscription, Mode, Verdict};

/// Senders choose event names, so the cache starts afresh when it holds this many.
const CACHED_NAMES: usize = 4_096;
/// Stands in for a handler's number in calls that have none.
const LIFECYCLE: u64 = u64::MAX;

pub struct Slot {
    pub running: Arc<RunningMod>,
    pub state_id: StateId,
    /// None after it trapped or its writes were undone, until the mod is next needed.
    pub instance: Option<Box<dyn Instance>>,
    /// It takes no questions: it has yet to load, or it is in a call, from which it may be asking.
    pub is_busy: bool,
    pub no_timer_before: Micros,
}

impl Slot {
    pub fn new(running: Arc<RunningMod>, state_id: StateId, instance: Option<Box<dyn Instance>>) -> Self {
        Self { running, state_id, is_busy: instance.is_some(), instance, no_timer_before: 0 }
    }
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
    pub deadline: Option<Instant>,
    /// For a question, the time that its asker has left.
    pub time_left: Option<Duration>,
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
            let subscriptions = running.subscriptions();
            let matching = subscriptions.iter().filter(|each| each.pattern.matches(name));
            let route = |each: &ModSubscription| Route {
                slot,
                handler: each.handler,
                mode: each.mode,
                source: each.source_filter.clone(),
            };
            matching.map(route).collect::<Vec<_>>()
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
        self.make_ready(slot)?;
        let limit = self.slots[slot].running.spec.limits.time();
        let time = self.call.time_left.map_or(limit, |left| left.min(limit));
        let (verdict, began) =
            self.enter(slot, handler.into(), time, |instance, host| instance.on_event(host, time, handler, event));
        let spent = began.elapsed();
        self.call.spent += spent;
        self.slots[slot].running.telemetry.count_call(spent);
        verdict.map_err(|fault| self.slots[slot].running.report(&fault))
    }

    pub(super) fn on_entry(&mut self, slot: usize, name: &str, input: &Json) -> Result<Draft, Refusal> {
        self.make_ready(slot)?;
        let running = Arc::clone(&self.slots[slot].running);
        let time = running.spec.limits.time();
        let (draft, _) = self.enter(slot, LIFECYCLE, time, |instance, host| instance.on_entry(host, time, name, input));
        draft.map_err(|fault| running.report(&fault))?.map_err(|refusal| running.pass_on(refusal))
    }

    /// Only the operator sees the error of a load that is not a recovery, so it tells all.
    pub(super) fn on_load(
        &mut self,
        slot: usize,
        reason: LoadReason,
        state_version: Option<u32>,
    ) -> Result<(), Refusal> {
        let running = Arc::clone(&self.slots[slot].running);
        let (load, time) = (Load { reason, state_version, config: &running.config }, running.spec.limits.load_time());
        let (loaded, _) = self
            .past_quota(|host| host.enter(slot, LIFECYCLE, time, |instance, host| instance.on_load(host, time, &load)));
        let cause = match loaded {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(refusal)) => {
                running.log(Level::Error, &format!("it did not load: {}", refusal.message));
                refusal.message
            }
            Err(fault) => {
                running.report(&fault);
                format!("it {}", fault.in_full())
            }
        };
        self.slots[slot].instance = None;
        let name = &running.spec.name;
        Err(match reason {
            LoadReason::Recover => {
                Refusal::new(Code::ModFailed, format!("the mod {name} cannot start again after a failure"))
            }
            _ => Refusal::invalid(running.hide_secrets(format!("the mod {name} did not load: {cause}"))),
        })
    }

    /// A failure costs only what the call itself did.
    pub(super) fn on_unload(&mut self, slot: usize) {
        let (savepoint, time) = (self.transaction.savepoint(), self.slots[slot].running.spec.limits.time());
        if self.slots[slot].instance.is_some()
            && let (Err(fault), _) = self.enter(slot, LIFECYCLE, time, |instance, host| instance.on_unload(host, time))
        {
            self.slots[slot].running.report(&fault);
            self.roll_back(savepoint);
        }
        self.slots[slot].instance = None;
    }

    /// Gives the mod an instance if it has lost its own, unless it is suspended.
    fn make_ready(&mut self, slot: usize) -> Result<(), Refusal> {
        // An overrun always costs the instance, so a mod that has one is not suspended.
        if self.slots[slot].instance.is_some() {
            return Ok(());
        }
        let running = Arc::clone(&self.slots[slot].running);
        if running.suspension.lasts_at(crate::event::now()).is_some() {
            running.telemetry.skipped.fetch_add(1, Relaxed);
            let message =
                format!("the mod {} is suspended because it keeps overrunning; retry later", running.spec.name);
            return Err(Refusal::new(Code::ModSuspended, message));
        }
        self.slots[slot].instance = Some(running.instantiate()?);
        // No event asked for this load, so nothing that it does is kept.
        let savepoint = self.transaction.savepoint();
        let loaded = self.on_load(slot, LoadReason::Recover, Some(running.manifest().state_version));
        self.transaction.roll_back(savepoint);
        loaded
    }

    /// Lends the host to a mod's instance for one call, and also gives when that began.
    /// An instance that faults is not put back.
    fn enter<T>(
        &mut self,
        slot: usize,
        handler: u64,
        time: Duration,
        call: impl FnOnce(&mut dyn Instance, &mut Host) -> Result<T, Fault>,
    ) -> (Result<T, Fault>, Instant) {
        let mut instance = self.slots[slot].instance.take().expect("the caller has made sure of an instance");
        let (context, began) = (&mut self.call, Instant::now());
        (context.slot, context.handler, context.deadline) = (slot, handler, Some(began + time));
        (context.emits, context.random) = (0, None);
        self.slots[slot].is_busy = true;
        let result = call(&mut *instance, self);
        let slot = &mut self.slots[slot];
        slot.is_busy = false;
        if result.is_ok() {
            slot.running.telemetry.memory_bytes.store(instance.memory_bytes() as u64, Relaxed);
            slot.instance = Some(instance);
        }
        (result, began)
    }

    /// For a listener that returned an error, or anything else but "pass".
    pub(super) fn report_listener(&self, slot: usize, event: &Event, verdict: Verdict) {
        let running = &self.slots[slot].running;
        running.telemetry.errors.fetch_add(1, Relaxed);
        let cause = match verdict {
            Verdict::Reject(refusal) => refusal.message,
            _ => "a listener may only pass".into(),
        };
        running.log(Level::Warn, &format!("its listener for {} failed, and was undone: {cause}", event.name));
    }
}
