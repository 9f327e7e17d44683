//! Does whatever a test's payload says, good or bad. A network may load it many times under other names.
//!
//! The payload maps each copy's `config.me` to its steps. The event's first word picks how the copies
//! are subscribed: `listen.*`, `intercept.*` or `guard.*`.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::hint::black_box;
use std::time::{Duration, SystemTime};

use modhost_sdk::blobs::Blob;
use modhost_sdk::json::Any;
use modhost_sdk::{Audience, Error, Level, Load, Manifest, Mod, Result, Table, Verdict, directory, emit, timers};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

modhost_sdk::export!(Scripted);

const VALUES: Table<String, Value> = Table::new("value");
const PAIRS: Table<(String, u64), ()> = Table::new("pair");

struct Scripted {
    config: Config,
    /// Lost with the instance, which is how a test sees that it was replaced.
    calls: Cell<u64>,
}

#[derive(Deserialize, JsonSchema)]
struct Config {
    me: String,
    #[serde(default)]
    on_load: Vec<Step>,
    #[serde(default)]
    on_unload: Vec<Step>,
    /// How many `loop.ping` it emits for each that it hears.
    #[serde(default)]
    echoes: u32,
    #[expect(dead_code, reason = "tests give it the wrong type")]
    number: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct Order {
    item: String,
    quantity: u32,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Step {
    Put(String, Value),
    PutBytes {
        key_bytes: usize,
        value_bytes: usize,
    },
    Get(String),
    Delete(String),
    Increment(String),
    Rows {
        after: Option<String>,
        before: Option<String>,
        reversed: Option<bool>,
        limit: usize,
    },
    PutPair(String, u64),
    PairsUnder(String),
    Emit(Emitted),
    EmitText(String),
    CreateBlob(String),
    ReadBlob(String),
    DeleteBlob(String),
    /// Answers with a text of this many bytes.
    AnswerBytes(usize),
    Calls,
    /// Key, milliseconds from now, and the script that the timer brings.
    SetTimer(String, u64, Value),
    CancelTimer(String),
    /// Mod, event name and script.
    Ask(String, String, Value),
    /// Stores who the event's principal is under this key.
    PutSender(String),
    Context,
    Log(String, u32),
    Print(String),
    ReadFile(String),
    Panic(String),
    Spin,
    Sleep,
    Hog,
    Recurse,
    Reject(String),
    Rewrite(Value),
    Answer,
    AnswerText(String),
}

#[derive(Clone, Deserialize, JsonSchema)]
struct Emitted {
    name: String,
    payload: Option<Value>,
    to: Option<String>,
    agents: Option<Vec<String>>,
    everyone_except: Option<String>,
    group: Option<String>,
    as_sender: Option<bool>,
    save: Option<bool>,
    times: Option<u32>,
}

type Script = BTreeMap<String, Vec<Step>>;

impl Mod for Scripted {
    type Config = Config;

    fn describe(manifest: &mut Manifest<Self>) {
        manifest.listen("listen.*", |this, _, script| this.play(script).map(drop));
        manifest.intercept("intercept.*", |this, _, script| this.play(script));
        manifest.guard("guard.*", |this, _, script| this.play(script));
        manifest.intercept("filtered.*", |this, _, script| this.play(script)).from_source("agent:chosen");
        manifest.listen("loop.ping", |this, _, Any| {
            (0..this.config.echoes).try_for_each(|_| emit("loop.ping", &json!({})).send())
        });
        manifest.listen("agent.joined", |_, _, joined: Value| VALUES.put("last_joined", &joined["agent_id"]));
        manifest.on_timer("timer.due", |this, _, script| this.play(script).map(drop));
        manifest.tool("play", "Runs a script", |_, script: Value| Ok(emit("intercept.tool", &script)));
        manifest.answer("workspace.file.upload", |_, _, Any| {
            Blob::from_attachment()?.into_iter().try_for_each(Blob::delete)?;
            Ok(json!({ "kept": false }))
        });
        manifest.declares::<Order>("shop.order");
    }

    fn load(config: Config, load: Load) -> Result<Self> {
        let this = Self { config, calls: Cell::new(0) };
        VALUES
            .put("loaded", &json!({ "reason": format!("{:?}", load.reason), "state_version": load.state_version }))?;
        this.run(&this.config.on_load).map(|_| this.calls.set(0)).map(|()| this)
    }

    fn unload(&self) {
        self.run(&self.config.on_unload).ok();
    }
}

impl Scripted {
    fn play(&self, script: Script) -> Result<Verdict> {
        self.run(script.get(&self.config.me).map_or(&[], Vec::as_slice))
    }

    fn run(&self, steps: &[Step]) -> Result<Verdict> {
        self.calls.set(self.calls.get() + 1);
        let mut results = Vec::new();
        for step in steps.iter().cloned() {
            match step {
                Step::Put(key, value) => VALUES.put(key, &value)?,
                Step::PutBytes { key_bytes, value_bytes } => {
                    VALUES.put("k".repeat(key_bytes), &"v".repeat(value_bytes).into())?
                }
                Step::Get(key) => results.push(json!(VALUES.get(key)?)),
                Step::Delete(key) => VALUES.delete(key)?,
                Step::Increment(key) => {
                    let count = VALUES.get(&key)?.and_then(|count| count.as_u64()).unwrap_or(0) + 1;
                    VALUES.put(key, &count.into())?;
                    results.push(count.into());
                }
                Step::Rows { after, before, reversed, limit } => {
                    let rows = after.into_iter().fold(VALUES.rows(), |rows, key| rows.after(key));
                    let rows = before.into_iter().fold(rows, |rows, key| rows.before(key));
                    let page = if reversed == Some(true) { rows.reversed() } else { rows }.page(limit)?;
                    results.push(json!({ "rows": page.rows, "has_more": page.has_more }));
                }
                Step::PutPair(text, number) => PAIRS.put((text, number), &())?,
                Step::PairsUnder(text) => {
                    results.push(PAIRS.under((text,)).map(|row| Ok(json!(row?.0))).collect::<Result<_>>()?)
                }
                Step::Emit(emitted) => (0..emitted.times.unwrap_or(1)).try_for_each(|_| emitted.clone().send())?,
                Step::EmitText(payload) => {
                    modhost_sdk::Emit::from_json("raw.text", payload).to("agent:broadcast").send()?
                }
                Step::CreateBlob(text) => {
                    let blob = Blob::create()?;
                    blob.append(text.as_bytes())?;
                    results.push(json!(blob));
                }
                Step::ReadBlob(id) => results.push(String::from_utf8_lossy(&blob(id).read_all()?).into()),
                Step::DeleteBlob(id) => blob(id).delete()?,
                Step::SetTimer(key, delay, script) => {
                    timers::set(&key, modhost_sdk::now() + delay * 1_000, "timer.due", &script)?
                }
                Step::CancelTimer(key) => timers::cancel(&key)?,
                Step::Ask(name, event, script) => results.push(modhost_sdk::ask(&name, &event, &script)?),
                Step::PutSender(key) => VALUES.put(key, &json!([directory::sender().map(|agent| agent.id)]))?,
                Step::Calls => results.push(self.calls.get().into()),
                Step::Context => results.push(context()),
                Step::Log(message, times) => (0..times).for_each(|_| modhost_sdk::log(Level::Info, &message)),
                Step::Print(text) => println!("{text}"),
                Step::ReadFile(path) => results.push(json!(std::fs::read_to_string(path).ok())),
                Step::Panic(message) => panic!("{message}"),
                Step::Spin => while black_box(true) {},
                Step::Sleep => std::thread::sleep(Duration::from_secs(3_600)),
                Step::Hog => loop {
                    black_box(vec![1u8; 8 << 20].leak());
                },
                Step::Recurse => results.push(recurse(0).into()),
                Step::Reject(message) => return Err(Error::forbidden(message)),
                Step::Rewrite(payload) => {
                    return Verdict::rewrite(&payload)?.with_metadata(&json!({ "rewritten_by": self.config.me }));
                }
                Step::Answer => return Verdict::answer(&json!({ "results": results })),
                Step::AnswerBytes(bytes) => return Verdict::answer(&json!({ "text": "a".repeat(bytes) })),
                Step::AnswerText(data) => return Ok(Verdict::answer_json(data)),
            }
        }
        Ok(Verdict::pass())
    }
}

impl Emitted {
    fn send(self) -> Result {
        let mut event = emit(&self.name, &self.payload.unwrap_or(json!({})));
        if let Some(target) = self.to {
            event = event.to(target);
        }
        if let Some(agents) = self.agents {
            event = event.audience(agents.into_iter().fold(Audience::default(), Audience::agent).each_as_target());
        }
        if let Some(agent) = self.everyone_except {
            event = event.audience(Audience::default().everyone().except(agent));
        }
        if let Some(group) = self.group {
            event = event.audience(Audience::default().group(group));
        }
        if self.as_sender == Some(true) {
            event = event.as_sender();
        }
        if self.save == Some(false) { event.unsaved() } else { event }.send()
    }
}

fn blob(id: String) -> Blob {
    serde_json::from_value(id.into()).expect("a blob is its id")
}

fn context() -> Value {
    let wasi_micros = || SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_micros() as u64);
    json!({
        "now": [modhost_sdk::now(), wasi_micros(), wasi_micros()],
        "random": [modhost_sdk::random(), modhost_sdk::random()],
        "environment": std::env::vars().count(),
        "sender": directory::sender().map(|agent| json!([agent.id, agent.group, agent.permissions])),
    })
}

fn recurse(depth: u64) -> u64 {
    if black_box(true) { black_box(recurse(depth + 1)) ^ depth } else { depth }
}
