//! The web console. It is a client of the gateway, with no logic or rights of its own: a person's pages send
//! the mods' public events as that person's agent, and the operator's call what the admin API calls.
//!
//! Every page is rendered whole on the server, by maud, which escapes. `assets/console.js` only submits forms
//! in place, and fetches a page's `data-live` parts again when `live` says that they have changed.

mod form;
mod live;
mod operator;
mod people;
mod session;
mod sign_in;
mod view;

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, Request};
use axum::http::{HeaderMap, HeaderValue, Method, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Extension, Router};
use session::{Sessions, Visitor};

use crate::event::Refusal;
use crate::gateway::Gateway;
use crate::transport::http::Site;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// What the console keeps in memory.
#[derive(Default)]
pub struct Console {
    sessions: Sessions,
    history: operator::History,
}

impl Console {
    /// A path that signs the operator in, once.
    pub fn sign_in_path(&self) -> String {
        format!("{}?code={}", sign_in::PATH, self.sessions.new_code())
    }

    /// Runs until it is dropped.
    pub async fn keep_history(self: Arc<Self>, gateway: Gateway) {
        self.history.keep(gateway).await;
    }
}

pub fn routes(console: &Arc<Console>) -> Router<Arc<Site>> {
    let asset = |kind: &'static str, text: &'static str| get(async move || ([(header::CONTENT_TYPE, kind)], text));
    Router::new()
        .route("/", get(home))
        .route(sign_in::PATH, get(sign_in::page).post(sign_in::submit))
        .route("/console/sign-out", post(sign_in::sign_out))
        .route("/console/live", get(live::changes))
        .route("/console/console.css", asset("text/css; charset=utf-8", include_str!("assets/console.css")))
        .route("/console/console.js", asset("text/javascript; charset=utf-8", include_str!("assets/console.js")))
        .route("/console/icon.svg", asset("image/svg+xml", include_str!("assets/icon.svg")))
        .merge(operator::routes())
        .merge(people::routes())
        // Each form reads its own body, up to a limit of its own.
        .layer(DefaultBodyLimit::disable())
        .layer(Extension(Arc::clone(console)))
        .route_layer(middleware::from_fn(protect))
}

async fn home(visitor: Visitor) -> Redirect {
    Redirect::to(
        view::navigation(&visitor)
            .into_iter()
            .flat_map(|(_, links)| links)
            .next()
            .map_or(people::NOTHING, |(path, _)| path),
    )
}

/// A listener may allow other origins to call its API. None of them may post a form with the console's cookie.
fn comes_from_this_site(headers: &HeaderMap) -> bool {
    let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or("?"));
    match (text("sec-fetch-site"), text("origin")) {
        (Some(site), _) => site == "same-origin",
        (None, Some(origin)) => origin.split_once("://").map(|(_, host)| host) == text("host"),
        // No browser sent it.
        (None, None) => true,
    }
}

async fn protect(request: Request, next: Next) -> Response {
    let is_own = comes_from_this_site(request.headers());
    let mut response = match *request.method() {
        Method::GET | Method::HEAD => next.run(request).await,
        _ if is_own => next.run(request).await,
        _ => view::Failure::from(Refusal::forbidden("a form of another site cannot be sent here")).into_response(),
    };
    let headers = response.headers_mut();
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        headers.entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
