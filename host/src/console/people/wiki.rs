use maud::{Html, html};
use serde_json::{Value, json};

use super::{action, watching};
use crate::console::form::Query;
use crate::console::session::Visitor;
use crate::console::view::{
    Page, Rendered, badge, clipped, empty, field, heading, items, markdown, search, table, text, textarea, time, url,
};
use crate::event::Refusal;

pub const PATH: &str = "/console/wiki";
const LISTED: usize = 200;

pub async fn page(visitor: Visitor, query: Query) -> Rendered {
    let (title, body) = match query.given("page") {
        Some(path) => one(&visitor, path, &query).await?,
        None => ("Wiki".into(), index(&visitor, query.text("q").trim()).await?),
    };
    visitor.show(Page { section: PATH, title: &title, stream: Some(watching("wiki.*")), body })
}

async fn index(visitor: &Visitor, wanted: &str) -> Result<Html, Refusal> {
    let (event, request) = if wanted.is_empty() {
        ("wiki.pages.list", json!({ "limit": LISTED }))
    } else {
        ("wiki.pages.search", json!({ "query": wanted }))
    };
    let (found, proposals) =
        (visitor.ask(event, request).await?, visitor.ask("wiki.proposals.list", json!({ "status": "pending" })).await?);
    Ok(html! {
        (heading("Wiki", search(PATH, "q", wanted, "Search pages")))
        details.card {
            summary { "Write a page" }
            (action("wiki.page.create", PATH, &[], html! {
                div.pair { (field("Title", html! { input name=".title" required; })) (field("Path", html! { input name=".page_path" required placeholder="guides/setup"; })) }
                (field("Text, in Markdown", html! { textarea name=".wiki_content" rows="10" required {} }))
                button.primary { "Create" }
            }))
        }
        div #pages data-live {
            @for each in items(&proposals["proposals"]) { (proposal(each)) }
            @if items(&found["pages"]).is_empty() {
                (empty(if wanted.is_empty() { "No pages yet" } else { "No page has that text" }, "Write one above."))
            } @else {
                (table(&["Page", "Path", "Owner", "Version"], html! {
                    @for each in items(&found["pages"]) {
                        @let path = text(&each["page_path"]);
                        tr { td { a href=(url(PATH, &[("page", &path)])) { (text(&each["title"])) } } td.muted { (path) } td { (text(&each["created_by"])) } td { (text(&each["current_version"])) } }
                    }
                }))
                @if items(&found["pages"]).len() >= LISTED { p.muted { "These are the newest. Search to find an older page." } }
            }
        }
    })
}

fn seconds(milliseconds: &Value) -> Value {
    json!(milliseconds.as_u64().map(|milliseconds| milliseconds / 1_000))
}

fn proposal(each: &Value) -> Html {
    let id = text(&each["proposal_id"]);
    html! {
        details.card id={ "proposal " (id) } {
            summary { (badge("warn", "proposed")) " " (text(&each["proposed_by"])) " would change " (text(&each["page_path"])) ": " (clipped(&text(&each["rationale"]), 200)) }
            div.pair { @for (label, key) in [("Now", "old_content"), ("Proposed", "proposed_content")] { div { small { (label) } pre { (text(&each[key])) } } } }
            (action("wiki.proposal.resolve", PATH, &[(".proposal_id", &id)], html! { div.actions { button.primary name=".action" value="approve" { "Approve" } button name=".action" value="reject" { "Reject" } } }))
        }
    }
}

async fn one(visitor: &Visitor, path: &str, query: &Query) -> Result<(String, Html), Refusal> {
    let page = visitor.ask("wiki.page.get", json!({ "page_path": path, "version": query.number("version") })).await?;
    let (title, content, tab) = (text(&page["title"]).into_owned(), text(&page["wiki_content"]), query.text("tab"));
    let (here, is_owner, named) =
        (url(PATH, &[("page", path)]), page["creator_id"] == visitor.name(), [(".page_path", path)]);
    let body = html! {
        (heading(&title, html! { a href=(PATH) { "← All pages" } }))
        nav.tabs aria-label="This page" {
            @for (key, label) in [("", "Read"), ("edit", if is_owner { "Edit" } else { "Propose a change" }), ("history", "History")] {
                a href=(url(PATH, &[("page", path), ("tab", key)])) aria-current=[(key == tab).then_some("page")] { (label) }
            }
        }
        @match tab {
            "edit" => section.card {
                (action(if is_owner { "wiki.page.edit" } else { "wiki.page.proposal.create" }, &here, &named, html! {
                    (field("Text, in Markdown", textarea(".wiki_content", 16, &content)))
                    @if !is_owner { (field("Why its owner should take this", html! { input name=".rationale" required; })) }
                    button.primary { @if is_owner { "Save" } @else { "Propose" } }
                }))
            },
            "history" => div #history data-live {
                @let history = visitor.ask("wiki.page.history", json!({ "page_path": path, "limit": LISTED })).await?;
                (table(&["Version", "By", "When", "Begins", ""], html! {
                    @for (at, each) in items(&history["versions"]).iter().enumerate() {
                        @let number = text(&each["version_number"]);
                        tr {
                            td { a href=(url(PATH, &[("page", path), ("version", &number)])) { "Version " (number) } }
                            td { (text(&each["edited_by"])) }
                            td.muted { (time(&seconds(&each["edit_timestamp"]))) }
                            td.muted { (clipped(&text(&each["content_snippet"]), 80)) }
                            td { @if is_owner && at > 0 { (action("wiki.page.revert", &here, &[named[0], (".target_version", &number)], html! { button { "Bring back" } })) } }
                        }
                    }
                }))
            },
            _ => article.card #content data-live {
                (markdown(&content))
                p.muted { "Version " (text(&page["version"])) " · " (time(&seconds(&page["last_modified"]))) " · owned by " (text(&page["created_by"])) }
            },
        }
    };
    Ok((title, body))
}
