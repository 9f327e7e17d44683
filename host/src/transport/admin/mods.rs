use std::sync::Arc;

use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::Response;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Named, long_work, status};
use crate::event::{Name, Refusal, parse_json};
use crate::gateway::mods::{Applied, Upgrade};
use crate::gateway::ports::Ports;
use crate::gateway::{Gateway, Progress};
use crate::limits;
use crate::store::{FileFolder, MemoryStore};
use crate::transport::http::{Site, State, json};
use crate::transport::v1::query;

const DEFAULT_DIFF_EVENTS: u64 = 10_000;
const DEFAULT_STATE_ENTRIES: usize = 100;

/// The body is the component, or empty to keep the code. `config`, `grants` and `limits` are JSON.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct UpgradeQuery {
    name: Option<String>,
    config: Option<String>,
    grants: Option<String>,
    limits: Option<String>,
    before: Option<String>,
    #[serde(default)]
    backfill: bool,
    /// For a diff.
    events: Option<u64>,
}

async fn read_upgrade(site: &Site, request: Request) -> Result<(Upgrade, Option<u64>, HeaderMap), Refusal> {
    fn parsed<T: DeserializeOwned>(key: &str, json: Option<String>) -> Result<Option<T>, Refusal> {
        json.map(|json| parse_json(json.as_bytes()).map_err(|refusal| Refusal::invalid(format!("{key}: {refusal}"))))
            .transpose()
    }
    let (parts, body) = request.into_parts();
    let wasm = site.read_body_up_to(body, limits::MOD_FILE_BYTES, "the largest mod").await?;
    let UpgradeQuery { name, config, grants, limits, before, backfill, events } = query(&parts.uri)?;
    let upgrade = Upgrade {
        wasm: Some(wasm.to_vec()).filter(|wasm| !wasm.is_empty()),
        config: parsed("config", config)?,
        grants: parsed("grants", grants)?,
        limits: parsed("limits", limits)?,
        name,
        before,
        backfill,
    };
    Ok((upgrade, events, parts.headers))
}

fn changed(gateway: &Gateway, applied: &Applied<Name>) -> Result<Value, Refusal> {
    let mut result = status::describe_change(applied);
    result["mod"] =
        status::mods(gateway)?.into_iter().find(|described| described["name"] == applied.value.as_str()).into();
    status::log_change(applied);
    Ok(result)
}

pub async fn list(site: State) -> Result<Response, Refusal> {
    Ok(json(StatusCode::OK, &json!({ "mods": status::mods(&site.gateway)? })))
}

pub async fn load(site: State, request: Request) -> Result<Response, Refusal> {
    let (upgrade, _, headers) = read_upgrade(&site, request).await?;
    long_work(&headers, async move |progress| changed(&site.gateway, &site.gateway.load_mod(upgrade, progress).await?))
        .await
}

pub async fn unload(site: State, path: Named, headers: HeaderMap) -> Result<Response, Refusal> {
    let name = super::name(path)?;
    long_work(&headers, async move |_| changed(&site.gateway, &site.gateway.unload_mod(&name).await?)).await
}

pub async fn enable(site: State, path: Named, headers: HeaderMap) -> Result<Response, Refusal> {
    switch(site, super::name(path)?, headers, true).await
}

pub async fn disable(site: State, path: Named, headers: HeaderMap) -> Result<Response, Refusal> {
    switch(site, super::name(path)?, headers, false).await
}

async fn switch(site: State, name: String, headers: HeaderMap, enabled: bool) -> Result<Response, Refusal> {
    long_work(&headers, async move |progress| {
        changed(&site.gateway, &site.gateway.enable_mod(&name, enabled, progress).await?)
    })
    .await
}

pub async fn roll_back(site: State, path: Named, headers: HeaderMap) -> Result<Response, Refusal> {
    let name = super::name(path)?;
    long_work(&headers, async move |progress| {
        changed(&site.gateway, &site.gateway.roll_back_mod(&name, progress).await?)
    })
    .await
}

pub async fn purge(site: State, path: Named, headers: HeaderMap) -> Result<Response, Refusal> {
    let name = site.gateway.mod_name(&super::name(path)?)?;
    let purge = async move |progress| {
        let freed = site.gateway.purge_mod(name.clone(), progress).await?;
        tracing::info!("an operator purged the state of {name}");
        Ok(json!({ "name": name, "state_bytes": freed.state_bytes, "blob_bytes": freed.blob_bytes }))
    };
    long_work(&headers, purge).await
}

pub async fn diff(site: State, path: Named, request: Request) -> Result<Response, Refusal> {
    let (upgrade, events, headers) = read_upgrade(&site, request).await?;
    let name = site.gateway.mod_name(&super::name(path)?)?;
    long_work(&headers, async move |progress| compare(&site, &name, upgrade, events, progress).await).await
}

pub async fn compare(
    site: &Site,
    name: &str,
    upgrade: Upgrade,
    events: Option<u64>,
    progress: Progress,
) -> Result<Value, Refusal> {
    let events = events.unwrap_or(DEFAULT_DIFF_EVENTS);
    if !(1..=limits::DIFF_EVENTS).contains(&events) {
        return Err(Refusal::invalid(format!("events: must be from 1 to {}", limits::DIFF_EVENTS)));
    }
    let folder = tempfile::tempdir().map_err(Refusal::storage)?;
    let scratch = |side: &str| {
        let files = Arc::new(FileFolder::open(&folder.path().join(side)).map_err(Refusal::storage)?);
        Ok(Ports {
            store: Arc::new(MemoryStore::default()),
            blobs: files.clone(),
            code: files,
            sandbox: Arc::clone(&site.sandbox),
            cluster: None,
        })
    };
    let [live, candidate]: [Result<Ports, Refusal>; 2] = ["live", "candidate"].map(scratch);
    Ok(json!(site.gateway.diff_mod(name, upgrade, events, [live?, candidate?], progress).await?))
}

pub async fn logs(site: State, path: Named, uri: Uri) -> Result<Response, Refusal> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Query {
        after: Option<u64>,
    }
    let (name, Query { after }) = (site.gateway.mod_name(&super::name(path)?)?, query(&uri)?);
    if let Some(cluster) = site.gateway.cluster_status().filter(|_| !site.gateway.is_leading()) {
        return Err(Refusal::conflict(format!(
            "mods run and log on the leader: ask {}",
            cluster.leader.as_deref().unwrap_or("it once there is one")
        )));
    }
    let lines = site.gateway.telemetry(&name).unwrap_or_default().lines_after(after.unwrap_or(0));
    Ok(json(StatusCode::OK, &json!({ "lines": lines })))
}

pub async fn state(site: State, path: Named, uri: Uri) -> Result<Response, Refusal> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Query {
        #[serde(default)]
        prefix: String,
        after: Option<String>,
        limit: Option<usize>,
    }
    let (name, Query { prefix, after, limit }) = (site.gateway.mod_name(&super::name(path)?)?, query(&uri)?);
    let (entries, has_more) =
        site.gateway.mod_state(&name, &prefix, after.as_deref(), limit.unwrap_or(DEFAULT_STATE_ENTRIES))?;
    let entries = entries.into_iter().map(|(key, value)| json!({ "key": key, "value": value }));
    Ok(json(StatusCode::OK, &json!({ "entries": entries.collect::<Value>(), "has_more": has_more })))
}
