use std::time::{Duration, Instant};

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use futures_util::{FutureExt, Stream, StreamExt, TryStreamExt};
use tokio::sync::{Notify, Semaphore, SemaphorePermit};

use super::Site;
use crate::event::{Code, Refusal};
use crate::limits;

/// For stalled bodies to give theirs up.
const WAIT_FOR_ROOM: Duration = Duration::from_millis(100);

/// The memory that the bodies being received on one listener share.
pub(super) struct Room {
    bytes: Semaphore,
    is_wanted: Notify,
}

impl Room {
    pub fn new() -> Self {
        Self { bytes: Semaphore::new(limits::RECEIVING_BYTES), is_wanted: Notify::new() }
    }

    async fn take(&self, bytes: usize) -> Option<SemaphorePermit<'_>> {
        if let Ok(taken) = self.bytes.try_acquire_many(bytes as u32) {
            return Some(taken);
        }
        self.is_wanted.notify_waiters();
        tokio::time::timeout(WAIT_FOR_ROOM, self.bytes.acquire_many(bytes as u32)).await.ok()?.ok()
    }

    /// Resolves when another body lacks room, once this one's last progress is too long ago.
    async fn wanted_from(&self, progressed_at: Instant) {
        loop {
            self.is_wanted.notified().await;
            if progressed_at.elapsed() > limits::BODY_PROGRESS_TIME {
                return;
            }
        }
    }
}

impl Site {
    /// A whole body, up to the listener's `max_message_size`.
    pub async fn read_body(&self, body: Body) -> Result<Bytes, Refusal> {
        let limit = self.listener.max_message_bytes;
        self.read_body_up_to(body, limit, "this transport's max_message_size").await
    }

    pub async fn read_body_up_to(&self, body: Body, limit: usize, limit_name: &str) -> Result<Bytes, Refusal> {
        let too_large = || Refusal::too_large(format!("the request is over {limit_name}, {limit} bytes"));
        let announced = body.size_hint().exact();
        let mut chunks = chunks_of(body);
        if announced.is_some_and(|size| size > limit as u64) {
            return Err(too_large());
        }
        let first = next_chunk(&mut chunks).await?.unwrap_or_default();
        if announced == Some(first.len() as u64) {
            return Ok(first);
        }

        // It grows with what arrives, since announcing a size costs the sender nothing.
        let (mut whole, mut chunk) = (Vec::new(), first);
        let mut held = self.receiving.take(0).await.ok_or_else(overloaded)?;
        let (mut progressed_at, mut steps) = (Instant::now(), 0);
        loop {
            if whole.len() + chunk.len() > limit {
                return Err(too_large());
            }
            // One body may be as large as the operator allows, even if that is more than all may hold.
            if held.num_permits() < limits::RECEIVING_BYTES / 2 {
                held.merge(self.receiving.take(chunk.len()).await.ok_or_else(overloaded)?);
            }
            whole.extend_from_slice(&std::mem::take(&mut chunk));
            if whole.len() / limits::BODY_PROGRESS_BYTES > steps {
                (progressed_at, steps) = (Instant::now(), whole.len() / limits::BODY_PROGRESS_BYTES);
            }
            let next = tokio::select! {
                biased;
                next = next_chunk(&mut chunks) => next?,
                () = self.receiving.wanted_from(progressed_at) => return Err(overloaded()),
            };
            let Some(next) = next else { return Ok(whole.into()) };
            chunk = next;
        }
    }
}

pub fn chunks_of(body: Body) -> impl Stream<Item = Result<Bytes, Refusal>> + Unpin {
    body.into_data_stream().map_err(|error| Refusal::invalid(format!("the request's body was cut short: {error}")))
}

pub async fn next_chunk(
    chunks: &mut (impl Stream<Item = Result<Bytes, Refusal>> + Unpin),
) -> Result<Option<Bytes>, Refusal> {
    // Most bodies arrive with their headers, and need no timer.
    let chunk = match chunks.next().now_or_never() {
        Some(chunk) => chunk,
        None => tokio::time::timeout(limits::BODY_PAUSE, chunks.next()).await.map_err(|_| {
            Refusal::invalid(format!("the request's body paused for more than {:?}", limits::BODY_PAUSE))
        })?,
    };
    chunk.transpose()
}

fn overloaded() -> Refusal {
    let most = limits::RECEIVING_BYTES >> 20;
    Refusal::new(
        Code::Overloaded,
        format!("the server is receiving the {most} MiB of requests that it can hold; retry later"),
    )
}
