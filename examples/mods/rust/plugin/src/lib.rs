//! One of two mods that talk while they load. What it emits in `load` is routed once every mod has loaded.

use modhost_sdk::json::Any;
use modhost_sdk::{Load, Manifest, Mod, Result, Visibility, emit};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

modhost_sdk::export!(Plugin);

/// The config is also the announcement.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Plugin {
    commands: Vec<String>,
}

impl Mod for Plugin {
    type Config = Self;

    fn describe(manifest: &mut Manifest<Self>) {
        manifest.emits::<Self>("plugin.announced");
        manifest.listen("plugin.roll_call", |this, _, Any| this.announce());
    }

    fn load(config: Self, _: Load) -> Result<Self> {
        config.announce().map(|()| config)
    }
}

impl Plugin {
    fn announce(&self) -> Result {
        emit("plugin.announced", self).visibility(Visibility::ModOnly).send()
    }
}
