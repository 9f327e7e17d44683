//! Applies the stream in order. Once the leader has been silent for longer than its lease, a node that has
//! read to the end opens a term of its own, and the stream lets only one of those in.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use futures_util::{StreamExt, stream};
use tokio::time::timeout;

use super::stream::{Header, Kind, Stream};
use super::{Peer, TICK, Term, leading};
use crate::gateway::{Bookmark, Gateway};

const FETCHED_AT_ONCE: usize = 32;
/// NATS does not answer while it holds an election, so a request is soon made again.
const REQUEST_TIME: Duration = Duration::from_millis(700);

/// The stream no longer has what this node needs next. Its next start takes a snapshot.
#[derive(Debug, thiserror::Error)]
#[error("this node was away for so long that it must start again, from a snapshot")]
pub struct FellBehind;

struct Follower<'a> {
    peer: &'a Peer,
    gateway: &'a Gateway,
    /// Of the last message that was read.
    read: Bookmark,
    /// The parts so far of a commit.
    parts: Vec<u8>,
    heard_at: Instant,
    /// Before this, another node may hold the lease.
    free_at: Instant,
    /// The opening of a term of this node's, if that is the last thing read.
    won: Option<Header>,
}

pub async fn run(peer: &Arc<Peer>, gateway: &Gateway) -> Result<()> {
    let (now, read) = (Instant::now(), gateway.bookmark());
    // Where it left off, the leader of the time held a lease, unless the stream is new.
    let free_at = if read.position == 0 { now } else { now + lease_with_margin(peer.settings.lease) };
    let mut follower = Follower { peer, gateway, read, parts: Vec::new(), heard_at: now, free_at, won: None };
    while let Some(opening) = peer.stopping.run_until_cancelled(follower.follow_until_elected()).await {
        let pause = leading::lead(peer, gateway, opening?).await?;
        peer.term.send_replace(None);
        follower.read =
            [follower.read, gateway.bookmark()].into_iter().max_by_key(|each| each.position).unwrap_or_default();
        follower.free_at = Instant::now() + pause;
    }
    Ok(())
}

/// For clocks that run at different rates.
fn lease_with_margin(lease: Duration) -> Duration {
    lease + lease / 10
}

impl Follower<'_> {
    async fn follow_until_elected(&mut self) -> Result<Header> {
        let mut announced = self.peer.stream.listen().await?;
        self.look_at_stream().await?;
        loop {
            if let Some(opening) = self.won.take() {
                return Ok(opening);
            }
            let Ok(message) = timeout(2 * TICK, announced.next()).await else {
                self.look_at_stream().await?;
                continue;
            };
            let Some(message) = message else { bail!("the connection to NATS has ended") };
            let position = Stream::position_of(&message).unwrap_or(0);
            if position > self.read.position + 1 && !self.fetch_up_to(position - 1).await? {
                self.look_at_stream().await?;
            }
            if position == self.read.position + 1 {
                self.take(&message.payload)?;
            }
        }
    }

    async fn look_at_stream(&mut self) -> Result<()> {
        if self.heard_at.elapsed() > self.peer.settings.lease {
            self.peer.term.send_if_modified(|term| term.take().is_some());
        }
        let (stream, after) = (&self.peer.stream, self.read.position);
        let Ok(Ok(span)) = timeout(REQUEST_TIME, stream.span()).await else { return Ok(()) };
        ensure!(span.first <= after + 1, FellBehind);
        if span.last > after {
            self.fetch_up_to(span.last).await?;
        }
        if span.last == self.read.position && Instant::now() >= self.free_at && self.won.is_none() {
            let opening = Header::opening(self.read.cluster, span.last, self.peer.id, self.peer.settings.lease);
            // Whoever has won reads that in the stream, as the others do.
            let sent = timeout(REQUEST_TIME, async { stream.append(span.last, opening, &[]).await?.await }).await;
            sent.into_iter()
                .filter_map(Result::err)
                .for_each(|error| tracing::debug!("this node was not elected: {error:#}"));
        }
        Ok(())
    }

    /// False if it got only some.
    async fn fetch_up_to(&mut self, last: u64) -> Result<bool> {
        let (peer, positions) = (self.peer, stream::iter(self.read.position + 1..=last));
        let mut fetched = pin!(positions.map(|position| peer.stream.get(position)).buffered(FETCHED_AT_ONCE));
        while let Ok(Some(Ok(message))) = timeout(3 * REQUEST_TIME, fetched.next()).await {
            self.take(&message)?;
        }
        Ok(self.read.position == last)
    }

    fn take(&mut self, message: &[u8]) -> Result<()> {
        let (header, body) = Header::split(message)?;
        ensure!(
            header.cluster == self.read.cluster,
            "another network has begun the cluster's stream: start this node again"
        );
        self.read.position += 1;
        // A deposed leader's message can still land, if it was on its way and names the right place. One of the new
        // leader's has then been refused, and its next may have landed, so nothing counts until the next term.
        if header.kind != Kind::Open && header.term != self.read.term {
            (self.read.term, self.won) = (0, None);
            return Ok(());
        }
        let is_own = header.writer == self.peer.id;
        (self.read.term, self.heard_at) = (header.term, Instant::now());
        self.won = (is_own && header.kind == Kind::Open).then_some(header);
        let is_over = header.kind == Kind::Resign || (is_own && self.won.is_none());
        if !is_own {
            self.free_at = self.heard_at + if is_over { Duration::ZERO } else { lease_with_margin(header.lease) };
        }
        let term = (!is_over).then_some(Term { position: header.term, leader: header.writer });
        self.peer.term.send_if_modified(|known| std::mem::replace(known, term) != term);
        match header.kind {
            Kind::Open => self.parts.clear(),
            Kind::Part => self.parts.extend_from_slice(body),
            Kind::LastPart => {
                self.parts.extend_from_slice(body);
                self.gateway.follow(&std::mem::take(&mut self.parts), self.read)?;
            }
            Kind::Beat | Kind::Resign => {}
        }
        Ok(())
    }
}
