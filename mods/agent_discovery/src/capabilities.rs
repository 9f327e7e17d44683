//! Reading and replacing one agent's capabilities.

use modhost_sdk::{Error, Event, Manifest, Result, bare_agent_id};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::index::Changes;
use crate::{Discovery, broadcast, entries, terms};

pub const SET: &str = "discovery.capabilities.set";
pub const GET: &str = "discovery.capabilities.get";
const UPDATED: &str = "discovery.notification.capabilities_updated";

pub fn describe(manifest: &mut Manifest<Discovery>) {
    manifest.answer(SET, set);
    manifest.answer(GET, get);
    manifest.emits::<Capabilities>(UPDATED);
}

/// Replaces the sender's capabilities, whole, and tells every agent.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Set {
    /// Any object of up to 64 KiB that holds up to 2,000 values.
    #[serde(default = "entries::no_capabilities")]
    #[schemars(with = "Map<String, Value>")]
    capabilities: Box<RawValue>,
}

/// Reads any agent's capabilities.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Get {
    agent_id: String,
}

/// What an agent says that it can do.
#[derive(Serialize, JsonSchema)]
struct Capabilities {
    agent_id: String,
    /// Null for an agent that is not registered.
    capabilities: Option<Box<RawValue>>,
}

fn set(_: &Discovery, event: &Event, Set { capabilities }: Set) -> Result<Capabilities> {
    terms::of_capabilities(&capabilities)?;
    let entry = Changes::apply(|changes| entries::set_capabilities(event.agent()?, capabilities, changes))?;
    let news = Capabilities { agent_id: entry.agent_id, capabilities: Some(entry.capabilities) };
    broadcast(UPDATED, &news)?;
    Ok(news)
}

fn get(_: &Discovery, _: &Event, Get { agent_id }: Get) -> Result<Capabilities> {
    if agent_id.is_empty() {
        return Err(Error::invalid("agent_id: must not be empty"));
    }
    let capabilities = entries::find(bare_agent_id(&agent_id))?.map(|entry| entry.capabilities);
    Ok(Capabilities { agent_id, capabilities })
}
