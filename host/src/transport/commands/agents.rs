//! Commands about agents and their inboxes. The actor is always the caller, never `payload.agent_id`.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Header;
use crate::config::TransportKind;
use crate::event::{self, Draft, Json, Name, Pattern, Refusal, bare_agent_id};
use crate::gateway::identity::{Caller, Subscription};
use crate::transport::Service;
use crate::transport::openagents::register_poller;
use crate::transport::openagents::wire::{Polled, RegisterRequest, given, required};

pub async fn register(service: &Service, payload: &Json) -> Result<Value, Refusal> {
    #[derive(Deserialize)]
    struct Extra {
        force_reconnect: Option<bool>,
        transport_type: Option<TransportKind>,
    }
    let extra: Extra = payload.parse()?;
    let transport = extra.transport_type.unwrap_or(TransportKind::Grpc).to_string();
    let registration =
        payload.parse::<RegisterRequest>()?.into_registration(&transport, extra.force_reconnect == Some(true))?;
    let registered = register_poller(service, registration).await?;
    Ok(json!({ "secret": registered.secret, "assigned_group": registered.caller.group }))
}

pub async fn poll(service: &Service, caller: &Caller, header: &Header) -> Result<Json, Refusal> {
    #[derive(Serialize)]
    struct Data<'a> {
        messages: Polled<'a>,
    }
    let records = service.gateway.poll(caller).await?;
    Ok(header.with(Data { messages: Polled { records: &records, reader: &caller.id } }))
}

pub fn list(service: &Service, _: &Caller, header: &Header) -> Json {
    #[derive(Serialize)]
    struct Data<'a> {
        agents: Vec<Listed<'a>>,
    }
    #[derive(Serialize)]
    struct Listed<'a> {
        agent_id: &'a str,
        name: Name,
        connected: bool,
        metadata: &'a Json,
    }
    #[derive(Deserialize)]
    struct Named {
        name: Name,
    }
    let agents: Vec<_> = service.gateway.directory().agents().into_iter().cloned().collect();
    let listed = agents.iter().map(|agent| {
        let name = agent.metadata.parse().map_or_else(|_| agent.id.clone(), |named: Named| named.name);
        Listed { agent_id: &agent.id, name, connected: true, metadata: &agent.metadata }
    });
    header.with(Data { agents: listed.collect() })
}

pub fn ping(service: &Service, caller: &Caller, draft: &Draft) -> Result<Value, Refusal> {
    #[derive(Deserialize)]
    struct Request {
        timestamp: Option<Value>,
    }
    let (request, now) = (draft.payload.parse::<Request>()?, event::now() / 1_000_000);
    if draft.name == "system.heartbeat" {
        service.gateway.spend(caller, 1)?;
        service.gateway.announce_heartbeat(Json::of(&json!({ "agent_id": caller.id, "timestamp": now })));
    }
    Ok(json!({ "timestamp": request.timestamp.unwrap_or(now.into()) }))
}

/// As in OpenAgents, it reserves nothing.
pub fn claim(payload: &Json) -> Result<Value, Refusal> {
    #[derive(Deserialize)]
    struct Request {
        agent_id: Option<Name>,
    }
    let agent_id = required("agent_id", payload.parse::<Request>()?.agent_id)?;
    Ok(json!({ "agent_id": agent_id, "certificate": { "agent_id": agent_id, "issued_at": event::now() / 1_000_000 } }))
}

pub async fn subscribe(service: &Service, caller: &Caller, payload: &Json) -> Result<Value, Refusal> {
    #[derive(Deserialize)]
    struct Request {
        event_patterns: Vec<Name>,
        channels: Option<Vec<Name>>,
        source_filter: Option<Name>,
    }
    let Request { event_patterns, channels, source_filter } = payload.parse()?;
    let patterns = event_patterns.iter().map(|pattern| Pattern::new(pattern)).collect::<Result<_, _>>()?;
    let source = given(source_filter).map(|source| bare_agent_id(&source).into());
    let subscription = Subscription::new(patterns, channels.clone().unwrap_or_default(), source)?;
    let id = service.gateway.subscribe(caller, subscription).await?;
    Ok(json!({ "subscription_id": id, "agent_id": caller.id, "event_patterns": event_patterns, "channels": channels }))
}

pub async fn unsubscribe(service: &Service, caller: &Caller, payload: &Json) -> Result<Value, Refusal> {
    #[derive(Deserialize)]
    struct Request {
        subscription_id: Option<Name>,
    }
    let id = given(payload.parse::<Request>()?.subscription_id);
    service.gateway.unsubscribe(caller, id.clone()).await?;
    Ok(json!({ "agent_id": caller.id, "subscription_id": id }))
}

pub async fn kick(service: &Service, caller: &Caller, payload: &Json) -> Result<Value, Refusal> {
    #[derive(Deserialize)]
    struct Request {
        target_agent_id: Name,
    }
    let target: Name = bare_agent_id(&payload.parse::<Request>()?.target_agent_id).into();
    let group = service.gateway.kick(caller, target.clone()).await?;
    Ok(json!({ "target_agent_id": target, "kicked_by": caller.id, "target_group": group }))
}
