//! `wasi:http` for jobs. It follows no redirect, so each hop is a request of its own and is checked as one.

use std::io::ErrorKind;
use std::sync::Arc;

use axum::http::{Request, Response, Uri};
use futures_util::stream;
use http_body_util::{BodyExt, StreamBody};
use hyper_util::rt::TokioIo;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody, WasiHttpCtxView, WasiHttpHooks, WasiHttpView};

use super::connect::{Failure, connect};
use crate::gateway::mods::{Level, RunningMod};
use crate::limits;
use crate::sandbox::guest::Guest;

type Pending<T> = Box<dyn Future<Output = Result<T, Error>> + Send>;

pub struct Sender(pub Arc<RunningMod>);

impl WasiHttpView for Guest {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        let job = self.job.as_mut().expect("only a job's instance is linked to this");
        WasiHttpCtxView { hooks: &mut job.sender, table: &mut self.resources, ctx: &mut job.http }
    }
}

impl WasiHttpHooks for Sender {
    fn send_request(
        &mut self,
        request: Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Pending<()>,
    ) -> Pending<(Response<WasiBody>, Pending<()>)> {
        Box::new(send(Arc::clone(&self.0), request, options.unwrap_or_default()))
    }
}

async fn send(
    running: Arc<RunningMod>,
    mut request: Request<WasiBody>,
    options: RequestOptions,
) -> Result<(Response<WasiBody>, Pending<()>), Error> {
    let connecting = timeout(options.connect_timeout.unwrap_or(limits::CONNECT_TIME), connect(&running, request.uri()));
    let stream =
        connecting.await.map_err(|_| Error::ConnectionTimeout)?.map_err(|failure| error_for(&running, failure))?;
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    // Its errors reach the guest through the response.
    let connection = AbortOnDropHandle::new(tokio::spawn(async { _ = connection.await }));

    *request.uri_mut() = request.uri().path_and_query().cloned().map_or_else(Uri::default, Uri::from);
    let head = timeout(options.first_byte_timeout.unwrap_or(limits::RESPONSE_TIME), sender.send_request(request));
    let (head, body) = head.await.map_err(|_| Error::ConnectionReadTimeout)??.into_parts();
    let pause = options.between_bytes_timeout.unwrap_or(limits::RESPONSE_TIME);
    let frames = stream::try_unfold(body, move |mut body| async move {
        let frame = timeout(pause, body.frame()).await.map_err(|_| Error::ConnectionReadTimeout)?;
        Ok(frame.transpose()?.map(|frame| (frame, body)))
    });
    let driving = async {
        connection.await.ok();
        Ok(())
    };
    Ok((Response::from_parts(head, StreamBody::new(frames).boxed_unsync()), Box::new(driving)))
}

fn error_for(running: &RunningMod, failure: Failure) -> Error {
    // The codes of `wasi:http` have no room for the remedy.
    if matches!(failure, Failure::Denied(_) | Failure::Private(_)) {
        running.log(Level::Warn, &format!("a request was refused: {failure}"));
    }
    match failure {
        Failure::Denied(_) => Error::HttpRequestDenied,
        Failure::Private(_) => Error::DestinationIpProhibited,
        Failure::Unknown(_) => Error::DnsError { rcode: None, info_code: None },
        Failure::Io(_, error) => match error.kind() {
            ErrorKind::ConnectionRefused => Error::ConnectionRefused,
            ErrorKind::TimedOut => Error::ConnectionTimeout,
            _ => Error::InternalError(Some(error.to_string())),
        },
    }
}
