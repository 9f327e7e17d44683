//! Several nodes on NATS JetStream, which does the ordering and the replication.
//!
//! `stream` holds the commits. `following` reads them and stands for election, and `leading` writes them.
//! `forwarding` takes a follower's calls to the leader, in `parcels`. `members` is who else is there.
//! `files` and `snapshots` use the object store, and `admission` makes a data folder fit to join.

mod admission;
mod connect;
mod files;
mod following;
mod forwarding;
mod leading;
mod members;
mod parcels;
mod snapshots;
mod stream;

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use async_nats::Client;
pub use connect::{Settings, SyncProof};
use files::Bucket;
pub use following::FellBehind;
use forwarding::Outbox;
use futures_util::future::BoxFuture;
use leading::Lead;
use members::Members;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use stream::Stream;
use tokio::runtime::Runtime;
use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;

use crate::event::Code;
use crate::gateway::mods::Filed;
use crate::gateway::ports::{Cluster, ClusterStatus, ForwardedReply};
use crate::gateway::{Bookmark, Gateway};

/// How often a node that waits looks again, and a leader with nothing to commit says that it is there.
const TICK: Duration = Duration::from_millis(200);

/// New at each start of a node.
type NodeId = u64;

/// Who leads, since which position of the stream.
#[derive(Clone, Copy, PartialEq)]
struct Term {
    position: u64,
    leader: NodeId,
}

/// What one node's tasks have in common. The gateway knows it as its [`Cluster`].
struct Peer {
    settings: Settings,
    id: NodeId,
    client: Client,
    stream: Stream,
    files: Bucket,
    snapshots: Bucket,
    /// None while no leader is heard from.
    term: watch::Sender<Option<Term>>,
    lead: Lead,
    outbox: Outbox,
    members: Members,
    /// This node's `network.yaml`, until it has been applied.
    filed: Mutex<Option<Filed>>,
    stopping: CancellationToken,
}

impl Peer {
    fn subject(&self, rest: &str) -> String {
        self.settings.subject(rest)
    }
}

impl Cluster for Peer {
    fn is_leading(&self) -> bool {
        self.outbox.is_bypassed()
    }

    fn holds_lease(&self) -> bool {
        self.lead.holds_lease()
    }

    fn give_up_lead(&self) {
        self.lead.end();
    }

    fn append(&self, entry: Vec<u8>) -> oneshot::Receiver<Bookmark> {
        self.lead.append(entry)
    }

    fn forward(&self, call: Vec<u8>) -> Result<ForwardedReply, Vec<u8>> {
        self.outbox.push(call)
    }

    fn ask_others(&self, question: Vec<u8>) -> BoxFuture<'static, Vec<Vec<u8>>> {
        members::ask_others(self, question)
    }

    fn status(&self) -> ClusterStatus {
        members::status(self)
    }
}

/// A connection that has no gateway yet.
pub struct Nats {
    peer: Arc<Peer>,
    runtime: Background,
}

/// Apart from the one that serves agents, whose load must not cost the leader its lease.
struct Background(Option<Runtime>);

impl Background {
    fn handle(&self) -> &tokio::runtime::Handle {
        self.0.as_ref().expect("it is taken only when it is dropped").handle()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl Nats {
    /// It blocks, and makes the stream and the buckets if they are not there.
    pub fn connect(settings: Settings) -> Result<Self> {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).thread_name("nats").enable_all().build()?;
        let runtime = Background(Some(runtime));
        let peer = runtime.handle().block_on(connect::connect(settings)).context("cannot join the cluster")?;
        Ok(Self { peer: Arc::new(peer), runtime })
    }

    pub fn into_node(self, gateway: Gateway) -> Node {
        Node { nats: self, gateway, thread: None }
    }
}

/// Follows the stream, and leads when its turn comes.
pub struct Node {
    nats: Nats,
    gateway: Gateway,
    thread: Option<JoinHandle<Result<()>>>,
}

impl Node {
    /// Resolves once this node has caught up, and the leader has applied its file.
    pub async fn start(&mut self, filed: Filed) -> Result<()> {
        let (peer, gateway, runtime) =
            (Arc::clone(&self.nats.peer), self.gateway.clone(), self.nats.runtime.handle().clone());
        *peer.filed.lock() = Some(filed);
        runtime.spawn(members::start(&peer, &gateway)).await??;
        runtime.spawn(forwarding::start(&peer, &gateway)).await??;
        // A thread of its own, since it waits for the disk.
        self.thread = Some(std::thread::Builder::new().name("node".into()).spawn(move || {
            let _fails_unless_stopped = OnDrop(|| {
                if !peer.stopping.is_cancelled() {
                    gateway.fail()
                }
            });
            runtime.block_on(following::run(&peer, &gateway))
        })?);
        tokio::select! {
            joined = self.join() => joined?,
            () = self.gateway.failed() => return self.end_thread().and(Err(anyhow!("the node failed as it started"))),
        }
        let gateway = self.gateway.clone();
        self.nats.runtime.handle().spawn_blocking(move || {
            gateway
                .copy_files()
                .inspect_err(|error| tracing::warn!("some files will be fetched only when needed: {error:#}"))
        });
        Ok(())
    }

    async fn join(&self) -> Result<()> {
        loop {
            let caught_up = self.gateway.catch_up().await;
            let Some(filed) = self.nats.peer.filed.lock().clone() else { return Ok(()) };
            match async {
                caught_up?;
                self.gateway.join(filed).await
            }
            .await
            {
                Err(refusal) if matches!(refusal.code, Code::Overloaded | Code::Stopping | Code::OutcomeUnknown) => {
                    tracing::info!("still joining the cluster: {refusal}");
                    tokio::time::sleep(TICK).await;
                }
                joined => return Ok(joined.map(|()| _ = self.nats.peer.filed.lock().take())?),
            }
        }
    }

    /// It blocks. A leader commits what is queued, and hands the lead on at once.
    pub fn stop(mut self) -> Result<()> {
        self.end_thread()
    }

    fn end_thread(&mut self) -> Result<()> {
        self.nats.peer.stopping.cancel();
        self.thread
            .take()
            .map_or(Ok(()), |thread| thread.join().unwrap_or_else(|_| Err(anyhow!("the node's thread panicked"))))
    }
}

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_vec(value).expect("every list in it has a length")
}

/// A message is a header, and then bytes.
fn message(header: &impl Serialize, body: &[u8]) -> bytes::Bytes {
    [&encode(header), body].concat().into()
}

fn split<H: DeserializeOwned>(message: &[u8]) -> Result<(H, &[u8])> {
    postcard::take_from_bytes(message).context("a message of the cluster cannot be read")
}
