//! Whether the threads and the disk are making progress.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use super::Gateway;
use crate::event::{self, Micros};
use crate::limits;

#[derive(Debug, Default)]
pub struct Vitals {
    pub(super) pipeline: Activity,
    pub(super) store: Activity,
    pub(super) is_disk_full: AtomicBool,
    pub commits: AtomicU64,
    pub commit_nanoseconds: AtomicU64,
    pub logged_events: AtomicU64,
}

/// Since when a thread has been on its present piece of work.
#[derive(Debug, Default)]
pub struct Activity(AtomicU64);

impl Activity {
    pub fn begin(&self, now: Micros) {
        self.0.store(now, Relaxed);
    }

    pub fn end(&self) {
        self.0.store(0, Relaxed);
    }

    fn stalled_for(&self) -> Option<u64> {
        let since = Some(self.0.load(Relaxed)).filter(|since| *since > 0)?;
        Some(Duration::from_micros(event::now().saturating_sub(since)))
            .filter(|busy| *busy >= limits::STALL)
            .map(|busy| busy.as_secs())
    }
}

impl Gateway {
    pub fn vitals(&self) -> &Vitals {
        &self.shared.vitals
    }

    pub fn queued_events(&self) -> usize {
        self.shared.queue.events()
    }

    /// What keeps the network from taking events. A healthy one has none.
    pub fn problems(&self) -> Vec<String> {
        let vitals = self.vitals();
        let problems = [
            vitals.pipeline.stalled_for().map(|seconds| format!("the pipeline has been on one event for {seconds} s")),
            vitals.store.stalled_for().map(|seconds| format!("the store has been on one commit for {seconds} s")),
            vitals
                .is_disk_full
                .load(Relaxed)
                .then(|| "the disk is nearly full, so events that would write are refused".into()),
            self.shared.failed.is_cancelled().then(|| "the server has failed and is stopping".into()),
            self.cluster_status()
                .filter(|cluster| cluster.leader.is_none())
                .map(|_| "this node knows of no leader".into()),
            self.shared.lineup_problem.lock().as_ref().map(|problem| format!("this node could not lead: {problem}")),
        ];
        problems.into_iter().flatten().collect()
    }
}
