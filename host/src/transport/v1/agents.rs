use axum::body::Body;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::event::{Json, Name, Refusal, Seq, parse_json};
use crate::gateway::identity::Registration;
use crate::transport::http::{State, json};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewAgent {
    /// Up to 256 bytes, with no colon. Registering an id again replaces its secret, unless the id has no
    /// password and its holder is still connected.
    agent_id: String,
    /// A group's password, as typed.
    password: Option<String>,
    /// The group to join. If absent, the one with that password, or with no password the default group.
    group: Option<String>,
    metadata: Option<Json>,
}

#[derive(Serialize, JsonSchema)]
pub struct RegisteredAgent<'a> {
    agent_id: &'a str,
    /// For `Authorization: Bearer`. It lasts until the id is unregistered or registered again.
    secret: &'a str,
    group: &'a str,
    /// Reading after this misses nothing that was sent to the agent.
    after: Seq,
}

pub async fn register(site: State, body: Body) -> Result<Response, Refusal> {
    let request: NewAgent = parse_json(&site.read_body(body).await?)?;
    let registration = Registration {
        metadata: request.metadata.unwrap_or_default(),
        group: request.group.map(Name::from),
        ..Registration::new(&request.agent_id)
    };
    let registered = site.gateway.register_by_password(registration, request.password.as_deref()).await?;
    let agent = &registered.caller;
    let reply =
        RegisteredAgent { agent_id: &agent.id, secret: &registered.secret, group: &agent.group, after: agent.since };
    Ok(json(StatusCode::CREATED, &reply))
}

pub async fn unregister(site: State, headers: HeaderMap) -> Result<StatusCode, Refusal> {
    site.gateway.unregister(&super::caller(&site, &headers).await?).await?;
    Ok(StatusCode::NO_CONTENT)
}
