//! Durable timers. They are rows in their mod's state, so they commit, count and are purged with it.

use std::ops::ControlFlow;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Host;
use super::calls::{Carried, check_from_mod};
use crate::event::{Code, Draft, Json, Micros, Name, Refusal, Seq, check_label};
use crate::gateway::commit::{self, keys};
use crate::gateway::mods::Level;
use crate::gateway::ports::Direction;

/// For each mod, before queued events have their turn again.
const FIRED_AT_ONCE: usize = 64;
const STEPS_OF_A_FROZEN_CLOCK: usize = 100_000;
const ATTEMPTS: u32 = 4;
const RETRY: Duration = Duration::from_secs(5);
const LONGEST_RETRY: Duration = Duration::from_secs(300);
/// Starts the key of a timer that is never dropped. A mod's own keys hold no control characters.
pub(super) const HOSTS_OWN: char = '\u{1}';

#[derive(Serialize, Deserialize)]
pub(super) struct Timer {
    key: Name,
    due: Micros,
    event_name: Name,
    /// As text, since a mod's JSON may be deeper than a client's.
    payload: String,
    cause: Option<Seq>,
    agent: Option<Carried>,
    attempts: u32,
    /// Set during a backfill for a time that has passed, so what it emits is old news.
    is_silent: bool,
}

impl Timer {
    pub(super) fn new(
        key: &str,
        due: Micros,
        event_name: &str,
        payload: &Json,
        agent: Option<Carried>,
        cause: Option<Seq>,
    ) -> Self {
        let (key, event_name, payload) = (key.into(), event_name.into(), payload.as_str().into());
        Self { key, due, event_name, payload, cause, agent, attempts: 0, is_silent: false }
    }
}

impl Host {
    pub fn set_timer(&mut self, key: &str, due: Micros, event_name: &str, payload: &Json) -> Result<(), Refusal> {
        check_label("a timer's key", key)?;
        check_from_mod(&Draft::new(event_name, Json::default()))?;
        let timer = Timer {
            is_silent: self.is_replaying() && due <= self.transaction.now(),
            ..Timer::new(
                key,
                due,
                event_name,
                payload,
                self.causing_agent(),
                self.call.cause.as_ref().map(|(seq, _)| *seq),
            )
        };
        self.store_timer(self.call.slot, &timer)
    }

    pub fn cancel_timer(&mut self, key: &str) -> Result<(), Refusal> {
        check_label("a timer's key", key)?;
        self.remove_timer(self.call.slot, key)
    }

    pub(super) fn store_timer(&mut self, slot: usize, timer: &Timer) -> Result<(), Refusal> {
        let (owner, savepoint) = (self.slots[slot].state_id, self.transaction.savepoint());
        let stored = self.remove_timer(slot, &timer.key).and_then(|()| {
            self.write_counted(slot, keys::timer(owner, timer.due, &timer.key), Some(commit::encode(timer)))?;
            self.write_counted(slot, keys::timer_due(owner, &timer.key), Some(commit::encode(&timer.due)))
        });
        self.slots[slot].no_timer_before = self.slots[slot].no_timer_before.min(timer.due);
        stored.inspect_err(|_| _ = self.transaction.roll_back(savepoint))
    }

    fn remove_timer(&mut self, slot: usize, key: &str) -> Result<(), Refusal> {
        let owner = self.slots[slot].state_id;
        let Some(due) = self.transaction.load(&keys::timer_due(owner, key))? else { return Ok(()) };
        self.write_counted(slot, keys::timer(owner, due, key), None)?;
        self.write_counted(slot, keys::timer_due(owner, key), None)
    }

    /// Fires those that are due, and gives the time until the next may be.
    pub(super) fn fire_timers(&mut self) -> Option<Duration> {
        let next = |host: &Self, slot: usize| {
            let slot = &host.slots[slot];
            slot.no_timer_before.max(slot.running.suspension.lasts_at(0).unwrap_or(0))
        };
        let soonest =
            |host: &Self| (0..host.slots.len()).map(|slot| next(host, slot)).min().filter(|due| *due < Micros::MAX);
        soonest(self)?;
        if self.shared.require_room().is_err() {
            return Some(RETRY);
        }

        let now = self.transaction.now();
        for slot in 0..self.slots.len() {
            for _ in 0..FIRED_AT_ONCE {
                if next(self, slot) > now {
                    break;
                }
                if let Err(refusal) = self.fire_first(slot, now) {
                    self.slots[slot]
                        .running
                        .log(Level::Error, &format!("its timers have stopped until it is loaded again: {refusal}"));
                    self.slots[slot].no_timer_before = Micros::MAX;
                }
            }
        }
        soonest(self).map(|due| Duration::from_micros(due.saturating_sub(self.transaction.now())))
    }

    fn fire_first(&mut self, slot: usize, now: Micros) -> Result<(), Refusal> {
        let (mut first, range) = (None, keys::timers_from(self.slots[slot].state_id, self.slots[slot].no_timer_before));
        let scan = self.transaction.scan(&range, Direction::Ascending, &mut |_, row| {
            first = Some(commit::decode::<Timer>(row)?);
            Ok(ControlFlow::Break(()))
        });
        scan.map_err(Refusal::storage)?;
        self.slots[slot].no_timer_before = first.as_ref().map_or(Micros::MAX, |timer| timer.due);
        let Some(mut timer) = first.filter(|timer| timer.due <= now) else { return Ok(()) };

        let fired = self.transact(|host| {
            host.remove_timer(slot, &timer.key)?;
            let draft = Draft::new(&timer.event_name, Json::from_mod(timer.payload.clone()).map_err(Refusal::storage)?);
            let record =
                host.dispatch(host.to_self(&host.slots[slot].running, timer.agent.as_ref(), timer.cause, draft))?;
            if timer.is_silent {
                host.transaction.pending.clear();
            }
            host.transaction.record(record, 0)
        });
        let Err(refusal) = fired else { return Ok(()) };
        // Neither is the timer's fault, and either may outlast every attempt.
        timer.attempts += u32::from(!matches!(refusal.code, Code::ModSuspended | Code::StorageFailed));
        timer.due =
            now + (RETRY * timer.attempts.saturating_sub(ATTEMPTS).max(1)).min(LONGEST_RETRY).as_micros() as Micros;
        let comes_again = timer.attempts < ATTEMPTS || timer.key.starts_with(HOSTS_OWN);
        let fate = if comes_again { "will come again" } else { "is dropped" };
        self.slots[slot]
            .running
            .log(Level::Error, &format!("its timer {:?} was refused, and {fate}: {refusal}", timer.key));
        self.transact(|host| {
            if comes_again {
                host.past_quota(|host| host.store_timer(slot, &timer))
            } else {
                host.remove_timer(slot, &timer.key)
            }
        })
    }

    pub(in crate::gateway) fn advance_clock(&mut self, by: Duration) -> Result<Micros, Refusal> {
        self.transaction.frozen_clock.ok_or_else(|| Refusal::conflict("this network's clock is the real one"))?;
        let until = self.transaction.now().saturating_add(by.as_micros().try_into().unwrap_or(Micros::MAX));
        for _ in 0..STEPS_OF_A_FROZEN_CLOCK {
            let next = self.fire_timers().map(|wait| self.transaction.now() + wait.as_micros() as Micros);
            let Some(next) = next.filter(|next| *next <= until) else {
                self.transaction.frozen_clock = Some(until);
                return Ok(self.transaction.now());
            };
            self.transaction.frozen_clock = Some(next);
        }
        Err(Refusal::too_large(format!("timers came due more than {STEPS_OF_A_FROZEN_CLOCK} times on the way")))
    }
}
