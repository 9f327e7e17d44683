//! An assistant that lives in the network.
//!
//! Handlers keep its state: `dispatch` takes a message in, `turns` queues it on one of the user's
//! `conversations`, and `memory`, `cron`, `projects` and `browsers` hold what tools keep. Each turn is a job:
//! `run` alternates between the `model` and the `tools`, and reports each step back to `turns`.

mod browsers;
mod config;
mod conversations;
mod cron;
mod dispatch;
mod heartbeat;
mod library;
mod memory;
mod model;
mod overview;
mod projects;
mod requests;
mod roles;
mod run;
mod text;
mod tools;
mod turns;

use config::Assistant;
use modhost_sdk::grants::Grant;
use modhost_sdk::{Load, Manifest, Mod, Result};

modhost_sdk::export!(Assistant);

impl Mod for Assistant {
    type Config = Self;

    fn describe(manifest: &mut Manifest<Self>) {
        manifest.needs(Grant::ActAsSender);
        dispatch::describe(manifest);
        turns::describe(manifest);
        conversations::describe(manifest);
        requests::offer_all(manifest);
        cron::describe(manifest);
        browsers::describe(manifest);
        library::describe(manifest);
        heartbeat::describe(manifest);
        overview::describe(manifest);
    }

    fn load(config: Self, _: Load) -> Result<Self> {
        config.check()?;
        library::load(&config)?;
        heartbeat::load(&config)?;
        dispatch::join_network()?;
        Ok(config)
    }
}
