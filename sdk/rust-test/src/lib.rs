//! Test a mod with `cargo test`.
//!
//! Each [`Network`] is the installed `modhost` running the built component, on a store in memory and with a
//! clock that only the test moves. So a test meets the real pipeline, limits and grants, and nothing of the
//! server is compiled for it. The mods' log is printed, so a failing test shows it.
//!
//! ```no_run
//! use modhost_test::{Network, json};
//!
//! let network = Network::setup().config(json!({ "seconds": 60 })).start();
//! network.agent("poster").to("channel:general").send("channel.message.posted", json!({})).unwrap();
//! network.advance(std::time::Duration::from_secs(60));
//! assert_eq!(network.emitted("digest.published")[0].payload, json!({ "posts": 1 }));
//! ```
//!
//! The binary is the one that `MODHOST` names, or else the one that last built the project, or else the one
//! on the `PATH`.

#![warn(missing_docs)]

mod agent;
mod server;
mod setup;

use std::cell::RefCell;
use std::time::Duration;

pub use agent::Agent;
use serde_json::Map;
pub use serde_json::{Value, json};
use server::Server;
pub use setup::Setup;

/// A network for one test. Its methods panic if they cannot do what they say.
pub struct Network {
    server: RefCell<Server>,
    /// The name of the mod under test.
    subject: String,
}

/// An event as it was committed.
#[derive(Debug, Clone, PartialEq)]
pub struct Event {
    /// The dotted name.
    pub name: String,
    /// As recipients see it.
    pub source: String,
    /// As the sender wrote it.
    pub target: Option<String>,
    /// An object.
    pub payload: Value,
    /// Unix seconds.
    pub timestamp: u64,
}

/// Why an event was refused.
#[derive(Debug, Clone, PartialEq)]
pub struct Refusal {
    /// As the API gives it, such as `invalid`, `forbidden` or `mod_failed`.
    pub code: String,
    /// For people.
    pub message: String,
    /// From the mod that refused.
    pub data: Value,
}

impl Network {
    /// For the mod of the package being tested, which is built first.
    pub fn setup() -> Setup {
        let path = server::built_component();
        Setup::new(json!({ "name": path.file_stem().map(|name| name.to_string_lossy()), "path": path }))
    }

    /// For a built-in mod, or one in `mods/`, by its name.
    pub fn setup_for(name: &str) -> Setup {
        Setup::new(json!({ "name": name }))
    }

    /// Registers an agent in the default group.
    pub fn agent(&self, id: &str) -> Agent<'_> {
        Agent::register(self, id, None)
    }

    /// Registers an agent in a group that [`Setup::group`] has added.
    pub fn agent_in(&self, group: &str, id: &str) -> Agent<'_> {
        Agent::register(self, id, Some(group))
    }

    /// The events of this name, or with this prefix and a `*`, that mods have emitted so far, in order.
    /// Unsaved ones are among them, and those that were undone are not.
    pub fn emitted(&self, pattern: &str) -> Vec<Event> {
        matching(self.server.borrow().events.iter().filter(|event| !event["emitted_by"].is_null()), pattern)
    }

    /// The mod's state. A table's key is its name and then each part after a space, as in `visits bob`.
    pub fn state(&self) -> Map<String, Value> {
        self.expect(json!({ "state": { "mod": self.subject } })).as_object().cloned().unwrap_or_default()
    }

    /// What the mods have logged so far.
    pub fn log(&self) -> Vec<String> {
        self.server.borrow().log.clone()
    }

    /// Moves the clock on, and fires each timer at its time. Otherwise it moves by a microsecond an event.
    /// Jobs go by the real clock.
    pub fn advance(&self, by: Duration) {
        self.expect(json!({ "advance": { "micros": u64::try_from(by.as_micros()).unwrap_or(u64::MAX) } }));
    }

    /// Waits, for up to a minute, until no job is left and every job's end has been handled.
    pub fn finish_jobs(&self) {
        self.expect(json!({ "finish_jobs": {} }));
    }

    /// Stops the network and starts it on the same data, so that only what was stored is left.
    pub fn restart(&self) {
        self.expect(json!({ "restart": {} }));
    }

    fn call(&self, request: Value) -> Result<Value, Refusal> {
        self.server.borrow_mut().call(&request)
    }

    fn expect(&self, request: Value) -> Value {
        self.call(request).unwrap_or_else(|refusal| panic!("{}", refusal.message))
    }
}

fn matching<'a>(events: impl Iterator<Item = &'a Value>, pattern: &str) -> Vec<Event> {
    let text = |value: &Value| value.as_str().map(String::from);
    let events = events.map(|event| Event {
        name: text(&event["event_name"]).unwrap_or_default(),
        source: text(&event["source_id"]).unwrap_or_default(),
        target: text(&event["target_id"]),
        payload: event["payload"].clone(),
        timestamp: event["timestamp"].as_u64().unwrap_or_default(),
    });
    events
        .filter(|event| {
            pattern.strip_suffix('*').map_or(event.name == pattern, |prefix| event.name.starts_with(prefix))
        })
        .collect()
}
