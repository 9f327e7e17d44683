//! Where the network listens.

use std::net::{SocketAddr, ToSocketAddrs};

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};

use super::Config;
use super::file::{A2aAuth, A2aCard, FromEnv, TlsEntry, TransportConfig, TransportKind};
use crate::limits;

const LOOPBACK: &str = "127.0.0.1";

#[derive(Debug, Clone)]
pub struct Listener {
    pub kind: TransportKind,
    /// None if the entry opens no listener of its own.
    pub address: Option<SocketAddr>,
    pub tls: Option<TlsFiles>,
    pub max_message_bytes: usize,
    pub max_upload_bytes: u64,
    pub allowed_origins: Vec<String>,
    pub allowed_hosts: Vec<String>,
    /// Where it serves MCP, if it does.
    pub mcp_path: Option<String>,
    pub a2a: Option<A2a>,
    /// The entry's `config` as written.
    pub written: Map<String, Value>,
}

#[derive(Debug, Clone)]
pub struct A2a {
    pub agent: Option<A2aCard>,
    pub auth: Option<A2aAuth>,
    /// The only addresses whose agent cards it fetches.
    pub allowed_urls: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct TlsFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
    /// If given, a client needs a certificate that this has signed.
    pub client_authority: Option<PathBuf>,
}

impl Listener {
    /// For the operator's commands on this machine, whatever the transports are.
    pub fn for_local_admin(address: SocketAddr) -> Self {
        Self {
            kind: TransportKind::Http,
            address: Some(address),
            tls: None,
            max_message_bytes: limits::DEFAULT_MESSAGE_BYTES,
            max_upload_bytes: 0,
            allowed_origins: Vec::new(),
            allowed_hosts: Vec::new(),
            mcp_path: None,
            a2a: None,
            written: Map::new(),
        }
    }

    pub fn url(&self) -> Option<String> {
        let scheme = if self.kind == TransportKind::Grpc { "grpc" } else { "http" };
        Some(format!("{scheme}{}://{}", if self.tls.is_some() { "s" } else { "" }, self.address?))
    }
}

impl TlsEntry {
    fn files(&self, folder: &Path) -> Result<Option<TlsFiles>> {
        if self.enabled.is_some_and(|enabled| !enabled.0.0) {
            return Ok(None);
        }
        let path = |key: &str, file: &Option<FromEnv<String>>| {
            file.as_ref().map(|file| folder.join(&file.0)).with_context(|| format!("tls needs {key}"))
        };
        Ok(Some(TlsFiles {
            certificate: path("cert_file", &self.cert_file)?,
            key: path("key_file", &self.key_file)?,
            client_authority: super::is_set(self.require_client_cert)
                .then(|| path("ca_file", &self.ca_file))
                .transpose()?,
        }))
    }
}

impl TransportKind {
    /// None for a transport that modhost does not serve.
    pub fn default_port(self) -> Option<u16> {
        match self {
            Self::Http => Some(8700),
            Self::Websocket => Some(8400),
            Self::Grpc => Some(8600),
            Self::Mcp | Self::A2a => Some(8000),
            Self::Libp2p | Self::Webrtc => None,
        }
    }
}

fn check_addresses_differ(listeners: &[Listener]) -> Result<()> {
    // Port 0 is whichever port is free.
    let fixed = listeners.iter().filter_map(|listener| Some((listener.kind, listener.address?)));
    let fixed: Vec<_> = fixed.filter(|(_, address)| address.port() != 0).collect();
    let covers = |one: &SocketAddr, other: &SocketAddr| {
        let is_everywhere = one.ip().is_unspecified() && one.is_ipv4() == other.is_ipv4();
        one.port() == other.port() && (one.ip() == other.ip() || is_everywhere)
    };
    for (at, (kind, address)) in fixed.iter().enumerate() {
        if let Some((first, _)) = fixed[..at].iter().find(|(_, taken)| covers(taken, address) || covers(address, taken))
        {
            bail!("the {first} and {kind} transports would both listen on {address}; give one of them another port");
        }
    }
    Ok(())
}

impl Config {
    /// The first entry of each type that is served. `http_port` replaces the HTTP entry's.
    pub fn listeners(&self, http_port: Option<u16>) -> Result<Vec<Listener>> {
        let mut listeners: Vec<Listener> = Vec::new();
        for (kind, config, written) in self.transport_entries() {
            let Some(default_port) = kind.default_port() else { continue };
            if listeners.iter().any(|listener| listener.kind == kind) {
                continue;
            }
            let configured = config.port.map_or(Some(default_port), |port| port.map(|port| port.0.0));
            let port = http_port.filter(|_| kind == TransportKind::Http).or(configured);
            let host = config.host.as_ref().map_or(LOOPBACK, |host| host.0.trim_matches(['[', ']']));
            let resolve = |port| {
                // Clients that are given `localhost` fall back to IPv4, but the SDK dials 127.0.0.1 and never ::1.
                let addresses =
                    (host, port).to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
                addresses.with_context(|| {
                    format!("the host of the {kind} transport is neither an address nor a name that resolves")
                })
            };
            let list = |texts: Option<Vec<FromEnv<String>>>| {
                texts.into_iter().flatten().map(|text| text.0.trim_end_matches('/').to_lowercase()).collect()
            };
            let serves = |own, flag| kind == own || (kind == TransportKind::Http && super::is_set(flag));
            let mcp_path = config.endpoint.filter(|_| kind == TransportKind::Mcp).unwrap_or("/mcp".into());
            let is_plain = |each: char| each.is_ascii_alphanumeric() || "/-_.".contains(each);
            ensure!(
                mcp_path.starts_with('/') && mcp_path.chars().all(is_plain),
                "the endpoint of the mcp transport must be a path such as /mcp"
            );
            listeners.push(Listener {
                mcp_path: serves(TransportKind::Mcp, config.serve_mcp).then_some(mcp_path),
                a2a: serves(TransportKind::A2a, config.serve_a2a).then(|| A2a {
                    agent: config.a2a_agent.or(config.agent),
                    auth: config.a2a_auth.or(config.auth),
                    allowed_urls: config.a2a_allowed_urls.unwrap_or_default(),
                }),
                kind,
                address: port.map(resolve).transpose()?,
                tls: config.tls.map(|tls| tls.files(&self.folder)).transpose()?.flatten(),
                max_message_bytes: config.max_message_size.or(config.max_size).unwrap_or(limits::DEFAULT_MESSAGE_BYTES),
                max_upload_bytes: config.max_upload_size.unwrap_or(limits::DEFAULT_UPLOAD_BYTES),
                allowed_origins: list(config.allowed_origins),
                allowed_hosts: list(config.allowed_hosts),
                written: written.as_object().cloned().unwrap_or_default(),
            });
        }
        check_addresses_differ(&listeners)?;
        // An `a2a` entry also describes and protects the A2A that the HTTP port serves, unless that says otherwise.
        if let Some(own) = listeners
            .iter()
            .find(|listener| listener.kind == TransportKind::A2a)
            .and_then(|listener| listener.a2a.clone())
        {
            for served in listeners.iter_mut().filter_map(|listener| listener.a2a.as_mut()) {
                (served.agent, served.auth) =
                    (served.agent.take().or(own.agent.clone()), served.auth.take().or(own.auth.clone()));
            }
        }
        Ok(listeners)
    }

    /// The keys that are written but that another key takes the place of.
    pub(super) fn overridden_transport_keys(&self) -> Vec<String> {
        let written = &self.document["network"];
        let entries = self.network().transports.as_deref().unwrap_or_default();
        let mut keys = Vec::new();
        for key in ["transport", "transport_config", "host", "port"].into_iter().filter(|key| !written[key].is_null()) {
            if !entries.is_empty() {
                keys.push(format!("network.{key} (transports counts)"));
            } else if matches!(key, "host" | "port") && !written["transport_config"][key].is_null() {
                keys.push(format!("network.{key} (transport_config.{key} counts)"));
            }
        }
        for (at, entry) in entries.iter().enumerate() {
            if entries[..at].iter().any(|earlier| earlier.kind == entry.kind) {
                keys.push(format!("network.transports[{at}] (the first {} entry counts)", entry.kind));
            }
        }
        keys
    }

    pub(super) fn transport_entries(&self) -> Vec<(TransportKind, TransportConfig, Value)> {
        let (network, written) = (&self.file.network, &self.document["network"]);
        if let Some(entries) = network.transports.as_ref().filter(|entries| !entries.is_empty()) {
            let entries = entries.iter().enumerate();
            return entries
                .map(|(at, entry)| {
                    (entry.kind, entry.config.clone().unwrap_or_default(), written["transports"][at]["config"].clone())
                })
                .collect();
        }
        let mut config = network.transport_config.clone().unwrap_or_default();
        config.host = config.host.or(network.host.clone());
        config.port = config.port.or(network.port.map(Some));
        let kind = network.transport.filter(|kind| *kind != TransportKind::Websocket).unwrap_or(TransportKind::Http);
        vec![(kind, config, written["transport_config"].clone())]
    }
}
