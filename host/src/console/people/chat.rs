//! A conversation with the assistant. The stored messages are a live part, and what is still streaming is
//! written into a draft below them.

use maud::{Html, html};
use serde_json::{Value, json};

use super::action;
use crate::console::form::Query;
use crate::console::live;
use crate::console::session::Visitor;
use crate::console::view::{Page, Rendered, clipped, empty, heading, items, markdown, text, url};
use crate::event::{Principal, Record};
use crate::gateway::delivery::Reader;
use crate::transport::http::KEEP_ALIVE;

pub const PATH: &str = "/console/chat";
pub const STREAM: &str = "/console/chat/stream";

pub async fn page(visitor: Visitor, query: Query) -> Rendered {
    let name = query.given("conversation").map_or("default", str::trim);
    let (listed, personas) = (
        visitor.ask("assistant.conversation.list", json!({})).await?,
        visitor.ask("assistant.persona.list", json!({})).await?,
    );
    let exists = items(&listed["conversations"]).iter().any(|each| each["conversation"] == name);
    let page = if exists {
        visitor
            .ask("assistant.conversation.get", json!({ "conversation": name, "before": query.number("before") }))
            .await?
    } else {
        Value::Null
    };
    let (messages, named, here) = (
        items(&page["messages"]),
        [(".conversation", name)],
        url(PATH, &[("conversation", query.text("conversation"))]),
    );
    let body = html! {
        div.split {
            nav.list aria-label="Conversations" {
                div #conversations data-live {
                    h2 { "Conversations" }
                    @for each in items(&listed["conversations"]).iter().map(|each| text(&each["conversation"])) {
                        a href=(url(PATH, &[("conversation", &each)])) aria-current=[(each == name).then_some("page")] { (each) }
                    }
                }
                form action=(PATH) { input name="conversation" required placeholder="New conversation…" aria-label="New conversation"; }
            }
            section.room {
                div #controls data-live {
                    (heading(name, html! {
                        @if !page["active_turn_id"].is_null() { (action("assistant.conversation.interrupt", &here, &named, html! { button.danger #stop { "■ Stop" } })) }
                        @if exists { (action("assistant.conversation.delete", PATH, &named, html! { button data-confirm="Delete this conversation for good?" { "Delete" } })) }
                    }))
                }
                div.stream data-follow tabindex="0" {
                    div #history data-live {
                        @if let Some(first @ 1..) = page["first"].as_u64() { nav.pager { a href=(url(PATH, &[("conversation", name), ("before", &first.to_string())])) { "← Earlier" } } }
                        @if messages.is_empty() { (empty("Ask anything", "The assistant has your rights in this network, and shows each tool that it uses.")) }
                        @for (at, message) in messages.iter().enumerate() { (stored(message, &messages[at..])) }
                    }
                    div.draft #draft aria-live="polite" {}
                }
                div.composer {
                    (action("assistant.message.send", &here, &named, html! {
                        textarea name=".message" rows="1" required autofocus data-enter placeholder="Message the assistant" aria-label="Message" {}
                        @if items(&personas["personas"]).len() > 1 {
                            select name=".persona" aria-label="Persona" {
                                option value="" { "Same persona" }
                                @for each in items(&personas["personas"]) { option value=(text(&each["id"])) { (text(&each["name"])) } }
                            }
                        }
                        button.primary { "Send" }
                    }))
                }
            }
        }
    };
    visitor.show(Page { section: PATH, title: "Chat", stream: Some(url(STREAM, &[("conversation", name)])), body })
}

/// A call's result is among the messages that follow it.
fn stored(message: &Value, following: &[Value]) -> Html {
    let said = text(&message["text"]);
    html! {
        @match &*text(&message["role"]) {
            "user" => article.bubble.own { (said) },
            "assistant" => {
                @if !said.is_empty() { article.bubble { (markdown(&said)) } }
                @for call in items(&message["calls"]) {
                    details.call id=(text(&call["id"])) {
                        summary { (tool(&call["name"], &call["arguments"])) }
                        pre { @for result in following.iter().filter(|each| each["call_id"] == call["id"]).take(1) { (text(&result["text"])) } }
                    }
                }
            },
            "note" => p.muted { "That reply was cut short." },
            _ => {},
        }
    }
}

fn tool(name: &Value, arguments: &Value) -> Html {
    html! { strong { (text(name)) } " " code { (clipped(&text(arguments), 140)) } }
}

pub async fn stream(visitor: Visitor, query: Query) -> Rendered {
    let state = (live::reader(&visitor, "assistant.*").await?, query.text("conversation").to_owned(), true);
    Ok(live::orders(visitor, state, async |(mut reader, name, is_new): (Reader, String, bool)| {
        let records = if is_new {
            Vec::new()
        } else {
            tokio::time::timeout(KEEP_ALIVE, reader.next(256)).await.unwrap_or(Ok(Vec::new()))?
        };
        let orders = records
            .iter()
            .flat_map(|record| orders_for(record, &name))
            .chain(is_new.then(settle).into_iter().flatten())
            .collect();
        Ok(((reader, name, false), orders))
    }))
}

fn settle() -> Vec<Value> {
    vec![live::refresh(), live::put("fill", "draft", html! {})]
}

fn orders_for(Record { event, .. }: &Record, conversation: &str) -> Vec<Value> {
    let news = event.payload.to_value().unwrap_or_default();
    let draft = |how, markup| live::put(how, "draft", markup);
    if !matches!(event.principal, Principal::Mod(_)) || news["conversation"] != conversation {
        return Vec::new();
    }
    match &*text(&news["type"]) {
        "text.delta" => vec![draft("append", html! { (text(&news["delta"])) })],
        "tool_call.done" => vec![draft("append", html! { div.call { (tool(&news["name"], &news["arguments"])) } })],
        "turn.failed" => {
            vec![live::refresh(), draft("fill", html! { p.problem role="alert" { (text(&news["error"])) } })]
        }
        // What the draft holds has been stored by now.
        "step.start" | "turn.start" | "turn.done" | "turn.aborted" | "agent.reset" => settle(),
        "turn.queued" | "turn.input_drained" => vec![live::refresh()],
        _ => Vec::new(),
    }
}
