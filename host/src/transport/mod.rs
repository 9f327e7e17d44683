//! The ways in from outside. Each turns its own wire shapes into calls on the gateway, and back.

mod commands;
pub mod http;
mod openagents;
mod v1;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use crate::config::{Config, Listener};
use crate::event::{self, Name};
use crate::gateway::Gateway;
use crate::gateway::ports::Sandbox;

/// What every transport serves.
pub struct Service {
    pub gateway: Gateway,
    pub config: Config,
    /// With the addresses that were really bound.
    pub listeners: Vec<Listener>,
    pub sandbox: Arc<dyn Sandbox>,
    /// New at every start.
    run_id: Name,
    started: Instant,
    /// The `README.md` beside `network.yaml`.
    readme: Option<String>,
}

impl Service {
    pub fn new(
        gateway: Gateway,
        config: Config,
        listeners: Vec<Listener>,
        sandbox: Arc<dyn Sandbox>,
        readme: Option<PathBuf>,
    ) -> Self {
        let readme = readme.and_then(|path| std::fs::read_to_string(path).ok());
        Self { gateway, config, listeners, sandbox, run_id: event::new_uuid(), started: Instant::now(), readme }
    }
}
