//! What the assistant keeps and has: memory, skills, scheduled tasks and channels.

use maud::html;
use serde_json::json;

use super::{action, watching};
use crate::console::form::Query;
use crate::console::session::Visitor;
use crate::console::view::{Page, Rendered, badge, empty, field, heading, items, search, table, text, time, url};
use crate::event::Code;

pub const MEMORY: &str = "/console/memory";
pub const SKILLS: &str = "/console/skills";
pub const CRON: &str = "/console/schedule";
pub const CHANNELS: &str = "/console/channels";

pub async fn memory(visitor: Visitor, query: Query) -> Rendered {
    let (facts, keys) = (
        visitor.ask("assistant.fact.recall", json!({ "query": query.text("q") })).await?,
        visitor.ask("assistant.memory.list", json!({})).await?,
    );
    let opened = items(&keys["keys"]).iter().find(|key| **key == query.text("key"));
    let opened = if let Some(key) = opened {
        visitor.ask("assistant.memory.get", json!({ "key": key })).await?
    } else {
        json!({})
    };
    let body = html! {
        (heading("Memory", search(MEMORY, "q", query.text("q"), "Search facts")))
        p.muted { "What the assistant keeps about you. It is shown only to whoever signs in with your name and group." }
        div.composer { (action("assistant.fact.remember", MEMORY, &[], html! { input name=".fact" required placeholder="Something that it should know about you" aria-label="A fact"; button.primary { "Remember" } })) }
        div #memory data-live {
            @if items(&facts["facts"]).is_empty() {
                (empty("No facts", "Add one above, or tell the assistant to remember something."))
            } @else {
                (table(&["Fact", ""], html! {
                    @for each in items(&facts["facts"]) { tr { td { (text(&each["fact"])) } td { (action("assistant.fact.forget", MEMORY, &[(".fact_id", &text(&each["fact_id"]))], html! { button { "Forget" } })) } } }
                }))
            }
            @if !items(&keys["keys"]).is_empty() {
                h2 { "Values by key" }
                (table(&["Key", "Value", ""], html! {
                    @for key in items(&keys["keys"]).iter().map(text) {
                        tr {
                            td { (key) }
                            td.data { @if opened["key"] == *key { (text(&opened["value"])) } @else { a href=(url(MEMORY, &[("key", &key)])) { "Show" } } }
                            td { (action("assistant.memory.delete", MEMORY, &[(".key", &key)], html! { button { "Delete" } })) }
                        }
                    }
                }))
            }
        }
    };
    visitor.show(Page {
        section: MEMORY,
        title: "Memory",
        stream: Some(watching("assistant.fact.*,assistant.memory.*")),
        body,
    })
}

pub async fn skills(visitor: Visitor) -> Rendered {
    let listed = visitor.ask("assistant.skill.list", json!({})).await?;
    let body = html! {
        (heading("Skills", html! {}))
        @if items(&listed["skills"]).is_empty() { (empty("No skills", html! { "The operator adds one as " code { "skills/NAME/SKILL.md" } " in the assistant's library folder." })) }
        @for skill in items(&listed["skills"]) {
            article.card {
                header {
                    h2 { (text(&skill["emoji"])) " " (text(&skill["name"])) }
                    @for lack in items(&skill["lacks"]) { (badge("warn", html! { "needs " (text(lack)) })) }
                    @if skill["eligible"] == true && skill["user_invocable"] == true { code { "/" (text(&skill["name"])) } }
                }
                p { (text(&skill["description"])) }
            }
        }
    };
    visitor.show(Page { section: SKILLS, title: "Skills", stream: None, body })
}

pub async fn cron(visitor: Visitor) -> Rendered {
    let body = match visitor.ask("assistant.cron.list", json!({})).await {
        Err(refusal) if refusal.code == Code::Forbidden => empty(
            "Your group cannot schedule tasks",
            html! { "Sign in with another group's password, or ask the operator to add yours to " code { "cron_*" } " under the assistant's " code { "roles" } "." },
        ),
        listed => html! {
            @let listed = listed?;
            details.card {
                summary { "Schedule a task" }
                (action("assistant.cron.create", CRON, &[], html! {
                    (field("When, as cron", html! { input name=".schedule" required placeholder="0 9 * * MON-FRI"; }))
                    (field("What the assistant is told each time", html! { textarea name=".task" rows="3" required {} }))
                    button.primary { "Schedule" }
                }))
            }
            div #jobs data-live {
                @if items(&listed["jobs"]).is_empty() {
                    (empty("Nothing is scheduled", "Add a task above, or ask the assistant to do something every morning."))
                } @else {
                    (table(&["Task", "When", "Next", ""], html! {
                        @for job in items(&listed["jobs"]) {
                            @let (id, is_on) = (text(&job["job_id"]), job["enabled"] == true);
                            tr {
                                td { a href=(url(super::chat::PATH, &[("conversation", &format!("cron:{id}"))])) { (text(&job["task"])) } }
                                td { code { (text(&job["schedule"])) } }
                                td { @if is_on { (time(&job["next_run"])) } @else { (badge("", "paused")) " " (text(&job["problem"])) } }
                                td { div.actions {
                                    (action(if is_on { "assistant.cron.disable" } else { "assistant.cron.enable" }, CRON, &[(".job_id", &id)], html! { button { @if is_on { "Pause" } @else { "Resume" } } }))
                                    (action("assistant.cron.delete", CRON, &[(".job_id", &id)], html! { button { "Delete" } }))
                                } }
                            }
                        }
                    }))
                }
            }
        },
    };
    let body = html! { (heading("Schedule", html! {})) (body) };
    visitor.show(Page {
        section: CRON,
        title: "Schedule",
        stream: Some(watching("assistant.cron.*,assistant.turn.queued")),
        body,
    })
}

pub async fn channels(visitor: Visitor) -> Rendered {
    let listed = visitor.ask("assistant.channel.list", json!({})).await?;
    let channels: Vec<_> = listed["channels"].as_object().into_iter().flatten().collect();
    let body = html! {
        (heading("Channels", html! {}))
        p.muted { "In this network, mention " code { "@assistant" } " in a channel, or write to it directly." }
        @if channels.is_empty() { (empty("No bridges are loaded", html! { "The operator can add the " code { "telegram" } " or " code { "discord" } " mod to network.yaml." })) }
        @for (name, status) in channels {
            article.card {
                header { h2 { (name) } @if status["connected"] == true { (badge("good", "connected")) } @else { (badge("bad", "not connected")) } }
                dl.facts {
                    @for (label, key) in [("Last message in", "last_inbound_at"), ("Last message out", "last_outbound_at")] { dt { (label) } dd { @if status[key].is_null() { "never" } (time(&status[key])) } }
                    @if !status["last_error"].is_null() { dt { "Last error" } dd { (text(&status["last_error"])) } }
                }
            }
        }
    };
    visitor.show(Page { section: CHANNELS, title: "Channels", stream: None, body })
}
