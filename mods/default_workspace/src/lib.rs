//! Offers the tool that sends any event. Its other features live in the OpenAgents client.

use modhost_sdk::json::Any;
use modhost_sdk::{Load, Manifest, Mod, Result, emit};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

modhost_sdk::export!(DefaultWorkspace);

struct DefaultWorkspace;

#[derive(Deserialize, JsonSchema)]
struct SendEvent {
    /// A dotted name, such as `report.ready`.
    event_name: String,
    /// An agent's id, `agent:broadcast`, `channel:NAME`, `group:NAME` or `mod:NAME`.
    destination_id: String,
    /// Empty if absent.
    payload: Option<Map<String, Value>>,
}

impl Mod for DefaultWorkspace {
    type Config = Any;

    fn describe(manifest: &mut Manifest<Self>) {
        manifest.tool("send_event", "Send an event of any name.", |_, event: SendEvent| {
            Ok(emit(&event.event_name, &event.payload.unwrap_or_default()).to(event.destination_id))
        });
    }

    fn load(_: Any, _: Load) -> Result<Self> {
        Ok(Self)
    }
}
