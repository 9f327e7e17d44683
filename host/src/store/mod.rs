//! Storage: the data folder, and the engines behind the gateway's store port.

mod files;
mod fjall;
mod folder;
mod memory;
mod sled;
mod witness;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

pub use files::FileFolder;
pub use folder::{BLOBS_FOLDER, CODE_FOLDER, DataFolder};
pub use memory::MemoryStore;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use witness::Witnessed;

use crate::gateway::ports::{Direction, Store, Visit};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Engine {
    #[default]
    Fjall,
    Sled,
}

impl Engine {
    pub fn open(self, path: &Path) -> anyhow::Result<Arc<dyn Store>> {
        Ok(match self {
            Self::Fjall => Arc::new(Witnessed::open(fjall::FjallStore::open(path)?, path)?),
            Self::Sled => Arc::new(Witnessed::open(sled::SledStore::open(path)?, path)?),
        })
    }
}

impl fmt::Display for Engine {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Fjall => "fjall",
            Self::Sled => "sled",
        })
    }
}

/// Feeds an engine's iterator to a visitor, from either end.
fn visit_all<K: AsRef<[u8]>, V: AsRef<[u8]>, E: Into<anyhow::Error>>(
    mut entries: impl DoubleEndedIterator<Item = Result<(K, V), E>>,
    direction: Direction,
    visit: &mut Visit,
) -> anyhow::Result<()> {
    while let Some(entry) = if direction == Direction::Ascending { entries.next() } else { entries.next_back() } {
        let (key, value) = entry.map_err(Into::into)?;
        if visit(key.as_ref(), value.as_ref())?.is_break() {
            break;
        }
    }
    Ok(())
}
