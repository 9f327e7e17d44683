//! Follows the host's registrations.

use std::collections::BTreeSet;

use modhost_sdk::{Event, Manifest, Principal, Result, directory};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::entries::{self, Entry};
use crate::index::Changes;
use crate::{Discovery, broadcast};

const CONNECTED: &str = "discovery.notification.agent_connected";
const DISCONNECTED: &str = "discovery.notification.agent_disconnected";
/// Bounds the memory that pending changes take while catching up.
const AGENTS_AT_ONCE: usize = 256;

pub fn describe(manifest: &mut Manifest<Discovery>) {
    manifest.listen("system.notification.register_agent", joined);
    manifest.listen("system.notification.unregister_agent", left);
    manifest.emits::<Connected>(CONNECTED);
    manifest.emits::<Disconnected>(DISCONNECTED);
}

#[derive(Deserialize, JsonSchema)]
struct Notice {
    agent_id: String,
}

/// Tells every agent that one has registered, if `broadcast_connection` is set.
#[derive(Serialize, JsonSchema)]
struct Connected {
    #[serde(flatten)]
    entry: Entry,
    /// Unix seconds.
    connected_at: f64,
}

/// Tells every agent that one has left, if `broadcast_disconnection` is set.
#[derive(Serialize, JsonSchema)]
struct Disconnected {
    agent_id: String,
    /// Always `disconnected`.
    reason: &'static str,
}

fn joined(discovery: &Discovery, event: &Event, notice: Notice) -> Result {
    let (Principal::Host, Some(agent)) = (event.principal(), directory::find_agent(&notice.agent_id)) else {
        return Ok(());
    };
    let entry = Changes::apply(|changes| entries::register(agent, changes))?;
    if discovery.broadcast_connection {
        broadcast(CONNECTED, &Connected { entry, connected_at: modhost_sdk::now() as f64 / 1e6 })?;
    }
    Ok(())
}

fn left(discovery: &Discovery, event: &Event, Notice { agent_id }: Notice) -> Result {
    if *event.principal() != Principal::Host {
        return Ok(());
    }
    Changes::apply(|changes| entries::remove(&agent_id, changes))?;
    if discovery.broadcast_disconnection {
        broadcast(DISCONNECTED, &Disconnected { agent_id, reason: "disconnected" })?;
    }
    Ok(())
}

/// Takes in, without announcing it, who came and went while the mod was not running.
pub fn catch_up() -> Result {
    let mut differing: BTreeSet<String> = directory::agents().into_iter().collect();
    for row in entries::registrations() {
        let (id, registration) = row?;
        if directory::find_agent(&id).is_some_and(|agent| registration.is_of(&agent)) {
            differing.remove(&id);
        } else {
            differing.insert(id);
        }
    }
    Vec::from_iter(differing).chunks(AGENTS_AT_ONCE).try_for_each(|ids| {
        Changes::apply(|changes| {
            ids.iter().try_for_each(|id| match directory::find_agent(id) {
                Some(agent) => entries::register(agent, changes).map(drop),
                None => entries::remove(id, changes),
            })
        })
    })
}
