//! A project's key-value spaces. Each is small enough to be listed in one answer.

use std::collections::BTreeMap;

use modhost_sdk::{Error, Result, Table, json};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::bounds::{self, JSON_BYTES, NAME_BYTES, SPACE_BYTES, SPACE_KEYS};
use crate::projects::Project;

/// By the project's number, the space's name and the key.
const VALUES: Table<(u64, String, String), Box<RawValue>> = Table::new("value");
const USAGES: Table<(u64, String), Usage> = Table::new("usage");

pub type Contents = BTreeMap<String, Box<RawValue>>;

#[derive(Default, Serialize, Deserialize)]
struct Usage {
    keys: u64,
    bytes: usize,
}

pub struct Space {
    project: u64,
    name: String,
}

impl Space {
    pub fn global_state(project: &Project) -> Self {
        Self { project: project.number, name: "global".into() }
    }

    pub fn agent_state(project: &Project, agent: &str) -> Self {
        Self { project: project.number, name: format!("agent:{agent}") }
    }

    pub fn artifacts(project: &Project) -> Self {
        Self { project: project.number, name: "artifacts".into() }
    }

    pub fn get(&self, key: &str) -> Result<Option<Box<RawValue>>> {
        bounds::filled("key", key, NAME_BYTES)?;
        VALUES.get((self.project, &self.name, key))
    }

    pub fn contents(&self) -> Result<Contents> {
        VALUES.under((self.project, &self.name)).map(|row| row.map(|((_, _, key), value)| (key, value))).collect()
    }

    /// No value deletes the key. Gives the value that was there.
    pub fn replace(&self, key: &str, value: Option<&RawValue>) -> Result<Option<Box<RawValue>>> {
        let old = self.get(key)?;
        if old.is_none() && value.is_none() {
            return Ok(None);
        }
        bounds::optional("value", value.map(RawValue::get), JSON_BYTES)?;
        let key_bytes = json::to_string(key)?.len();
        let bytes = |value: Option<&RawValue>| value.map_or(0, |value| key_bytes + value.get().len());
        let usage = USAGES.get((self.project, &self.name))?.unwrap_or_default();
        let usage = Usage {
            keys: usage.keys + u64::from(value.is_some()) - u64::from(old.is_some()),
            bytes: usage.bytes + bytes(value) - bytes(old.as_deref()),
        };
        if usage.keys > SPACE_KEYS || usage.bytes > SPACE_BYTES {
            let most = format!("{SPACE_KEYS} keys and {SPACE_BYTES} bytes");
            return Err(Error::too_large(format!(
                "a project's artifacts, and each of its states, hold at most {most}"
            )));
        }
        USAGES.put((self.project, &self.name), &usage)?;
        match value {
            Some(value) => VALUES.put_as((self.project, &self.name, key), &value)?,
            None => VALUES.delete((self.project, &self.name, key))?,
        }
        Ok(old)
    }
}
