use maud::html;
use serde_json::json;

use super::{action, watching};
use crate::console::form::Query;
use crate::console::session::Visitor;
use crate::console::view::{Page, Rendered, empty, heading, items, table, text, time, url};

pub const PATH: &str = "/console/tasks";

pub async fn page(visitor: Visitor, query: Query) -> Rendered {
    let (status, after) = (query.given("status").unwrap_or("open"), query.text("after"));
    let page = visitor.ask("task_tracker.list", json!({ "status": status, "after": query.number("after") })).await?;
    let here = url(PATH, &[("status", query.text("status")), ("after", after)]);
    let body = html! {
        (heading("Tasks", html! {}))
        nav.tabs aria-label="Status" {
            @for (key, label) in [("open", "Open"), ("closed", "Closed")] { a href=(url(PATH, &[("status", key)])) aria-current=[(key == status).then_some("page")] { (label) } }
        }
        div #tasks data-live {
            @if items(&page["tasks"]).is_empty() {
                (empty(&format!("No {status} tasks"), html! { "A channel message that starts with " code { "TODO:" } " becomes one." }))
            } @else {
                (table(&["Task", "From", "With", ""], html! {
                    @for task in items(&page["tasks"]) {
                        @let id = text(&task["id"]);
                        tr {
                            td { span.muted { "#" (id) " " } (text(&task["description"])) }
                            td { (text(&task["creator"])) @if let Some(channel) = task["channel"].as_str() { " in #" (channel) } br; small { (time(&task["created_at"])) } }
                            td { (text(&task["assignee"])) }
                            td { @if status == "open" { div.actions {
                                @if task["assignee"] != visitor.name() { (action("task_tracker.assign", &here, &[(".task_id", &id), (".assignee", visitor.name())], html! { button id={ "take " (id) } { "Take" } })) }
                                (action("task_tracker.close", &here, &[(".task_id", &id)], html! { button id={ "close " (id) } { "Close" } }))
                            } } }
                        }
                    }
                }))
                @if page["has_more"] == true { nav.pager { a href=(url(PATH, &[("status", status), ("after", &text(&page["next"]))])) { "More →" } } }
            }
        }
    };
    visitor.show(Page { section: PATH, title: "Tasks", stream: Some(watching("task.*")), body })
}
