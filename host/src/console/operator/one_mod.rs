//! One mod: its config, log and state, and the changes that an operator can make to it.

use axum::extract::Request;
use maud::{Html, html};
use serde_json::{Value, json};

use super::config_form::ConfigForm;
use super::pipeline::{self, short};
use super::upload::describe_manifest;
use crate::console::form::{Fields, Query};
use crate::console::session::{Operator, Visitor};
use crate::console::view::{
    Page, Rendered, badge, clipped, empty, form, heading, hidden, items, json_block, size, table, text, time, url,
};
use crate::event::Refusal;
use crate::gateway::Progress;
use crate::gateway::mods::{Level, Upgrade, position};
use crate::transport::admin::status;

pub const PATH: &str = "/console/mod";
const TABS: [(&str, &str); 4] = [("", "Overview"), ("config", "Config"), ("log", "Log"), ("state", "State")];
const SHOWN: usize = 100;

pub async fn page(Operator(visitor): Operator, query: Query) -> Rendered {
    let gateway = &visitor.site.gateway;
    let (name, tab) = (gateway.mod_name(query.text("name"))?, query.text("tab"));
    let described = status::mods(gateway)?.into_iter().find(|each| each["name"] == name.as_str());
    let described = described.ok_or_else(|| Refusal::not_found(format!("the mod {name} is not in the pipeline")))?;
    let here = url(PATH, &[("name", &name), ("tab", tab)]);
    let body = html! {
        div #title data-live {
            (heading(short(&name), html! {
                (pipeline::state(&described))
                @if !items(&described["earlier_digests"]).is_empty() { (button(&name, "rollback", &here, "Roll back", "")) }
                (switch(&described, &here))
                (button(&name, "unload", pipeline::PATH, "Unload", ""))
            }))
        }
        nav.tabs aria-label="This mod" {
            @for (key, label) in TABS { a href=(url(PATH, &[("name", &name), ("tab", key)])) aria-current=[(key == tab).then_some("page")] { (label) } }
        }
        @match tab {
            "config" => (config(&visitor, &name, &here)),
            "log" => div #log data-live { (log(&visitor, &name)) },
            "state" => (state(&visitor, &name, &query)?),
            _ => (overview(&visitor, &name, &described)),
        }
    };
    visitor.show(Page { section: pipeline::PATH, title: short(&name), stream: Some(pipeline::TICKS.into()), body })
}

pub fn button(name: &str, action: &str, next: &str, label: &str, hint: &str) -> Html {
    let hint = (!hint.is_empty()).then_some(hint);
    form(
        PATH,
        html! { (hidden(&[("name", name), ("do", action), ("next", next)])) button id={ (action) " " (name) } title=[hint] aria-label=[hint] { (label) } },
    )
}

pub fn switch(described: &Value, next: &str) -> Html {
    let (action, label) = if described["state"] == "disabled" { ("enable", "Enable") } else { ("disable", "Disable") };
    button(&text(&described["name"]), action, next, label, "")
}

fn overview(visitor: &Visitor, name: &str, described: &Value) -> Html {
    html! {
        section.card #vitals data-live {
            (pipeline::vitals(visitor, described))
            p.muted { "Version " code { (text(&described["digest"]).get(..12).unwrap_or_default()) } " · " (size(&described["state_bytes"])) " of state · " (size(&described["blob_bytes"])) " of blobs" }
        }
        @if let Some(running) = visitor.site.gateway.lineup().find(name) { section.card { (describe_manifest(running.manifest(), &running.subscriptions())) } }
        details.card { summary { "Grants and limits" } (json_block(&json!({ "grants": described["grants"], "limits": described["limits"] }))) }
    }
}

fn config_form(visitor: &Visitor, name: &str) -> Result<ConfigForm, Refusal> {
    let (gateway, settings) = (&visitor.site.gateway, visitor.site.gateway.directory().stored_settings().clone());
    let running =
        gateway.lineup().find(name).cloned().ok_or_else(|| Refusal::conflict("enable the mod to edit its config"))?;
    Ok(ConfigForm::new(running.manifest(), settings.live.mods[position(&settings.live.mods, name)?].config.clone()))
}

fn config(visitor: &Visitor, name: &str, here: &str) -> Html {
    let Ok(config) = config_form(visitor, name) else {
        return empty("The mod is not running", "Enable it to edit its config.");
    };
    if config.is_empty() {
        return empty("Nothing to set", "This mod takes no config.");
    }
    html! {
        section.card #config data-after-submit {
            (form(PATH, html! {
                (hidden(&[("name", name), ("do", "configure"), ("next", here)]))
                (config.fields())
                div.actions { button.primary { "Apply" } span.muted { "It loads the mod again. network.yaml is not written." } }
            }))
        }
    }
}

fn log(visitor: &Visitor, name: &str) -> Html {
    let lines = visitor.site.gateway.telemetry(name).unwrap_or_default().lines_after(0);
    if lines.is_empty() {
        return empty(
            "Nothing has been logged",
            "What the mod logs or prints, and any crash, shows here as it happens.",
        );
    }
    table(
        &["Time", "Level", "Message"],
        html! {
            @for line in lines.iter().rev().take(SHOWN) {
                @let tone = match line.level { Level::Error => "bad", Level::Warn => "warn", _ => "" };
                tr { td { (time(&json!(line.unix_micros / 1_000_000))) } td { (badge(tone, text(&json!(line.level)))) } td.data { (line.message) } }
            }
        },
    )
}

fn state(visitor: &Visitor, name: &str, query: &Query) -> Result<Html, Refusal> {
    let prefix = query.text("prefix");
    let (entries, has_more) = visitor.site.gateway.mod_state(name, prefix, query.given("after"), SHOWN)?;
    Ok(html! {
        form.filters action=(PATH) role="search" {
            (hidden(&[("name", name), ("tab", "state")]))
            input type="search" name="prefix" value=(prefix) placeholder="Keys that start with…" aria-label="Keys that start with";
        }
        @if let Some((last, _)) = entries.last() {
            (table(&["Key", "Value"], html! { @for (key, value) in &entries { tr { td.data { (key) } td.data { (clipped(value, 600)) } } } }))
            @if has_more { nav.pager { a href=(url(PATH, &[("name", name), ("tab", "state"), ("prefix", prefix), ("after", last)])) { "More →" } } }
        } @else {
            (empty("No entries", "What the mod stores shows here, in key order."))
        }
    })
}

pub async fn change(Operator(visitor): Operator, request: Request) -> Rendered {
    let (gateway, progress) = (&visitor.site.gateway, Progress::default());
    let fields = Fields::read(&visitor.site, request, visitor.site.listener.max_message_bytes).await?;
    let name = fields.text("name");
    let applied = match fields.text("do") {
        action @ ("enable" | "disable") => gateway.enable_mod(name, action == "enable", progress).await,
        action @ ("earlier" | "later") => gateway.move_mod(name, if action == "earlier" { -1 } else { 1 }).await,
        "rollback" => gateway.roll_back_mod(name, progress).await,
        "unload" => gateway.unload_mod(name).await,
        "configure" => {
            let config = Some(config_form(&visitor, name)?.apply(&fields)?);
            gateway.load_mod(Upgrade { name: Some(name.into()), config, ..Upgrade::default() }, progress).await
        }
        _ => Err(Refusal::invalid("there is no such action")),
    };
    status::log_change(&applied?);
    Ok(fields.go_on())
}
