//! What the gateway needs of the world outside it. `sandbox`, `store` and `cluster` implement these.

mod cluster;
mod files;
mod sandbox;
mod store;

use std::sync::Arc;

pub use cluster::{Cluster, ClusterStatus, ForwardedReply, NodeStatus};
pub use files::{DiskSpace, Files};
pub use sandbox::*;
pub use store::{Direction, Key, KeyRange, Space, Store, Visit, Write};

#[derive(Clone)]
pub struct Ports {
    pub store: Arc<dyn Store>,
    /// Mods' large values, by random id.
    pub blobs: Arc<dyn Files>,
    /// Mods' components, by digest.
    pub code: Arc<dyn Files>,
    pub sandbox: Arc<dyn Sandbox>,
    pub cluster: Option<Arc<dyn Cluster>>,
}
