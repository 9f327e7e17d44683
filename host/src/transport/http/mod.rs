//! The HTTP server: connections, and the checks that every request passes before its route.

mod body;
mod origins;
mod reply;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::http::Method;
pub use body::next_chunk;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
pub use reply::{Problem, json, json_bytes, problem, status_of, with_retry_hint};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower_service::Service as _;

use super::{Service, openagents, v1};
use crate::config::Listener;
use crate::event::{Code, Refusal};
use crate::limits;

/// What the routes of one listener share.
pub struct Site {
    pub service: Arc<Service>,
    pub listener: Listener,
    pub stopping: CancellationToken,
    pub connections: TaskTracker,
    pub uploads: Semaphore,
    receiving: Semaphore,
}

pub type State = axum::extract::State<Arc<Site>>;

impl std::ops::Deref for Site {
    type Target = Service;

    fn deref(&self) -> &Service {
        &self.service
    }
}

/// Accepts connections until `stopping` is cancelled. Each then ends after its current request.
pub async fn serve(
    socket: TcpListener,
    listener: Listener,
    service: Arc<Service>,
    stopping: CancellationToken,
    connections: TaskTracker,
) {
    let site = Arc::new(Site {
        service,
        listener,
        stopping,
        connections,
        uploads: Semaphore::new(limits::UPLOADS_AT_ONCE),
        receiving: Semaphore::new(limits::RECEIVING_BYTES),
    });
    let router = openagents::routes()
        .merge(v1::routes())
        .fallback(async || problem(Refusal::not_found("there is no such route")))
        .method_not_allowed_fallback(async || {
            problem(Refusal::new(Code::MethodNotAllowed, "this route does not take that method"))
        })
        .with_state(Arc::clone(&site));
    while let Some(accepted) = site.stopping.run_until_cancelled(socket.accept()).await {
        match accepted {
            Ok((stream, _)) if site.connections.len() < limits::CONNECTIONS => {
                site.connections.spawn(connection(stream, Arc::clone(&site), router.clone()));
            }
            Ok((stream, _)) => {
                _ = stream
                    .try_write(b"HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\ncontent-length: 0\r\n\r\n");
            }
            Err(error) => {
                // Most likely out of descriptors, which takes a while to mend.
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn connection(stream: TcpStream, site: Arc<Site>, router: Router) {
    stream.set_nodelay(true).ok();
    let handle = |request: Request<Incoming>| {
        let routed = origins::admit(&site.listener, request.headers()).map(|origin| {
            let is_preflight = request.method() == Method::OPTIONS;
            (origin, (!is_preflight).then(|| router.clone().call(request)))
        });
        async move {
            Ok::<_, Infallible>(match routed {
                Err(refusal) => problem(refusal),
                Ok((origin, Some(response))) => origins::allow(origin, response.await?),
                Ok((origin, None)) => origins::allow(origin, origins::preflight()),
            })
        }
    };
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(limits::HEADER_TIME).max_buf_size(4 * limits::HEADER_BYTES);
    let mut connection =
        std::pin::pin!(http.serve_connection(TokioIo::new(stream), service_fn(handle)).with_upgrades());
    if site.stopping.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        connection.await.ok();
    }
}
