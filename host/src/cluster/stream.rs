//! The stream of commits. A message lands only directly after the one that its writer has last seen.

use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use async_nats::header::{NATS_EXPECTED_LAST_SEQUENCE, NATS_SEQUENCE};
use async_nats::jetstream::stream::{Config, DiscardPolicy, Info, Republish};
use async_nats::jetstream::{self, Context};
use async_nats::{HeaderMap, Message};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{NodeId, Settings, message};
use crate::gateway::commit::keys::FORMAT_VERSION;

const ANNOUNCED: &str = "announced";

/// Starts every message.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Header {
    pub format: u32,
    /// Made up by the node that began the stream.
    pub cluster: u64,
    /// The position of the writer's [`Kind::Open`]. A message of an earlier term than the stream's counts for nothing.
    pub term: u64,
    pub writer: NodeId,
    /// How long after this message nobody else may open a term.
    pub lease: Duration,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    /// Begins the writer's term.
    Open,
    /// Only renews its lease.
    Beat,
    /// A part of a commit that has more.
    Part,
    LastPart,
    /// Ends its lease.
    Resign,
}

impl Header {
    /// For a term that would begin directly after this position.
    pub fn opening(cluster: u64, after: u64, writer: NodeId, lease: Duration) -> Self {
        Self { format: FORMAT_VERSION, cluster, term: after + 1, writer, lease, kind: Kind::Open }
    }

    pub fn split(message: &[u8]) -> Result<(Self, &[u8])> {
        let (format, _): (u32, _) = super::split(message)?;
        ensure!(format <= FORMAT_VERSION, "the cluster's stream has format version {format}; use a newer modhost");
        super::split(message)
    }
}

#[derive(Clone, Copy)]
pub struct Span {
    pub first: u64,
    pub last: u64,
    pub bytes: u64,
}

pub struct Stream {
    context: Context,
    stream: jetstream::stream::Stream,
    subject: String,
    announced: String,
}

impl Stream {
    pub async fn open(context: &Context, settings: &Settings, replicas: usize) -> Result<Self> {
        let (subject, announced) = (settings.subject("commits"), settings.subject(ANNOUNCED));
        let config = Config {
            name: format!("modhost-{}", settings.name),
            subjects: vec![subject.clone()],
            num_replicas: replicas,
            discard: DiscardPolicy::New,
            // With these two a node needs no consumer, which could be lost with a server and be slow to replace.
            republish: Some(Republish { source: subject.clone(), destination: announced.clone(), headers_only: false }),
            allow_direct: true,
            ..Config::default()
        };
        Ok(Self { stream: context.get_or_create_stream(config).await?, context: context.clone(), subject, announced })
    }

    /// It is sent, in order, once this resolves. What it gives resolves once the message is safe at `after + 1`.
    pub async fn append(
        &self,
        after: u64,
        header: Header,
        body: &[u8],
    ) -> Result<impl Future<Output = Result<()>> + use<>> {
        let mut headers = HeaderMap::new();
        headers.insert(NATS_EXPECTED_LAST_SEQUENCE, after.to_string());
        let sent = self.context.publish_with_headers(self.subject.clone(), headers, message(&header, body)).await?;
        Ok(async move {
            ensure!(sent.await?.sequence == after + 1, "NATS put a message elsewhere than it was asked to");
            Ok(())
        })
    }

    /// Each message as it is stored, though some may be missed.
    pub async fn listen(&self) -> Result<async_nats::Subscriber> {
        Ok(self.context.client().subscribe(self.announced.clone()).await?)
    }

    /// Of a message from [`Stream::listen`].
    pub fn position_of(message: &Message) -> Option<u64> {
        message.headers.as_ref()?.get(NATS_SEQUENCE)?.as_str().parse().ok()
    }

    /// Any replica may answer, so one that has only just been stored may not be found.
    pub async fn get(&self, position: u64) -> Result<Bytes> {
        Ok(self.stream.direct_get(position).await?.payload)
    }

    pub async fn last(&self) -> Result<Bytes> {
        Ok(self.stream.get_last_raw_message_by_subject(&self.subject).await?.payload)
    }

    async fn info(&self) -> Result<Info> {
        let info = self.stream.get_info().await?;
        // With no leader, a replica answers for itself.
        ensure!(
            info.cluster.as_ref().is_none_or(|servers| servers.replicas.is_empty() || servers.leader.is_some()),
            "the stream has no leader"
        );
        Ok(info)
    }

    pub async fn span(&self) -> Result<Span> {
        let info = self.info().await?;

        Ok(Span { first: info.state.first_sequence, last: info.state.last_sequence, bytes: info.state.bytes })
    }

    /// The names of those that hold it.
    pub async fn servers(&self) -> Result<Vec<String>> {
        let Some(servers) = self.info().await?.cluster else {
            return Ok(vec![self.context.client().server_info().server_name]);
        };
        Ok(servers.leader.into_iter().chain(servers.replicas.into_iter().map(|replica| replica.name)).collect())
    }

    pub async fn drop_before(&self, position: u64) -> Result<()> {
        self.stream.purge().sequence(position).await.map(drop).context("cannot trim the stream")
    }
}
