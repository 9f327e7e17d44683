//! Every overrun holds up the whole network, so a mod that keeps overrunning is left out for a while.

use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;

use super::Limits;
use crate::event::{self, Micros};
use crate::limits;

#[derive(Default)]
pub struct Suspension {
    until: AtomicU64,
    record: Mutex<Record>,
}

#[derive(Default)]
struct Record {
    overruns: VecDeque<Micros>,
    last_length: Duration,
}

impl Suspension {
    /// When it ends, if the mod is suspended at this time.
    pub fn lasts_at(&self, now: Micros) -> Option<Micros> {
        Some(self.until.load(Relaxed)).filter(|until| *until > now)
    }

    /// Gives the length of the suspension that this overrun starts, if it starts one.
    pub fn count_overrun(&self, limits: &Limits) -> Option<Duration> {
        let (now, mut record) = (event::now(), self.record.lock());
        // The window stretches for a mod whose overruns are so long that enough would never fit in it.
        let lately =
            now.saturating_sub(
                limits::OVERRUN_WINDOW.max(2 * limits.time() * limits.overruns.get()).as_micros() as Micros
            );
        record.overruns.retain(|time| *time > lately);
        record.overruns.push_back(now);
        let length = if self.until.load(Relaxed) > lately {
            (2 * record.last_length).min(limits::LONGEST_SUSPENSION.max(limits.suspension()))
        } else if record.overruns.len() >= limits.overruns.get() as usize {
            limits.suspension()
        } else {
            return None;
        };
        *record = Record { overruns: VecDeque::new(), last_length: length };
        self.until.store(now + length.as_micros() as Micros, Relaxed);
        Some(length)
    }
}
