//! Trees of replies.

use std::collections::BTreeMap;

use modhost_sdk::json;
use modhost_sdk::{Error, Result, Table};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::channels;
use crate::messages::{Location, Message};

/// By the message's location.
pub const MEMBERSHIPS: Table<(String, u64), Membership> = Table::new("in_thread");
const SIZES: Table<String, Size> = Table::new("thread");
/// Thread id, then order of arrival from the root's 0.
const NODES: Table<(String, u64), Node> = Table::new("node");

// Every history entry repeats its whole tree, so a tree must stay small enough to send.
const MAX_MESSAGES: u64 = 10_000;
const MAX_BYTES: usize = 8 << 20;

#[derive(Serialize, Deserialize)]
pub struct Membership {
    pub thread_id: String,
    pub level: u64,
    node: u64,
}

#[derive(Serialize, Deserialize)]
struct Size {
    messages: u64,
    bytes: usize,
}

#[derive(Serialize, Deserialize)]
struct Node {
    location: Location,
    parent: Option<u64>,
    level: u64,
}

/// Where a reply will go in its parent's thread.
pub struct Slot {
    parent: Location,
    parent_membership: Option<Membership>,
    size: Size,
}

impl Slot {
    /// There is none if the thread is as deep or as large as it may be.
    pub fn below(parent: &Location, parent_bytes: usize, reply_bytes: usize, depth: u64) -> Result<Option<Self>> {
        let parent_membership = MEMBERSHIPS.get(parent.key())?;
        let size = parent_membership.as_ref().map(|membership| SIZES.get(&membership.thread_id)).transpose()?.flatten();
        let size = size.unwrap_or(Size { messages: 1, bytes: parent_bytes });
        let size = Size { messages: size.messages + 1, bytes: size.bytes + reply_bytes };
        let slot = Self { parent: parent.clone(), parent_membership, size };
        Ok((slot.level() < depth && slot.size.messages <= MAX_MESSAGES && slot.size.bytes <= MAX_BYTES).then_some(slot))
    }

    pub fn level(&self) -> u64 {
        self.parent_membership.as_ref().map_or(0, |membership| membership.level) + 1
    }

    pub fn fill(self, reply: &Location) -> Result {
        let level = self.level();
        let parent = self.parent_membership.map_or_else(|| start_thread(&self.parent), Ok)?;
        SIZES.put(&parent.thread_id, &self.size)?;
        join(reply, &Membership { thread_id: parent.thread_id, level, node: self.size.messages - 1 }, Some(parent.node))
    }
}

fn start_thread(root: &Location) -> Result<Membership> {
    let membership = Membership { thread_id: modhost_sdk::uuid(), level: 0, node: 0 };
    join(root, &membership, None)?;
    root.0.channel_name().map(channels::add_thread).transpose()?;
    Ok(membership)
}

fn join(location: &Location, membership: &Membership, parent: Option<u64>) -> Result {
    MEMBERSHIPS.put(location.key(), membership)?;
    let node = Node { location: location.clone(), parent, level: membership.level };
    NODES.put((&membership.thread_id, membership.node), &node)
}

#[derive(Serialize, JsonSchema)]
pub struct Tree {
    message: Message,
    level: u64,
    /// Oldest first.
    replies: Vec<Tree>,
}

/// The whole thread from its root, as the JSON of a [`Tree`]. None if what is stored is too large to send.
pub fn tree(thread_id: &str) -> Result<Option<Box<RawValue>>> {
    let mut bytes = 0;
    // A reply always arrives after its parent, so going backwards finishes each subtree before it is needed.
    let mut replies_to: BTreeMap<u64, Vec<Tree>> = BTreeMap::new();
    for row in NODES.under((thread_id,)).reversed() {
        let ((_, number), node) = row?;
        let mut replies = replies_to.remove(&number).unwrap_or_default();
        replies.reverse();
        let tree = Tree { message: node.location.message()?, level: node.level, replies };
        bytes += tree.message.bytes();
        if bytes > 2 * MAX_BYTES {
            return Ok(None);
        }
        match node.parent {
            Some(parent) => replies_to.entry(parent).or_default().push(tree),
            None => return json::to_raw(&tree).map(Some),
        }
    }
    Err(Error::internal("a thread has no root"))
}
