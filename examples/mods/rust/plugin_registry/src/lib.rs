//! One of two mods that talk while they load, in whichever order they are listed or hot-loaded.
//! This one declares `plugin.announced`, so the host refuses a payload that does not fit, whoever sends it.

use modhost_sdk::json::Any;
use modhost_sdk::{Load, Manifest, Mod, Principal, Result, Table, Visibility, emit};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

modhost_sdk::export!(Registry);

const PLUGINS: Table<String, Announced> = Table::new("plugin");

struct Registry;

#[derive(Serialize, Deserialize, JsonSchema)]
struct Announced {
    commands: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct Listing {
    plugins: Vec<(String, Announced)>,
}

#[derive(Serialize)]
struct RollCall {}

impl Mod for Registry {
    type Config = Any;

    fn describe(manifest: &mut Manifest<Self>) {
        manifest.declares::<Announced>("plugin.announced");
        manifest.listen("plugin.announced", |_, event, announced: Announced| match event.principal() {
            Principal::Mod(name) => PLUGINS.put(name, &announced),
            _ => Ok(()),
        });
        manifest.answer("plugin.list", |_, _, Any| Ok(Listing { plugins: PLUGINS.rows().collect::<Result<_>>()? }));
    }

    fn load(_: Any, _: Load) -> Result<Self> {
        // For the plugins that were running before this one came.
        emit("plugin.roll_call", &RollCall {}).visibility(Visibility::ModOnly).send().map(|()| Self)
    }
}
