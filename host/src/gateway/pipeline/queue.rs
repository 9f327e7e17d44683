use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::Host;
use crate::event::{Code, Refusal};
use crate::limits;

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

    fn fills_queue(self) -> bool {
        self.events >= limits::QUEUED_EVENTS || self.bytes >= limits::QUEUED_BYTES
    }
}

/// The bounded way from the transports to the pipeline thread.
#[derive(Default)]
pub struct Queue {
    state: Mutex<State>,
    has_work: Condvar,
}

#[derive(Default)]
struct State {
    work: Vec<Work>,
    /// Of the work here and what the pipeline has taken and not finished.
    weight: Weight,
    closed: bool,
}

impl Queue {
    pub fn push(&self, weight: Weight, item: Work) -> Result<(), Refusal> {
        let mut state = self.state.lock();
        if state.closed {
            return Err(Refusal::new(Code::Stopping, "the server is stopping; retry later"));
        }
        if state.weight.fills_queue() && weight.events > 0 {
            return Err(Refusal::new(
                Code::Overloaded,
                "the server has more work queued than it can hold; retry later",
            ));
        }
        state.weight.events += weight.events;
        state.weight.bytes += weight.bytes;
        state.work.push(item);
        drop(state);
        self.has_work.notify_one();
        Ok(())
    }

    /// Waits for work, or until a timer is due, and swaps all of it into an empty list. `None` once there will be no more.
    pub(super) fn take(&self, work: &mut Vec<Work>, longest_wait: Option<Duration>) -> Option<Weight> {
        let mut state = self.state.lock();
        while state.work.is_empty() {
            if state.closed {
                return None;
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
        std::mem::swap(&mut state.work, work);
        Some(state.weight)
    }

    pub fn is_full(&self) -> bool {
        self.state.lock().weight.fills_queue()
    }

    pub fn events(&self) -> usize {
        self.state.lock().weight.events
    }

    pub(super) fn release(&self, weight: Weight) {
        let mut state = self.state.lock();
        state.weight.events -= weight.events;
        state.weight.bytes -= weight.bytes;
    }

    /// Takes no more work after this last one.
    pub fn close_with(&self, last: Work) {
        let mut state = self.state.lock();
        if !std::mem::replace(&mut state.closed, true) {
            state.work.push(last);
        }
        self.has_work.notify_one();
    }

    /// After a failure: closes, and drops what is queued.
    pub fn abandon(&self) {
        let mut state = self.state.lock();
        state.closed = true;
        state.work.clear();
        self.has_work.notify_one();
    }
}
