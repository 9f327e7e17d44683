//! The operator's view: every event as it commits, whoever may see it.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::event::Record;
use crate::gateway::Gateway;
use crate::limits;

#[derive(Default)]
pub struct Watchers(Mutex<Vec<Weak<Watch>>>);

/// The events since it was last looked at. If they are too many, the oldest go.
pub struct Watch {
    most: usize,
    kept: Mutex<Kept>,
}

#[derive(Default)]
struct Kept {
    records: VecDeque<Arc<Record>>,
    bytes: usize,
    missed: u64,
}

impl Gateway {
    /// For as long as the watch lasts.
    pub fn watch_events(&self, watch: &Arc<Watch>) {
        self.shared.watchers.0.lock().push(Arc::downgrade(watch));
    }
}

impl Watchers {
    pub fn offer(&self, records: &[Arc<Record>]) {
        self.0.lock().retain(|watch| watch.upgrade().map(|watch| watch.keep(records)).is_some());
    }
}

impl Watch {
    pub fn new(most: usize) -> Arc<Self> {
        Arc::new(Self { most, kept: Mutex::default() })
    }

    /// Also gives how many were missed before these.
    pub fn take(&self) -> (VecDeque<Arc<Record>>, u64) {
        let Kept { records, missed, .. } = std::mem::take(&mut *self.kept.lock());
        (records, missed)
    }

    fn keep(&self, records: &[Arc<Record>]) {
        let kept = &mut *self.kept.lock();
        kept.bytes += records.iter().map(|record| record.weight()).sum::<usize>();
        kept.records.extend(records.iter().cloned());
        while (kept.records.len() > self.most || kept.bytes > limits::WATCHED_BYTES)
            && let Some(oldest) = kept.records.pop_front()
        {
            (kept.bytes, kept.missed) = (kept.bytes - oldest.weight(), kept.missed + 1);
        }
    }
}
