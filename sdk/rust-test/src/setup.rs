use serde_json::{Map, Value, json};

use crate::Network;
use crate::server::Server;

/// 2030-01-01 at 00:00 UTC, a Tuesday.
const DEFAULT_START: u64 = 1_893_456_000;

/// A network that is yet to start. The values are those of `network.yaml`.
#[must_use]
pub struct Setup {
    entry: Value,
    before: Vec<Value>,
    after: Vec<Value>,
    groups: Map<String, Value>,
    unix_seconds: u64,
}

impl Setup {
    pub(crate) fn new(entry: Value) -> Self {
        Self { entry, before: Vec::new(), after: Vec::new(), groups: Map::new(), unix_seconds: DEFAULT_START }
    }

    /// Sets the mod's `config`.
    pub fn config(self, config: Value) -> Self {
        self.set("config", config)
    }

    /// Sets the mod's `grants`.
    pub fn grants(self, grants: Value) -> Self {
        self.set("grants", grants)
    }

    /// Sets the mod's `limits`.
    pub fn limits(self, limits: Value) -> Self {
        self.set("limits", limits)
    }

    /// Adds another mod's entry, such as `{"name": "workspace.messaging"}`, ahead of the mod.
    pub fn preceded_by(mut self, entry: Value) -> Self {
        self.before.push(entry);
        self
    }

    /// Adds another mod's entry behind the mod.
    pub fn followed_by(mut self, entry: Value) -> Self {
        self.after.push(entry);
        self
    }

    /// Adds a group of agents, for [`Network::agent_in`].
    pub fn group(mut self, name: &str, permissions: &[&str]) -> Self {
        self.groups.insert(name.into(), json!({ "password_hash": name, "metadata": { "permissions": permissions } }));
        self
    }

    /// Starts the clock here, in place of the first second of 2030.
    pub fn at(self, unix_seconds: u64) -> Self {
        Self { unix_seconds, ..self }
    }

    /// Panics with the cause if a mod does not load.
    pub fn start(self) -> Network {
        self.try_start().unwrap_or_else(|cause| panic!("{cause}"))
    }

    /// As [`Setup::start`], for a test of a load that fails.
    pub fn try_start(self) -> Result<Network, String> {
        let subject = self.entry["name"].as_str().unwrap_or_default().into();
        let network =
            json!({ "mods": ([self.before, vec![self.entry], self.after].concat()), "agent_groups": self.groups });
        let server = Server::start(&json!({ "network": network, "unix_micros": self.unix_seconds * 1_000_000 }))?;
        Ok(Network { server: server.into(), subject })
    }

    fn set(mut self, key: &str, value: Value) -> Self {
        self.entry[key] = value;
        self
    }
}
