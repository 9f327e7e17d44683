//! A searchable directory of agents and their capabilities.

mod capabilities;
mod entries;
mod index;
mod presence;
mod routing;
mod search;
mod terms;
mod tools;

use modhost_sdk::{Load, LoadReason, Manifest, Mod, Result, emit};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

modhost_sdk::export!(Discovery);

#[derive(Deserialize, JsonSchema)]
struct Discovery {
    /// Whether every agent is told when one registers.
    #[serde(default)]
    broadcast_connection: bool,
    /// Whether every agent is told when one leaves.
    #[serde(default)]
    broadcast_disconnection: bool,
}

impl Mod for Discovery {
    type Config = Self;

    fn describe(manifest: &mut Manifest<Self>) {
        presence::describe(manifest);
        capabilities::describe(manifest);
        search::describe(manifest);
        routing::describe(manifest);
        tools::describe(manifest);
    }

    fn load(config: Self, load: Load) -> Result<Self> {
        if load.reason != LoadReason::Recover {
            presence::catch_up()?;
        }
        Ok(config)
    }
}

fn broadcast(name: &str, news: &impl Serialize) -> Result {
    emit(name, news).to("broadcast").send()
}
