use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::config::ModEntry;
use crate::env;
use crate::event::{Json, Refusal, is_same_mod};
use crate::gateway::Progress;
use crate::gateway::identity::Caller;
use crate::gateway::mods::{Component, ModSpec, RunningMod, Upgrade, position};
use crate::transport::Service;
use crate::transport::openagents::health::mod_id;

#[derive(Deserialize)]
struct Request {
    mod_path: String,
    config: Option<Map<String, Value>>,
}

fn summary(running: &RunningMod) -> Value {
    let manifest = running.manifest();
    json!({
        "name": running.spec.name,
        "description": manifest.description,
        "version": manifest.version,
        "requires_adapter": manifest.requires_adapter,
        "capabilities": [],
    })
}

pub fn list(service: &Service) -> Value {
    json!({ "mods": service.gateway.lineup().mods.iter().map(|running| summary(running)).collect::<Value>() })
}

pub fn manifest(service: &Service, payload: &Json) -> Result<Value, Refusal> {
    #[derive(Deserialize)]
    struct Request {
        mod_name: String,
    }
    let (name, lineup) = (payload.parse::<Request>()?.mod_name, service.gateway.lineup());
    let running = lineup.find(&name).ok_or_else(|| Refusal::not_found(format!("no mod named {name:?} is running")))?;
    let mut manifest = json!(running.manifest());
    manifest["mod_name"] = json!(running.spec.name);
    Ok(json!({ "mod_name": name, "manifest": manifest }))
}

/// Only a mod that is installed on the server: listed, built in, or in `mods/` beside `network.yaml`.
pub async fn load(service: &Service, caller: &Caller, payload: &Json) -> Result<Value, Refusal> {
    caller.require_admin()?;
    let Request { mod_path, config } = payload.parse()?;
    if service.gateway.lineup().find(&mod_path).is_some() {
        return Err(Refusal::conflict(format!("the mod {mod_path} is running")));
    }
    let has_code = |spec: &ModSpec| is_same_mod(&spec.name, &mod_path) && !matches!(spec.code, Component::Missing(_));
    let mut wasm = None;
    if !service.gateway.directory().settings().mods.iter().any(has_code) {
        let found = ModEntry { name: mod_path.clone(), ..ModEntry::default() }
            .resolve(&service.config.folder, &*service.sandbox);
        wasm =
            found.map_err(|_| Refusal::not_found(format!("no mod named {mod_path:?} is installed on the server")))?.1;
    }
    // An admin agent is not the operator, so it may not read the server's environment.
    let config = config.and_then(|config| env::escape(Value::Object(config)).as_object().cloned());
    service
        .gateway
        .load_mod(Upgrade { name: Some(mod_path.clone()), wasm, config, ..Upgrade::default() }, Progress::default())
        .await?;
    Ok(json!({ "mod_id": mod_id(&mod_path), "mod_path": mod_path }))
}

/// Only a mod that `network.yaml` does not start.
pub async fn unload(service: &Service, caller: &Caller, payload: &Json) -> Result<Value, Refusal> {
    caller.require_admin()?;
    let (path, settings) =
        (payload.parse::<Request>()?.mod_path, service.gateway.directory().stored_settings().clone());
    let spec = &settings.live.mods[position(&settings.live.mods, &path)?];
    match settings.filed.mods.iter().find(|filed| filed.name == spec.name) {
        _ if !spec.enabled => Err(Refusal::conflict(format!("the mod {path} is not running"))),
        Some(filed) if filed.enabled => Err(Refusal::conflict(format!("{path} was not loaded with system.mod.load"))),
        Some(_) => service.gateway.enable_mod(&spec.name, false, Progress::default()).await,
        None => service.gateway.unload_mod(&spec.name).await,
    }?;
    Ok(json!({ "mod_id": mod_id(&path) }))
}

pub async fn switch_at_start(
    service: &Service,
    caller: &Caller,
    payload: &Json,
    enabled: bool,
) -> Result<Value, Refusal> {
    caller.require_admin()?;
    let path = payload.parse::<Request>()?.mod_path;
    let switch = service.gateway.reconfigure(move |settings| {
        let spec = &settings.live.mods[position(&settings.live.mods, &path)?];
        if enabled && matches!(spec.code, Component::Missing(_)) {
            return Err(Refusal::not_found(format!(
                "{path} is not installed on the server, so the next start would fail"
            )));
        }
        settings.enabled_at_start.insert(spec.name.clone(), enabled);
        Ok(spec.name.clone())
    });
    Ok(json!({ "mod_path": switch.await?.value }))
}
