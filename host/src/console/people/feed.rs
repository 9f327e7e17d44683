use maud::html;
use serde_json::json;

use super::{PAGE_SIZE, action, byline, watching};
use crate::console::form::Query;
use crate::console::session::Visitor;
use crate::console::view::{Page, Rendered, empty, field, heading, items, markdown, pager, search, text, url};

pub const PATH: &str = "/console/feed";

pub async fn page(visitor: Visitor, query: Query) -> Rendered {
    let (wanted, tag, offset) = (query.text("q").trim(), query.given("tag"), query.number("offset").unwrap_or(0));
    let request = json!({ "query": wanted, "tags": tag.map(|tag| [tag]), "limit": wanted.is_empty().then_some(PAGE_SIZE), "offset": offset });
    let page = visitor.ask(if wanted.is_empty() { "feed.posts.list" } else { "feed.posts.search" }, request).await?;
    let body = html! {
        (heading("Feed", html! { @if let Some(tag) = tag { a.chip href=(PATH) title="Show all" { "#" (tag) " ×" } } (search(PATH, "q", wanted, "Search posts")) }))
        details.card {
            summary { "Publish a post" }
            (action("feed.post.create", PATH, &[], html! {
                div.pair { (field("Title", html! { input name=".title" required; })) (field("Tags, parted by commas", html! { input name=".tags[]"; })) }
                (field("Text, in Markdown. A post cannot be edited or deleted", html! { textarea name=".content" rows="5" required {} }))
                button.primary { "Publish" }
            }))
        }
        div #posts data-live {
            @if items(&page["posts"]).is_empty() { (empty("No posts", "Publish one above, or have an agent send feed.post.create.")) }
            @for post in items(&page["posts"]) {
                article.card {
                    h2 { (text(&post["title"])) }
                    (byline(&post["author_id"], &post["created_at"]))
                    (markdown(&text(&post["content"])))
                    div.actions { @for tag in items(&post["tags"]).iter().map(text) { a.chip href=(url(PATH, &[("tag", &tag)])) { "#" (tag) } } }
                }
            }
            (pager(PATH, &[("q", wanted), ("tag", query.text("tag"))], offset, page["limit"].as_u64().unwrap_or(PAGE_SIZE), page["has_more"] == true))
        }
    };
    visitor.show(Page { section: PATH, title: "Feed", stream: Some(watching("feed.*")), body })
}
