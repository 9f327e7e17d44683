//! What the network tells anyone about itself.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use crate::config::{Listener, TransportKind};
use crate::gateway::identity::{Access, Group};
use crate::gateway::mods::{Lineup, RunningMod};
use crate::gateway::settings::StoredSettings;
use crate::transport::Service;

pub fn describe(service: &Service) -> Value {
    let (network, lineup) = (service.config.network(), service.gateway.lineup());
    let (agents, stored) = {
        let directory = service.gateway.directory();
        (directory.agents().into_iter().cloned().collect::<Vec<_>>(), directory.stored_settings().clone())
    };
    let settings = &stored.live;
    let mut groups: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    let mut described_agents = Map::new();
    for agent in &agents {
        groups.entry(&agent.group).or_default().push(&agent.id);
        let last_seen = agent.last_seen() as f64 / 1e6;
        described_agents.insert(
            agent.id.to_string(),
            json!({ "capabilities": [], "last_seen": last_seen, "transport_type": agent.transport, "address": null, "group": agent.group }),
        );
    }
    let group_config = all_groups(&settings.access).into_iter().map(|group| {
        json!({
            "name": group.name,
            "description": group.description,
            "agent_count": groups.get(group.name.as_str()).map_or(0, Vec::len),
            "metadata": redacted(&Value::Object(group.metadata)),
            "has_password": group.credential.is_some(),
        })
    });
    let mods = settings.mods.iter().map(|spec| {
        let enabled = stored.enabled_at_start.get(&spec.name).unwrap_or(&spec.enabled);
        json!({ "name": spec.name, "enabled": enabled, "config": redacted(&Value::Object(spec.config.clone())) })
    });
    let serves = |kind: &TransportKind| {
        service.listeners.iter().any(|listener| listener.kind == *kind && listener.address.is_some())
    };
    let can_be_dialled =
        |kind: &TransportKind| serves(kind) && matches!(kind, TransportKind::Http | TransportKind::Grpc);
    let kinds = network.recommended_transport.into_iter().chain(service.listeners.iter().map(|listener| listener.kind));
    let suspended = lineup.mods.iter().filter(|running| running.suspension.lasts_at(crate::event::now()).is_some());

    let mut health = json!({
        "network_id": service.gateway.options().network_id,
        "network_uuid": service.run_id,
        "network_name": network.name,
        "is_running": true,
        "problems": service.gateway.problems(),
        "suspended_mods": suspended.map(|running| &running.spec.name).collect::<Vec<_>>(),
        "uptime_seconds": service.started.elapsed().as_secs_f64(),
        "initialized": network.initialized.unwrap_or(false) || network.created_by_version.is_none(),
        "created_by_version": network.created_by_version,
        "agent_count": agents.len(),
        "agents": described_agents,
        "group_config": group_config.collect::<Value>(),
        "groups": groups,
        "mods": mods.collect::<Value>(),
        "dynamic_mods": dynamic_mods(&stored, &lineup),
        "transports": service.listeners.iter().map(transport).collect::<Value>(),
        "topology_mode": network.mode.unwrap_or_default(),
        "manifest_transport": network.manifest_transport.unwrap_or(TransportKind::Http),
        "recommended_transport": kinds.into_iter().find(can_be_dialled),
        "max_connections": network.max_connections.unwrap_or(100),
        "default_agent_group": settings.access.default_group,
        "requires_password": settings.access.requires_password,
        "readme": service.readme(),
    });
    for (key, section) in [("network_profile", &settings.profile), ("external_access", &settings.external_access)] {
        if let Some(section) = section {
            health[key] = redacted(section);
        }
    }
    health
}

/// The default group included, whether it is configured or not.
pub fn all_groups(access: &Access) -> Vec<Group> {
    let default = Group { name: access.default_group.clone(), ..Group::default() };
    access.groups.iter().cloned().chain(access.group(&default.name).is_none().then_some(default)).collect()
}

/// The last part of a mod's name.
pub fn mod_id(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

fn dynamic_mods(stored: &StoredSettings, lineup: &Lineup) -> Value {
    let is_dynamic =
        |running: &&std::sync::Arc<RunningMod>| stored.filed.mods.iter().all(|filed| filed.name != running.spec.name);
    let details = lineup.mods.iter().filter(is_dynamic).map(|running| {
        let (path, id) = (&running.spec.name, mod_id(&running.spec.name));
        (id.to_owned(), json!({ "mod_id": id, "mod_path": path, "loaded_at": running.loaded_at as f64 / 1e6 }))
    });
    let details: Map<_, _> = details.collect();
    json!({ "loaded": details.keys().collect::<Vec<_>>(), "count": details.len(), "details": details })
}

/// Clients dial what this says. Without a `host` they keep the one that they reached health on.
fn transport(listener: &Listener) -> Value {
    let mut config = listener.written.clone();
    let is_from_environment = config.get("host").and_then(Value::as_str).is_some_and(|host| host.contains("${"));
    if is_from_environment || listener.address.is_some_and(|address| address.ip().is_unspecified()) {
        config.shift_remove("host");
    }
    config.insert("port".into(), listener.address.map(|address| address.port()).into());
    json!({ "type": listener.kind, "config": redacted(&Value::Object(config)) })
}

/// Without the strings that are under a key whose name suggests a secret, at any depth.
pub fn redacted(value: &Value) -> Value {
    fn kept(value: &Value, is_secret: bool) -> Option<Value> {
        Some(match value {
            Value::String(_) if is_secret => return None,
            Value::Array(items) => items.iter().filter_map(|item| kept(item, is_secret)).collect(),
            Value::Object(entries) => {
                let entries = entries.iter().filter(|(key, _)| *key != "management_code");
                let entries = entries.filter_map(|(key, entry)| {
                    let name = key.to_lowercase();
                    let suggests = |words: &[&str]| words.iter().any(|word| name.contains(word));
                    // `max_tokens: 100` is no secret, but `password: 1234` is.
                    if entry.is_number()
                        && (suggests(&["secret", "password"]) || name.ends_with("token") || name.ends_with("key"))
                    {
                        return None;
                    }
                    let is_secret =
                        is_secret || suggests(&["token", "secret", "password", "key", "authorization", "credential"]);
                    Some((key.clone(), kept(entry, is_secret)?))
                });
                Value::Object(entries.collect())
            }
            _ => value.clone(),
        })
    }
    kept(value, false).unwrap_or_default()
}
