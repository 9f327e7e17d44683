use futures_util::future::BoxFuture;
use serde::Serialize;
use tokio::sync::oneshot;

use crate::event::{Refusal, Seq};
use crate::gateway::Bookmark;

/// The other nodes, and the stream that orders their commits.
pub trait Cluster: Send + Sync {
    /// Whether work can go straight to this node's pipeline.
    fn is_leading(&self) -> bool;

    /// Whether no other node can have begun to lead.
    fn holds_lease(&self) -> bool;

    /// For a leader that cannot commit.
    fn give_up_lead(&self);

    /// Adds a commit to the stream, after those handed over before. If the lead is lost first, the sender is dropped.
    fn append(&self, entry: Vec<u8>) -> oneshot::Receiver<Bookmark>;

    /// Takes a call to the leader, after those handed over before. It gives the call back if this node now leads.
    fn forward(&self, call: Vec<u8>) -> Result<ForwardedReply, Vec<u8>>;

    /// The answers of those that answer soon.
    fn ask_others(&self, question: Vec<u8>) -> BoxFuture<'static, Vec<Vec<u8>>>;

    fn status(&self) -> ClusterStatus;
}

pub type ForwardedReply = BoxFuture<'static, Result<Vec<u8>, Refusal>>;

#[derive(Serialize)]
pub struct ClusterStatus {
    pub name: String,
    /// This one.
    pub node: String,
    pub leader: Option<String>,
    pub nodes: Vec<NodeStatus>,
}

#[derive(Serialize)]
pub struct NodeStatus {
    pub name: String,
    pub last_seq: Seq,
    /// How far its `last_seq` was behind the leader's when it last reported.
    pub lag: Seq,
}
