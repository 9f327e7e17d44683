//! MCP over streamable HTTP: the running mods' tools, for callers that are no agents.
//!
//! rmcp answers each request by itself, with plain JSON. OpenAgents' clients may leave out their
//! session's id, so a session here is only a name for the stream that announces changed tools.

mod access;
mod tools;

use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use futures_util::{StreamExt, stream};
use indexmap::IndexSet;
use parking_lot::Mutex;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use tools::Tools;

use super::commands::tree;
use super::http::{KEEP_ALIVE, Site};
use crate::config::ExternalAccess;
use crate::event::{self, Code, Name, Refusal, parse_json};
use crate::limits;

const SESSION_HEADER: &str = "mcp-session-id";
const TOOLS_CHANGED: &str = "data: {\"jsonrpc\":\"2.0\",\"method\":\"notifications/tools/list_changed\"}\n\n";

struct Endpoint {
    site: Arc<Site>,
    protocol: StreamableHttpService<Tools, NeverSessionManager>,
    /// Oldest first.
    sessions: Mutex<IndexSet<Name>>,
}

pub fn routes(site: &Arc<Site>, path: &str) -> Router<Arc<Site>> {
    // Hosts and origins are checked for every route before this one sees a request.
    let config = StreamableHttpServerConfig::default().disable_allowed_hosts().disable_allowed_origins();
    let config = config
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_max_request_body_bytes(site.listener.max_message_bytes);
    let tools = Tools(Arc::clone(&site.service));
    let protocol = StreamableHttpService::new(move || Ok(tools.clone()), Arc::default(), config);
    let endpoint = Arc::new(Endpoint { site: Arc::clone(site), protocol, sessions: Mutex::default() });
    Router::new().route(path, any(async move |request: Request| endpoint.handle(request).await))
}

impl Endpoint {
    async fn handle(&self, request: Request) -> Result<Response, Refusal> {
        let (mut parts, body) = request.into_parts();
        ExternalAccess::of(&self.site.gateway)?.admit(&self.site.gateway, &parts.headers)?;
        let session = parts.headers.remove(SESSION_HEADER).map(|id| Name::from(id.to_str().unwrap_or_default()));
        if session.as_ref().is_some_and(|id| !self.sessions.lock().contains(id)) {
            return Err(Refusal::not_found("there is no such session; initialize again"));
        }
        match parts.method {
            Method::GET => Ok(self.announcements()),
            Method::DELETE => {
                self.sessions
                    .lock()
                    .shift_remove(&session.ok_or_else(|| Refusal::invalid("Mcp-Session-Id is required"))?);
                Ok(StatusCode::OK.into_response())
            }
            Method::POST => {
                let body = self.site.read_body(body).await?;
                tree::check("the request", &body)?;
                let initializes = parse_json(&body).is_ok_and(|call: Call| call.method == "initialize");
                // The answer is always JSON, so a client need not say that it would take a stream.
                parts.headers.insert(header::ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
                let mut response =
                    self.protocol.handle(Request::from_parts(parts, Body::from(body))).await.map(Body::new);
                if initializes && response.status().is_success() {
                    response.headers_mut().insert(SESSION_HEADER, self.new_session());
                }
                Ok(response)
            }
            _ => Err(Refusal::new(Code::MethodNotAllowed, "this route takes POST, GET and DELETE")),
        }
    }

    fn new_session(&self) -> HeaderValue {
        let (id, mut sessions) = (event::new_uuid(), self.sessions.lock());
        if sessions.len() == limits::MCP_SESSIONS {
            sessions.shift_remove_index(0);
        }
        sessions.insert(id.clone());
        HeaderValue::from_str(&id).expect("a UUID is plain text")
    }

    fn announcements(&self) -> Response {
        let changes = stream::unfold(self.site.gateway.watch_lineup(), async |mut lineup| {
            let text = match tokio::time::timeout(KEEP_ALIVE, lineup.changed()).await {
                Ok(changed) => changed.ok().map(|()| TOOLS_CHANGED)?,
                Err(_) => ": keep-alive\n\n",
            };
            Some((text, lineup))
        });
        let events =
            stream::iter([": open\n\n"]).chain(changes).take_until(self.site.stopping.clone().cancelled_owned());
        super::http::event_stream(Body::from_stream(events.map(Ok::<_, Infallible>)))
    }
}

#[derive(serde::Deserialize)]
struct Call {
    method: Name,
}
