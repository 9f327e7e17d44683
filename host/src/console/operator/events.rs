//! Every event as it commits, and what became of one.

use std::sync::Arc;
use std::time::Duration;

use axum::response::Response;
use maud::{Html, html};
use serde_json::{Value, json};

use super::pipeline::short;
use crate::console::form::Query;
use crate::console::live;
use crate::console::session::Operator;
use crate::console::view::{
    Page, Rendered, badge, clipped, empty, heading, items, json_block, readable, text, time, url,
};
use crate::event::{Name, Record, Refusal};
use crate::gateway::delivery::{Selector, Watch};
use crate::transport::v1::{event_json, selector};

pub const PATH: &str = "/console/events";
pub const STREAM: &str = "/console/events/stream";
pub const ONE: &str = "/console/event";

const INTERVAL: Duration = Duration::from_millis(250);
/// Looked through in one interval, so that a filter finds a rare event in a flood.
const WATCHED: usize = 50_000;
/// Of one interval, the newest. Nobody reads faster.
const SHOWN: usize = 25;

fn filter(query: &Query) -> Result<Selector, Refusal> {
    selector(Name::default(), [query.text("pattern")].into_iter(), query.given("source"), 0)
}

pub async fn page(Operator(visitor): Operator, query: Query) -> Rendered {
    let filters = ["pattern", "source", "text"].map(|name| (name, query.text(name)));
    filter(&query)?;
    let body = html! {
        (heading("Events", html! { span.muted #rate {} button type="button" data-pause aria-pressed="false" { "Pause" } }))
        form.filters action=(PATH) role="search" {
            @for ((name, value), hint) in filters.into_iter().zip(["Names, as in channel.*,task.*", "Source", "Text in the payload"]) {
                input type="search" name=(name) value=(value) placeholder=(hint) aria-label=(hint);
            }
            button { "Filter" }
        }
        ol.tail #tail data-most="200" {}
        (empty("Waiting for events", html! { "Each shows here as it commits. Send one from the " a href=(super::catalogue::PATH) { "catalogue" } "." }))
    };
    visitor.show(Page { section: PATH, title: "Events", stream: Some(url(STREAM, &filters)), body })
}

pub async fn stream(Operator(visitor): Operator, query: Query) -> Result<Response, Refusal> {
    let watch = Watch::new(WATCHED);
    visitor.site.gateway.watch_events(&watch);
    Ok(live::orders(
        visitor,
        (watch, filter(&query)?, query.text("text").to_owned()),
        async |state: (Arc<Watch>, Selector, String)| {
            tokio::time::sleep(INTERVAL).await;
            let ((records, missed), (_, filter, wanted)) = (state.0.take(), &state);
            let matching: Vec<_> = records
                .iter()
                .filter(|record| filter.matches(&record.event) && record.event.payload.as_str().contains(wanted))
                .collect();
            let (rate, skipped) = (
                (records.len() as u64 + missed) as f64 / INTERVAL.as_secs_f64(),
                matching.len().saturating_sub(SHOWN) as u64 + missed,
            );
            let rows = html! {
                @for record in matching.iter().rev().take(SHOWN) { (row(record)) }
                @if skipped > 0 { li.muted { (skipped) " more came too fast to show. A filter narrows them." } }
            };
            let orders = vec![
                live::put("prepend", "tail", rows),
                live::put("fill", "rate", html! { (format!("{rate:.0} a second")) }),
            ];
            Ok((state, orders))
        },
    ))
}

fn row(Record { event, .. }: &Record) -> Html {
    let cells = html! {
        span.muted { @if event.saved { "#" (event.seq) } @else { "unsaved" } }
        strong { (event.name) }
        span { (short(event.source.trim_start_matches("mod:"))) @if let Some(target) = &event.target { " → " (target) } }
        code { (clipped(event.payload.as_str(), 160)) }
    };
    html! { li { @if event.saved { a href={ (ONE) "?seq=" (event.seq) } { (cells) } } @else { div { (cells) } } } }
}

pub async fn one(Operator(visitor): Operator, query: Query) -> Rendered {
    let (gateway, seq) = (visitor.site.gateway.clone(), query.number("seq").unwrap_or(0));
    let read = tokio::task::spawn_blocking(move || {
        let record = gateway.logged(seq)?;
        let event = readable(&event_json(&record));
        Ok::<_, Refusal>((
            event,
            record
                .answer
                .as_ref()
                .and_then(|answer| answer.data.as_ref())
                .map_or(Value::Null, |data| readable(data.as_str())),
            json!(gateway.trace_from(record)?),
        ))
    });
    let (event, answer, trace) = read.await.map_err(Refusal::storage)??;
    let (name, traced) = (text(&event["event_name"]), items(&trace["events"]));
    let link = |seq: &Value, label: Html| html! { a href={ (ONE) "?seq=" (text(seq)) } { (label) } };
    let body = html! {
        (heading(&name, html! { span.muted { "#" (seq) " · " (time(&event["timestamp"])) } }))
        section.card {
            dl.facts {
                @for (label, key) in [("From", "source_id"), ("To", "target_id"), ("Visibility", "visibility"), ("Id", "event_id")] {
                    @if !event[key].is_null() { dt { (label) } dd { (text(&event[key])) } }
                }
                @if !event["cause"].is_null() { dt { "Caused by" } dd { (link(&event["cause"], html! { "#" (text(&event["cause"])) })) } }
            }
            (json_block(&event["payload"]))
            @if !answer.is_null() { h2 { "The answer" } (json_block(&answer)) }
        }
        section.card { h2 { "Its path through the mods" } @for first in traced.iter().take(1) { (path(first)) } }
        section.card {
            h2 { "What it caused" }
            @if traced.len() < 2 { p.muted { "Nothing that was logged." } }
            ol.caused {
                @for each in traced.iter().skip(1).take(200) {
                    li {
                        (link(&each["seq"], html! { "#" (text(&each["seq"])) " " strong { (text(&each["event_name"])) } }))
                        @if each["cause"] != seq { span.muted { " through #" (text(&each["cause"])) } }
                        (path(each))
                    }
                }
            }
            @if traced.len() > 201 { p.muted { "And more. " code { "modhost trace" } " lists them." } }
        }
    };
    visitor.show(Page { section: PATH, title: &name, stream: None, body })
}

fn path(traced: &Value) -> Html {
    html! {
        ol.path {
            @for step in items(&traced["steps"]) {
                @let decided = text(&step["decided"]);
                li { (short(&text(&step["mod"]))) " " (badge(match &*decided { "answered" => "good", "rewrote" => "warn", "failed" => "bad", _ => "" }, &decided)) }
            }
            @if items(&traced["steps"]).is_empty() { li.muted { "No mod was called for it." } }
        }
    }
}
