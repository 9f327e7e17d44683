//! Tasks that one agent, the delegator, hands to another, the assignee.

mod assigning;
mod bounds;
mod history;
mod lifecycle;
mod notices;
mod reading;
mod routing;
mod tasks;
mod tools;

use modhost_sdk::{Load, Manifest, Mod, Result};
use schemars::JsonSchema;
use serde::Deserialize;

modhost_sdk::export!(Delegation);

#[derive(Deserialize, JsonSchema)]
struct Delegation {}

impl Mod for Delegation {
    type Config = Self;

    fn describe(manifest: &mut Manifest<Self>) {
        assigning::describe(manifest);
        routing::describe(manifest);
        lifecycle::describe(manifest);
        reading::describe(manifest);
        notices::describe(manifest);
        tools::describe(manifest);
    }

    fn load(config: Self, _: Load) -> Result<Self> {
        Ok(config)
    }
}
