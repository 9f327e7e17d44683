//! `/api/cache`: each route sends the matching `shared_cache.*` event as the agent that it names.

use std::sync::Arc;

use axum::Router;
use axum::extract::multipart::{MultipartError, MultipartRejection};
use axum::extract::rejection::PathRejection;
use axum::extract::{DefaultBodyLimit, Multipart, Path};
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use futures_util::TryStreamExt;
use serde_json::{Map, Value, json};

use super::wire::{Credentials, required};
use crate::event::{Code, Refusal};
use crate::gateway::Accepted;
use crate::limits;
use crate::transport::http::{self, Site, State, status_of, with_retry_hint};
use crate::transport::v1::query;

const FILE_BYTES: u64 = 50 << 20;
/// For all of an upload's parts but its file.
const FIELD_BYTES: usize = 64 << 10;

pub fn routes() -> Router<Arc<Site>> {
    Router::new()
        .route("/api/cache/upload", post(upload).layer(DefaultBodyLimit::max(FILE_BYTES as usize + (1 << 20))))
        .route("/api/cache/download/{cache_id}", get(download))
        .route("/api/cache/info/{cache_id}", get(info))
}

struct Failure(Refusal);

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self(refusal)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let code = if self.0.code == Code::Unauthenticated { Code::Forbidden } else { self.0.code };
        with_retry_hint(http::json(status_of(code), &json!({ "success": false, "error": self.0.message })))
    }
}

fn unreadable(error: MultipartError) -> Refusal {
    let code = if error.status() == StatusCode::PAYLOAD_TOO_LARGE { Code::TooLarge } else { Code::Invalid };
    Refusal::new(code, error.body_text())
}

async fn upload(site: State, form: Result<Multipart, MultipartRejection>) -> Result<Response, Failure> {
    let mut form = form.map_err(|rejection| Refusal::invalid(rejection.body_text()))?;
    let (mut fields, mut field_bytes, mut file) = (Map::new(), 0, None);
    let paused = |_| Refusal::invalid("the request's body paused for too long");
    while let Some(part) =
        tokio::time::timeout(limits::BODY_PAUSE, form.next_field()).await.map_err(paused)?.map_err(unreadable)?
    {
        let name = part.name().unwrap_or_default().to_owned();
        if name == "file" {
            fields.insert(
                "filename".into(),
                part.file_name().filter(|name| !name.is_empty()).unwrap_or("unnamed_file").into(),
            );
            fields.extend(part.content_type().map(|kind| ("mime_type".into(), kind.into())));
            file = Some(site.receive_file(part.map_err(unreadable), FILE_BYTES, "the cache's limit").await?);
            continue;
        }
        let (mut chunks, mut text) = (part.map_err(unreadable), Vec::new());
        while let Some(chunk) = http::next_chunk(&mut chunks).await? {
            text.extend_from_slice(&chunk);
            if field_bytes + text.len() > FIELD_BYTES {
                return Err(Refusal::too_large(format!("the form's fields are over {FIELD_BYTES} bytes")).into());
            }
        }
        field_bytes += text.len();
        if ["agent_id", "secret", "mime_type", "allowed_agent_groups"].contains(&name.as_str()) {
            fields.insert(
                name,
                String::from_utf8(text).map_err(|_| Refusal::invalid("a field of the form is not UTF-8"))?.into(),
            );
        }
    }

    let field = |name: &str| fields.get(name).and_then(Value::as_str);
    let upload = file.ok_or_else(|| Refusal::invalid("file is required"))?;
    let caller = site.gateway.authenticate(required("agent_id", field("agent_id"))?, field("secret")).await?;
    let groups =
        field("allowed_agent_groups").unwrap_or_default().split(',').map(str::trim).filter(|group| !group.is_empty());
    let payload = json!({ "filename": field("filename"), "mime_type": field("mime_type"), "allowed_agent_groups": groups.collect::<Vec<_>>() });
    let accepted =
        site.gateway.send_upload(&caller, site.request_to_mod("shared_cache.file.upload", &payload)?, upload).await?;
    Ok(http::json(StatusCode::OK, &data_of(&accepted)?))
}

async fn ask(site: &Site, name: &str, id: Result<Path<String>, PathRejection>, uri: &Uri) -> Result<Accepted, Refusal> {
    let (Path(id), credentials) =
        (id.map_err(|rejection| Refusal::invalid(rejection.body_text()))?, query::<Credentials>(uri)?);
    let caller = site.gateway.authenticate(credentials.id().unwrap_or_default(), credentials.secret.as_deref()).await?;
    site.gateway.send(&caller, site.request_to_mod(name, &json!({ "cache_id": id, "stream": true }))?).await
}

fn data_of(accepted: &Accepted) -> Result<Map<String, Value>, Refusal> {
    accepted.answer.as_ref().and_then(|answer| answer.data.as_ref()).map_or(Ok(Map::new()), |data| data.parse())
}

async fn download(site: State, id: Result<Path<String>, PathRejection>, uri: Uri) -> Result<Response, Failure> {
    Ok(site.send_attachment(ask(&site, "shared_cache.file.download", id, &uri).await?)?)
}

async fn info(site: State, id: Result<Path<String>, PathRejection>, uri: Uri) -> Result<Response, Failure> {
    let mut entry = data_of(&ask(&site, "shared_cache.get", id, &uri).await?)?;
    entry.shift_remove("value");
    ["filename", "file_size"].into_iter().for_each(|key| _ = entry.entry(key).or_insert(Value::Null));
    Ok(http::json(StatusCode::OK, &entry))
}
