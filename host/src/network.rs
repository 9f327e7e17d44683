//! Puts the parts together: a network to describe, and then one that runs.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use futures_util::future::BoxFuture;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpSocket};

use crate::cluster::{Nats, Node};
use crate::config::{Config, DEFAULT_NETWORK, FromEnv, Listener, ModEntry, TransportKind};
use crate::event::{self, Json, Micros};
use crate::gateway::delivery::Watch;
use crate::gateway::identity::Digest;
use crate::gateway::ports::{Sandbox, Store};
use crate::gateway::{Bookmark, Gateway, Options, Progress};
use crate::limits;
use crate::sandbox::Wasmtime;
use crate::store::{DataFolder, MemoryStore};
use crate::transport::http::{self, Site};
use crate::transport::{self, Service, admin};

/// The data folder's name beside `network.yaml`, or in the working folder if there is no file.
pub const DEFAULT_DATA_FOLDER: &str = "modhost-data";

/// A network that is yet to start.
#[must_use]
pub struct Network {
    config: Config,
    watches: bool,
    data_dir: Option<PathBuf>,
    port: Option<u16>,
    store: Option<Arc<dyn Store>>,
    runs_jobs: bool,
    leaves_cluster: bool,
    frozen_clock: Option<Micros>,
    event_watch: Option<Arc<Watch>>,
}

impl Default for Network {
    /// The network that `modhost run` starts when it is given no file.
    fn default() -> Self {
        Self::from_yaml(DEFAULT_NETWORK).expect("the embedded network is valid")
    }
}

impl Network {
    /// A network with no mods, on loopback port 8700.
    pub fn new(name: &str) -> Self {
        Self::from_yaml(&json!({ "network": { "name": name } }).to_string()).expect("JSON is YAML")
    }

    /// From a `network.yaml`, or the folder that holds one.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let path = if path.is_dir() { path.join("network.yaml") } else { path.into() };
        Ok(Self::with(Config::read(&path)?))
    }

    /// From the text of a `network.yaml`. Mods are looked for under the working folder.
    pub fn from_yaml(yaml: &str) -> Result<Self> {
        Ok(Self::with(Config::parse(yaml.as_bytes(), "network.yaml", Path::new(""))?))
    }

    fn with(config: Config) -> Self {
        Self {
            config,
            watches: false,
            data_dir: None,
            port: None,
            store: None,
            runs_jobs: true,
            leaves_cluster: false,
            frozen_clock: None,
            event_watch: None,
        }
    }

    /// Adds a mod to the end of the pipeline: a built-in one by its name, or a `.wasm` by its path.
    /// A config that is not an object counts as none.
    pub fn load_mod(mut self, name_or_path: &str, config: Value) -> Self {
        let file_stem = name_or_path.strip_suffix(".wasm").and_then(|path| path.rsplit('/').next());
        self.config.add_mod(ModEntry {
            name: file_stem.unwrap_or(name_or_path).into(),
            path: file_stem.map(|_| FromEnv(name_or_path.into())),
            config: config.as_object().cloned(),
            ..ModEntry::default()
        });
        self
    }

    /// Where to keep the data, in place of `modhost-data` beside the file.
    pub fn data_dir(mut self, path: impl Into<PathBuf>) -> Self {
        self.data_dir = Some(path.into());
        self
    }

    /// The HTTP port, in place of the configured one. 0 takes any that is free.
    pub fn port(mut self, port: u16) -> Self {
        self.port = Some(port);
        self
    }

    /// Whether to reload when the file, or a component that it names, changes.
    pub fn watch(mut self, watches: bool) -> Self {
        self.watches = watches;
        self
    }

    /// Whether to make the data folder of a cluster's node a network of its own, as it stands.
    pub fn leave_cluster(mut self, leaves: bool) -> Self {
        self.leaves_cluster = leaves;
        self
    }

    /// Keeps events and state here, in place of the data folder's engine. Blobs stay in the folder.
    pub fn store(mut self, store: Arc<dyn Store>) -> Self {
        self.store = Some(store);
        self
    }

    /// Gives the watch every event, from those that mods emit as they load.
    pub fn watch_events(mut self, watch: &Arc<Watch>) -> Self {
        self.event_watch = Some(Arc::clone(watch));
        self
    }

    /// For tests: mods' time starts here, and moves only by [`Gateway::advance_clock`].
    pub fn frozen_clock(mut self, unix_micros: Micros) -> Self {
        self.frozen_clock = Some(unix_micros);
        self
    }

    /// Loads every mod on scratch data, opening no port, running no job and touching no data folder.
    pub async fn check(mut self) -> Result<Summary> {
        let scratch = tempfile::tempdir()?;
        self.runs_jobs = false;
        self = self.data_dir(scratch.path()).store(Arc::new(MemoryStore::default()));
        let listeners = self.config.listeners(self.port)?;
        transport::read_certificates(&listeners)?;
        self.config.cluster(&listeners)?;
        let loaded = self.load(&listeners, None).await?;
        let summary = Summary::new(&self.config, &listeners, &loaded.gateway);
        loaded.stop().await.map(|()| summary)
    }

    /// Resolves once every mod has loaded and every listener accepts.
    pub fn start(self) -> BoxFuture<'static, Result<Running>> {
        // Unboxed, the whole server would be compiled again in each crate that awaits it.
        Box::pin(self.load_and_listen())
    }

    async fn load_and_listen(self) -> Result<Running> {
        let mut listeners = self.config.listeners(self.port)?;
        ensure!(
            listeners.iter().any(|listener| listener.address.is_some()),
            "the network has no transport to listen on"
        );
        let loaded = self.load(&listeners, self.config.cluster(&listeners)?).await?;
        let mut sockets = Vec::new();
        for listener in &mut listeners {
            let Some(address) = listener.address else { continue };
            let socket =
                listen(address).with_context(|| format!("cannot listen on {address} for {}", listener.kind))?;
            listener.address = Some(socket.local_addr()?);
            sockets.push((socket, listener.clone()));
        }

        let local_admin = listen((Ipv4Addr::LOCALHOST, 0).into())?;
        let (folder, admin_address) = (&loaded.folder, local_admin.local_addr()?);
        let (gateway, sandbox, token) =
            (loaded.gateway.clone(), Arc::clone(&loaded.sandbox), Digest::of(folder.admin_token()?));
        let service = Arc::new(Service::new(gateway, self.config, listeners, sandbox, folder.path().into(), token)?);
        folder.publish_admin_url(&format!("http://{admin_address}"))?;

        let (tasks, stopping) = (&service.tasks, service.stopping.clone().drop_guard());
        for (socket, listener) in sockets {
            let site = Site::new(&service, listener);
            tasks.spawn(http::serve(socket, Arc::clone(&site), transport::routes(&site)));
        }
        let site = Site::new(&service, Listener::for_local_admin(admin_address));
        tasks.spawn(http::serve(local_admin, Arc::clone(&site), admin::routes(&site)));
        let until_stopped = || service.stopping.clone();
        tasks.spawn(until_stopped().run_until_cancelled_owned(beat(Arc::clone(&service))));
        tasks.spawn(until_stopped().run_until_cancelled_owned(loaded.gateway.clone().keep_up()));
        tasks.spawn(
            until_stopped()
                .run_until_cancelled_owned(Arc::clone(&service.console).keep_history(loaded.gateway.clone())),
        );
        if self.watches {
            tasks.spawn(until_stopped().run_until_cancelled_owned(admin::watch(Arc::clone(&service))));
        }
        Ok(Running { service, stopping, loaded })
    }

    async fn load(&self, listeners: &[Listener], cluster: Option<crate::cluster::Settings>) -> Result<Loaded> {
        let (config, store, leaves_cluster) = (self.config.clone(), self.store.clone(), self.leaves_cluster);
        let data_dir = self.data_dir.clone().unwrap_or_else(|| config.folder.join(DEFAULT_DATA_FOLDER));
        let options = Options {
            runs_jobs: self.runs_jobs,
            frozen_clock: self.frozen_clock,
            ..config.options(listeners, &data_dir)
        };
        let open = tokio::task::spawn_blocking(move || {
            let sandbox: Arc<dyn Sandbox> = Arc::new(Wasmtime::for_user()?);
            let filed = config.filed(&*sandbox)?;
            let folder =
                DataFolder::open(&data_dir, config.network().storage.as_ref().and_then(|storage| storage.engine))?;
            let mut ports = folder.ports(store, Arc::clone(&sandbox))?;
            let nats = cluster.map(Nats::connect).transpose()?;
            match (&nats, Bookmark::load(&*ports.store)?) {
                (Some(nats), _) => ports = nats.admit(&folder, ports, &options, leaves_cluster)?,
                (None, Some(bookmark)) => {
                    ensure!(
                        leaves_cluster || bookmark.position == 0,
                        "the data folder is a node's of a cluster: put `cluster` back in network.yaml, or start it once with --leave-cluster"
                    );
                    Bookmark::save(None, &*ports.store)?;
                }
                (None, None) => {}
            }
            let gateway = Gateway::open(ports, options)?;
            let node = nats.map(|nats| nats.into_node(gateway.clone()));
            anyhow::Ok((Loaded { gateway, node, sandbox, folder }, filed))
        });
        let (mut loaded, filed) = open.await??;
        self.event_watch.iter().for_each(|watch| loaded.gateway.watch_events(watch));
        match &mut loaded.node {
            Some(node) => node.start(filed).await?,
            None => loaded.gateway.start_mods(Some(filed)).await?,
        }
        Ok(loaded)
    }
}

fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    // Every agent reconnects at once after a restart.
    socket.listen(8_192)
}

async fn beat(service: Arc<Service>) {
    while let Some(interval) = service.config.heartbeat_interval() {
        tokio::time::sleep(interval).await;
        if !service.gateway.is_leading() {
            continue;
        }
        let agent_count = service.gateway.directory().agent_count();
        service.gateway.announce_heartbeat(Json::of(
            &json!({ "timestamp": event::now() / 1_000_000, "agent_count": agent_count }),
        ));
    }
}

/// A gateway with its mods loaded. Dropping it stops the threads before the folder's lock goes.
struct Loaded {
    gateway: Gateway,
    node: Option<Node>,
    sandbox: Arc<dyn Sandbox>,
    folder: DataFolder,
}

impl Loaded {
    fn stop_threads(&mut self) -> Result<()> {
        self.node.take().map_or(Ok(()), Node::stop).and(self.gateway.stop())
    }

    async fn stop(self) -> Result<()> {
        // If this fails, the last poll's events come again, as after a crash.
        tokio::time::timeout(limits::SHUTDOWN_GRACE, self.gateway.close_inboxes()).await.ok();
        let failed = self.gateway.failed();
        let stopped = tokio::task::spawn_blocking(move || {
            let mut loaded = self;
            loaded.stop_threads()
        });
        // An engine whose write has failed may wait for ever for that write.
        let given_up = async {
            failed.await;
            tokio::time::sleep(limits::SHUTDOWN_GRACE).await;
        };
        tokio::select! {
            stopped = stopped => stopped?,
            () = given_up => anyhow::bail!("the store did not close after the failure"),
        }
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        if let Err(error) = self.stop_threads() {
            tracing::error!("{error:#}");
        }
    }
}

/// A network that is serving. Dropping it stops it, without waiting for open requests.
pub struct Running {
    service: Arc<Service>,
    stopping: tokio_util::sync::DropGuard,
    loaded: Loaded,
}

impl Running {
    /// Where HTTP is served, if it is.
    pub fn address(&self) -> Option<SocketAddr> {
        self.service.listeners.iter().find(|listener| listener.kind == TransportKind::Http)?.address
    }

    /// Registers agents and sends and reads events from within the program.
    pub fn gateway(&self) -> &Gateway {
        &self.loaded.gateway
    }

    /// Applies what has changed in the file, as one change.
    pub async fn reload(&self) -> Result<()> {
        Ok(self.service.reload(Progress::default()).await.map(drop)?)
    }

    /// An address that signs the operator in to the web console, once.
    pub fn console_link(&self) -> Option<String> {
        self.service.console_link()
    }

    pub fn data_folder(&self) -> &DataFolder {
        &self.loaded.folder
    }

    pub fn summary(&self) -> Summary {
        Summary::new(&self.service.config, &self.service.listeners, self.gateway())
    }

    /// Serves until `signal` resolves or storage fails, then stops.
    pub async fn serve_until(self, signal: impl Future<Output = ()>) -> Result<()> {
        tokio::select! {
            () = signal => {}
            () = self.gateway().failed() => {}
        }
        self.stop().await
    }

    /// Answers the requests that are open, commits what is queued and unloads the mods.
    pub async fn stop(self) -> Result<()> {
        let Self { stopping, loaded, service } = self;
        let tasks = service.tasks.clone();
        drop((stopping, service));
        loaded.gateway.end_readers();
        tasks.close();
        if tokio::time::timeout(limits::SHUTDOWN_GRACE, tasks.wait()).await.is_err() {
            tracing::warn!("stopping with {} connections still open", tasks.len());
        }
        loaded.stop().await
    }
}

/// What a network is made of, for its operator.
pub struct Summary {
    pub name: String,
    /// With their URLs.
    pub listeners: Vec<(TransportKind, String)>,
    /// Names and versions, in pipeline order.
    pub mods: Vec<(String, String)>,
    pub warnings: Vec<String>,
}

impl Summary {
    fn new(config: &Config, listeners: &[Listener], gateway: &Gateway) -> Self {
        let lineup = gateway.lineup();
        Self {
            name: config.network().name.clone(),
            listeners: listeners.iter().filter_map(|listener| Some((listener.kind, listener.url()?))).collect(),
            mods: lineup
                .mods
                .iter()
                .map(|running| (running.spec.name.to_string(), running.manifest().version.clone()))
                .collect(),
            warnings: config.warnings(&lineup),
        }
    }
}
