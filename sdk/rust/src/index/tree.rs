//! A B+ tree whose branches count the keys below them, with one row for each node.
//!
//! Nodes are dropped when empty and never merged: removals cannot make a tree any taller.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use serde::{Deserialize, Serialize};

use super::SortKey;
use crate::{Cell, Error, Result, Table};

/// A change rewrites one node on each level, so wider nodes cost more bytes and fewer rows.
const MAX_WIDTH: usize = 64;
const ROOT: u64 = 0;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", bound = "K: SortKey")]
enum Node<K> {
    Keys(Vec<K>),
    Children(Vec<Child<K>>),
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "(K, u64, u64)", into = "(K, u64, u64)", bound = "K: SortKey")]
struct Child<K> {
    /// Divides this child's keys from those of the one before. It means nothing in a first child.
    floor: K,
    len: u64,
    node: u64,
}

impl<K> From<(K, u64, u64)> for Child<K> {
    fn from((floor, len, node): (K, u64, u64)) -> Self {
        Self { floor, len, node }
    }
}

impl<K> From<Child<K>> for (K, u64, u64) {
    fn from(child: Child<K>) -> Self {
        (child.floor, child.len, child.node)
    }
}

impl<K: SortKey> Node<K> {
    fn len(&self) -> u64 {
        match self {
            Self::Keys(keys) => keys.len() as u64,
            Self::Children(children) => total(children),
        }
    }

    fn floor(&self) -> K {
        match self {
            Self::Keys(keys) => keys[0].clone(),
            Self::Children(children) => children[0].floor.clone(),
        }
    }

    /// Gives up the upper half of a node that has grown too wide.
    fn split(&mut self) -> Option<Self> {
        match self {
            Self::Keys(keys) => (keys.len() > MAX_WIDTH).then(|| Self::Keys(keys.split_off(MAX_WIDTH / 2))),
            Self::Children(children) => {
                (children.len() > MAX_WIDTH).then(|| Self::Children(children.split_off(MAX_WIDTH / 2)))
            }
        }
    }
}

fn total<K>(children: &[Child<K>]) -> u64 {
    children.iter().map(|child| child.len).sum()
}

fn child_for<K: Ord>(children: &[Child<K>], key: &K) -> usize {
    children[1..].partition_point(|child| child.floor <= *key)
}

pub struct Tree<K> {
    nodes: Table<(String, u64), Node<K>>,
    last_node: Cell<u64>,
    partition: String,
    /// What reads have fetched, since one page asks for the same nodes many times.
    seen: BTreeMap<u64, Node<K>>,
}

impl<K: SortKey> Tree<K> {
    pub fn new(index: &'static str, partition: String) -> Self {
        Self { nodes: Table::new(index), last_node: Cell::new(index), partition, seen: BTreeMap::new() }
    }

    pub fn len(&mut self) -> Result<u64> {
        Ok(self.read(ROOT)?.len())
    }

    /// How many keys are below this one, and whether it is there.
    pub fn rank(&mut self, key: &K) -> Result<(u64, bool)> {
        let (mut id, mut below) = (ROOT, 0);
        loop {
            match self.read(id)? {
                Node::Keys(keys) => {
                    let at = keys.partition_point(|other| other < key);
                    return Ok((below + at as u64, keys.get(at) == Some(key)));
                }
                Node::Children(children) => {
                    let at = child_for(children, key);
                    below += total(&children[..at]);
                    id = children[at].node;
                }
            }
        }
    }

    /// The key that has `rank` keys below it.
    pub fn select(&mut self, mut rank: u64) -> Result<K> {
        let mut id = ROOT;
        loop {
            match self.read(id)? {
                Node::Keys(keys) => return keys.get(rank as usize).cloned().ok_or_else(damaged),
                Node::Children(children) => {
                    let holder = children.iter().find(|child| {
                        let holds = rank < child.len;
                        rank -= if holds { 0 } else { child.len };
                        holds
                    });
                    id = holder.ok_or_else(damaged)?.node;
                }
            }
        }
    }

    pub fn insert(&self, key: K) -> Result {
        let mut root = self.load(ROOT)?;
        self.insert_under(&mut root, key)?;
        if let Some(upper) = root.split() {
            root = Node::Children(vec![self.create(&root)?, self.create(&upper)?]);
        }
        self.store(ROOT, &root)
    }

    /// Takes the keys in ascending order.
    pub fn remove(&self, keys: &[K]) -> Result {
        self.remove_under(ROOT, keys).map(drop)
    }

    fn insert_under(&self, node: &mut Node<K>, key: K) -> Result {
        match node {
            Node::Keys(keys) => {
                if let Err(at) = keys.binary_search(&key) {
                    keys.insert(at, key);
                }
            }
            Node::Children(children) => {
                let at = child_for(children, &key);
                let mut child = self.load(children[at].node)?;
                self.insert_under(&mut child, key)?;
                if let Some(upper) = child.split() {
                    children.insert(at + 1, self.create(&upper)?);
                }
                children[at].len = child.len();
                self.store(children[at].node, &child)?;
            }
        }
        Ok(())
    }

    /// Gives the number of keys left under the node.
    fn remove_under(&self, id: u64, mut unwanted: &[K]) -> Result<u64> {
        let mut node = self.load(id)?;
        match &mut node {
            Node::Keys(keys) => keys.retain(|key| unwanted.binary_search(key).is_err()),
            Node::Children(children) => {
                while let Some(first) = unwanted.first() {
                    let at = child_for(children, first);
                    let share = unwanted.partition_point(|key| child_for(children, key) == at);
                    children[at].len = self.remove_under(children[at].node, &unwanted[..share])?;
                    unwanted = &unwanted[share..];
                }
                children.retain(|child| child.len > 0);
            }
        }
        self.store(id, &node)?;
        Ok(node.len())
    }

    fn read(&mut self, id: u64) -> Result<&Node<K>> {
        Ok(match self.seen.entry(id) {
            Entry::Occupied(seen) => seen.into_mut(),
            Entry::Vacant(unseen) => unseen.insert(or_empty_root(id, self.nodes.get((&self.partition, id))?)?),
        })
    }

    fn load(&self, id: u64) -> Result<Node<K>> {
        or_empty_root(id, self.nodes.get((&self.partition, id))?)
    }

    fn store(&self, id: u64, node: &Node<K>) -> Result {
        match node.len() {
            0 => self.nodes.delete((&self.partition, id)),
            _ => self.nodes.put((&self.partition, id), node),
        }
    }

    fn create(&self, node: &Node<K>) -> Result<Child<K>> {
        let id = self.last_node.increment()?;
        self.store(id, node)?;
        Ok(Child { floor: node.floor(), len: node.len(), node: id })
    }
}

fn or_empty_root<K>(id: u64, stored: Option<Node<K>>) -> Result<Node<K>> {
    stored.or_else(|| (id == ROOT).then(|| Node::Keys(Vec::new()))).ok_or_else(damaged)
}

fn damaged() -> Error {
    Error::internal("an index in the mod's state is damaged")
}
