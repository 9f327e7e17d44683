use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;

use super::ModSpec;
use crate::env::Expander;
use crate::event::{self, Code, Json, Micros, Name, Refusal};
use crate::gateway::ports::{Fault, Instance, Manifest, Program};
use crate::limits;

/// One version of a mod, compiled and configured.
pub struct RunningMod {
    pub spec: ModSpec,
    pub program: Arc<dyn Program>,
    /// With values from the environment filled in.
    pub(in crate::gateway) config: Json,
    /// `mod:NAME`.
    pub source: Name,
    pub loaded_at: Micros,
    pub stats: Stats,
    secrets: Expander,
    log_budget: Mutex<LogBudget>,
}

#[derive(Debug, Default, Serialize)]
pub struct Stats {
    pub calls: AtomicU64,
    pub errors: AtomicU64,
    pub busy_nanoseconds: AtomicU64,
    pub memory_bytes: AtomicU64,
}

impl Stats {
    /// Only the pipeline thread counts, which spares it a locked instruction.
    pub(in crate::gateway) fn count_call(&self, spent: Duration) {
        self.calls.store(self.calls.load(Relaxed) + 1, Relaxed);
        self.busy_nanoseconds.store(self.busy_nanoseconds.load(Relaxed) + spent.as_nanos() as u64, Relaxed);
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Debug,
    Info,
    Warn,
    Error,
}

#[derive(Default)]
struct LogBudget {
    second: u64,
    lines: u32,
}

impl RunningMod {
    /// The error lists all that stands in the way.
    pub fn new(spec: ModSpec, program: Arc<dyn Program>) -> Result<Self, Vec<String>> {
        let mut problems: Vec<_> =
            program.manifest().grants.iter().filter_map(|wanted| spec.grants.remedy(wanted)).collect();
        let mut secrets = Expander::default();
        let config = secrets.value(Value::Object(spec.config.clone())).unwrap_or_else(|problem| {
            problems.push(format!("config: {problem}"));
            Value::Null
        });
        if !problems.is_empty() {
            return Err(problems);
        }
        Ok(Self {
            source: format!("mod:{}", spec.name).into(),
            spec,
            program,
            config: Json::of(&config),
            loaded_at: event::now(),
            stats: Stats::default(),
            secrets,
            log_budget: Mutex::default(),
        })
    }

    pub fn manifest(&self) -> &Manifest {
        self.program.manifest()
    }

    pub(in crate::gateway) fn instantiate(&self) -> Result<Box<dyn Instance>, Refusal> {
        self.program.instantiate(self.spec.limits.memory_bytes()).map_err(|fault| self.report(&fault))
    }

    pub(in crate::gateway) fn hide_secrets(&self, message: String) -> String {
        self.secrets.hide(message)
    }

    /// Logs and counts a fault, and words it for the sender.
    pub(in crate::gateway) fn report(&self, fault: &Fault) -> Refusal {
        self.stats.errors.fetch_add(1, Relaxed);
        match fault {
            Fault::Crash { detail } => self.log(Level::Error, &format!("it crashed: {detail}")),
            _ => self.log(Level::Error, &format!("it {fault}")),
        }
        Refusal::new(Code::ModFailed, self.hide_secrets(format!("the mod {} {fault}", self.spec.name)))
    }

    /// Words a refusal that the mod itself made for the sender.
    pub(in crate::gateway) fn pass_on(&self, mut refusal: Refusal) -> Refusal {
        if refusal.code == Code::ModFailed {
            self.stats.errors.fetch_add(1, Relaxed);
            self.log(Level::Error, &refusal.message);
            refusal.message = format!("the mod {} failed: {}", self.spec.name, refusal.message);
        }
        refusal.message = self.hide_secrets(refusal.message);
        refusal.data = refusal.data.or_else(|| Some(Json::of(&serde_json::json!({ "error": refusal.message }))));
        refusal
    }

    /// Writes to the server's log, within the mod's rate.
    pub fn log(&self, mut level: Level, mut message: &str) {
        let (second, rate) = (event::now() / 1_000_000, self.spec.limits.log_lines_per_second);
        let mut budget = self.log_budget.lock();
        if budget.second != second {
            *budget = LogBudget { second, lines: 0 };
        }
        budget.lines = budget.lines.saturating_add(1);
        match budget.lines.saturating_sub(rate) {
            0 => {}
            1 if rate > 0 => (level, message) = (Level::Warn, "it is past limits.log_lines_per_second; dropping lines"),
            _ => return,
        }
        drop(budget);

        // Hidden before it is cut, so that no secret is left half showing. A line break could forge an entry.
        let mut line = self.hide_secrets(message[..message.floor_char_boundary(4 * limits::LOG_LINE_BYTES)].to_owned());
        line.truncate(line.floor_char_boundary(limits::LOG_LINE_BYTES));
        let (name, line) = (
            &self.spec.name,
            line.replace('\n', "\n    | ").replace(|each: char| each.is_control() && each != '\n', " "),
        );
        match level {
            Level::Debug => tracing::debug!("{name}: {line}"),
            Level::Info => tracing::info!("{name}: {line}"),
            Level::Warn => tracing::warn!("{name}: {line}"),
            Level::Error => tracing::error!("{name}: {line}"),
        }
    }
}
