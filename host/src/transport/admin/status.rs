//! What the operator is told of the network and its mods.

use std::sync::atomic::Ordering::Relaxed;

use serde_json::{Value, json};

use crate::event::{self, Name, Refusal};
use crate::gateway::Gateway;
use crate::gateway::mods::{Applied, ModSpec};
use crate::gateway::settings::StoredSettings;
use crate::transport::Service;
use crate::transport::openagents::health::redacted;

pub fn describe(service: &Service) -> Result<Value, Refusal> {
    let (gateway, problems) = (&service.gateway, service.gateway.problems());
    let (extent, agents) = (gateway.log_extent().unwrap_or_default(), gateway.directory().agent_count());
    let listeners =
        service.listeners.iter().filter_map(|listener| Some(json!({ "type": listener.kind, "url": listener.url()? })));
    Ok(json!({
        "name": service.config.network().name,
        "version": env!("CARGO_PKG_VERSION"),
        "healthy": problems.is_empty(),
        "problems": problems,
        "uptime_seconds": service.started.elapsed().as_secs(),
        "listeners": listeners.collect::<Value>(),
        "agents": agents,
        "queued_events": gateway.queued_events(),
        "log": { "last_seq": gateway.head(), "dropped_up_to": extent.floor, "bytes": extent.bytes },
        "cluster": gateway.cluster_status(),
        "mods": mods(gateway)?,
    }))
}

/// In pipeline order, disabled ones included.
pub fn mods(gateway: &Gateway) -> Result<Vec<Value>, Refusal> {
    let settings = gateway.directory().stored_settings().clone();
    settings.live.mods.iter().map(|spec| describe_mod(gateway, spec, &settings)).collect()
}

fn describe_mod(gateway: &Gateway, spec: &ModSpec, settings: &StoredSettings) -> Result<Value, Refusal> {
    let (running, telemetry) =
        (gateway.lineup().find(&spec.name).cloned(), gateway.telemetry(&spec.name).unwrap_or_default());
    let suspended_until = running.as_ref().and_then(|running| running.suspension.lasts_at(event::now()));
    let state = match (&running, suspended_until) {
        (None, _) => "disabled",
        (_, Some(_)) => "suspended",
        _ => "running",
    };
    let (usage, earlier) =
        (gateway.mod_usage(&spec.name)?, settings.earlier_versions.get(&spec.name).into_iter().flatten());
    Ok(json!({
        "name": spec.name,
        "state": state,
        "version": running.as_ref().map(|running| &running.manifest().version),
        "digest": spec.version(),
        "earlier_digests": earlier.rev().map(ModSpec::version).collect::<Vec<_>>(),
        "differs_from_file": !settings.filed.mods.contains(spec),
        "suspended_until": suspended_until.map(|until| until as f64 / 1e6),
        "code": spec.code,
        "config": redacted(&Value::Object(spec.config.clone())),
        "grants": redacted(&json!(spec.grants)),
        "limits": spec.limits,
        "state_version": gateway.mod_record(&spec.name)?.and_then(|record| record.state_version),
        "state_bytes": usage.state_bytes,
        "blob_bytes": usage.blob_bytes,
        "memory_bytes": running.map_or(0, |_| telemetry.memory_bytes.load(Relaxed)),
        "jobs": telemetry.jobs.load(Relaxed),
        "calls": telemetry.calls(),
        "busy_seconds": telemetry.busy_nanoseconds.load(Relaxed) as f64 / 1e9,
        "errors": telemetry.errors.load(Relaxed),
        "traps": telemetry.traps.load(Relaxed),
        "skipped": telemetry.skipped.load(Relaxed),
    }))
}

/// What a change did, in a sentence for each part.
pub fn describe_change<T>(applied: &Applied<T>) -> Value {
    let (before, after) = (&applied.before.live, &applied.after.live);
    let find = |mods: &'_ [ModSpec], name: &str| mods.iter().find(|spec| spec.name == name).cloned();
    let mut changes = Vec::new();
    for spec in &after.mods {
        let (name, version) = (&spec.name, &spec.version().to_string()[..12]);
        changes.extend(match find(&before.mods, name) {
            Some(old) if old == *spec => None,
            Some(old) if old.enabled && !spec.enabled => Some(format!("disabled {name}")),
            _ if !spec.enabled => Some(format!("listed {name}, which is disabled")),
            None => Some(format!("loaded {name}, version {version}")),
            Some(old) if !old.enabled => Some(format!("enabled {name}, version {version}")),
            Some(old) => {
                let parts = [
                    ("code", old.code != spec.code),
                    ("config", old.config != spec.config),
                    ("grants", old.grants != spec.grants),
                    ("limits", old.limits != spec.limits),
                ];
                let parts: Vec<_> = parts.into_iter().filter_map(|(part, differs)| differs.then_some(part)).collect();
                Some(format!("replaced the {} of {name}, now version {version}", parts.join(" and ")))
            }
        });
    }
    changes.extend(
        before
            .mods
            .iter()
            .filter(|old| find(&after.mods, &old.name).is_none())
            .map(|old| format!("unloaded {}", old.name)),
    );
    let order = |mods: &[ModSpec], among: &[ModSpec]| {
        mods.iter().filter_map(|spec| find(among, &spec.name)).map(|spec| spec.name).collect::<Vec<_>>()
    };
    let others = [
        ("the order of the mods", order(&before.mods, &after.mods) != order(&after.mods, &before.mods)),
        ("the groups", before.access != after.access),
        ("the event schemas", before.events != after.events),
        ("the profile", before.profile != after.profile),
        ("external access", before.external_access != after.external_access),
    ];
    changes.extend(others.into_iter().filter(|(_, differs)| *differs).map(|(part, _)| format!("changed {part}")));
    json!({ "changes": changes, "pause_ms": applied.pause.as_secs_f64() * 1e3, "backfilled_events": applied.backfilled_events })
}

pub fn log_change(applied: &Applied<Name>) {
    tracing::info!("an operator's change to {}: {}", applied.value, describe_change(applied)["changes"]);
}
