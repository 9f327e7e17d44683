//! The APIs of OpenAgents: HTTP under `/api`, and gRPC.

mod cache;
pub mod grpc;
pub mod health;
pub mod wire;

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::Query;
use axum::extract::rejection::QueryRejection;
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::{get, post};
use serde::Serialize;
use serde_json::json;
use wire::{Credentials, Polled, RegisterRequest, SendRequest};

use super::http::{Site, State, json, status_of, with_retry_hint};
use super::{Service, commands};
use crate::event::{self, Code, Json, Refusal, parse_json};

use crate::gateway::identity::{Registered, Registration};

pub fn routes() -> Router<Arc<Site>> {
    Router::new()
        .route("/api/health", get(health))
        .route("/api/register", post(register))
        .route("/api/unregister", post(unregister))
        .route("/api/poll", get(poll))
        .route("/api/send_event", post(send_event))
        .merge(cache::routes())
}

pub async fn register_poller(service: &Service, registration: Registration) -> Result<Registered, Refusal> {
    let registered = service.gateway.register(registration).await?;
    service.gateway.open_inbox(&registered.caller).map(|()| registered)
}

/// A refusal in the shape that OpenAgents gives it.
struct Failure(Refusal);

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self(refusal)
    }
}

impl axum::response::IntoResponse for Failure {
    fn into_response(self) -> Response {
        with_retry_hint(json(status_of(self.0.code), &json!({ "success": false, "error_message": self.0.message })))
    }
}

fn ok(value: &impl Serialize) -> Result<Response, Failure> {
    Ok(json(StatusCode::OK, value))
}

async fn health(site: State) -> Response {
    let is_healthy = site.gateway.problems().is_empty();
    let (status, word) =
        if is_healthy { (StatusCode::OK, "healthy") } else { (StatusCode::SERVICE_UNAVAILABLE, "unhealthy") };
    with_retry_hint(json(status, &json!({ "success": is_healthy, "status": word, "data": health::describe(&site) })))
}

async fn register(site: State, body: Body) -> Result<Response, Failure> {
    let request: RegisterRequest = parse_json(&site.read_body(body).await?)?;
    let registration = request.into_registration("http", true)?;
    let registered = register_poller(&site, registration).await?;
    ok(&json!({
        "success": true,
        "secret": registered.secret,
        "assigned_group": registered.caller.group,
        "network_name": site.config.network().name,
        "network_id": site.gateway.options().network_id,
    }))
}

async fn unregister(site: State, body: Body) -> Result<Response, Failure> {
    let credentials: Credentials = parse_json(&site.read_body(body).await?)?;
    let caller = site.gateway.authenticate(credentials.id()?, credentials.secret.as_deref()).await?;
    site.gateway.unregister(&caller).await?;
    ok(&json!({ "success": true }))
}

async fn poll(site: State, query: Result<Query<Credentials>, QueryRejection>) -> Result<Response, Failure> {
    #[derive(Serialize)]
    struct Reply<'a> {
        success: bool,
        messages: Polled<'a>,
        agent_id: &'a str,
    }

    let Query(credentials) = query.map_err(|rejection| Refusal::invalid(rejection.body_text()))?;
    let agent_id = credentials.id()?;
    let polled = async {
        let caller = site.gateway.authenticate(agent_id, credentials.secret.as_deref()).await?;
        site.gateway.poll(&caller).await.map(|records| (records, caller))
    };
    match polled.await {
        Ok((records, caller)) => {
            ok(&Reply { success: true, messages: Polled { records: &records, reader: &caller.id }, agent_id })
        }
        Err(refusal) => {
            ok(&json!({ "success": false, "messages": [], "agent_id": agent_id, "error_message": refusal.message }))
        }
    }
}

async fn send_event(site: State, body: Body) -> Result<Response, Failure> {
    #[derive(Serialize)]
    struct Reply<'a> {
        success: bool,
        message: Option<&'a str>,
        data: Option<&'a Json>,
        event_id: &'a str,
        event_name: &'a str,
    }

    let body = site.read_body(body).await?;
    let (sender, draft) = parse_json::<SendRequest>(&body)?.into_parts()?;
    let (given_id, event_name) = (draft.id.clone(), draft.name.clone());
    let caller = site.gateway.authenticate(&sender.id, sender.secret.as_deref()).await;
    drop(body);
    let outcome = commands::run_or_send(&site, caller, draft).await;
    let event_name = &event_name;
    match outcome {
        Ok(accepted) => {
            let answer = accepted.answer.unwrap_or_default();
            let (message, data) = (answer.message.as_deref(), answer.data.as_ref());
            ok(&Reply { success: true, message, data, event_id: &accepted.id, event_name })
        }
        Err(refusal) => {
            // The client reads a refusal only from a 200. These are the ones that mean "try again".
            let is_passing =
                matches!(refusal.code, Code::RateLimited | Code::Overloaded | Code::Stopping | Code::OutcomeUnknown);
            let status = if is_passing { status_of(refusal.code) } else { StatusCode::OK };
            let event_id = &given_id.unwrap_or_else(event::new_uuid);
            let reply = Reply {
                success: false,
                message: Some(&refusal.message),
                data: refusal.data.as_ref(),
                event_id,
                event_name,
            };
            Ok(with_retry_hint(json(status, &reply)))
        }
    }
}
