//! Write a modhost mod in Rust.
//!
//! A mod is a type that implements [`Mod`] and is named in [`export!`]. Build it as a `cdylib` for
//! `wasm32-wasip2`. Handlers get typed payloads, keep what must last in a [`Table`], and send news
//! with [`emit`]. All that they write and emit for one event commits with it, or not at all.
//! Handlers never wait: work that does, such as a request to a web service, is one of the [`jobs`].
//!
//! `modhost mod new NAME` makes a project to start from.

#![warn(missing_docs)]

pub mod access;
pub mod blobs;
pub mod directory;
mod emit;
mod entry;
mod error;
mod event;
pub mod grants;
pub mod index;
pub mod jobs;
pub mod json;
mod key;
pub mod limit;
mod listener;
mod manifest;
pub mod paging;
#[doc(hidden)]
pub mod runtime;
mod table;
pub mod timers;
mod verdict;

use bindings::modhost::gateway::context;
pub use bindings::modhost::gateway::context::Level;
pub use bindings::modhost::gateway::types::{LoadReason, Principal, RefusalKind, Visibility};
pub use emit::{Audience, Emit, emit};
pub use entry::Route;
pub use error::{Error, Result};
pub use event::{Event, Target, bare_agent_id};
pub use key::{AsKey, Key, Prefix};
pub use listener::Listener;
pub use manifest::{Manifest, Subscription};
pub use table::{Cell, Page, Rows, Table};
pub use verdict::Verdict;

#[doc(hidden)]
#[allow(unsafe_code, missing_docs)]
pub mod bindings {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "mod",
        pub_export_macro: true,
        export_macro_name: "export_guest",
        default_bindings_module: "::modhost_sdk::bindings",
        additional_derives: [PartialEq],
    });
}

/// A mod. The value holds its config and nothing that must last: the host may replace it at any time.
pub trait Mod: Sized + 'static {
    /// The mod's `config` in `network.yaml`. Use [`json::Any`] if it has none.
    type Config: json::Payload;

    /// Says what the mod subscribes to, emits and needs. Its name, version and description come
    /// from `Cargo.toml`.
    fn describe(manifest: &mut Manifest<Self>);

    /// Runs before an instance's first event, as one transaction. An error stops the load.
    fn load(config: Self::Config, load: Load) -> Result<Self>;

    /// Runs when the mod is unloaded or the network stops cleanly, and never after a crash.
    fn unload(&self) {}
}

/// Why [`Mod::load`] is called, and on what.
#[derive(Debug, Clone, Copy)]
pub struct Load {
    /// What brought this instance about.
    pub reason: LoadReason,
    /// The [`Manifest::state_version`] of what is stored, or `None` at the first load.
    pub state_version: Option<u32>,
}

/// Makes a type that implements [`Mod`] the component's export.
#[macro_export]
macro_rules! export {
    ($mod:ty) => {
        const _: () = {
            struct Export;

            impl $crate::runtime::Exported for Export {
                type Mod = $mod;

                fn with<R>(run: impl FnOnce(&$crate::runtime::Runtime<$mod>) -> R) -> R {
                    ::std::thread_local! {
                        static RUNTIME: $crate::runtime::Runtime<$mod> = $crate::runtime::Runtime::new(
                            env!("CARGO_PKG_NAME"),
                            env!("CARGO_PKG_VERSION"),
                            env!("CARGO_PKG_DESCRIPTION"),
                        );
                    }
                    RUNTIME.with(run)
                }
            }

            // Component exports have names that a native linker refuses.
            #[cfg(target_arch = "wasm32")]
            $crate::bindings::export_guest!(Export);
            #[cfg(not(target_arch = "wasm32"))]
            let _ = Export;
        };
    };
}

/// Sends another mod a request that changes nothing, as the current principal, and parses its answer.
pub fn ask<A: serde::de::DeserializeOwned>(
    mod_name: &str,
    event_name: &str,
    payload: &impl serde::Serialize,
) -> Result<A> {
    let answer = bindings::modhost::gateway::questions::ask(mod_name, event_name, &json::to_string(payload)?)?;
    parse_answer(event_name, Some(answer))
}

fn parse_answer<A: serde::de::DeserializeOwned>(
    to: &str,
    answer: Option<bindings::modhost::gateway::types::Answer>,
) -> Result<A> {
    let data = answer.and_then(|answer| answer.data);
    let parsed = json::parse(data.as_deref().unwrap_or("null"));
    let parsed = if data.is_none() { parsed.or_else(|_| json::parse("{}")) } else { parsed };
    parsed.map_err(|error| Error::internal(format!("the answer to {to} does not fit: {error}")))
}

/// Writes a line to the server's log, under the mod's name.
pub fn log(level: Level, message: impl AsRef<str>) {
    context::log(level, message.as_ref());
}

/// Unix microseconds. In a handler they are fixed for the length of the event.
pub fn now() -> u64 {
    context::now()
}

/// As [`now`], in seconds. Each event has a later one than the last, and JSON carries it exactly.
pub fn now_seconds() -> f64 {
    now() as f64 / 1e6
}

/// A number that agents cannot predict.
pub fn random() -> u64 {
    context::random()
}

/// A random (version 4) UUID.
pub fn uuid() -> String {
    let bits = u128::from(random()) << 64 | u128::from(random());
    uuid::Builder::from_random_bytes(bits.to_le_bytes()).into_uuid().to_string()
}
