//! Files as streams. The host only carries the bytes: whichever mod answers these events owns them.

use axum::body::HttpBody;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, Request};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::Response;

use serde::Deserialize;
use serde_json::json;
use tokio::io::{AsyncWriteExt, BufWriter};

use crate::event::{Code, Draft, Json, Name, Refusal};
use crate::gateway::ports::SchemaRole;
use crate::limits;
use crate::transport::http::{self, Site, State, json, next_chunk};

const BUFFER_BYTES: usize = 512 << 10;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct UploadQuery {
    filename: String,
    target_id: Option<Name>,
}

pub async fn upload(site: State, request: Request) -> Result<Response, Refusal> {
    let caller = super::caller(&site, request.headers())?;
    let UploadQuery { filename, target_id } = super::query(request.uri())?;
    let mime_type = request.headers().get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    let draft =
        request_to_mod(&site, "workspace.file.upload", &json!({ "filename": filename, "mime_type": mime_type }))?;
    let draft = Draft { target: target_id.filter(|target| !target.is_empty()), ..draft };
    draft.check()?;

    let limit = site.listener.max_upload_bytes;
    let too_large = || Refusal::too_large(format!("the file is over this transport's max_upload_size, {limit} bytes"));
    if request.body().size_hint().lower() > limit {
        return Err(too_large());
    }
    let busy =
        || Refusal::new(Code::Overloaded, format!("{} uploads are in progress; retry later", limits::UPLOADS_AT_ONCE));
    let _turn = site.uploads.try_acquire().map_err(|_| busy())?;
    let (upload, file) = site.gateway.start_upload()?;
    let mut file = BufWriter::with_capacity(BUFFER_BYTES, tokio::fs::File::from_std(file));
    let (mut chunks, mut size) = (request.into_body().into_data_stream(), 0);
    while let Some(chunk) = next_chunk(&mut chunks).await? {
        size += chunk.len() as u64;
        if size > limit {
            return Err(too_large());
        }
        file.write_all(&chunk).await.map_err(Refusal::storage)?;
    }
    // Synced here, so that the commit, which every sender waits for, finds nothing left to write.
    file.flush().await.map_err(Refusal::storage)?;
    file.get_ref().sync_all().await.map_err(Refusal::storage)?;

    let accepted = site.gateway.send_upload(&caller, draft, upload, size).await?;
    Ok(json(StatusCode::CREATED, &accepted.answer.and_then(|answer| answer.data).unwrap_or_default()))
}

pub async fn download(
    site: State,
    id: Result<Path<String>, PathRejection>,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    #[derive(Deserialize)]
    struct Described {
        filename: Option<String>,
        mime_type: Option<String>,
    }

    let caller = super::caller(&site, &headers)?;
    let Path(id) = id.map_err(|rejection| Refusal::invalid(rejection.body_text()))?;
    let accepted = site
        .gateway
        .send(&caller, request_to_mod(&site, "workspace.file.download", &json!({ "file_id": id }))?)
        .await?;
    let file = site.gateway.open_attachment(&accepted)?.ok_or_else(|| Refusal::not_found("there is no such file"))?;
    let described: Described = accepted.answer.and_then(|answer| answer.data).unwrap_or_default().parse()?;
    http::download(file, &described.filename.unwrap_or(id), described.mime_type)
}

/// Refused unless a mod answers it, since it would otherwise be delivered like any event.
fn request_to_mod(site: &Site, name: &str, payload: &serde_json::Value) -> Result<Draft, Refusal> {
    let lineup = site.gateway.lineup();
    let mut described = lineup.mods.iter().flat_map(|running| &running.manifest().events);
    if !described.any(|event| event.name == name && event.role == SchemaRole::Request) {
        return Err(Refusal::not_found(format!("no mod of this network answers {name}; workspace.messaging does")));
    }
    Ok(Draft::new(name, Json::of(payload)))
}
