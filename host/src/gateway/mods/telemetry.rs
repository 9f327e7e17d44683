//! What is counted and logged for a mod's name, over all its versions since the server started.

use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;

use crate::event::{self, Micros};
use crate::limits;

/// The upper bounds by which calls are counted.
pub const LATENCY_BUCKETS: [Duration; 7] = [
    Duration::from_micros(5),
    Duration::from_micros(25),
    Duration::from_micros(100),
    Duration::from_millis(1),
    Duration::from_millis(10),
    Duration::from_millis(100),
    Duration::from_secs(1),
];

#[derive(Debug, Default)]
pub struct Telemetry {
    /// The last counts those slower than every bucket.
    pub calls_by_latency: [AtomicU64; LATENCY_BUCKETS.len() + 1],
    pub busy_nanoseconds: AtomicU64,
    /// Calls that broke down: crashes, overruns and breaches of the contract.
    pub traps: AtomicU64,
    /// Traps, and errors that the mod returned as its own fault or as a listener.
    pub errors: AtomicU64,
    /// Events that it was not given, because it was suspended.
    pub skipped: AtomicU64,
    pub memory_bytes: AtomicU64,
    /// Those that run, and those that wait for their turn.
    pub jobs: AtomicU64,
    log: Mutex<Log>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Debug,
    Info,
    Warn,
    Error,
}

#[derive(Debug, Clone, Serialize)]
pub struct LogLine {
    /// From 1, so that a reader can ask for what is new.
    pub number: u64,
    pub unix_micros: Micros,
    pub level: Level,
    pub message: String,
}

#[derive(Debug, Default)]
struct Log {
    lines: VecDeque<LogLine>,
    second: u64,
    lines_this_second: u32,
}

impl Telemetry {
    /// Only the pipeline thread counts, which spares it locked instructions.
    pub(in crate::gateway) fn count_call(&self, spent: Duration) {
        let bucket = &self.calls_by_latency[LATENCY_BUCKETS.partition_point(|bound| *bound < spent)];
        bucket.store(bucket.load(Relaxed) + 1, Relaxed);
        self.busy_nanoseconds.store(self.busy_nanoseconds.load(Relaxed) + spent.as_nanos() as u64, Relaxed);
    }

    pub fn calls(&self) -> u64 {
        self.calls_by_latency.iter().map(|bucket| bucket.load(Relaxed)).sum()
    }

    /// Counts a line, and gives how many this second has had, itself included.
    pub(super) fn count_line(&self) -> u32 {
        let (second, mut log) = (event::now() / 1_000_000, self.log.lock());
        log.lines_this_second = if log.second == second { log.lines_this_second.saturating_add(1) } else { 1 };
        log.second = second;
        log.lines_this_second
    }

    pub(super) fn keep_line(&self, level: Level, message: String) {
        let lines = &mut self.log.lock().lines;
        let number = lines.back().map_or(0, |line| line.number) + 1;
        if lines.len() == limits::KEPT_LOG_LINES {
            lines.pop_front();
        }
        lines.push_back(LogLine { number, unix_micros: event::now(), level, message });
    }

    pub fn lines_after(&self, number: u64) -> Vec<LogLine> {
        self.log.lock().lines.iter().filter(|line| line.number > number).cloned().collect()
    }
}
