//! A2A 0.3 over JSON-RPC. Its callers act as one agent of the default group.

mod agents;
mod tasks;

use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use axum::routing::get;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::commands;
use super::http::{Site, json};
use super::openagents::wire::SendRequest;
use super::outsiders::Gate;
use crate::config::A2a;
use crate::event::{Code, Json, Name, Refusal, parse_json};
use crate::gateway::identity::{Caller, StandIn};

struct Endpoint {
    site: Arc<Site>,
    settings: A2a,
    gate: Gate,
    /// Where it is served on this listener: `/a2a`, or nothing for the root.
    prefix: &'static str,
    tasks: Mutex<tasks::Tasks>,
}

pub fn routes(site: &Arc<Site>, settings: &A2a, prefix: &'static str) -> Router<Arc<Site>> {
    let gate = settings.auth.as_ref().map_or(Gate::Open, |auth| {
        Gate::new(Some(auth.token.as_ref().map(|token| token.0.clone()).unwrap_or_default()), auth.token_env.as_deref())
    });
    let endpoint = Arc::new(Endpoint {
        site: Arc::clone(site),
        settings: settings.clone(),
        gate,
        prefix,
        tasks: Mutex::default(),
    });
    let calls = Arc::clone(&endpoint);
    let card = get(async move |headers: HeaderMap| json(StatusCode::OK, &endpoint.card(&headers)));
    let root = card.clone().post(async move |request: Request| calls.handle(request).await);
    let router = Router::new()
        .route(&format!("{prefix}/.well-known/agent.json"), card.clone())
        .route(&format!("{prefix}/.well-known/agent-card.json"), card)
        .route(&format!("{prefix}/"), root.clone());
    if prefix.is_empty() { router } else { router.route(prefix, root) }
}

/// A JSON-RPC error.
struct Failure(i32, String);

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        let code = match refusal.code {
            Code::Invalid | Code::TooLarge => -32602,
            Code::Unauthenticated => -32006,
            _ => -32603,
        };
        Self(code, refusal.message)
    }
}

#[derive(Deserialize)]
struct Call {
    method: String,
    params: Option<Json>,
}

#[derive(Serialize)]
struct Reply {
    jsonrpc: &'static str,
    id: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Value>,
}

impl Endpoint {
    async fn handle(&self, request: Request) -> Response {
        #[derive(Deserialize)]
        struct Id {
            id: Option<Box<RawValue>>,
        }
        let (parts, body) = request.into_parts();
        let body = self.site.read_body(body).await;
        let id = body.as_ref().ok().and_then(|body| parse_json::<Id>(body).ok()?.id);
        let answered = async {
            self.gate.admit(&self.site.gateway, &parts.headers)?;
            let body = body?;
            parse_json::<serde::de::IgnoredAny>(&body).map_err(|refusal| Failure(-32700, refusal.message))?;
            self.call(parse_json(&body).map_err(|refusal| Failure(-32600, refusal.message))?).await
        };
        let (result, error) = match answered.await {
            Ok(result) => (Some(result), None),
            Err(Failure(code, message)) => (None, Some(json!({ "code": code, "message": message }))),
        };
        json(StatusCode::OK, &Reply { jsonrpc: "2.0", id, result, error })
    }

    async fn call(&self, Call { method, params }: Call) -> Result<Json, Failure> {
        let params = params.unwrap_or_default();
        let result = match method.as_str() {
            "message/send" => self.send_message(&params).await,
            "tasks/get" => self.get_task(&params),
            "tasks/list" => self.list_tasks(&params),
            "tasks/cancel" => {
                self.get_task(&params).and(Err(Failure(-32002, "the task has ended, so it cannot be canceled".into())))
            }
            "events/send" => return self.send_event(&params).await,
            "agents/announce" => self.announce(&params).await,
            "agents/withdraw" => self.withdraw(&params).await,
            "agents/list" => Ok(self.list_agents()),
            _ => Err(Failure(-32601, format!("there is no method {method:?}"))),
        };
        Ok(Json::of(&result?))
    }

    async fn caller(&self) -> Result<Caller, Refusal> {
        let group = self.site.gateway.directory().access().default_group.clone();
        self.site.gateway.stand_in(StandIn::A2a, group).await
    }

    /// `source_id` counts only with that agent's `secret`.
    async fn send_event(&self, params: &Json) -> Result<Json, Failure> {
        #[derive(Serialize)]
        struct Sent {
            success: bool,
            message: Value,
            data: Option<Json>,
            event_name: Name,
        }
        let (sender, draft) = params.parse::<SendRequest>()?.into_parts()?;
        let caller = match sender.secret {
            Some(secret) => self.site.gateway.authenticate(&sender.id, Some(&secret)).await,
            // Callers are strangers to each other, and the inbox would be the same for them all.
            None if commands::uses_inbox(&draft.name) => {
                Err(Refusal::forbidden("a2a_client is shared, so this command needs an agent's source_id and secret"))
            }
            None => self.caller().await,
        };
        let event_name = draft.name.clone();
        let (success, message, data) = match commands::run_or_send(&self.site, caller, draft).await {
            Ok(accepted) => accepted.answer.map_or((true, None, None), |answer| (true, answer.message, answer.data)),
            Err(refusal) => (false, Some(refusal.message), refusal.data),
        };
        Ok(Json::of(&Sent { success, message: json!(message), data, event_name }))
    }
}
