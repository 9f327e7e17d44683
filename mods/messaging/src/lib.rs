//! Channels, direct messages, threads, reactions, files and announcements.

mod channels;
mod conversations;
mod files;
mod history;
mod messages;
mod reactions;
mod request;
mod sending;
mod threads;
mod tools;

use modhost_sdk::json::Whole;
use modhost_sdk::{Error, Load, Manifest, Mod, Result};
use schemars::JsonSchema;
use serde::Deserialize;

modhost_sdk::export!(Messaging);

const DEFAULT_THREAD_DEPTH: u64 = 5;
/// Each level nests a history page two deeper, and clients' JSON parsers have limits.
const MAX_THREAD_DEPTH: u64 = 50;

#[derive(Deserialize, JsonSchema)]
struct Messaging {
    /// The channels that exist from the start: `general`, `development` and `support` if absent.
    default_channels: Option<Vec<channels::Configured>>,
    /// The largest upload, in bytes.
    max_file_size: Option<Whole>,
    /// The file name extensions that may be uploaded, such as `pdf`. Any if absent.
    allowed_file_types: Option<Vec<String>>,
    /// The levels of a thread, its root included: 5 if absent, at most 50.
    max_thread_depth: Option<Whole>,
}

impl Mod for Messaging {
    type Config = Self;

    fn describe(manifest: &mut Manifest<Self>) {
        manifest.shows_source();
        sending::describe(manifest);
        history::describe(manifest);
        conversations::describe(manifest);
        channels::describe(manifest);
        reactions::describe(manifest);
        files::describe(manifest);
        tools::describe(manifest);
    }

    fn load(config: Self, _: Load) -> Result<Self> {
        if !(1..=MAX_THREAD_DEPTH).contains(&config.thread_depth()) {
            return Err(Error::invalid(format!("config: max_thread_depth: must be from 1 to {MAX_THREAD_DEPTH}")));
        }
        channels::create_configured(config.default_channels.as_deref())?;
        Ok(config)
    }
}

impl Messaging {
    fn thread_depth(&self) -> u64 {
        self.max_thread_depth.map_or(DEFAULT_THREAD_DEPTH, |depth| depth.0)
    }
}
