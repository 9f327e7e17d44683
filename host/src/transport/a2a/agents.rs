//! The network's card, and the agents that it tells of.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::http::{HeaderMap, header};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Endpoint, Failure};
use crate::event::{Json, Refusal};
use crate::gateway::identity::{Agent, Digest, Registration};
use crate::limits;
use crate::transport::outsiders::Gate;

const FETCH_TIME: Duration = Duration::from_secs(10);
/// In an agent's metadata, it marks one that was announced rather than registered.
const URL_KEY: &str = "a2a_url";

impl Endpoint {
    pub(super) fn card(&self, headers: &HeaderMap) -> Value {
        let configured = self.settings.agent.clone().unwrap_or_default();
        let scheme = if self.site.listener.tls.is_some() { "https" } else { "http" };
        let host = headers.get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or("localhost");
        // A card is for anyone, and who may not call the endpoint is not told what its agents can do.
        let agents = if self.gate.admit(&self.site.gateway, headers).is_ok() { self.agents() } else { Vec::new() };
        let mut card = json!({
            "name": configured.name.as_ref().unwrap_or(&self.site.config.network().name),
            "description": configured.description.as_deref().unwrap_or("A network of agents"),
            "version": configured.version.as_deref().unwrap_or("1.0.0"),
            "url": configured.url.unwrap_or_else(|| format!("{scheme}://{host}{}", self.prefix)),
            "protocolVersion": "0.3",
            "preferredTransport": "JSONRPC",
            "capabilities": { "streaming": false, "pushNotifications": false, "stateTransitionHistory": false },
            "defaultInputModes": ["text"],
            "defaultOutputModes": ["text"],
            "skills": agents.iter().flat_map(|(agent, metadata)| skills(agent, metadata)).collect::<Value>(),
        });
        if let Some(provider) = configured.provider {
            card["provider"] = provider.into();
        }
        if !matches!(self.gate, Gate::Open) {
            card["securitySchemes"] = json!({ "bearer": { "type": "http", "scheme": "bearer" } });
            card["security"] = json!([{ "bearer": [] }]);
        }
        card
    }

    pub(super) fn list_agents(&self) -> Value {
        let (agents, mut by_transport) = (self.agents(), BTreeMap::<_, u64>::new());
        let listed = agents.iter().map(|(agent, metadata)| {
            *by_transport.entry(&agent.transport).or_default() += 1;
            json!({
                "agent_id": agent.id,
                "transport": agent.transport,
                "address": metadata[URL_KEY],
                "last_seen": agent.last_seen() as f64 / 1e6,
                "skills": metadata["skills"].as_array().unwrap_or(&Vec::new()),
                "status": "active",
            })
        });
        json!({ "agents": listed.collect::<Value>(), "total": agents.len(), "by_transport": by_transport })
    }

    pub(super) async fn announce(&self, params: &Json) -> Result<Value, Failure> {
        #[derive(Deserialize)]
        struct Announce {
            url: String,
            #[serde(alias = "agentId")]
            agent_id: Option<String>,
        }
        let Announce { url, agent_id } = params.parse()?;
        let announced = async {
            let url = url.trim_end_matches('/').to_owned();
            if !self.settings.allowed_urls.iter().any(|allowed| allowed.trim_end_matches('/') == url) {
                return Err(Refusal::forbidden("that url is not in this transport's a2a_allowed_urls"));
            }
            let (gateway, fetched) = (&self.site.gateway, url.clone());
            let card = tokio::task::spawn_blocking(move || fetch_card(&fetched)).await.map_err(Refusal::storage)??;
            let id = agent_id.unwrap_or_else(|| format!("a2a-{}", &Digest::of(&url).to_string()[..8]));
            let metadata = Json::of(&json!({ URL_KEY: url, "name": card["name"], "skills": card["skills"] }));
            let registration = Registration {
                metadata,
                transport: "a2a".into(),
                replace: self.announced_url(&id) == Some(url),
                ..Registration::new(&id)
            };
            Ok((gateway.register(registration).await?.caller.id.clone(), card))
        };
        Ok(match announced.await {
            Ok((id, card)) => json!({ "success": true, "agent_id": id, "url": url, "skills": card["skills"] }),
            Err(refusal) => json!({ "success": false, "url": url, "error": refusal.message }),
        })
    }

    pub(super) async fn withdraw(&self, params: &Json) -> Result<Value, Failure> {
        #[derive(Deserialize)]
        struct Withdraw {
            #[serde(alias = "agentId")]
            agent_id: String,
        }
        let id = params.parse::<Withdraw>()?.agent_id;
        if self.announced_url(&id).is_none() {
            return Ok(json!({ "success": false, "agent_id": id, "error": "no agent was announced under that id" }));
        }
        self.site.gateway.evict(id.as_str().into()).await?;
        Ok(json!({ "success": true, "agent_id": id }))
    }

    fn announced_url(&self, id: &str) -> Option<String> {
        let agent = self.site.gateway.directory().agent(id).filter(|agent| agent.transport == "a2a").cloned()?;
        agent.metadata.to_value().ok()?[URL_KEY].as_str().map(Into::into)
    }

    fn agents(&self) -> Vec<(Arc<Agent>, Value)> {
        let agents: Vec<_> = self.site.gateway.directory().agents().into_iter().cloned().collect();
        agents.into_iter().map(|agent| (Arc::clone(&agent), agent.metadata.to_value().unwrap_or_default())).collect()
    }
}

/// Metadata has no fixed shape, and one odd skill must not make the card invalid for everyone.
fn skills<'a>(agent: &'a Agent, metadata: &'a Value) -> impl Iterator<Item = Value> + 'a {
    metadata["skills"].as_array().into_iter().flatten().filter_map(|skill| {
        let id = skill["id"].as_str().or(skill.as_str())?;
        let tags = skill["tags"].as_array().into_iter().flatten().filter_map(Value::as_str);
        Some(json!({
            "id": format!("{}.{id}", agent.id),
            "name": skill["name"].as_str().unwrap_or(id),
            "description": skill["description"].as_str().unwrap_or_default(),
            "tags": std::iter::once(agent.id.as_str()).chain(tags).collect::<Vec<_>>(),
        }))
    })
}

/// It follows no redirect, which could lead to an address that the operator has not allowed.
fn fetch_card(url: &str) -> Result<Value, Refusal> {
    let client: ureq::Agent =
        ureq::Agent::config_builder().max_redirects(0).timeout_global(Some(FETCH_TIME)).build().into();
    let fetch = |name: &str| {
        let mut response = client
            .get(format!("{url}/.well-known/{name}"))
            .call()
            .ok()
            .filter(|response| response.status().is_success())?;
        let card = response.body_mut().with_config().limit(limits::AGENT_METADATA_BYTES as u64).read_to_vec().ok()?;
        crate::event::parse_json::<Json>(&card).and_then(|card| card.to_value()).ok()
    };
    fetch("agent-card.json")
        .or_else(|| fetch("agent.json"))
        .ok_or_else(|| Refusal::not_found("no agent card could be read at that url"))
}
