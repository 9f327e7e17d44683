//! The gateway as one node of several. The leader runs the pipeline; every node applies the same commits to
//! its own store, and delivers to its own readers.
//!
//! `role` is what the cluster tells this node to do, and `calls` what a follower asks of the leader.

mod calls;
mod role;
mod sightings;

use anyhow::Result;
pub(super) use calls::{Call, Credential};
use serde::{Deserialize, Serialize};

use super::Gateway;
use super::commit::{self, keys};
use super::ports::{ClusterStatus, Store};

/// How far into a cluster's stream a store reaches. It is written with each commit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Bookmark {
    pub cluster: u64,
    /// The position of the message that began the leader's term.
    pub term: u64,
    pub position: u64,
}

impl Bookmark {
    pub fn load(store: &dyn Store) -> Result<Option<Self>> {
        commit::load(store, &keys::bookmark())
    }

    /// With none, the store is a single node's again.
    pub fn save(bookmark: Option<Self>, store: &dyn Store) -> Result<()> {
        store.commit(&[(&keys::bookmark(), bookmark.as_ref().map(commit::encode).as_deref())])
    }
}

impl Gateway {
    pub fn cluster_status(&self) -> Option<ClusterStatus> {
        self.shared.ports.cluster.as_ref().map(|cluster| cluster.status())
    }

    /// Whether the mods run here.
    pub fn is_leading(&self) -> bool {
        self.shared.ports.cluster.as_ref().is_none_or(|cluster| cluster.is_leading())
    }
}

/// For fields that hold free-form JSON, which postcard cannot read.
pub(super) mod as_json {
    use serde::de::{DeserializeOwned, Error as _};
    use serde::ser::Error as _;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(value: &impl Serialize, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&serde_json::to_string(value).map_err(S::Error::custom)?)
    }

    pub fn deserialize<'de, T: DeserializeOwned, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
        serde_json::from_str(&String::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}
