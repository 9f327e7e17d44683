//! What becomes of a request's body that is answered before it has all been read.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::http::{HeaderValue, header};
use axum::response::Response;
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use tokio::sync::oneshot;

use crate::limits;

const DRAIN_TIME: Duration = Duration::from_secs(10);

/// A request's body, which passes to its [`Unread`] if it is dropped before its end.
pub struct Watched(Option<(Incoming, oneshot::Sender<Incoming>)>);

pub struct Unread(oneshot::Receiver<Incoming>);

pub fn watch(body: Incoming) -> (Watched, Unread) {
    let (sender, receiver) = oneshot::channel();
    (Watched(Some((body, sender))), Unread(receiver))
}

impl Unread {
    /// Most clients read no reply until they have sent everything, so the rest is read and dropped. That has
    /// limits, past which the connection ends, so the client is told not to send another request on it.
    pub fn settle(mut self, mut response: Response, max_message_bytes: usize) -> Response {
        let Ok(mut body) = self.0.try_recv() else { return response };
        tokio::spawn(tokio::time::timeout(DRAIN_TIME, async move {
            let mut left = max_message_bytes.max(limits::DEFAULT_MESSAGE_BYTES).saturating_mul(4);
            while let Some(Ok(frame)) = body.frame().await
                && let Some(still_left) = left.checked_sub(frame.data_ref().map_or(0, Bytes::len))
            {
                left = still_left;
            }
        }));
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        response
    }
}

impl Body for Watched {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let Some((body, _)) = &mut self.0 else { return Poll::Ready(None) };
        let frame = ready!(Pin::new(body).poll_frame(context));
        if frame.is_none() {
            self.0 = None;
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.0.as_ref().is_none_or(|(body, _)| body.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        self.0.as_ref().map_or(SizeHint::with_exact(0), |(body, _)| body.size_hint())
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        if let Some((body, sender)) = self.0.take().filter(|(body, _)| !body.is_end_stream()) {
            sender.send(body).ok();
        }
    }
}
