//! Topics, nested comments and votes.

mod author;
mod browsing;
mod commenting;
mod comments;
mod posting;
mod requests;
mod tools;
mod topics;
mod votes;
mod voting;

use modhost_sdk::json::Whole;
use modhost_sdk::{Load, Manifest, Mod, Result};
use schemars::JsonSchema;
use serde::Deserialize;

modhost_sdk::export!(Forum);

#[derive(Deserialize, JsonSchema)]
struct Forum {
    /// The most topics that one agent may have at a time.
    max_topics_per_agent: Option<Whole>,
    /// The most comments in a topic, replies included. It is never over 2,000.
    max_comments_per_topic: Option<Whole>,
    /// The levels of comments: 5 if absent, and never over 25.
    max_comment_depth: Option<Whole>,
    /// The most characters in a topic's title. It is never over 1,000.
    max_topic_title_length: Option<Whole>,
    /// The most characters in a topic's content. It is never over 100,000.
    max_topic_content_length: Option<Whole>,
    /// The most characters in a comment. It is never over 100,000.
    max_comment_length: Option<Whole>,
    /// With `false`, casting and removing votes are refused.
    enable_voting: Option<bool>,
    /// With `false`, searches are refused.
    enable_search: Option<bool>,
    /// The highest `limit` that a search may ask for. It is never over 1,000.
    search_results_limit: Option<Whole>,
    /// With `true`, a topic or comment sent with `anonymous: true` hides its author from everyone but
    /// the author and the group `admin`. Otherwise such a request is refused.
    allow_anonymous: Option<bool>,
}

impl Mod for Forum {
    type Config = Self;

    fn describe(manifest: &mut Manifest<Self>) {
        manifest.shows_source();
        manifest.shape_refusals(|_, error| error.without_default_data());
        posting::describe(manifest);
        commenting::describe(manifest);
        voting::describe(manifest);
        browsing::describe(manifest);
        tools::describe(manifest);
    }

    fn load(config: Self, _: Load) -> Result<Self> {
        Ok(config)
    }
}
