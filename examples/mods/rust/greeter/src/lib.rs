use modhost_sdk::{Error, Event, Load, Manifest, Mod, Result, Table, emit};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

modhost_sdk::export!(Greeter);

/// How often each agent has said hello. What must last goes in a table.
const VISITS: Table<String, u64> = Table::new("visits");

/// The mod's `config` in network.yaml.
#[derive(Deserialize, JsonSchema)]
struct Greeter {
    /// "Hello" if absent.
    greeting: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Hello {
    /// Whom to greet.
    name: String,
}

#[derive(Serialize, JsonSchema)]
struct Greeting {
    text: String,
    visits: u64,
}

impl Mod for Greeter {
    type Config = Self;

    fn describe(manifest: &mut Manifest<Self>) {
        manifest.answer("greeter.hello", Self::greet);
        manifest.emits::<Greeting>("greeter.greeted");
    }

    fn load(config: Self, _: Load) -> Result<Self> {
        Ok(config)
    }
}

impl Greeter {
    fn greet(&self, event: &Event, hello: Hello) -> Result<Greeting> {
        if hello.name.is_empty() {
            return Err(Error::invalid("name: must not be empty"));
        }
        let agent = event.agent()?;
        let visits = VISITS.get(agent)?.unwrap_or(0) + 1;
        VISITS.put(agent, &visits)?;

        let text = format!("{}, {}!", self.greeting.as_deref().unwrap_or("Hello"), hello.name);
        let greeting = Greeting { text, visits };
        emit("greeter.greeted", &greeting).send()?;
        Ok(greeting)
    }
}
