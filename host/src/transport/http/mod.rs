//! The HTTP server under every transport: connections, and the checks that a request passes before its route.

mod body;
mod files;
mod origins;
mod reply;
pub mod tls;
mod unread;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::http::Method;
pub use body::{chunks_of, next_chunk};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
pub use reply::{KEEP_ALIVE, Problem, event_stream, json, json_bytes, problem, status_of, with_retry_hint};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;
use tower_service::Service as _;

use super::Service;
use crate::config::{Listener, TransportKind};
use crate::event::{Code, Refusal};
use crate::limits;

/// What the routes of one listener share.
pub struct Site {
    pub service: Arc<Service>,
    pub listener: Listener,
    uploads: Semaphore,
    receiving: body::Room,
}

pub type State = axum::extract::State<Arc<Site>>;

impl Site {
    pub fn new(service: &Arc<Service>, listener: Listener) -> Arc<Self> {
        let (uploads, receiving) = (Semaphore::new(limits::UPLOADS_AT_ONCE), body::Room::new());
        Arc::new(Self { service: Arc::clone(service), listener, uploads, receiving })
    }
}

impl std::ops::Deref for Site {
    type Target = Service;

    fn deref(&self) -> &Service {
        &self.service
    }
}

/// Accepts connections until the service stops. Each then ends after its current request.
pub async fn serve(socket: TcpListener, site: Arc<Site>, routes: Router<Arc<Site>>) {
    let router = routes
        .fallback(async || problem(Refusal::not_found("there is no such route")))
        .method_not_allowed_fallback(async || {
            problem(Refusal::new(Code::MethodNotAllowed, "this route does not take that method"))
        })
        .with_state(Arc::clone(&site));
    while let Some(accepted) = site.stopping.run_until_cancelled(socket.accept()).await {
        let stream = match accepted {
            Ok((stream, _)) => stream,
            Err(error) => {
                // Most likely out of descriptors, which takes a while to mend.
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        if site.tasks.len() >= limits::CONNECTIONS {
            stream.try_write(b"HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\ncontent-length: 0\r\n\r\n").ok();
            continue;
        }
        stream.set_nodelay(true).ok();
        let (tasks, site, router) = (&site.tasks, Arc::clone(&site), router.clone());
        match site.tls_for(&site.listener) {
            None => tasks.spawn(connection(stream, site, router)),
            Some(config) => tasks.spawn(async move {
                let handshake = tokio::time::timeout(limits::BODY_PAUSE, TlsAcceptor::from(config).accept(stream));
                if let Some(Ok(Ok(stream))) = site.stopping.run_until_cancelled(handshake).await {
                    connection(stream, site, router).await;
                }
            }),
        };
    }
}

async fn connection(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, site: Arc<Site>, router: Router) {
    if site.listener.kind == TransportKind::Grpc {
        // Boxed, so that the far more numerous HTTP/1 connections do not carry its state.
        return Box::pin(connection_of_http2(stream, site, router)).await;
    }
    let handle = |request: Request<Incoming>| {
        let ((head, body), limit) = (request.into_parts(), site.listener.max_message_bytes);
        let (body, unread) = unread::watch(body);
        let request = Request::from_parts(head, body);
        let routed = origins::admit(&site.listener, request.headers()).map(|origin| {
            let is_preflight = request.method() == Method::OPTIONS;
            (origin, (!is_preflight).then(|| router.clone().call(request)))
        });
        async move {
            let response = match routed {
                Err(refusal) => problem(refusal),
                Ok((origin, Some(response))) => origins::allow(origin, response.await?),
                Ok((origin, None)) => origins::allow(origin, origins::preflight()),
            };
            Ok::<_, Infallible>(unread.settle(response, limit))
        }
    };
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(limits::HEADER_TIME).max_buf_size(limits::HEADER_BYTES);
    let mut connection =
        std::pin::pin!(http.serve_connection(TokioIo::new(stream), service_fn(handle)).with_upgrades());
    if site.stopping.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        connection.await.ok();
    }
}

/// No browser speaks this without TLS, nor gRPC at all, so it needs no check of origins.
async fn connection_of_http2(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    site: Arc<Site>,
    router: Router,
) {
    let mut http = http2::Builder::new(TokioExecutor::new());
    http.timer(TokioTimer::new())
        .keep_alive_interval(limits::HEADER_TIME)
        .max_concurrent_streams(limits::CALLS_PER_CONNECTION);
    let handle = service_fn(move |request: Request<Incoming>| router.clone().call(request));
    let mut connection = std::pin::pin!(http.serve_connection(TokioIo::new(stream), handle));
    if site.stopping.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        connection.await.ok();
    }
}
