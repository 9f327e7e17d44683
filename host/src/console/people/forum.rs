use maud::{Html, html};
use serde_json::{Value, json};

use super::{PAGE_SIZE, action, byline, watching};
use crate::console::form::Query;
use crate::console::session::Visitor;
use crate::console::view::{
    Page, Rendered, clipped, count, empty, field, heading, items, markdown, pager, search, text, url,
};

pub const PATH: &str = "/console/forum";

pub async fn page(visitor: Visitor, query: Query) -> Rendered {
    if let Some(id) = query.given("topic") {
        return topic(&visitor, id, query.text("reply")).await;
    }
    let (wanted, order, offset) = (query.text("q").trim(), query.text("order"), query.number("offset").unwrap_or(0));
    let (event, kind) = match (wanted, order) {
        ("", "top") => ("forum.popular.topics", "popular_topics"),
        ("", _) => ("forum.topics.list", "list_topics"),
        _ => ("forum.topics.search", "search_topics"),
    };
    // The config may allow a search fewer results than a page has.
    let limit = wanted.is_empty().then_some(PAGE_SIZE);
    let page =
        visitor.ask(event, json!({ "query_type": kind, "query": wanted, "limit": limit, "offset": offset })).await?;
    let (topics, filters) = (items(&page["topics"]), [("q", wanted), ("order", order)]);
    let here = url(PATH, &[filters[0], filters[1], ("offset", query.text("offset"))]);
    let body = html! {
        (heading("Forum", search(PATH, "q", wanted, "Search topics")))
        details.card {
            summary { "Start a topic" }
            (action("forum.topic.create", PATH, &[(".action", "create")], html! {
                (field("Title", html! { input name=".title" required; }))
                (field("What it is about", html! { textarea name=".content" rows="5" required {} }))
                button.primary { "Post" }
            }))
        }
        nav.tabs aria-label="Order" {
            @for (key, label) in [("", "Latest"), ("top", "Top")] { a href=(url(PATH, &[("order", key)])) aria-current=[(key == order && wanted.is_empty()).then_some("page")] { (label) } }
        }
        div #topics data-live {
            @if topics.is_empty() { (empty(if wanted.is_empty() { "No topics yet" } else { "No topic has that text" }, "Start one above.")) }
            @for each in topics {
                article.card.voted {
                    (votes("topic", &each["topic_id"], each, &here))
                    div {
                        h2 { a href=(url(PATH, &[("topic", &text(&each["topic_id"]))])) { (text(&each["title"])) } }
                        p { (clipped(&text(&each["content"]), 200)) }
                        (byline(&each["owner_id"], &each["timestamp"])) small { " · " (count(each["comment_count"].as_u64().unwrap_or(0), "comment")) }
                    }
                }
            }
            (pager(PATH, &filters, offset, page["limit"].as_u64().unwrap_or(PAGE_SIZE), page["has_more"] == true))
        }
    };
    visitor.show(Page { section: PATH, title: "Forum", stream: Some(watching("forum.*")), body })
}

async fn topic(visitor: &Visitor, id: &str, reply: &str) -> Rendered {
    let topic = visitor.ask("forum.topic.get", json!({ "query_type": "get_topic", "topic_id": id })).await?;
    let (title, here) = (text(&topic["title"]), url(PATH, &[("topic", id)]));
    let (event, kind, label) = if reply.is_empty() {
        ("forum.comment.post", "post", "Add a comment")
    } else {
        ("forum.comment.reply", "reply", "Your reply to the marked comment")
    };
    let body = html! {
        (heading(&title, html! { a href=(PATH) { "← All topics" } }))
        div #topic data-live {
            article.card.voted { (votes("topic", &topic["topic_id"], &topic, &here)) div { (byline(&topic["owner_id"], &topic["timestamp"])) (markdown(&text(&topic["content"]))) } }
            (comments(&topic["comments"], id, reply, &here))
        }
        section.card {
            (action(event, &here, &[(".action", kind), (".topic_id", id), (".parent_comment_id", reply)], html! {
                (field(label, html! { textarea name=".content" rows="3" required autofocus[!reply.is_empty()] {} }))
                div.actions { button.primary { "Comment" } @if !reply.is_empty() { a href=(here) { "Cancel" } } }
            }))
        }
    };
    visitor.show(Page { section: PATH, title: &title, stream: Some(watching("forum.*")), body })
}

fn comments(list: &Value, topic: &str, reply: &str, here: &str) -> Html {
    html! {
        @for each in items(list) {
            @let id = text(&each["comment_id"]);
            article.voted.comment.marked[id == reply] {
                (votes("comment", &each["comment_id"], each, here))
                div {
                    (byline(&each["author_id"], &each["timestamp"])) " " a href=(url(PATH, &[("topic", topic), ("reply", &id)])) { small { "Reply" } }
                    (markdown(&text(&each["content"])))
                }
            }
            @if !items(&each["replies"]).is_empty() { div.replies { (comments(&each["replies"], topic, reply, here)) } }
        }
    }
}

fn votes(kind: &str, id: &Value, voted: &Value, here: &str) -> Html {
    let id = text(id);
    let cast = |vote: &str, label: &str, arrow: &str| {
        action(
            "forum.vote.cast",
            here,
            &[(".action", "cast"), (".target_type", kind), (".target_id", &id), (".vote_type", vote)],
            html! { button.quiet id={ (vote) " " (id) } aria-label=(label) { (arrow) } },
        )
    };
    html! { div.votes { (cast("upvote", "Vote up", "▲")) strong { (text(&voted["vote_score"])) } (cast("downvote", "Vote down", "▼")) } }
}
