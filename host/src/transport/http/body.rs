use axum::body::{Body, HttpBody};
use bytes::Bytes;
use futures_util::{FutureExt, Stream, StreamExt, TryStreamExt};

use super::Site;
use crate::event::{Code, Refusal};
use crate::limits;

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
            discard(&mut chunks, limit).await;
            return Err(too_large());
        }
        let first = next_chunk(&mut chunks).await?.unwrap_or_default();
        if announced == Some(first.len() as u64) {
            return Ok(first);
        }

        let (mut whole, mut next) = (Vec::with_capacity(announced.unwrap_or(0) as usize), Some(first));
        let mut held = self.receiving.try_acquire_many(0).map_err(|_| overloaded())?;
        while let Some(chunk) = next {
            if whole.len() + chunk.len() > limit {
                discard(&mut chunks, limit).await;
                return Err(too_large());
            }
            // One body may be as large as the operator allows, even if that is more than all may hold.
            if held.num_permits() < limits::RECEIVING_BYTES / 2 {
                let Ok(more) = self.receiving.try_acquire_many(chunk.len() as u32) else {
                    drop((whole, held));
                    discard(&mut chunks, limit).await;
                    return Err(overloaded());
                };
                held.merge(more);
            }
            whole.extend_from_slice(&chunk);
            next = next_chunk(&mut chunks).await?;
        }
        Ok(whole.into())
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

/// Most clients read no reply until they have sent everything, and would see only a broken pipe.
pub(super) async fn discard(chunks: &mut (impl Stream<Item = Result<Bytes, Refusal>> + Unpin), limit: usize) {
    let drain = async {
        let mut left = limit.saturating_mul(4).max(limits::DEFAULT_MESSAGE_BYTES);
        while let Some(Ok(chunk)) = chunks.next().await
            && let Some(still_left) = left.checked_sub(chunk.len())
        {
            left = still_left;
        }
    };
    tokio::time::timeout(std::time::Duration::from_secs(10), drain).await.ok();
}

fn overloaded() -> Refusal {
    Refusal::new(Code::Overloaded, "the server is receiving as much as it can hold; retry later")
}
