//! The pages for people in the network. They read by sending mods their public requests, and every form
//! among them is one more such request, sent by [`act`].

mod act;
mod assistant;
mod chat;
mod feed;
mod forum;
mod messages;
mod tasks;
mod wiki;

use std::sync::Arc;

use act::action;
use axum::Router;
use axum::routing::{get, post};
use maud::{Html, html};
use serde_json::Value;

use super::session::Visitor;
use super::view::{Link, Page, Rendered, empty, text, time, url};
use crate::gateway::mods::Lineup;
use crate::transport::http::Site;

pub const NOTHING: &str = "/console/nothing";
const PAGE_SIZE: u64 = 30;

/// Each page, with a request that shows its mod to be running.
const PAGES: [(&str, &[(&str, Link)]); 2] = [
    (
        "Network",
        &[
            ("thread.channels.list", (messages::PATH, "Messages")),
            ("forum.topics.list", (forum::PATH, "Forum")),
            ("wiki.pages.list", (wiki::PATH, "Wiki")),
            ("feed.posts.list", (feed::PATH, "Feed")),
            ("task_tracker.list", (tasks::PATH, "Tasks")),
        ],
    ),
    (
        "Assistant",
        &[
            ("assistant.message.send", (chat::PATH, "Chat")),
            ("assistant.memory.list", (assistant::MEMORY, "Memory")),
            ("assistant.skill.list", (assistant::SKILLS, "Skills")),
            ("assistant.cron.list", (assistant::CRON, "Schedule")),
            ("assistant.channel.list", (assistant::CHANNELS, "Channels")),
        ],
    ),
];

pub fn links(lineup: &Lineup) -> impl Iterator<Item = (&'static str, Vec<Link>)> {
    let served = |pages: &[(&str, Link)]| {
        pages
            .iter()
            .filter(|(request, _)| lineup.schemas.described.contains_key(*request))
            .map(|(_, link)| *link)
            .collect()
    };
    PAGES.into_iter().map(move |(heading, pages)| (heading, served(pages)))
}

pub fn routes() -> Router<Arc<Site>> {
    Router::new()
        .route(NOTHING, get(nothing))
        .route(act::PATH, post(act::submit))
        .route(act::FILE, get(act::download))
        .route(messages::PATH, get(messages::page))
        .route(forum::PATH, get(forum::page))
        .route(wiki::PATH, get(wiki::page))
        .route(feed::PATH, get(feed::page))
        .route(tasks::PATH, get(tasks::page))
        .route(chat::PATH, get(chat::page))
        .route(chat::STREAM, get(chat::stream))
        .route(assistant::MEMORY, get(assistant::memory))
        .route(assistant::SKILLS, get(assistant::skills))
        .route(assistant::CRON, get(assistant::cron))
        .route(assistant::CHANNELS, get(assistant::channels))
}

async fn nothing(visitor: Visitor) -> Rendered {
    let body = empty(
        "There is nothing to see yet",
        "This network runs no mod that has pages. Ask its operator for messaging, the forum, the wiki or the assistant.",
    );
    visitor.show(Page { section: NOTHING, title: "Welcome", stream: None, body })
}

/// The stream for a page that changes with these events.
pub fn watching(patterns: &str) -> String {
    url("/console/live", &[("watch", patterns)])
}

fn byline(author: &Value, seconds: &Value) -> Html {
    html! { span.byline { strong { (Some(text(author)).filter(|name| !name.is_empty()).unwrap_or("anonymous".into())) } " " (time(seconds)) } }
}
