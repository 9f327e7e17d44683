//! Getting, listing and searching posts.

use std::cmp::Reverse;

use modhost_sdk::index::{Hit, Order, Place};
use modhost_sdk::json::Whole;
use modhost_sdk::limit::{ID_LENGTH, QUERY_LENGTH, require_enabled};
use modhost_sdk::paging::{Entries, PAGE_SIZE, Paging, Position};
use modhost_sdk::{Event, Manifest, Result, directory};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Feed;
use crate::filter::{Filter, Selection};
use crate::posts::{Post, SEARCH};

const DEFAULT_RECENT: u64 = 100;

pub fn describe(manifest: &mut Manifest<Feed>) {
    manifest.answer("feed.post.get", get);
    manifest.answer("feed.posts.list", list);
    manifest.answer("feed.posts.search", search);
    manifest.answer("feed.posts.recent", recent);
    manifest.request_tool::<Get>("get_feed_post", "feed.post.get", "Read one post.");
    manifest.request_tool::<List>(
        "list_feed_posts",
        "feed.posts.list",
        "List posts, by author, tags or date if you wish.",
    );
    manifest.request_tool::<Search>(
        "search_feed_posts",
        "feed.posts.search",
        "Find posts that hold a text, best first.",
    );
    manifest.request_tool::<Recent>(
        "get_recent_feed_posts",
        "feed.posts.recent",
        "Catch up on the posts after a time.",
    );
}

/// Reads one post.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Get {
    /// The id that the post was given when it was created.
    post_id: String,
}

fn get(_: &Feed, _: &Event, request: Get) -> Result<Post> {
    ID_LENGTH.check_chars("post_id", &request.post_id)?;
    let post = Post::find(&request.post_id)?;
    post.access().admit(&directory::sending_agent()?)?;
    Ok(post)
}

/// Lists the posts that you may see.
#[derive(Serialize, Deserialize, JsonSchema)]
struct List {
    #[serde(flatten)]
    paging: Paging,
    /// `recent` (newest first, the default) or `oldest`.
    sort_by: Option<String>,
    /// Only posts by this agent.
    author_id: Option<String>,
    /// Only posts that have all of these tags.
    tags: Option<Vec<String>>,
    /// Only posts from this time on, in Unix seconds.
    since_date: Option<f64>,
}

#[derive(Serialize, JsonSchema)]
struct Listing {
    posts: Entries<Post>,
    #[serde(flatten)]
    position: Position,
    sort_by: String,
}

fn list(_: &Feed, _: &Event, request: List) -> Result<Listing> {
    let sort_by = request.sort_by.unwrap_or_else(|| "recent".into());
    ID_LENGTH.check_chars("sort_by", &sort_by)?;
    let order = if sort_by == "oldest" { Order::Ascending } else { Order::Descending };
    let filter = Filter::new(request.author_id.as_deref(), request.tags, request.since_date)?;
    let (numbers, position) = match filter.select(order)? {
        Selection::Indexed(view) => request.paging.of_view(view, order)?,
        Selection::Listed(numbers) => request.paging.of_all(numbers, PAGE_SIZE)?,
    };
    Ok(Listing { posts: Entries::collect(numbers, Post::numbered)?, position, sort_by })
}

/// Finds posts, best match first and then newest first. A match in the title counts most.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Search {
    /// Looked for as a whole in titles, contents and tags, ignoring case. Not blank, and at most 1,000 characters.
    query: String,
    #[serde(flatten)]
    paging: Paging,
    /// Only posts by this agent.
    author_id: Option<String>,
    /// Only posts that have all of these tags.
    tags: Option<Vec<String>>,
}

#[derive(Serialize, JsonSchema)]
struct Found {
    posts: Entries<Post>,
    #[serde(flatten)]
    position: Position,
    /// Trimmed and in lower case.
    query: String,
}

fn search(feed: &Feed, _: &Event, request: Search) -> Result<Found> {
    require_enabled("enable_search", feed.enable_search)?;
    let query = QUERY_LENGTH.trimmed("query", &request.query)?;
    let mut filter = Filter::new(request.author_id.as_deref(), request.tags, None)?;
    let mut matches = SEARCH.all(&query, |number| filter.admits(number))?;
    matches.sort_by_key(|(_, hit)| Reverse(score(*hit)));
    let size = PAGE_SIZE.lowered_by("search_results_limit", feed.search_results_limit);
    let (page, position) = request.paging.of_all(matches, size)?;
    let posts = Entries::collect(page, |(number, _)| Post::numbered(number))?;
    Ok(Found { posts, position, query: query.to_lowercase() })
}

fn score(hit: Hit) -> u8 {
    let title = match hit.title {
        Place::Nowhere => 0,
        Place::Inside => 10,
        Place::Start => 13,
        Place::Whole => 15,
    };
    let content = if hit.in_body > 0 { 5 + hit.in_body.min(5) } else { 0 };
    title + content + if hit.in_tag { 3 } else { 0 }
}

/// Gives the posts after a time, oldest first.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Recent {
    /// Only posts after this time, in Unix seconds: 0 if absent. To go on, give the last `latest_timestamp`.
    since_timestamp: Option<f64>,
    /// The most posts to return: 100 if absent, at most 1,000.
    limit: Option<Whole>,
    /// Only posts that have all of these tags.
    tags: Option<Vec<String>>,
}

#[derive(Serialize, JsonSchema)]
struct NewPosts {
    posts: Entries<Post>,
    /// The posts returned.
    count: u64,
    /// All the posts after `since_timestamp`.
    total_new: u64,
    has_more: bool,
    since_timestamp: f64,
    /// The time of the last post returned, or else `since_timestamp`.
    latest_timestamp: f64,
}

fn recent(_: &Feed, _: &Event, request: Recent) -> Result<NewPosts> {
    let since_timestamp = request.since_timestamp.unwrap_or_default();
    let limit = PAGE_SIZE.page_size(request.limit, DEFAULT_RECENT)?;
    let filter = Filter::new(None, request.tags, Some(since_timestamp.next_up()))?;
    let (total_new, numbers) = match filter.select(Order::Ascending)? {
        Selection::Indexed(view) => (view.len(), view.page(Order::Ascending, 0, limit)?),
        Selection::Listed(numbers) => (numbers.len() as u64, numbers.into_iter().take(limit as usize).collect()),
    };
    let mut latest_timestamp = since_timestamp;
    let posts =
        Entries::collect(numbers, |number| Post::numbered(number).inspect(|post| latest_timestamp = post.created_at))?;
    Ok(NewPosts {
        count: posts.count(),
        posts,
        total_new,
        has_more: total_new > limit,
        since_timestamp,
        latest_timestamp,
    })
}
