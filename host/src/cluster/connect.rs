//! Connecting to NATS, and making sure that it keeps what it acknowledges.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use async_nats::{Client, ConnectErrorKind, ConnectOptions, ServerAddr, jetstream};
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::files::Bucket;
use super::stream::Stream;
use super::{Peer, TICK};

/// For servers that start together with the node, or hold an election as it starts.
const PATIENCE: Duration = Duration::from_secs(20);
const REQUEST_TIME: Duration = Duration::from_secs(5);
/// Messages that wait to be read. Past this they are dropped, and fetched again.
const SUBSCRIPTION_MESSAGES: usize = 512;

#[derive(Clone)]
pub struct Settings {
    pub urls: Vec<String>,
    pub name: String,
    pub node: String,
    /// If none, three on a cluster of servers and one on a single server.
    pub replicas: Option<usize>,
    pub sync: SyncProof,
    pub user: Option<String>,
    pub password: Option<String>,
    pub token: Option<String>,
    pub credentials_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    /// With its key.
    pub certificate: Option<(PathBuf, PathBuf)>,
    pub lease: Duration,
    /// The size of the stream at which it is trimmed.
    pub snapshot_after: u64,
}

/// How the node knows that the servers sync each write before they acknowledge it.
#[derive(Clone)]
pub enum SyncProof {
    Monitors(Vec<String>),
    Stated,
}

impl Settings {
    pub(super) fn subject(&self, rest: &str) -> String {
        format!("modhost.{}.{rest}", self.name)
    }
}

pub(super) async fn connect(settings: Settings) -> Result<Peer> {
    let client = open(&settings).await?;
    ensure!(
        client.is_server_compatible(2, 10, 0),
        "nats-server {} is too old: it takes 2.10",
        client.server_info().version
    );
    ensure!(client.server_info().jetstream, "the NATS server has JetStream switched off");
    let mut context = jetstream::new(client.clone());
    context.set_timeout(REQUEST_TIME);
    let replicas = settings.replicas.unwrap_or(if client.server_info().cluster.is_some() { 3 } else { 1 });
    let make = async || {
        let stream = Stream::open(&context, &settings, replicas).await?;
        let bucket =
            async |kind: &str| Bucket::open(&context, format!("modhost-{}-{kind}", settings.name), replicas).await;
        anyhow::Ok((stream, bucket("files").await?, bucket("snapshots").await?))
    };
    let (stream, files, snapshots) = patiently(make).await?;
    if let SyncProof::Monitors(urls) = &settings.sync {
        check_syncing(urls, &patiently(|| stream.servers()).await?)?;
    }
    Ok(Peer {
        id: rand::random(),
        term: watch::Sender::new(None),
        lead: Default::default(),
        outbox: Default::default(),
        members: Default::default(),
        filed: Mutex::default(),
        stopping: CancellationToken::new(),
        settings,
        client,
        stream,
        files,
        snapshots,
    })
}

/// For whatever a starting node asks of JetStream.
pub(super) async fn patiently<T>(mut ask: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match ask().await {
            Err(_) if Instant::now() < deadline => tokio::time::sleep(TICK).await,
            answer => return answer.context("JetStream is not ready"),
        }
    }
}

async fn open(settings: &Settings) -> Result<Client> {
    let deadline = Instant::now() + PATIENCE;
    // A URL may hold a password, so it is not quoted.
    let servers = settings.urls.iter().map(|url| url.parse().ok().context("cluster.nats: is not a list of NATS URLs"));
    let servers: Vec<ServerAddr> = servers.collect::<Result<_>>()?;
    let of_url = |part: Option<&str>| part.map(|part| percent_decode_str(part).decode_utf8_lossy().into_owned());
    let user = settings.user.clone().or(of_url(servers.iter().find_map(ServerAddr::username)));
    let password = settings.password.clone().or(of_url(servers.iter().find_map(ServerAddr::password)));

    // The client builds its TLS on the process's provider, which a program that embeds modhost may have chosen.
    (*crate::crypto::provider()).clone().install_default().ok();
    let mut options = ConnectOptions::new()
        .name(format!("modhost {}", settings.node))
        .subscription_capacity(SUBSCRIPTION_MESSAGES)
        .connection_timeout(Duration::from_secs(2))
        .ping_interval(Duration::from_secs(1))
        .reconnect_delay_callback(|attempts| TICK * u32::from(attempts > 1))
        // The operator's list is the whole list: an address that a server advertises may go round a proxy.
        .ignore_discovered_servers()
        .require_tls(settings.ca_file.is_some() || settings.certificate.is_some());
    if let Some(user) = user {
        options = options.user_and_password(user, password.unwrap_or_default());
    }
    options = settings.token.iter().cloned().fold(options, ConnectOptions::token);
    options = settings.ca_file.iter().cloned().fold(options, ConnectOptions::add_root_certificates);
    if let Some((certificate, key)) = settings.certificate.clone() {
        options = options.add_client_certificate(certificate, key);
    }
    if let Some(path) = &settings.credentials_file {
        options = options.credentials_file(path).await.with_context(|| format!("cannot read {}", path.display()))?;
    }
    loop {
        match options.clone().connect(&servers).await {
            Err(error) if is_absence(&error) && Instant::now() < deadline => tokio::time::sleep(TICK).await,
            connected => return connected.map_err(|error| anyhow::anyhow!("NATS: {error}")),
        }
    }
}

fn is_absence(error: &async_nats::ConnectError) -> bool {
    let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<std::io::Error>());
    error.kind() == ConnectErrorKind::TimedOut
        || cause.is_some_and(|cause| cause.kind() == std::io::ErrorKind::ConnectionRefused)
}

/// A server that is down is let pass, as long as most of those that hold the stream are known to sync.
fn check_syncing(monitors: &[String], holders: &[String]) -> Result<()> {
    let (mut syncing, mut unreached) = (Vec::new(), Vec::new());
    for url in monitors {
        let request = ureq::get(format!("{}/varz", url.trim_end_matches('/')))
            .config()
            .proxy(None)
            .timeout_global(Some(REQUEST_TIME));
        let read = request.build().call().and_then(|reply| reply.into_body().read_to_vec());
        let Some(server) = read.ok().and_then(|body| serde_json::from_slice::<Value>(&body).ok()) else {
            unreached.push(url.as_str());
            continue;
        };
        let name = server["server_name"].as_str().unwrap_or_default().to_owned();
        if server["jetstream"]["config"]["sync_always"] != true {
            bail!(
                "the NATS server {name} acknowledges writes before they are on disk: give it `jetstream {{ sync_interval: always }}`"
            );
        }
        syncing.push(name);
    }
    let unknown: Vec<_> = holders.iter().filter(|holder| !syncing.contains(holder)).map(String::as_str).collect();
    ensure!(
        unknown.len() <= unreached.len() && 2 * unknown.len() < holders.len(),
        "cluster.monitors: none that answers is that of the NATS server {}",
        unknown.join(" or ")
    );
    Ok(())
}
