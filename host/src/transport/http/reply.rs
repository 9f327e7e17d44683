use axum::body::Body;
use axum::http::StatusCode;
use axum::http::header::{self, HeaderValue};
use axum::response::{IntoResponse, Response};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::JsonSchema;
use serde::Serialize;
use tokio_util::io::ReaderStream;

use crate::event::{Code, Json, Refusal};

pub fn json(status: StatusCode, value: &impl Serialize) -> Response {
    let mut bytes = Vec::with_capacity(512);
    serde_json::to_writer(&mut bytes, value).expect("the host's own values have string keys");
    json_bytes(status, bytes)
}

pub fn json_bytes(status: StatusCode, bytes: Vec<u8>) -> Response {
    let mut response = Response::new(Body::from(bytes));
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

pub fn status_of(code: Code) -> StatusCode {
    match code {
        Code::Invalid => StatusCode::BAD_REQUEST,
        Code::Unauthenticated => StatusCode::UNAUTHORIZED,
        Code::Forbidden => StatusCode::FORBIDDEN,
        Code::NotFound => StatusCode::NOT_FOUND,
        Code::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
        Code::Conflict => StatusCode::CONFLICT,
        Code::StorageFull => StatusCode::INSUFFICIENT_STORAGE,
        Code::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Code::SchemaMismatch | Code::Unanswered => StatusCode::UNPROCESSABLE_ENTITY,
        Code::RateLimited => StatusCode::TOO_MANY_REQUESTS,
        Code::Overloaded | Code::Stopping | Code::ModSuspended => StatusCode::SERVICE_UNAVAILABLE,
        Code::ModFailed | Code::EmitLoop | Code::StorageFailed | Code::OutcomeUnknown => {
            StatusCode::INTERNAL_SERVER_ERROR
        }
    }
}

/// RFC 9457 problem details.
#[derive(Serialize, JsonSchema)]
pub struct Problem {
    title: &'static str,
    status: u16,
    /// Stable, so match on this.
    code: Code,
    /// For people. Its wording can change.
    detail: String,
    /// From the mod that refused, or for `schema_mismatch` the `path` of the field as a JSON pointer.
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<Json>,
}

impl From<Refusal> for Problem {
    fn from(Refusal { code, message, data }: Refusal) -> Self {
        let status = status_of(code);
        Self {
            title: status.canonical_reason().unwrap_or_default(),
            status: status.as_u16(),
            code,
            detail: message,
            data,
        }
    }
}

pub fn problem(refusal: Refusal) -> Response {
    let mut response = with_retry_hint(json(status_of(refusal.code), &Problem::from(refusal)));
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/problem+json"));
    if response.status() == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        problem(self)
    }
}

pub fn with_retry_hint(mut response: Response) -> Response {
    if matches!(response.status(), StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE) {
        response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
    }
    response
}

/// Streams a file that an agent uploaded.
pub fn download(file: std::fs::File, filename: &str, mime_type: Option<String>) -> Result<Response, Refusal> {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');
    let size = file.metadata().map_err(Refusal::storage)?.len();
    let plain =
        filename.replace(|each: char| !(each.is_ascii_graphic() || each == ' ') || each == '"' || each == '\\', "_");
    let exact = if plain == filename {
        String::new()
    } else {
        format!("; filename*=UTF-8''{}", utf8_percent_encode(filename, ESCAPED))
    };
    let disposition = HeaderValue::try_from(format!("attachment; filename=\"{plain}\"{exact}"));
    let mime_type = mime_type
        .and_then(|kind| HeaderValue::try_from(kind).ok())
        .filter(|kind| !kind.is_empty() && kind.to_str().is_ok());

    let mut response =
        Response::new(Body::from_stream(ReaderStream::with_capacity(tokio::fs::File::from_std(file), 512 << 10)));
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_TYPE, mime_type.unwrap_or(HeaderValue::from_static("application/octet-stream")));
    headers.insert(header::CONTENT_LENGTH, size.into());
    headers.extend(disposition.map(|disposition| (header::CONTENT_DISPOSITION, disposition)));
    // Whatever type the uploader claimed, a browser must not run it as one of this server's pages.
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static("sandbox"));
    Ok(response)
}
