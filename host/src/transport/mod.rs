//! The ways in from outside. Each turns its own wire shapes into calls on the gateway, and back.

mod a2a;
pub mod admin;
mod commands;
pub mod http;
mod mcp;
mod openagents;
mod outsiders;
pub mod v1;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use axum::Router;
pub use commands::run_or_send;
use http::Site;
pub use openagents::health::redacted;
use parking_lot::Mutex;
use tokio_rustls::rustls::ServerConfig;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::config::{Config, Listener, TransportKind};
use crate::console::{self, Console};
use crate::event::{self, Name};
use crate::gateway::Gateway;
use crate::gateway::identity::Digest;
use crate::gateway::ports::Sandbox;

/// What every transport serves.
pub struct Service {
    pub gateway: Gateway,
    /// As it was at the start. What can change live is in the gateway's settings.
    pub config: Config,
    /// With the addresses that were really bound.
    pub listeners: Vec<Listener>,
    pub sandbox: Arc<dyn Sandbox>,
    pub stopping: CancellationToken,
    /// Connections, and whatever else a stop waits for.
    pub tasks: TaskTracker,
    pub console: Arc<Console>,
    data_dir: PathBuf,
    admin_token: Digest,
    /// A reload reads the certificates again.
    tls: Mutex<Certificates>,
    /// New at every start.
    run_id: Name,
    started: Instant,
    /// The `README.md` beside `network.yaml`.
    readme: Option<String>,
}

type Certificates = Vec<(TransportKind, Arc<ServerConfig>)>;

impl Service {
    pub fn new(
        gateway: Gateway,
        config: Config,
        listeners: Vec<Listener>,
        sandbox: Arc<dyn Sandbox>,
        data_dir: PathBuf,
        admin_token: Digest,
    ) -> Result<Self> {
        Ok(Self {
            readme: config.path.as_ref().and_then(|_| std::fs::read_to_string(config.folder.join("README.md")).ok()),
            tls: Mutex::new(read_certificates(&listeners)?),
            console: Arc::default(),
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
            run_id: event::new_uuid(),
            started: Instant::now(),
            gateway,
            config,
            listeners,
            sandbox,
            data_dir,
            admin_token,
        })
    }

    pub fn is_admin_token(&self, token: &str) -> bool {
        Digest::of(token) == self.admin_token
    }

    /// An address that signs the operator in to the console, once.
    pub fn console_link(&self) -> Option<String> {
        let url = self.listeners.iter().find(|listener| listener.kind == TransportKind::Http)?.url()?;
        // A browser cannot open the address that stands for all of them.
        Some(url.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:") + &self.console.sign_in_path())
    }

    /// The profile's, or else the one beside `network.yaml`.
    fn readme(&self) -> Option<String> {
        let directory = self.gateway.directory();
        directory
            .settings()
            .profile
            .as_ref()
            .and_then(|profile| profile["readme"].as_str())
            .or(self.readme.as_deref())
            .map(Into::into)
    }

    fn tls_for(&self, listener: &Listener) -> Option<Arc<ServerConfig>> {
        listener.tls.as_ref()?;
        self.tls.lock().iter().find(|(kind, _)| *kind == listener.kind).map(|(_, config)| Arc::clone(config))
    }
}

pub fn read_certificates(listeners: &[Listener]) -> Result<Certificates> {
    let read = |listener: &Listener| Ok(http::tls::configure(listener)?.map(|config| (listener.kind, config)));
    listeners.iter().filter_map(|listener| read(listener).transpose()).collect()
}

/// What a listener of `network.yaml` serves.
pub fn routes(site: &Arc<Site>) -> Router<Arc<Site>> {
    let listener = &site.listener;
    let (own, a2a_prefix) = match listener.kind {
        TransportKind::Http => (
            openagents::routes().merge(v1::routes()).merge(admin::routes(site)).merge(console::routes(&site.console)),
            "/a2a",
        ),
        TransportKind::Websocket => (v1::routes(), ""),
        TransportKind::Grpc => (openagents::grpc::routes(site), ""),
        _ => (Router::new(), ""),
    };
    let mcp = listener.mcp_path.iter().map(|path| mcp::routes(site, path));
    mcp.chain(listener.a2a.iter().map(|settings| a2a::routes(site, settings, a2a_prefix))).fold(own, Router::merge)
}
