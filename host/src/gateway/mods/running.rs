use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use serde_json::Value;

use super::suspension::Suspension;
use super::{Level, ModSpec, Reach, Telemetry};
use crate::env::Expander;
use crate::event::{self, Code, Json, Micros, Name, Refusal};
use crate::gateway::Options;
use crate::gateway::ports::{Fault, Grant, Instance, Manifest, ModSubscription, Program};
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
    pub telemetry: Arc<Telemetry>,
    pub suspension: Suspension,
    pub reach: Reach,
    /// The manifest's, then those that it has added.
    subscriptions: Mutex<Arc<[ModSubscription]>>,
    secrets: Expander,
    is_on_trial: bool,
}

impl RunningMod {
    /// The error lists all that stands in the way.
    pub fn new(
        spec: ModSpec,
        program: Arc<dyn Program>,
        telemetry: Arc<Telemetry>,
        options: &Options,
    ) -> Result<Self, Vec<String>> {
        let (manifest, mut secrets, mut problems) = (program.manifest(), Expander::default(), Vec::new());
        let reach = Reach::new(&spec, options, &mut secrets, &mut problems);
        problems.extend(manifest.grants.iter().filter_map(|wanted| reach.remedy(wanted)));
        problems.extend_from_slice(&manifest.unmet);
        let mut config = secrets.value(Value::Object(spec.config.clone())).unwrap_or_else(|problem| {
            problems.push(format!("config: {problem}"));
            Value::Null
        });
        manifest.config_schema.iter().for_each(|schema| crate::schema::unquote(&mut config, schema));
        if !problems.is_empty() {
            return Err(problems.into_iter().map(|problem| secrets.hide(problem)).collect());
        }
        Ok(Self {
            source: format!("mod:{}", spec.name).into(),
            subscriptions: Mutex::new(manifest.subscriptions.as_slice().into()),
            reach,
            spec,
            program,
            config: Json::of(&config),
            loaded_at: event::now(),
            telemetry,
            suspension: Suspension::default(),
            secrets,
            is_on_trial: false,
        })
    }

    pub fn manifest(&self) -> &Manifest {
        self.program.manifest()
    }

    pub fn subscriptions(&self) -> Arc<[ModSubscription]> {
        Arc::clone(&self.subscriptions.lock())
    }

    /// Gives those that it had.
    pub(in crate::gateway) fn replace_subscriptions(&self, new: Arc<[ModSubscription]>) -> Arc<[ModSubscription]> {
        std::mem::replace(&mut self.subscriptions.lock(), new)
    }

    pub fn require(&self, wanted: &Grant) -> Result<(), Refusal> {
        let remedy = self.reach.remedy(wanted);
        remedy.map_or(Ok(()), |remedy| {
            Err(Refusal::forbidden(format!("the mod {} may not do that: {remedy}", self.spec.name)))
        })
    }

    pub(in crate::gateway) fn instantiate(&self) -> Result<Box<dyn Instance>, Refusal> {
        self.program.instantiate(self.spec.limits.memory_bytes()).map_err(|fault| self.report(&fault))
    }

    pub(in crate::gateway) fn hide_secrets(&self, message: String) -> String {
        self.secrets.hide(message)
    }

    /// For a trial, whose output the server's log should not show as the live mod's.
    pub(super) fn on_trial(self) -> Self {
        Self { is_on_trial: true, ..self }
    }

    pub(in crate::gateway) fn check_state_version(&self, stored: Option<u32>) -> Result<(), Refusal> {
        let (name, readable) = (&self.spec.name, self.manifest().state_version);
        match stored.filter(|stored| *stored > readable) {
            Some(stored) => Err(Refusal::conflict(format!(
                "the mod {name} did not load: its stored state has version {stored}, and this code reads up to {readable}"
            ))),
            None => Ok(()),
        }
    }

    /// Logs and counts a fault, and words it for the sender.
    pub(in crate::gateway) fn report(&self, fault: &Fault) -> Refusal {
        self.telemetry.traps.fetch_add(1, Relaxed);
        self.telemetry.errors.fetch_add(1, Relaxed);

        self.log(Level::Error, &format!("it {}", fault.in_full()));
        // A shorter time was what another mod had left to wait, which is not this one's fault.
        let is_overrun =
            matches!(fault, Fault::Memory(_)) || matches!(fault, Fault::Time(time) if *time >= self.spec.limits.time());
        if let Some(length) =
            (is_overrun && !self.is_on_trial).then(|| self.suspension.count_overrun(&self.spec.limits)).flatten()
        {
            self.write_log(Level::Error, &format!("it keeps overrunning, and is suspended for {length:?}"));
        }
        Refusal::new(Code::ModFailed, self.hide_secrets(format!("the mod {} {fault}", self.spec.name)))
    }

    /// Words a refusal that the mod itself made for the sender.
    pub(in crate::gateway) fn pass_on(&self, mut refusal: Refusal) -> Refusal {
        if refusal.code == Code::ModFailed {
            self.telemetry.errors.fetch_add(1, Relaxed);
            self.log(Level::Error, &refusal.message);
            refusal.message = format!("the mod {} failed: {}", self.spec.name, refusal.message);
        }
        refusal.message = self.hide_secrets(refusal.message);
        let default = || Some(Json::of(&serde_json::json!({ "error": refusal.message })));
        refusal.data = refusal.data.take().map_or_else(default, Json::non_empty);
        refusal
    }

    /// Writes to the server's log and the mod's own, within the mod's rate.
    pub fn log(&self, level: Level, message: &str) {
        let rate = self.spec.limits.log_lines_per_second;
        match self.telemetry.count_line().saturating_sub(rate) {
            0 => self.write_log(level, message),
            1 if rate > 0 => self.write_log(Level::Warn, "it is past limits.log_lines_per_second; dropping lines"),
            _ => {}
        }
    }

    fn write_log(&self, level: Level, message: &str) {
        // Hidden before it is cut, so that no secret is left half showing.
        let mut message =
            self.hide_secrets(message[..message.floor_char_boundary(4 * limits::LOG_LINE_BYTES)].to_owned());
        message.truncate(message.floor_char_boundary(limits::LOG_LINE_BYTES));
        let message = message.replace(|each: char| each.is_control() && each != '\n', " ");
        // A bare line break could forge an entry.
        let (name, line) = (self.spec.name.as_str(), message.replace('\n', "\n    | "));
        match level {
            _ if self.is_on_trial => {}
            Level::Debug => tracing::debug!(r#mod = name, "{line}"),
            Level::Info => tracing::info!(r#mod = name, "{line}"),
            Level::Warn => tracing::warn!(r#mod = name, "{line}"),
            Level::Error => tracing::error!(r#mod = name, "{line}"),
        }
        self.telemetry.keep_line(level, message);
    }
}
