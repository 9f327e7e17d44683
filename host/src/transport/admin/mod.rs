//! The operator's API, under `/admin`. It takes the admin token and nothing else: no agent's secret.

mod backup;
mod metrics;
mod mods;
mod reload;
pub mod status;

use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, Request};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::{get, post};
use futures_util::stream;
pub use mods::compare;
pub use reload::watch;
use serde_json::{Value, json};

use super::http::{Problem, Site, State, json};
use super::v1::bearer;
use crate::event::{Refusal, bare_agent_id};
use crate::gateway::Progress;

/// Asking for this gets lines of `{"progress"}`, and then one of `{"result"}` or `{"error"}`.
pub const WITH_PROGRESS: &str = "application/x-ndjson";

pub fn routes(site: &Arc<Site>) -> Router<Arc<Site>> {
    Router::new()
        .route(
            "/admin/status",
            get(async |site: State| status::describe(&site).map(|status| json(StatusCode::OK, &status))),
        )
        .route("/admin/mods", get(mods::list).post(mods::load))
        .route("/admin/mods/{name}/unload", post(mods::unload))
        .route("/admin/mods/{name}/enable", post(mods::enable))
        .route("/admin/mods/{name}/disable", post(mods::disable))
        .route("/admin/mods/{name}/rollback", post(mods::roll_back))
        .route("/admin/mods/{name}/purge", post(mods::purge))
        .route("/admin/mods/{name}/diff", post(mods::diff))
        .route("/admin/mods/{name}/logs", get(mods::logs))
        .route("/admin/mods/{name}/state", get(mods::state))
        .route("/admin/agents/{name}/release", post(release))
        .route("/admin/events/{name}/trace", post(trace))
        .route("/admin/console", post(console_link))
        .route("/admin/reload", post(reload::route))
        .route("/admin/backup", get(backup::download))
        .route("/metrics", get(metrics::render))
        // On every route above, so that none can forget it.
        .route_layer(middleware::from_fn_with_state(Arc::clone(site), require_token))
}

async fn require_token(site: State, request: Request, next: Next) -> Result<Response, Refusal> {
    match bearer(request.headers())? {
        Some(token) if site.is_admin_token(token) => Ok(next.run(request).await),
        _ => Err(Refusal::unauthenticated(
            "this needs `Authorization: Bearer TOKEN`, with the token in the data folder's admin.token",
        )),
    }
}

type Named = Result<Path<String>, PathRejection>;

fn name(path: Named) -> Result<String, Refusal> {
    path.map(|Path(name)| name).map_err(|rejection| Refusal::invalid(rejection.body_text()))
}

async fn console_link(site: State, headers: HeaderMap) -> Result<Response, Refusal> {
    let link =
        site.console_link().ok_or_else(|| Refusal::not_found("the network has no http transport, so no console"))?;
    long_work(&headers, async move |_| Ok(json!({ "url": link }))).await
}

async fn release(site: State, path: Named, headers: HeaderMap) -> Result<Response, Refusal> {
    let id = name(path)?;
    let release = async move |_| {
        Ok(json!({ "agent_id": id, "released_from": site.gateway.release_id(bare_agent_id(&id).into()).await? }))
    };
    long_work(&headers, release).await
}

async fn trace(site: State, path: Named, headers: HeaderMap) -> Result<Response, Refusal> {
    let id = name(path)?;
    let search = async move |progress| {
        let traced = tokio::task::spawn_blocking(move || site.gateway.trace(&id, &progress));
        Ok(json!(traced.await.map_err(Refusal::storage)??))
    };
    long_work(&headers, search).await
}

/// Answers with the work's result, or if the client asks, with its progress first.
async fn long_work<F>(headers: &HeaderMap, work: impl FnOnce(Progress) -> F) -> Result<Response, Refusal>
where
    F: Future<Output = Result<Value, Refusal>> + Send + 'static,
{
    let progress = Progress::default();
    let (steps, work) = (progress.watch(), Box::pin(work(progress)));
    if headers.get(header::ACCEPT).is_none_or(|accept| accept != WITH_PROGRESS) {
        return Ok(json(StatusCode::OK, &work.await?));
    }
    let lines = stream::unfold(Some((work, steps)), async |state| {
        let (mut work, mut steps) = state?;
        let (line, state) = tokio::select! {
            biased;
            result = &mut work => match result {
                Ok(result) => (json!({ "result": result }), None),
                Err(refusal) => (json!({ "error": Problem::from(refusal) }), None),
            },
            Ok(()) = steps.changed() => {
                let line = json!({ "progress": *steps.borrow_and_update() });
                (line, Some((work, steps)))
            }
        };
        Some((Ok::<_, Infallible>(format!("{line}\n")), state))
    });
    let mut response = Response::new(Body::from_stream(lines));
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(WITH_PROGRESS));
    Ok(response)
}
