//! The thread that owns the mods and runs every event through them, one at a time.

mod blobs;
mod calls;
mod dispatch;
mod gaps;
mod install;
mod jobs;
mod questions;
mod queue;
mod receipts;
mod replay;
mod slot;
mod state;
mod subscriptions;
mod timers;
mod transaction;

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
pub use blobs::{BlobRecord, Download, sweep};
pub use dispatch::{Accepted, Decision};
pub use install::Planned;
pub use jobs::JobLink;
use jobs::Runs;
pub use queue::{Queue, Weight};
pub use receipts::Receipt;
use receipts::Receipts;
pub use replay::Observed;
use slot::{Call, Routes, Slot};
pub use state::read_page;
pub use transaction::Transaction;

use super::Shared;
use super::commit::{Head, keys};

use super::mods::Lineup;

/// However full the queue is, finished work waits no longer than this for its commit to be asked for.
const FLUSH_INTERVAL: Duration = Duration::from_millis(1);

/// Everything that the pipeline thread owns, behind one pointer so that it can be lent to a mod's
/// instance for the length of a call. Its public methods are the host calls.
#[derive(Default)]
pub struct Host(Option<Box<Pipeline>>);

pub struct Pipeline {
    pub(super) shared: Arc<Shared>,
    pub(super) transaction: Transaction,
    lineup: Arc<Lineup>,
    /// One for each mod of the lineup.
    slots: Vec<Slot>,
    /// A mod outside the pipeline, that recorded events are being given to.
    replaying: Option<Slot>,
    routes: Routes,
    receipts: Receipts,
    call: Call,
    runs: Runs,
    is_past_quota: bool,
    secret: [u8; 32],
}

impl Deref for Host {
    type Target = Pipeline;

    fn deref(&self) -> &Pipeline {
        self.0.as_ref().expect("the host is used only by whoever it is lent to")
    }
}

impl DerefMut for Host {
    fn deref_mut(&mut self) -> &mut Pipeline {
        self.0.as_mut().expect("the host is used only by whoever it is lent to")
    }
}

impl Host {
    /// False while a mod describes itself, when it has no network to call.
    pub fn is_present(&self) -> bool {
        self.0.is_some()
    }

    pub(super) fn recover(shared: &Arc<Shared>, head: Head) -> Result<Self> {
        let store = &*shared.ports.store;
        let mut transaction = Transaction::new(Arc::clone(shared), shared.hub.directory().clone(), head);
        let secret = store.get(&keys::secret())?.and_then(|secret| secret.try_into().ok()).unwrap_or_else(|| {
            let secret: [u8; 32] = rand::random();
            transaction.write(keys::secret(), Some(secret.into()));
            transaction.stage();
            secret
        });
        Ok(Self(Some(Box::new(Pipeline {
            shared: Arc::clone(shared),
            transaction,
            lineup: Arc::default(),
            slots: Vec::new(),
            replaying: None,
            routes: Routes::default(),
            receipts: Receipts::load(store, &secret)?,
            call: Call::default(),
            runs: Runs::default(),
            is_past_quota: false,
            secret,
        }))))
    }
}

pub(super) fn run(shared: &Shared, mut host: Host) {
    let mut queued = Vec::new();
    let mut next_timer = None;
    while let Some(weight) = shared.queue.take(&mut queued, next_timer) {
        let mut flushed = Instant::now();
        for work in queued.drain(..) {
            if shared.failed.is_cancelled() {
                continue;
            }
            work(&mut host);
            if flushed.elapsed() >= FLUSH_INTERVAL {
                shared.staging.flush();
                flushed = Instant::now();
            }
        }
        shared.staging.flush();
        shared.queue.release(weight);
        next_timer = host.fire_timers();
        shared.staging.flush();
        shared.vitals.pipeline.end();
    }
    shared.staging.close();
}
