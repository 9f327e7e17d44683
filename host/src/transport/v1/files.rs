use axum::body::HttpBody;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, Request};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::Response;
use serde::Deserialize;
use serde_json::json;

use crate::event::{Draft, Name, Refusal};
use crate::transport::http::{State, chunks_of, json};

const LIMIT_NAME: &str = "this transport's max_upload_size";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct UploadQuery {
    filename: String,
    target_id: Option<Name>,
}

pub async fn upload(site: State, request: Request) -> Result<Response, Refusal> {
    let caller = super::caller(&site, request.headers()).await?;
    let UploadQuery { filename, target_id } = super::query(request.uri())?;
    let mime_type = request.headers().get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    let draft =
        site.request_to_mod("workspace.file.upload", &json!({ "filename": filename, "mime_type": mime_type }))?;
    let draft = Draft { target: target_id.filter(|target| !target.is_empty()), ..draft };
    draft.check()?;

    let limit = site.listener.max_upload_bytes;
    if request.body().size_hint().lower() > limit {
        return Err(Refusal::too_large(format!("the file is over {LIMIT_NAME}, {limit} bytes")));
    }
    let upload = site.receive_file(chunks_of(request.into_body()), limit, LIMIT_NAME).await?;
    let accepted = site.gateway.send_upload(&caller, draft, upload).await?;
    Ok(json(StatusCode::CREATED, &accepted.answer.and_then(|answer| answer.data).unwrap_or_default()))
}

pub async fn download(
    site: State,
    id: Result<Path<String>, PathRejection>,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    let caller = super::caller(&site, &headers).await?;
    let Path(id) = id.map_err(|rejection| Refusal::invalid(rejection.body_text()))?;
    let request = site.request_to_mod("workspace.file.download", &json!({ "file_id": id }))?;
    site.send_attachment(site.gateway.send(&caller, request).await?)
}
