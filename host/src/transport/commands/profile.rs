//! The sections beside `network`, which describe the network to others.

use std::sync::LazyLock;

use jsonschema::Validator;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::config::ExternalAccess;
use crate::env;
use crate::event::{Json, Refusal};
use crate::gateway::identity::Caller;
use crate::transport::Service;
use crate::transport::openagents::health::redacted;

static PROFILE_CHANGE: LazyLock<Validator> = LazyLock::new(|| {
    let text = |most: usize| json!({ "type": "string", "maxLength": most });
    let filled = |most: usize| json!({ "type": "string", "pattern": "\\S", "maxLength": most });
    let labels = json!({ "type": "array", "items": filled(64), "maxItems": 32, "uniqueItems": true });
    let link = json!({ "type": "string", "pattern": "^https?://\\S+$", "maxLength": 2048 });
    let schema = json!({
        "additionalProperties": false,
        "properties": {
            "discoverable": { "type": "boolean" },
            "name": filled(128),
            "description": text(2048),
            "readme": text(1 << 20),
            "icon": link,
            "website": link,
            "tags": labels,
            "categories": labels,
            "country": text(64),
            "required_openagents_version": { "type": "string", "pattern": "^[0-9]+\\.[0-9]+\\.[0-9]+", "maxLength": 64 },
            "capacity": { "type": "integer", "minimum": 1, "maximum": 100_000 },
            "host": filled(255),
            "port": { "type": "integer", "minimum": 1, "maximum": 65_535 },
        },
    });
    jsonschema::validator_for(&schema).expect("the schema above is valid")
});

pub async fn update(service: &Service, caller: &Caller, payload: &Json) -> Result<Value, Refusal> {
    #[derive(Deserialize)]
    struct Request {
        profile: Map<String, Value>,
    }
    caller.require_admin()?;
    let mut change = payload.parse::<Request>()?.profile;
    change.retain(|_, value| !value.is_null());
    if let Err(error) = PROFILE_CHANGE.validate(&Value::Object(change.clone())) {
        return Err(Refusal::invalid(format!("profile{}: {}", error.instance_path(), error.masked_with("the value"))));
    }
    let merged = service.gateway.reconfigure(|settings| {
        let profile = settings.live.profile.get_or_insert_with(|| json!({}));
        change.into_iter().for_each(|(key, value)| profile[key] = value);
        Ok(redacted(profile))
    });
    Ok(json!({ "network_profile": merged.await?.value, "warnings": [] }))
}

pub async fn update_external_access(service: &Service, caller: &Caller, payload: &Json) -> Result<Value, Refusal> {
    #[derive(Deserialize)]
    struct Request<T> {
        external_access: T,
    }
    caller.require_admin()?;
    let written = Value::Object(payload.parse::<Request<Map<String, Value>>>()?.external_access);
    let unknown = ExternalAccess::unknown_keys(&written);
    if !unknown.is_empty() {
        return Err(Refusal::invalid(format!("there is no such key: {}", unknown.join(", "))));
    }
    let given = payload.parse::<Request<ExternalAccess>>()?.external_access;
    let reply = json!({ "external_access": given });
    let replace = service.gateway.reconfigure(move |settings| {
        let current = settings.live.external_access.clone().unwrap_or_default();
        let mut section = env::escape(json!(given));
        // Such a variable could be any secret of the server's, to be guessed at one request a time.
        if given.auth_token_env.is_some() && current["auth_token_env"] != section["auth_token_env"] {
            return Err(Refusal::forbidden(
                "auth_token_env: only network.yaml may name a variable of the server's environment",
            ));
        }
        // Health omits these two, so a section that was read there and sent back must not open MCP.
        if written.get("auth_token").is_none() {
            for key in ["auth_token", "auth_token_env"] {
                if written.get(key).is_none() && !current[key].is_null() {
                    section[key] = current[key].clone();
                }
            }
        }
        settings.live.external_access = Some(section);
        Ok(())
    });
    replace.await.map(|_| reply)
}
