//! One term. The lease is the stream itself: it runs from when a message that landed was sent.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures_util::stream::FuturesOrdered;
use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::parcels::part_bytes;
use super::stream::{Header, Kind};
use super::{Peer, TICK, snapshots};
use crate::event::Code;
use crate::gateway::{Bookmark, Gateway};

/// Messages that are sent and not yet acknowledged.
const WINDOW: usize = 8;
/// A node that starts reads all those since the last commit.
const BEATS_BETWEEN_COMMITS: u32 = 1_000;
/// For a node whose mods did not load, so that the others come first.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(10);

type Entry = (Vec<u8>, oneshot::Sender<Bookmark>);

#[derive(Default)]
pub struct Lead(Mutex<Option<Held>>);

struct Held {
    entries: mpsc::UnboundedSender<Entry>,
    lease_until: Instant,
    ended: CancellationToken,
}

impl Lead {
    pub fn holds_lease(&self) -> bool {
        self.0.lock().as_ref().is_some_and(|held| Instant::now() < held.lease_until)
    }

    /// The gateway has only a few commits in flight, which is what bounds the channel.
    pub fn append(&self, entry: Vec<u8>) -> oneshot::Receiver<Bookmark> {
        let (landed, landing) = oneshot::channel();
        if let Some(held) = &*self.0.lock() {
            held.entries.send((entry, landed)).ok();
        }
        landing
    }

    pub fn end(&self) {
        self.0.lock().take().iter().for_each(|held| held.ended.cancel());
    }
}

/// Until the lead is lost or the node stops. Gives how long to let others go first.
pub async fn lead(peer: &Arc<Peer>, gateway: &Gateway, opening: Header) -> Result<Duration> {
    let (began, beat) = (Instant::now(), Header { kind: Kind::Beat, ..opening });
    // The opening may have landed long ago.
    let renewed = timeout(opening.lease, async { peer.stream.append(opening.term, beat, &[]).await?.await }).await;
    if !matches!(renewed, Ok(Ok(()))) {
        return Ok(Duration::ZERO);
    }
    let ((entries, to_write), ended) = (mpsc::unbounded_channel(), CancellationToken::new());
    *peer.lead.0.lock() = Some(Held { entries, lease_until: began + opening.lease, ended: ended.clone() });
    let writer = tokio::spawn(
        Writer { peer: Arc::clone(peer), gateway: gateway.clone(), beat, sent: opening.term + 1 }
            .run(to_write, ended.clone()),
    );

    let filed = peer.filed.lock().clone();
    let (is_starting, loaded) = (filed.is_some(), gateway.lead(filed).await);
    if loaded.is_ok() {
        tracing::info!("this node leads the cluster");
        peer.filed.lock().take();
        peer.outbox.bypass(gateway);
        tokio::select! {
            () = ended.cancelled() => {}
            () = gateway.failed() => {}
            () = snapshots::keep_up(peer, gateway) => {}
            () = peer.stopping.cancelled() => {}
        }
        peer.outbox.end_bypass();
    }
    let is_stopping = peer.stopping.is_cancelled() || gateway.failed().now_or_never().is_some();
    let stopped = if is_stopping { gateway.stop() } else { Ok(()) };
    peer.lead.end();
    let stepped_down = gateway.step_down();
    writer.await?;
    stopped.and(stepped_down)?;
    match loaded {
        Err(refusal) if !matches!(refusal.code, Code::Stopping | Code::OutcomeUnknown) => {
            anyhow::ensure!(!is_starting, refusal);
            tracing::error!("this node cannot lead: {refusal}");
            Ok(PAUSE_AFTER_FAILURE)
        }
        _ => Ok(Duration::ZERO),
    }
}

struct Writer {
    peer: Arc<Peer>,
    gateway: Gateway,
    beat: Header,
    /// The position of the last message that was sent.
    sent: u64,
}

struct Part {
    kind: Kind,
    body: bytes::Bytes,
    landed: Option<oneshot::Sender<Bookmark>>,
}

impl Writer {
    async fn run(mut self, entries: mpsc::UnboundedReceiver<Entry>, ended: CancellationToken) {
        let failure = ended.run_until_cancelled(self.write(entries)).await;
        self.peer.lead.end();
        if let Some(Err(error)) = failure {
            return tracing::warn!("this node has lost the lead: {error:#}");
        }
        let resign =
            async { self.peer.stream.append(self.sent, Header { kind: Kind::Resign, ..self.beat }, &[]).await?.await };
        timeout(self.beat.lease, resign).await.ok();
    }

    /// Acknowledgements are taken in order, so nothing after a message that failed is ever reported.
    async fn write(&mut self, mut entries: mpsc::UnboundedReceiver<Entry>) -> Result<()> {
        let (mut parts, mut in_flight, mut beats) = (VecDeque::<Part>::new(), FuturesOrdered::new(), 0);
        let (peer, beat, part_bytes) = (Arc::clone(&self.peer), self.beat, part_bytes(&self.peer.client));
        loop {
            while in_flight.len() < WINDOW
                && let Some(Part { kind, body, landed }) = parts.pop_front()
            {
                let (sent_at, position) = (Instant::now(), self.sent + 1);
                let sending = timeout(beat.lease, peer.stream.append(self.sent, Header { kind, ..beat }, &body));
                let acknowledged = timeout(beat.lease, sending.await.context("NATS takes nothing")??);
                in_flight.push_back(acknowledged.map(move |result| (result, sent_at, position, landed)));
                self.sent = position;
            }
            tokio::select! {
                Some((result, sent_at, position, landed)) = in_flight.next() => {
                    result.context("NATS did not answer in time")??;
                    peer.lead.0.lock().iter_mut().for_each(|held| held.lease_until = sent_at + beat.lease);
                    let bookmark = Bookmark { cluster: beat.cluster, term: beat.term, position };
                    landed.into_iter().for_each(|landed| _ = landed.send(bookmark));
                }
                Some((entry, landed)) = entries.recv() => {
                    let mut entry = bytes::Bytes::from(entry);
                    while entry.len() > part_bytes {
                        parts.push_back(Part { kind: Kind::Part, body: entry.split_to(part_bytes), landed: None });
                    }
                    parts.push_back(Part { kind: Kind::LastPart, body: entry, landed: Some(landed) });
                    beats = 0;
                }
                () = sleep(TICK), if in_flight.is_empty() => {
                    parts.push_back(Part { kind: Kind::Beat, body: bytes::Bytes::new(), landed: None });
                    beats += 1;
                    if beats == BEATS_BETWEEN_COMMITS {
                        self.gateway.touch();
                    }
                }
            }
        }
    }
}
