//! `network.yaml`: read, checked, and turned into what the gateway and the transports take.

mod cluster;
mod file;
mod ignored;
mod listeners;
mod mods;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
pub use file::{ExternalAccess, FromEnv, ModEntry, Mode, NetworkSection, TransportKind};
use file::{File, Flag};
pub use listeners::{A2a, Listener};
pub use mods::read_component;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::event::{Name, check_label};
use crate::gateway::Options;
use crate::gateway::commit::Retention;
use crate::gateway::identity::{Access, Digest, Group};
use crate::gateway::mods::{Filed, Lineup};
use crate::gateway::ports::Sandbox;
use crate::gateway::settings::Settings;
use crate::limits;

pub const DEFAULT_NETWORK: &str = include_str!("default.yaml");

/// The `password_hash` values in the templates of the `openagents` package.
const PUBLISHED_PASSWORD_HASHES: [&str; 3] = [
    "8c6976e5b5410415bde908bd4dee15dfb167a9c873fc4bb8a81f6f2ab448a918",
    "79dff3f691f7e6a1301bae5e62a094d77104680ba49624371f1353a138a1a683",
    "e5a978ae4d92fe4786d6ecdb811e0723c5f585d782fbd9439be6510f06adca0e",
];

#[derive(Debug, Clone)]
pub struct Config {
    file: File,
    /// As written, with `${NAME}` unread.
    document: Value,
    /// By a program that runs the network.
    added: Vec<ModEntry>,
    /// Where mods and the README are looked for.
    pub folder: PathBuf,
    /// None if it was not read from a file.
    pub path: Option<PathBuf>,
}

impl Config {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            ensure!(
                std::fs::metadata(path)?.len() <= limits::CONFIG_FILE_BYTES,
                "it is over {} bytes",
                limits::CONFIG_FILE_BYTES
            );
            Ok(std::fs::read(path)?)
        };
        let yaml = read().with_context(|| format!("cannot read {}", path.display()))?;
        let config = Self::parse(&yaml, &path.display().to_string(), path.parent().unwrap_or(Path::new("")))?;
        Ok(Self { path: Some(path.into()), ..config })
    }

    /// `origin` starts the message of an error.
    pub fn parse(yaml: &[u8], origin: &str, folder: &Path) -> Result<Self> {
        Ok(Self {
            document: parse_yaml(yaml, origin)?,
            file: parse_yaml(yaml, origin)?,
            folder: folder.into(),
            path: None,
            added: Vec::new(),
        })
    }

    pub fn network(&self) -> &NetworkSection {
        &self.file.network
    }

    pub fn add_mod(&mut self, entry: ModEntry) {
        self.added.push(entry);
    }

    /// The file as it is now, with the mods that were added to this one.
    pub fn read_again(&self) -> Result<Self> {
        let path = self.path.as_ref().context("this network was not started from a file")?;
        Ok(Self { added: self.added.clone(), ..Self::read(path)? })
    }

    /// The file, and where it looks for components.
    pub fn files(&self) -> Vec<PathBuf> {
        self.path.iter().cloned().chain(self.mod_entries().map(|entry| entry.file(&self.folder))).collect()
    }

    /// The keys that take effect only at a start and that the other gives another value.
    pub fn fixed_settings_that_differ(&self, other: &Self) -> Vec<String> {
        const LIVE: [&str; 7] = [
            "mods",
            "agent_groups",
            "default_agent_group",
            "requires_password",
            "events",
            "network_profile",
            "external_access",
        ];
        let schema = schemars::schema_for!(NetworkSection);
        let keys = schema.get("properties").and_then(Value::as_object).into_iter().flat_map(|known| known.keys());
        let differs = |key: &&String| {
            !LIVE.contains(&key.as_str()) && self.document["network"][key] != other.document["network"][key]
        };
        keys.filter(differs).map(|key| format!("network.{key}")).collect()
    }

    pub fn options(&self, listeners: &[Listener], data_dir: &Path) -> Options {
        let network = self.network();
        let is_exposed =
            listeners.iter().filter_map(|listener| listener.address).any(|address| !address.ip().is_loopback());
        let connection_timeout = network.connection_timeout.map_or(Duration::from_secs(30), |timeout| timeout.0.0);
        // Every node of a cluster must make up the same.
        let made_up = if network.cluster.is_some() {
            xxhash_rust::xxh3::xxh3_64(network.name.as_bytes()) as u32
        } else {
            rand::random()
        };
        Options {
            network_id: network.node_id.as_ref().map_or_else(|| format!("network-{made_up:08x}").into(), Name::from),
            checks_secrets: !is_set(network.disable_agent_secret_verification),
            agent_timeout: network.agent_timeout.map_or(6 * connection_timeout, |timeout| timeout.0.0),
            published_credentials: PUBLISHED_PASSWORD_HASHES.iter().filter(|_| is_exposed).map(Digest::of).collect(),
            rate_limit: network.rate_limit,
            folder: self.folder.clone(),
            data_dir: data_dir.into(),
            runs_jobs: true,
            frozen_clock: None,
            retention: network.storage.as_ref().and_then(|storage| storage.retention).map(|retention| Retention {
                age: retention.max_age.map(|age| age.0.0),
                bytes: retention.max_size.map(|size| size.0.0),
            }),
        }
    }

    pub fn heartbeat_interval(&self) -> Option<Duration> {
        let interval = self.network().heartbeat_interval.map_or(Duration::from_secs(30), |interval| interval.0.0);
        Some(interval).filter(|interval| !interval.is_zero())
    }

    /// Reads the mods' components from disk.
    pub fn filed(&self, sandbox: &dyn Sandbox) -> Result<Filed> {
        let (mut mods, mut components, mut failures) = (Vec::new(), Vec::new(), Vec::new());
        for entry in self.mod_entries().filter(|entry| !entry.is_absent()) {
            match entry.resolve(&self.folder, sandbox) {
                Ok((spec, wasm)) => {
                    mods.push(spec);
                    components.extend(wasm);
                }
                Err(error) => failures.push(format!("{error:#}")),
            }
        }
        ensure!(failures.is_empty(), "{}", failures.join("\n"));
        let network = self.network();
        let events = network.events.iter().flatten();
        let external_access = self.file.external_access.as_ref().or(network.external_access.as_ref());
        let settings = Settings {
            access: self.access()?,
            profile: self
                .file
                .network_profile
                .as_ref()
                .or(network.network_profile.as_ref())
                .cloned()
                .map(Value::Object),
            external_access: external_access.map(serde_json::to_value).transpose()?,
            mods,
            events: events.map(|(name, schema)| (name.0.as_str().into(), schema.0.clone())).collect(),
        };
        Ok(Filed { settings, components })
    }

    fn mod_entries(&self) -> impl Iterator<Item = &ModEntry> {
        self.network().mods.iter().chain(&self.file.mods).flatten().chain(&self.added)
    }

    fn access(&self) -> Result<Access> {
        let network = self.network();
        let mut access = Access { requires_password: is_set(network.requires_password), ..Access::default() };
        for (name, entry) in network.agent_groups.iter().flatten() {
            check_label("a group's name", name)?;
            let entry = entry.clone().unwrap_or_default();
            // A variable that is set but empty would otherwise open the group to everyone.
            let written = &self.document["network"]["agent_groups"][name]["password_hash"];
            let hash = entry.password_hash.map(|hash| hash.0).filter(|hash| !hash.is_empty());
            ensure!(
                hash.is_some() || written.is_null() || written == "",
                "the password_hash of the group {name}, {written}, is empty"
            );
            access.groups.push(Group {
                name: name.into(),
                credential: hash.map(Digest::of),
                description: entry.description.unwrap_or_default(),
                metadata: entry.metadata.unwrap_or_default(),
            });
        }
        access.default_group = network.default_agent_group.as_ref().map_or(access.default_group, Name::from);
        Ok(access)
    }

    /// What the operator should know although the network runs.
    pub fn warnings(&self, lineup: &Lineup) -> Vec<String> {
        let mut warnings = Vec::new();
        for entry in self.mod_entries().filter(|entry| entry.is_absent() && entry.is_enabled()) {
            warnings.push(format!("modhost has no {}, so it is skipped", entry.name));
        }
        for (kind, ..) in self.transport_entries().iter().filter(|(kind, ..)| kind.default_port().is_none()) {
            warnings.push(format!("modhost has no {kind} transport, so it is skipped"));
        }
        let mut keys = self.overridden_transport_keys();
        for key in ["network_profile", "external_access"] {
            if !self.document[key].is_null() && !self.document["network"][key].is_null() {
                keys.push(format!("network.{key} (the one beside network counts)"));
            }
        }
        ignored::find(&self.document, schemars::schema_for!(File).as_value(), "", &mut keys);
        for running in &lineup.mods {
            if let Some(schema) = &running.manifest().config_schema {
                let config = Value::Object(running.spec.config.clone());
                ignored::find(&config, schema, &format!("{}.config", running.spec.name), &mut keys);
            }
        }
        if !keys.is_empty() {
            warnings.push(format!("these keys have no effect: {}", keys.join(", ")));
        }
        warnings
    }
}

impl ExternalAccess {
    pub fn unknown_keys(section: &Value) -> Vec<String> {
        let mut keys = Vec::new();
        ignored::find(section, schemars::schema_for!(Self).as_value(), "external_access", &mut keys);
        keys
    }
}

fn is_set(flag: Option<Flag>) -> bool {
    flag.is_some_and(|flag| flag.0.0)
}

pub fn parse_yaml<T: DeserializeOwned>(yaml: &[u8], origin: &str) -> Result<T> {
    // A snippet of the file could show a secret on a neighbouring line.
    let options = serde_saphyr::options! { with_snippet: false, coerce_quoted_scalars: true };
    serde_saphyr::from_reader_with_options(yaml, options)
        .map_err(|error| anyhow!("{origin}: {}", error.render_with_formatter(&serde_saphyr::UserMessageFormatter)))
}
