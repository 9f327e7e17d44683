//! One mod in three versions. The second adds to its replies and emits; the third migrates its state.

use modhost_sdk::json::Any;
use modhost_sdk::{Cell, Error, Event, Level, Load, Manifest, Mod, Result, Table, emit};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

const OLD_COUNT: Cell<u64> = Cell::new("count");
const NEW_COUNT: Cell<u64> = Cell::new("total");
/// By source, how many events it has heard, and how many of them came out of turn.
const HEARD: Table<String, (u64, u64)> = Table::new("heard");

#[derive(Deserialize, JsonSchema)]
pub struct Counter<const VERSION: u32> {
    label: Option<String>,
    #[serde(default)]
    fails_to_load: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Numbered {
    n: u64,
}

impl<const VERSION: u32> Counter<VERSION> {
    const COUNT: Cell<u64> = if VERSION < 3 { OLD_COUNT } else { NEW_COUNT };

    fn add(&self, _: &Event, _: Any) -> Result<Value> {
        let count = Self::COUNT.increment()?;
        if VERSION >= 2 && count.is_multiple_of(10) {
            emit("counter.milestone", &json!({ "count": count })).send()?;
        }
        Ok(json!({ "count": count, "version": VERSION, "label": self.label, "id": modhost_sdk::uuid() }))
    }

    fn hear(&self, event: &Event, numbered: Numbered) -> Result {
        let (heard, out_of_turn) = HEARD.get(event.source())?.unwrap_or_default();
        HEARD.put(event.source(), &(heard + 1, out_of_turn + u64::from(numbered.n != heard)))?;
        emit("counter.heard", &json!({})).to(event.source()).send()
    }
}

impl<const VERSION: u32> Mod for Counter<VERSION> {
    type Config = Self;

    fn describe(manifest: &mut Manifest<Self>) {
        manifest.state_version(if VERSION < 3 { 1 } else { 2 });
        manifest.answer("counter.add", Self::add);
        manifest
            .answer("counter.report", |_, _, Any| Ok(json!({ "heard": HEARD.rows().collect::<Result<Vec<_>>>()? })));
        manifest.listen("numbered.*", Self::hear);
        manifest.emits::<Value>("counter.milestone");
    }

    fn load(config: Self, load: Load) -> Result<Self> {
        if VERSION == 3 && load.state_version == Some(1) {
            NEW_COUNT.set(&OLD_COUNT.get()?.unwrap_or(0))?;
            OLD_COUNT.set(&0)?;
        }
        if config.fails_to_load {
            emit("counter.half_loaded", &json!({})).send()?;
            return Err(Error::invalid("it was told to fail"));
        }
        modhost_sdk::log(Level::Info, format!("version {VERSION} is loading"));
        Ok(config)
    }
}
