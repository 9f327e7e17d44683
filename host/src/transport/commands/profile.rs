//! The sections beside `network`, which describe the network to others.

use std::sync::LazyLock;

use jsonschema::Validator;
use serde::Deserialize;
use serde_json::{Map, Value, json};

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
    struct Request {
        external_access: Map<String, Value>,
    }
    caller.require_admin()?;
    let section = Value::Object(payload.parse::<Request>()?.external_access);
    // Such a variable could be any secret of the server's, to be guessed at one request a time.
    if section.get("auth_token_env").is_some_and(|name| !name.is_null()) {
        let current = service.gateway.directory().settings().external_access.clone().unwrap_or_default();
        if current["auth_token_env"] != section["auth_token_env"] {
            return Err(Refusal::forbidden(
                "auth_token_env: only network.yaml may name a variable of the server's environment",
            ));
        }
    }
    let reply = json!({ "external_access": section });
    let replace = service.gateway.reconfigure(|settings| {
        settings.live.external_access = Some(env::escape(section));
        Ok(())
    });
    replace.await.map(|_| reply)
}
