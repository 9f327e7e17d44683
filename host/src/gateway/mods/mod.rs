//! Which mods run: what the operator asked for, and the compiled form that the pipeline uses.

mod backfill;
mod components;
mod diff;
mod grants;
mod history;
mod hosts;
mod manage;
mod plan;
mod reconfigure;
mod running;
mod schemas;
mod spec;
mod stored;
mod suspension;
mod telemetry;

use std::sync::Arc;

pub use components::{file_name as component_file, read_component};
pub use diff::Diff;
pub use grants::{CommandGrant, Grants, Reach, addition_for};
pub use history::Seat;
pub use hosts::{Endpoint, Hosts};
pub use manage::{Upgrade, position};
pub use reconfigure::{Applied, Filed, Revision};
pub use running::RunningMod;
pub use schemas::{Described, Schemas, compile_schema};
use serde::{Deserialize, Serialize};
pub use spec::{Component, Limits, ModSpec, canonical_name};
pub use telemetry::{LATENCY_BUCKETS, Level, LogLine, Telemetry};

use super::commit::keys::StateId;
use super::ports::Tool;
use crate::event::{Name, is_same_mod};

/// The running mods in pipeline order, and what follows from their manifests.
#[derive(Default)]
pub struct Lineup {
    pub mods: Vec<Arc<RunningMod>>,
    pub schemas: Schemas,
}

impl Lineup {
    pub fn position(&self, name: &str) -> Option<usize> {
        self.mods.iter().position(|running| is_same_mod(&running.spec.name, name))
    }

    /// Of several with one name, the first in pipeline order is the one that is called.
    pub fn tools(&self) -> impl Iterator<Item = (&Name, &Tool)> {
        let mut names = foldhash::HashSet::default();
        let tools =
            self.mods.iter().flat_map(|running| running.manifest().tools.iter().map(|tool| (&running.spec.name, tool)));
        tools.filter(move |(_, tool)| names.insert(&tool.name))
    }

    pub fn find(&self, name: &str) -> Option<&Arc<RunningMod>> {
        self.position(name).map(|position| &self.mods[position])
    }
}

/// What is stored for each name that a mod has ever had.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct ModRecord {
    pub state_id: StateId,
    pub state_version: Option<u32>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Usage {
    pub state_bytes: u64,
    pub blob_bytes: u64,
}
