//! The mods in the order in which an event meets them.

use axum::response::Response;
use maud::{Html, html};
use serde_json::Value;

use super::history::{self, chart};
use super::{one_mod, upload};
use crate::console::live;
use crate::console::session::{Operator, Visitor};
use crate::console::view::{Page, Rendered, badge, count, empty, form, heading, items, size, table, text, url};
use crate::transport::admin::status;

pub const PATH: &str = "/console/pipeline";
pub const TICKS: &str = "/console/ticks";

pub async fn ticks(Operator(visitor): Operator) -> Response {
    live::orders(visitor, (), async |()| {
        tokio::time::sleep(history::INTERVAL).await;
        Ok(((), vec![live::refresh()]))
    })
}

pub async fn page(Operator(visitor): Operator) -> Rendered {
    let status = status::describe(&visitor.site)?;
    let mods = items(&status["mods"]);
    let body = html! {
        (heading("Pipeline", html! {}))
        div #pipeline data-live {
            @for problem in items(&status["problems"]) { p.problem role="alert" { (text(problem)) } }
            dl.totals {
                div { dt { "Health" } dd { @if status["healthy"] == true { (badge("good", "healthy")) } @else { (badge("bad", "unhealthy")) } } }
                div { dt { "Agents" } dd { (text(&status["agents"])) } }
                div { dt { "Last event" } dd { "#" (text(&status["log"]["last_seq"])) } }
                div { dt { "Queued" } dd { (text(&status["queued_events"])) } }
                div { dt { "Log" } dd { (size(&status["log"]["bytes"])) } }
            }
            (nodes(&status["cluster"]))
            @if mods.is_empty() { (empty("No mods are loaded", "Events go straight to their recipients. Drop in a .wasm below, or list a built-in mod in network.yaml.")) }
            ol.pipeline {
                @for (at, each) in mods.iter().enumerate() {
                    @let name = text(&each["name"]);
                    li.card.off[each["state"] == "disabled"] {
                        header {
                            h2 { a href=(url(one_mod::PATH, &[("name", &name)])) { (short(&name)) } }
                            (state(each))
                            div.actions {
                                @if at > 0 { (one_mod::button(&name, "earlier", PATH, "↑", "Move earlier")) }
                                @if at + 1 < mods.len() { (one_mod::button(&name, "later", PATH, "↓", "Move later")) }
                                (one_mod::switch(each, PATH))
                            }
                        }
                        @if each["state"] != "disabled" { (vitals(&visitor, each)) }
                    }
                }
            }
        }
        (form(upload::PATH, html! {
            label.drop {
                strong { "Drop a .wasm here, or choose one" }
                span.muted { "You will see what it asks for before anything is loaded." }
                input type="file" name="component" accept=".wasm" required data-submit;
            }
            noscript { button { "Look at it" } }
        }))
    };
    visitor.show(Page { section: PATH, title: "Pipeline", stream: Some(TICKS.into()), body })
}

fn nodes(cluster: &Value) -> Html {
    html! {
        @if !cluster.is_null() {
            (table(&["Node", "Role", "Last event", "Behind by"], html! {
                @for node in items(&cluster["nodes"]) {
                    tr {
                        td { (text(&node["name"])) @if node["name"] == cluster["node"] { span.muted { " (this one)" } } }
                        td { @if node["name"] == cluster["leader"] { (badge("good", "leader")) } @else { (badge("", "follower")) } }
                        td { "#" (text(&node["last_seq"])) }
                        td { (text(&node["lag"])) }
                    }
                }
            }))
            @if cluster["leader"] != cluster["node"] { p.muted { "The mods run on the leader, whose console has their figures and logs." } }
        }
    }
}

pub fn short(name: &str) -> &str {
    name.strip_prefix("openagents.mods.").unwrap_or(name)
}

pub fn state(described: &Value) -> Html {
    let (state, jobs) = (text(&described["state"]), described["jobs"].as_u64().unwrap_or(0));
    html! {
        span.muted { (text(&described["version"])) }
        (badge(match &*state { "running" => "good", "suspended" => "bad", _ => "" }, &state))
        @if jobs > 0 { (badge("", count(jobs, "job"))) }
        @if described["differs_from_file"] == true { (badge("warn", "differs from network.yaml")) }
    }
}

pub fn vitals(visitor: &Visitor, described: &Value) -> Html {
    let series = visitor.console.history.series(&text(&described["name"]));
    let latency = match series.mean_microseconds.iter().rfind(|mean| **mean > 0.0) {
        None => "–".into(),
        Some(mean) if *mean < 1e3 => format!("{mean:.0} µs"),
        Some(mean) => format!("{:.1} ms", mean / 1e3),
    };
    let rate = format!("{:.0}/s", series.calls_per_second.last().unwrap_or(&0.0));
    html! {
        dl.vitals {
            div { dt { "Calls" } dd { (rate) } dd { (chart(&series.calls_per_second)) } }
            div { dt { "Latency" } dd { (latency) } dd { (chart(&series.mean_microseconds)) } }
            div { dt { "Memory" } dd { (size(&described["memory_bytes"])) } dd { (chart(&series.memory_bytes)) } }
            div.bad[described["errors"] != 0] { dt { "Errors" } dd { (text(&described["errors"])) } dd { (chart(&series.errors)) } }
        }
    }
}
