use std::collections::VecDeque;
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use parking_lot::{Condvar, Mutex};

use super::Host;
use crate::event::{Code, Name, Refusal};
use crate::limits;

/// Taken from one sender before the others have their turn.
const TURN_EVENTS: usize = 256;
/// Jobs' calls come in bursts and count as no events. A turn has this many, or after a long round, one for each
/// event in it or each millisecond that it took.
const TURN_CALLS: usize = 4;

pub type Work = Box<dyn FnOnce(&mut Host) + Send>;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Weight {
    pub events: usize,
    pub bytes: usize,
}

impl Weight {
    /// Never refused: an overload may be the very thing that the operator is mending.
    pub const OPERATOR: Self = Self::admitted(1);
    /// For work that is not an event, whose size is bounded by limits of its own.
    pub const COMMAND: Self = Self { events: 1, bytes: limits::AGENT_METADATA_BYTES / 4 };

    /// Counted, and never refused.
    pub const fn admitted(bytes: usize) -> Self {
        Self { events: 0, bytes }
    }

    /// Whether it is as much as this many of its kind would fill the queue with.
    fn fills(self, shares: usize) -> bool {
        self.events >= limits::QUEUED_EVENTS / shares || self.bytes >= limits::QUEUED_BYTES / shares
    }

    fn add(&mut self, other: Self) {
        (self.events, self.bytes) = (self.events + other.events, self.bytes + other.bytes);
    }

    fn remove(&mut self, other: Self) {
        (self.events, self.bytes) = (self.events - other.events, self.bytes - other.bytes);
    }
}

/// The bounded way from the transports to the pipeline thread. Each sender's work keeps its order, and the
/// senders take turns, so one that floods delays and fills the queue for no other. It starts closed.
#[derive(Default)]
pub struct Queue {
    state: Mutex<State>,
    has_work: Condvar,
}

#[derive(Default)]
struct State {
    lanes: IndexMap<Name, Lane, foldhash::fast::RandomState>,
    /// Of the work here and what the pipeline has taken and not finished.
    weight: Weight,
    /// When work was last taken, and how many events.
    last_round: Option<(Instant, usize)>,
    is_open: bool,
    /// Until the mods are in place, an event would pass by its guards.
    takes_events: bool,
    last: Option<Work>,
}

#[derive(Default)]
struct Lane {
    work: VecDeque<(Weight, Work)>,
    weight: Weight,
}

impl Queue {
    pub fn open(&self) {
        *self.state.lock() = State { is_open: true, ..State::default() };
    }

    pub fn take_events(&self) {
        self.state.lock().takes_events = true;
    }

    /// The host's own work has no `sender`.
    pub fn push(&self, sender: &str, weight: Weight, item: Work) -> Result<(), Refusal> {
        let mut guard = self.state.lock();
        let state = &mut *guard;
        if !state.is_open || (weight.events > 0 && !state.takes_events) {
            return Err(Refusal::new(Code::Stopping, "the server is stopping or starting; retry later"));
        }
        if weight.events > 0 && state.weight.fills(1) {
            return Err(Refusal::new(
                Code::Overloaded,
                "the server has more work queued than it can hold; retry later",
            ));
        }
        let lane = state.lanes.entry(sender.into()).or_default();
        if weight.events > 0 && !sender.is_empty() && lane.weight.fills(limits::QUEUE_SHARES) {
            return Err(Refusal::new(Code::Overloaded, "this agent has as much work queued as one may; retry later"));
        }
        lane.weight.add(weight);
        lane.work.push_back((weight, item));
        state.weight.add(weight);
        drop(guard);
        self.has_work.notify_one();
        Ok(())
    }

    /// Waits for work, or until a timer is due, and adds a turn of each sender's to the list. `None` once there will be no more.
    pub(super) fn take(&self, work: &mut Vec<Work>, longest_wait: Option<Duration>) -> Option<Weight> {
        let mut state = self.state.lock();
        let earned = state.last_round.map_or(0, |(began, events)| events.max(began.elapsed().as_millis() as usize));
        while state.lanes.is_empty() {
            if !state.is_open {
                work.push(state.last.take()?);
                break;
            }
            match longest_wait {
                // Timers go by the wall clock, which can be set while this waits.
                Some(wait) => {
                    self.has_work.wait_for(&mut state, wait.min(Duration::from_secs(1)));
                    break;
                }
                None => self.has_work.wait(&mut state),
            }
        }
        let (mut taken, most_calls) = (Weight::default(), earned.clamp(TURN_CALLS, TURN_EVENTS));
        state.lanes.retain(|_, lane| {
            let (enough, mut calls) = (taken.events + TURN_EVENTS, 0);
            while taken.events < enough
                && calls < most_calls
                && let Some((weight, item)) = lane.work.pop_front()
            {
                lane.weight.remove(weight);
                taken.add(weight);
                calls += usize::from(weight.events == 0);
                work.push(item);
            }
            !lane.work.is_empty()
        });
        state.last_round = Some((Instant::now(), taken.events));
        Some(taken)
    }

    pub fn is_full(&self) -> bool {
        self.state.lock().weight.fills(1)
    }

    pub fn events(&self) -> usize {
        self.state.lock().weight.events
    }

    pub(super) fn release(&self, weight: Weight) {
        self.state.lock().weight.remove(weight);
    }

    /// Takes no more work, and ends with this.
    pub fn close_with(&self, last: Work) {
        let mut state = self.state.lock();
        if std::mem::take(&mut state.is_open) {
            state.last = Some(last);
        }
        self.has_work.notify_one();
    }

    /// Closes, and drops what is queued.
    pub fn abandon(&self) {
        let mut state = self.state.lock();
        (state.is_open, state.last) = (false, None);
        std::mem::take(&mut state.lanes).values().for_each(|lane| state.weight.remove(lane.weight));
        self.has_work.notify_one();
    }
}
