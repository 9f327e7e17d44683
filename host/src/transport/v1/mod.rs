//! modhost's own HTTP API, under `/v1`: bearer secrets, real statuses, batches and streams.

mod agents;
mod files;
mod openapi;
mod read;
mod routes;
mod send;
mod socket;
mod wire;

use std::sync::Arc;

use axum::Router;
use axum::http::{HeaderMap, StatusCode, header};
use axum::routing::{any, delete, get, post};
use serde::de::DeserializeOwned;
pub use wire::{NewEvent, event_json, selector};

use super::http::{Site, State, json};
use crate::event::Refusal;
use crate::gateway::identity::Caller;

pub fn routes() -> Router<Arc<Site>> {
    Router::new()
        .route("/v1/agents", post(agents::register))
        .route("/v1/agents/me", delete(agents::unregister))
        .route("/v1/events", post(send::send).get(read::read))
        .route("/v1/ws", get(socket::open))
        .route("/v1/files", post(files::upload))
        .route("/v1/files/{file_id}", get(files::download))
        .route("/v1/mods/{*path}", any(routes::call))
        .route("/v1/schemas", get(async |site: State| json(StatusCode::OK, &openapi::schemas(&site.gateway.lineup()))))
        .route("/v1/openapi.json", get(async |site: State| json(StatusCode::OK, &openapi::document(&site))))
}

/// None without an `Authorization` header.
pub fn bearer(headers: &HeaderMap) -> Result<Option<&str>, Refusal> {
    let Some(value) = headers.get(header::AUTHORIZATION) else { return Ok(None) };
    let parts = value.to_str().ok().and_then(|value| value.split_once(' '));
    let token = parts.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
    token.map(Some).ok_or_else(|| Refusal::unauthenticated("the Authorization header must be `Bearer SECRET`"))
}

/// A wrong secret is refused rather than taken as none, which would hide the mistake.
async fn optional_caller(site: &Site, headers: &HeaderMap) -> Result<Option<Caller>, Refusal> {
    let Some(secret) = bearer(headers)? else { return Ok(None) };
    site.gateway.authenticate_secret(secret).await.map(Some)
}

async fn caller(site: &Site, headers: &HeaderMap) -> Result<Caller, Refusal> {
    optional_caller(site, headers).await?.ok_or_else(needs_secret)
}

fn needs_secret() -> Refusal {
    Refusal::unauthenticated("this needs `Authorization: Bearer SECRET`, with a secret from POST /v1/agents")
}

pub fn query<T: DeserializeOwned>(uri: &axum::http::Uri) -> Result<T, Refusal> {
    axum::extract::Query::try_from_uri(uri)
        .map(|query| query.0)
        .map_err(|rejection| Refusal::invalid(rejection.body_text()))
}
