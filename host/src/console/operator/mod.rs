//! The operator's pages. Each handler takes an [`Operator`](super::session::Operator), which is its check.

mod agents;
mod catalogue;
mod config_form;
mod events;
mod history;
mod one_mod;
mod pipeline;
mod upload;

use std::sync::Arc;

use axum::Router;
use axum::routing::{get, post};
pub use history::History;

use super::view::Link;
use crate::transport::http::Site;

pub const LINKS: [Link; 4] =
    [(pipeline::PATH, "Pipeline"), (events::PATH, "Events"), (catalogue::PATH, "Catalogue"), (agents::PATH, "Agents")];

pub fn routes() -> Router<Arc<Site>> {
    Router::new()
        .route(pipeline::PATH, get(pipeline::page))
        .route(pipeline::TICKS, get(pipeline::ticks))
        .route(one_mod::PATH, get(one_mod::page).post(one_mod::change))
        .route(upload::PATH, get(upload::review).post(upload::receive))
        .route(upload::DECIDE, post(upload::decide))
        .route(events::PATH, get(events::page))
        .route(events::STREAM, get(events::stream))
        .route(events::ONE, get(events::one))
        .route(catalogue::PATH, get(catalogue::page).post(catalogue::send))
        .route(agents::PATH, get(agents::page))
}
