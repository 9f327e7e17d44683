use std::num::NonZeroU32;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Grants;
use crate::event::{Name, Refusal};
use crate::gateway::identity::Digest;
use crate::gateway::ports::Sandbox;

const MAX_NAME_BYTES: usize = 128;

/// All that decides how a mod runs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ModSpec {
    pub name: Name,
    pub enabled: bool,
    pub code: Component,
    /// With `${NAME}` as written, so that no value from the environment is stored or shown.
    pub config: Map<String, Value>,
    pub grants: Grants,
    pub limits: Limits,
}

impl ModSpec {
    /// Code, config and grants together are a mod's version.
    pub fn version(&self) -> Digest {
        let mut version = serde_json::json!([self.code, self.config, self.grants]);
        version.sort_all_objects();
        Digest::of(version.to_string())
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Component {
    /// The one that this binary embeds under the mod's name.
    BuiltIn,
    Stored(Digest),
    /// The mod is disabled and could not be found, for this reason.
    Missing(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// For one call of a handler. Every other event waits meanwhile.
    pub time_ms: NonZeroU32,
    /// For `on-load`, which may migrate state.
    pub load_time_ms: NonZeroU32,
    /// For all of one instance's memories together.
    pub memory_mb: NonZeroU32,
    /// For its keys and values.
    pub state_mb: u64,
    pub blobs_mb: u64,
    /// In one call.
    pub emits: u32,
    pub log_lines_per_second: u32,
    /// That run at once. Further ones wait for their turn.
    pub jobs: NonZeroU32,
    /// For all of its jobs together.
    pub jobs_memory_mb: NonZeroU32,
    /// So many overruns of time or memory within a minute suspend it.
    pub overruns: NonZeroU32,
    /// For the first suspension. An overrun soon after one doubles it.
    pub suspension_ms: NonZeroU32,
}

impl Default for Limits {
    fn default() -> Self {
        let positive = |number| NonZeroU32::new(number).expect("a default is not zero");
        Self {
            time_ms: positive(1_000),
            load_time_ms: positive(30_000),
            memory_mb: positive(256),
            state_mb: 65_536,
            blobs_mb: 65_536,
            emits: 10_000,
            log_lines_per_second: 100,
            jobs: positive(256),
            jobs_memory_mb: positive(1_024),
            overruns: positive(5),
            suspension_ms: positive(5_000),
        }
    }
}

impl Limits {
    pub fn time(&self) -> Duration {
        Duration::from_millis(self.time_ms.get().into())
    }

    pub fn load_time(&self) -> Duration {
        Duration::from_millis(self.load_time_ms.get().into())
    }

    pub fn suspension(&self) -> Duration {
        Duration::from_millis(self.suspension_ms.get().into())
    }

    pub fn memory_bytes(&self) -> usize {
        (self.memory_mb.get() as usize) << 20
    }
}

/// Checks a mod's name, and gives the long form if it is the short name of a built-in one.
pub fn canonical_name(name: &str, sandbox: &dyn Sandbox) -> Result<Name, Refusal> {
    let is_part =
        |part: &str| !part.is_empty() && part.chars().all(|each| each.is_ascii_alphanumeric() || "_-".contains(each));
    if name.len() > MAX_NAME_BYTES || !name.split('.').all(is_part) {
        return Err(Refusal::invalid(format!(
            "{name:?} is not a mod's name: that is up to {MAX_NAME_BYTES} letters, digits, `_` and `-`, in parts joined by dots"
        )));
    }
    let built_in = sandbox.built_in_names().into_iter().find(|built_in| crate::event::is_same_mod(built_in, name));
    Ok(built_in.unwrap_or(name).into())
}
