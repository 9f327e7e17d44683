//! Turns settings into a lineup that is ready to run.

use std::sync::Arc;

use super::{Lineup, ModSpec, RunningMod, Schemas, components};
use crate::event::Refusal;
use crate::gateway::pipeline::Planned;
use crate::gateway::ports::{Instance, LoadReason};
use crate::gateway::settings::Settings;
use crate::gateway::{Progress, Shared};

pub(super) fn plan(
    settings: &Settings,
    shared: &Shared,
    reason: LoadReason,
    progress: &Progress,
) -> Result<Planned, Refusal> {
    let current = Arc::clone(&shared.lineup.borrow());
    let (mut mods, mut instances, mut failures) = (Vec::new(), Vec::new(), Vec::new());
    for spec in settings.mods.iter().filter(|spec| spec.enabled) {
        let old = current.find(&spec.name);
        if let Some(old) = old.filter(|old| old.spec == *spec && reason != LoadReason::Start) {
            mods.push(Arc::clone(old));
            instances.push(None);
            continue;
        }
        progress.report(format!("compiling {}", spec.name));
        match prepare(spec, old, shared) {
            Ok((running, instance)) => {
                mods.push(running);
                instances.push(Some(instance));
            }
            Err(problems) => failures.push(cannot_load(&spec.name, &problems)),
        }
    }
    if !failures.is_empty() {
        return Err(Refusal::invalid(failures.join("\n")));
    }
    let schemas = Schemas::new(&settings.events, &mods)?;
    Ok(Planned { lineup: Arc::new(Lineup { mods, schemas }), instances, reason })
}

pub(super) fn cannot_load(name: &str, problems: &[String]) -> String {
    let list = if problems.len() == 1 { " " } else { "\n  - " };
    format!("the mod {name} cannot load:{list}{}", problems.join(list))
}

pub(super) fn problems_of(error: &anyhow::Error) -> Vec<String> {
    format!("{error:#}").lines().map(Into::into).collect()
}

type Prepared = (Arc<RunningMod>, Box<dyn Instance>);

fn prepare(spec: &ModSpec, old: Option<&Arc<RunningMod>>, shared: &Shared) -> Result<Prepared, Vec<String>> {
    let program = match old.filter(|old| old.spec.code == spec.code) {
        Some(old) => Arc::clone(&old.program),
        None => components::compile(spec, &shared.ports).map_err(|error| problems_of(&error))?,
    };
    let telemetry = Arc::clone(shared.telemetry.lock().entry(spec.name.clone()).or_default());
    let running = RunningMod::new(spec.clone(), program, telemetry, &shared.options)?;
    let instance = running.instantiate().map_err(|refusal| vec![refusal.message])?;
    Ok((Arc::new(running), instance))
}
