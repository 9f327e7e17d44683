use axum::body::Body;
use axum::http::StatusCode;
use axum::http::header::{self, HeaderValue};
use axum::response::{IntoResponse, Response};

use schemars::JsonSchema;
use serde::Serialize;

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

/// Proxies close a connection that is silent for long.
pub const KEEP_ALIVE: std::time::Duration = std::time::Duration::from_secs(15);

pub fn event_stream(body: Body) -> Response {
    let mut response = Response::new(body);
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("text/event-stream; charset=utf-8"));
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}
