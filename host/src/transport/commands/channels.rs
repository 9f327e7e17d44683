use serde::Deserialize;
use serde_json::{Value, json};

use crate::event::{Json, Name, Refusal, bare_agent_id};
use crate::gateway::identity::Caller;
use crate::transport::Service;

#[derive(Deserialize)]
struct Channel {
    channel_id: Name,
}

#[derive(Deserialize)]
struct Member {
    channel_id: Name,
    agent_id: Name,
}

pub async fn add_member(service: &Service, caller: &Caller, payload: &Json) -> Result<Value, Refusal> {
    let Member { channel_id, agent_id } = payload.parse()?;
    service.gateway.add_channel_member(caller, channel_id.clone(), bare_agent_id(&agent_id).into()).await?;
    Ok(json!({ "channel_id": channel_id, "agent_id": agent_id }))
}

pub async fn remove_member(service: &Service, caller: &Caller, payload: &Json) -> Result<Value, Refusal> {
    let Member { channel_id, agent_id } = payload.parse()?;
    service.gateway.remove_channel_member(caller, channel_id.clone(), bare_agent_id(&agent_id).into()).await?;
    Ok(json!({ "channel_id": channel_id, "agent_id": agent_id }))
}

pub fn members(service: &Service, payload: &Json) -> Result<Value, Refusal> {
    let Channel { channel_id } = payload.parse()?;
    Ok(json!({ "channel_id": channel_id, "members": service.gateway.directory().members(&channel_id) }))
}

pub async fn remove(service: &Service, caller: &Caller, payload: &Json) -> Result<Value, Refusal> {
    let Channel { channel_id } = payload.parse()?;
    service.gateway.remove_channel(caller, channel_id.clone()).await?;
    Ok(json!({ "channel_id": channel_id }))
}

pub fn list(service: &Service) -> Value {
    json!({ "channels": service.gateway.directory().channel_names().collect::<Vec<_>>() })
}
