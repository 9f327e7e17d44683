//! The events that the network has schemas for, and a form that sends one.

use axum::extract::Request;
use maud::{Html, html};
use serde_json::{Value, json};

use super::events;
use super::pipeline::short;
use crate::console::form::{Fields, Query};
use crate::console::session::{Operator, Visitor};
use crate::console::view::{
    Page, Rendered, badge, empty, field, form, heading, items, json_block, readable, search, table, text, textarea,
    url, with_code,
};
use crate::event::{Draft, Json, Refusal, parse_json};
use crate::gateway::ports::SchemaRole;
use crate::schema::Shapes;

pub const PATH: &str = "/console/catalogue";
/// In place of a name: any event.
const BLANK: &str = "new";

pub async fn page(Operator(visitor): Operator, query: Query) -> Rendered {
    if let Some(name) = query.given("event") {
        return entry(&visitor, if name == BLANK { "" } else { name }, html! {});
    }
    let (lineup, wanted) = (visitor.site.gateway.lineup(), query.text("q"));
    let found: Vec<_> = lineup.schemas.described.iter().filter(|(name, _)| name.contains(wanted.trim())).collect();
    let body = html! {
        (heading("Catalogue", html! { (search(PATH, "q", wanted, "Find an event")) a.button href=(url(PATH, &[("event", BLANK)])) { "Send any event" } }))
        @if found.is_empty() {
            (empty("No event has a schema by that name", "Mods describe theirs, and network.yaml can declare more under `events`. Any other can still be sent."))
        } @else {
            (table(&["Event", "Is", "Mod"], html! {
                @for (name, described) in found {
                    tr {
                        td { a href=(url(PATH, &[("event", name)])) { (name) } }
                        td { (badge(if described.role == SchemaRole::Emitted { "" } else { "good" }, text(&json!(described.role)))) }
                        td.muted { (short(described.owner.as_deref().unwrap_or("network.yaml"))) }
                    }
                }
            }))
        }
    };
    visitor.show(Page { section: PATH, title: "Catalogue", stream: None, body })
}

fn entry(visitor: &Visitor, name: &str, result: Html) -> Rendered {
    let lineup = visitor.site.gateway.lineup();
    let schema = lineup.schemas.described.get(name).map_or(&Value::Null, |described| &described.payload);
    let (shapes, title) = (Shapes::of(schema, schema), if name.is_empty() { "Send an event" } else { name });
    let is_required = |key: &str| items(&schema["required"]).iter().any(|each| each == key);
    let skeleton: serde_json::Map<_, _> = shapes
        .properties()
        .filter(|(key, _)| is_required(key))
        .map(|(key, each)| (key.clone(), example(each, schema)))
        .collect();
    let body = html! {
        (heading(title, html! {}))
        @if let Some(description) = shapes.keyword("description") { p { (with_code(&text(description))) } }
        section.card data-keep {
            (form(PATH, html! {
                div.pair {
                    (field("Name", html! { input name="event" value=(name) required placeholder="order.placed"; }))
                    (field("Target", html! { input name="target" placeholder="none, ID, channel:NAME, group:NAME or mod:NAME"; }))
                }
                (field("Payload, as JSON", textarea("payload", 6, &format!("{:#}", Value::Object(skeleton)))))
                div.actions { button.primary { "Send" } span.muted { "It is sent for real, as " (visitor.name()) "." } }
            }))
        }
        div #result data-live aria-live="polite" { (result) }
        @if shapes.properties().next().is_some() {
            (table(&["Field", "Type", "Notes"], html! {
                @for (key, each) in shapes.properties() {
                    @let shapes = Shapes::of(each, schema);
                    tr {
                        td { code { (key) } @if is_required(key) { " " (badge("", "required")) } }
                        td.muted { (["string", "integer", "number", "boolean", "array", "object"].into_iter().filter(|kind| shapes.allows(kind)).collect::<Vec<_>>().join(", ")) }
                        td { (with_code(&shapes.keyword("description").map(text).unwrap_or_default())) }
                    }
                }
            }))
        }
    };
    visitor.show(Page { section: PATH, title, stream: None, body })
}

fn example(schema: &Value, root: &Value) -> Value {
    let shapes = Shapes::of(schema, root);
    let blanks = [
        ("string", json!("")),
        ("integer", json!(0)),
        ("number", json!(0)),
        ("boolean", json!(false)),
        ("array", json!([])),
        ("object", json!({})),
    ];
    let constant = shapes.constants().next().cloned();
    constant
        .or_else(|| blanks.into_iter().find(|(kind, _)| shapes.allows(kind)).map(|(_, blank)| blank))
        .unwrap_or_default()
}

pub async fn send(Operator(visitor): Operator, request: Request) -> Rendered {
    let fields = Fields::read(&visitor.site, request, visitor.site.listener.max_message_bytes).await?;
    let payload: Json = parse_json(fields.given("payload").unwrap_or("{}").as_bytes())
        .map_err(|refusal| Refusal::invalid(format!("payload: {refusal}")))?;
    let (name, target) = (fields.text("event").trim(), fields.given("target").map(|target| target.trim().into()));
    let accepted = crate::transport::run_or_send(
        &visitor.site,
        visitor.agent().await,
        Draft { target, for_subscribers: true, ..Draft::new(name, payload) },
    )
    .await?;
    let result = html! {
        section.card {
            h2 { "Sent" @if let Some(seq) = accepted.seq { " as " a href={ (events::ONE) "?seq=" (seq) } { "#" (seq) } } }
            @match accepted.answer.and_then(|answer| answer.data) {
                Some(data) => (json_block(&readable(data.as_str()))),
                None => p.muted { "There is no answer." },
            }
        }
    };
    entry(&visitor, name, result)
}
