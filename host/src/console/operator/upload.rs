//! A dropped `.wasm`: what it asks for, what it would do differently, and loading it.

use std::sync::Arc;

use axum::extract::Request;
use axum::response::{IntoResponse, Redirect};
use maud::{Html, html};
use serde_json::{Value, json};

use super::config_form::ConfigForm;
use super::{one_mod, pipeline};
use crate::config::parse_yaml;
use crate::console::form::{self, Fields, Query, unreadable};
use crate::console::session::{Operator, Visitor};
use crate::console::view::{
    Page, Rendered, badge, count, field, form, heading, hidden, items, json_block, size, text, textarea, url,
};
use crate::event::{Name, Refusal};
use crate::gateway::Progress;
use crate::gateway::identity::Digest;
use crate::gateway::mods::{Grants, ModSpec, Upgrade, addition_for};
use crate::gateway::ports::{Manifest, ModSubscription, Program, SchemaRole};
use crate::limits;
use crate::transport::admin::{self, status};

pub const PATH: &str = "/console/upload";
pub const DECIDE: &str = "/console/upload/decide";

pub async fn receive(Operator(visitor): Operator, request: Request) -> Rendered {
    let mut parts = form::whole(&visitor.site, request, limits::MOD_FILE_BYTES).await?;
    let part = parts.next_field().await.map_err(unreadable)?.ok_or_else(|| Refusal::invalid("choose a .wasm file"))?;
    let wasm = Arc::new(part.bytes().await.map_err(unreadable)?.to_vec());
    let candidate = Candidate::of(&visitor, Arc::clone(&wasm)).await?;
    *visitor.console.sessions.candidate.lock() = Some(wasm);
    Ok(Redirect::to(&url(PATH, &[("digest", &candidate.digest)])).into_response())
}

struct Candidate {
    wasm: Arc<Vec<u8>>,
    digest: String,
    program: Arc<dyn Program>,
    name: Name,
    /// What it would replace.
    listed: Option<ModSpec>,
}

impl Candidate {
    async fn of(visitor: &Visitor, wasm: Arc<Vec<u8>>) -> Result<Self, Refusal> {
        let gateway = &visitor.site.gateway;
        let (name, program) = gateway.identify(wasm.to_vec()).await?;
        let listed = gateway.directory().settings().mods.iter().find(|spec| spec.name == name).cloned();
        Ok(Self { digest: Digest::of(&*wasm).to_string(), wasm, program, name, listed })
    }

    /// By its digest, so that what is loaded is what was looked at.
    async fn kept(visitor: &Visitor, digest: &str) -> Result<Self, Refusal> {
        let wasm =
            visitor.console.sessions.candidate.lock().clone().filter(|wasm| Digest::of(&**wasm).to_string() == digest);
        Self::of(visitor, wasm.ok_or_else(|| Refusal::not_found("that file is no longer waiting: drop it in again"))?)
            .await
    }

    fn config_form(&self) -> ConfigForm {
        ConfigForm::new(
            self.program.manifest(),
            self.listed.as_ref().map(|spec| spec.config.clone()).unwrap_or_default(),
        )
    }

    fn upgrade(&self, fields: &Fields) -> Result<Upgrade, Refusal> {
        let grants = fields
            .given("grants")
            .filter(|yaml| !yaml.trim().is_empty())
            .map(|yaml| parse_yaml::<Grants>(yaml.as_bytes(), "grants"));
        Ok(Upgrade {
            name: Some(self.name.to_string()),
            wasm: Some(self.wasm.to_vec()),
            config: Some(self.config_form().apply(fields)?),
            grants: grants.transpose().map_err(|error| Refusal::invalid(error.to_string()))?,
            ..Upgrade::default()
        })
    }

    fn page(&self, visitor: &Visitor, comparison: Html) -> Rendered {
        let (manifest, is_running) =
            (self.program.manifest(), visitor.site.gateway.lineup().find(&self.name).is_some());
        let title = format!("{} {}", pipeline::short(&self.name), manifest.version);
        let body = html! {
            (heading(&title, html! { (badge("", size(&json!(self.wasm.len())))) (badge("warn", if self.listed.is_some() { "would replace the listed one" } else { "would be added last" })) }))
            @for problem in &manifest.unmet { p.problem { (problem) } }
            section.card { (describe_manifest(manifest, &manifest.subscriptions)) }
            section.card data-keep {
                (form(DECIDE, html! {
                    (hidden(&[("digest", &self.digest)]))
                    (self.config_form().fields())
                    (field(if self.listed.is_some() { "Grants, as YAML. Leave it empty to keep those that the mod has" } else { "Grants, as YAML. It has none unless you write them here" }, textarea("grants", 2, "")))
                    div.actions {
                        @if is_running { button name="do" value="compare" { "Compare on recorded traffic" } }
                        button.primary name="do" value="load" { "Load it" }
                    }
                }))
            }
            div #comparison data-live aria-live="polite" { (comparison) }
        };
        visitor.show(Page { section: pipeline::PATH, title: &title, stream: None, body })
    }
}

pub async fn review(Operator(visitor): Operator, query: Query) -> Rendered {
    Candidate::kept(&visitor, query.text("digest")).await?.page(&visitor, html! {})
}

pub async fn decide(Operator(visitor): Operator, request: Request) -> Rendered {
    let fields = Fields::read(&visitor.site, request, visitor.site.listener.max_message_bytes).await?;
    let candidate = Candidate::kept(&visitor, fields.text("digest")).await?;
    let upgrade = candidate.upgrade(&fields)?;
    if fields.text("do") != "load" {
        let diff = admin::compare(&visitor.site, &candidate.name, upgrade, None, Progress::default()).await?;
        return candidate.page(&visitor, comparison(&diff));
    }
    status::log_change(&visitor.site.gateway.load_mod(upgrade, Progress::default()).await?);
    visitor.console.sessions.candidate.lock().take();
    Ok(Redirect::to(&url(one_mod::PATH, &[("name", &candidate.name)])).into_response())
}

pub fn describe_manifest(manifest: &Manifest, subscriptions: &[ModSubscription]) -> Html {
    let heard = subscriptions.iter().map(|each| format!("{} ({})", each.pattern.as_str(), text(&json!(each.mode))));
    let emitted =
        manifest.events.iter().filter(|event| event.role != SchemaRole::Request).map(|event| event.name.to_string());
    let rows: [(_, Vec<_>); 4] = [
        ("Asks for", manifest.grants.iter().map(addition_for).collect()),
        ("Is called for", heard.collect()),
        ("Emits", emitted.collect()),
        (
            "Offers",
            manifest
                .tools
                .iter()
                .chain(manifest.routes.iter().map(|route| &route.entry))
                .map(|tool| tool.name.clone())
                .collect(),
        ),
    ];
    html! {
        p { (manifest.description) }
        dl.facts { @for (label, values) in rows { dt { (label) } dd { @for value in &values { code { (value) } " " } @if values.is_empty() { span.muted { "nothing" } } } } }
    }
}

fn comparison(diff: &Value) -> Html {
    let milliseconds = |key: &str| format!("{:.1} ms", diff[key].as_f64().unwrap_or(0.0) * 1e3);
    html! {
        section.card {
            h2 { "On " (count(diff["events"].as_u64().unwrap_or(0), "recorded event")) }
            p.muted { "The live version took " (milliseconds("live_seconds")) ", and this one " (milliseconds("candidate_seconds")) ". Nothing was changed." }
            @for kind in ["replies", "emits", "writes"] {
                @let differing = diff[kind]["count"].as_u64().unwrap_or(0);
                h3 { "Its " (kind) " " @if differing == 0 { (badge("good", "are the same")) } @else { (badge("warn", format!("differ for {}", count(differing, "event")))) } }
                @for example in items(&diff[kind]["examples"]) {
                    p { code { "#" (text(&example["seq"])) " " (text(&example["event_name"])) } }
                    div.pair { @for (label, key) in [("Live", "live"), ("This one", "candidate")] { div { small { (label) } (json_block(&example[key])) } } }
                }
            }
        }
    }
}
