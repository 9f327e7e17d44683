use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::config::ModEntry;
use crate::env;
use crate::event::{Json, Refusal, is_same_mod};
use crate::gateway::identity::Caller;
use crate::gateway::mods::{Component, ModSpec, RunningMod};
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

/// Only a mod that is installed on the server: built in, or in `mods/` beside `network.yaml`.
pub async fn load(service: &Service, caller: &Caller, payload: &Json) -> Result<Value, Refusal> {
    caller.require_admin()?;
    let Request { mod_path, config } = payload.parse()?;
    // An admin agent is not the operator, so it may not read the server's environment.
    let config = config.and_then(|config| env::escape(Value::Object(config)).as_object().cloned());
    let entry = ModEntry { name: mod_path.clone(), config: config.clone(), ..ModEntry::default() };
    let (found, wasm) = match entry.resolve(&service.config.folder, &*service.sandbox) {
        Ok((spec, wasm)) => (Some(spec), wasm),
        Err(_) => (None, None),
    };
    let path = mod_path.clone();
    let load = service.gateway.reconfigure(wasm.into_iter().collect(), move |settings| {
        let listed = settings.live.mods.iter_mut().find(|spec| is_same_mod(&spec.name, &path));
        match (listed, found) {
            (Some(listed), _) if listed.enabled => return Err(Refusal::conflict(format!("the mod {path} is running"))),
            (Some(listed), found) => {
                let code = found.filter(|_| matches!(listed.code, Component::Missing(_))).map(|found| found.code);
                let (code, config) = (code.unwrap_or(listed.code.clone()), config.unwrap_or(listed.config.clone()));
                *listed = ModSpec { enabled: true, code, config, ..listed.clone() };
            }
            (None, Some(found)) => settings.live.mods.push(found),
            (None, None) => {
                return Err(Refusal::not_found(format!("no mod named {path:?} is installed on the server")));
            }
        }
        Ok(())
    });
    load.await?;
    Ok(json!({ "mod_id": mod_id(&mod_path), "mod_path": mod_path }))
}

/// Only a mod that `network.yaml` does not start.
pub async fn unload(service: &Service, caller: &Caller, payload: &Json) -> Result<Value, Refusal> {
    caller.require_admin()?;
    let path = payload.parse::<Request>()?.mod_path;
    let id = mod_id(&path).to_owned();
    let unload = service.gateway.reconfigure(Vec::new(), move |settings| {
        let at = position(&settings.live.mods, &path)?;
        let filed = settings.filed.mods.iter().find(|filed| filed.name == settings.live.mods[at].name);
        match filed {
            _ if !settings.live.mods[at].enabled => {
                return Err(Refusal::conflict(format!("the mod {path} is not running")));
            }
            Some(filed) if filed.enabled => {
                return Err(Refusal::conflict(format!("{path} was not loaded with system.mod.load")));
            }
            Some(filed) => settings.live.mods[at] = filed.clone(),
            None => _ = settings.live.mods.remove(at),
        }
        Ok(())
    });
    unload.await?;
    Ok(json!({ "mod_id": id }))
}

pub async fn switch_at_start(
    service: &Service,
    caller: &Caller,
    payload: &Json,
    enabled: bool,
) -> Result<Value, Refusal> {
    caller.require_admin()?;
    let path = payload.parse::<Request>()?.mod_path;
    let switch = service.gateway.reconfigure(Vec::new(), move |settings| {
        let spec = &settings.live.mods[position(&settings.live.mods, &path)?];
        if enabled && matches!(spec.code, Component::Missing(_)) {
            return Err(Refusal::not_found(format!(
                "{path} is not installed on the server, so the next start would fail"
            )));
        }
        settings.enabled_at_start.insert(spec.name.clone(), enabled);
        Ok(spec.name.clone())
    });
    Ok(json!({ "mod_path": switch.await? }))
}

/// By its name, or failing that by the last part of it.
fn position(mods: &[ModSpec], path: &str) -> Result<usize, Refusal> {
    let position = mods.iter().position(|spec| is_same_mod(&spec.name, path));
    let position = position.or_else(|| mods.iter().position(|spec| mod_id(&spec.name) == path));
    position.ok_or_else(|| Refusal::not_found(format!("the network has no mod named {path:?}")))
}
