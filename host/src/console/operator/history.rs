//! Each mod's last two minutes, for its charts.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use maud::{Html, html};
use parking_lot::Mutex;

use crate::event::Name;
use crate::gateway::Gateway;

pub const INTERVAL: Duration = Duration::from_secs(1);
const SAMPLES: usize = 120;

#[derive(Default)]
pub struct History(Mutex<HashMap<Name, VecDeque<Sample>>>);

/// The counters as they stood.
#[derive(Clone, Copy)]
struct Sample {
    at: Instant,
    calls: u64,
    busy_nanoseconds: u64,
    errors: u64,
    memory_bytes: u64,
}

/// A value for each interval, oldest first.
#[derive(Default)]
pub struct Series {
    pub calls_per_second: Vec<f64>,
    /// Zero where there was no call.
    pub mean_microseconds: Vec<f64>,
    pub errors: Vec<f64>,
    pub memory_bytes: Vec<f64>,
}

impl History {
    pub async fn keep(&self, gateway: Gateway) {
        loop {
            self.sample(&gateway);
            tokio::time::sleep(INTERVAL).await;
        }
    }

    fn sample(&self, gateway: &Gateway) {
        let (lineup, mut by_mod) = (gateway.lineup(), self.0.lock());
        by_mod.retain(|name, _| lineup.find(name).is_some());
        for running in &lineup.mods {
            let (telemetry, samples) = (&running.telemetry, by_mod.entry(running.spec.name.clone()).or_default());
            samples.drain(..samples.len().saturating_sub(SAMPLES));
            samples.push_back(Sample {
                at: Instant::now(),
                calls: telemetry.calls(),
                busy_nanoseconds: telemetry.busy_nanoseconds.load(Relaxed),
                errors: telemetry.errors.load(Relaxed),
                memory_bytes: telemetry.memory_bytes.load(Relaxed),
            });
        }
    }

    pub fn series(&self, name: &str) -> Series {
        let (samples, mut series) =
            (Vec::from(self.0.lock().get(name).cloned().unwrap_or_default()), Series::default());
        for [before, after] in samples.array_windows() {
            let calls = after.calls.saturating_sub(before.calls) as f64;
            series.calls_per_second.push(calls / (after.at - before.at).as_secs_f64());
            series
                .mean_microseconds
                .push(after.busy_nanoseconds.saturating_sub(before.busy_nanoseconds) as f64 / 1e3 / calls.max(1.0));
            series.errors.push(after.errors.saturating_sub(before.errors) as f64);
            series.memory_bytes.push(after.memory_bytes as f64);
        }
        series
    }
}

/// The newest value is at the right edge, and the highest near the top.
pub fn chart(values: &[f64]) -> Html {
    let (highest, start) =
        (values.iter().copied().fold(f64::MIN_POSITIVE, f64::max), SAMPLES + 1 - values.len().min(SAMPLES));
    let points: String =
        values.iter().zip(start..).map(|(value, x)| format!("{x},{:.1} ", 29.0 - 26.0 * value / highest)).collect();
    html! {
        svg.chart viewBox={ "1 0 " (SAMPLES - 1) " 30" } preserveAspectRatio="none" aria-hidden="true" {
            polygon points={ (start) ",30 " (points) (SAMPLES) ",30" } {}
            polyline points=(points) {}
        }
    }
}
