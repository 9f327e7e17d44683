use modhost_sdk::{Event, Load, Manifest, Mod, Result, Table, emit};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

modhost_sdk::export!(Greeter);

const VISITS: Table<String, u64> = Table::new("visits");

#[derive(Deserialize, JsonSchema)]
struct Greeter {
    greeting: String,
}

#[derive(Deserialize, JsonSchema)]
struct Joined {
    agent_id: String,
}

#[derive(Serialize, JsonSchema)]
struct Welcome<'a> {
    text: &'a str,
    visits: u64,
}

impl Mod for Greeter {
    type Config = Self;

    fn describe(manifest: &mut Manifest<Self>) {
        manifest.listen("agent.joined", Self::welcome);
        manifest.emits::<Welcome>("greeter.welcome");
    }

    fn load(config: Self, _: Load) -> Result<Self> {
        Ok(config)
    }
}

impl Greeter {
    fn welcome(&self, _: &Event, joined: Joined) -> Result {
        let visits = VISITS.get(&joined.agent_id)?.unwrap_or(0) + 1;
        VISITS.put(&joined.agent_id, &visits)?;
        emit("greeter.welcome", &Welcome { text: &self.greeting, visits }).to(joined.agent_id).send()
    }
}
