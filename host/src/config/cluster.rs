//! The `cluster` section.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::file::{Flag, FromEnv, Seconds, Size};
use super::{Config, Listener, is_set};
use crate::cluster::{Settings, SyncProof};

const DEFAULT_LEASE: Duration = Duration::from_millis(2_500);
const DEFAULT_SNAPSHOT_BYTES: u64 = 256 << 20;

type Text = Option<FromEnv<String>>;

// A misspelt `ca_file` must not leave the connection in the clear.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ClusterSection {
    /// One URL, or several parted by commas.
    nats: FromEnv<String>,
    name: Text,
    node: Text,
    replicas: Option<usize>,
    /// The URLs of the servers' monitoring ports, parted by commas.
    monitors: Text,
    nats_syncs_every_write: Option<Flag>,
    user: Text,
    password: Text,
    token: Text,
    credentials_file: Text,
    ca_file: Text,
    cert_file: Text,
    key_file: Text,
    lease_seconds: Option<FromEnv<Seconds>>,
    snapshot_after: Option<FromEnv<Size>>,
}

impl Config {
    pub(crate) fn cluster(&self, listeners: &[Listener]) -> Result<Option<Settings>> {
        let Some(section) = self.network().cluster.clone() else { return Ok(None) };
        let text = |text: Text| text.map(|text| text.0.trim().to_owned()).filter(|text| !text.is_empty());
        let path = |path: Text| text(path).map(|path| self.folder.join(path));
        let list =
            |urls: &str| urls.split(',').map(str::trim).filter(|url| !url.is_empty()).map(String::from).collect();

        let is_plain = |each: char| each.is_ascii_alphanumeric() || "_-".contains(each);
        let name = text(section.name).unwrap_or_else(|| self.network().name.replace(|each| !is_plain(each), "_"));
        ensure!(
            (1..=64).contains(&name.len()) && name.chars().all(is_plain),
            "cluster.name: must be 1 to 64 letters, digits, `_` and `-`"
        );
        let lease = section.lease_seconds.map_or(DEFAULT_LEASE, |lease| lease.0.0);
        ensure!((1..=600).contains(&lease.as_secs()), "cluster.lease_seconds: must be from 1 to 600");
        ensure!(section.replicas.is_none_or(|count| (1..=5).contains(&count)), "cluster.replicas: must be from 1 to 5");
        ensure!(
            section.cert_file.is_some() == section.key_file.is_some(),
            "cluster: cert_file and key_file go together"
        );
        let monitors = text(section.monitors).map(|urls| SyncProof::Monitors(list(&urls)));
        let sync = monitors.or(is_set(section.nats_syncs_every_write).then_some(SyncProof::Stated)).context(
            "cluster: by default NATS acknowledges a write before it is on disk, and does not tell its clients so. Give each \
             server `jetstream { sync_interval: always }`, then list their monitoring URLs as `monitors` to have that \
             checked, or state it with `nats_syncs_every_write: true`",
        )?;
        let port = listeners.iter().find_map(|listener| listener.address).map_or(0, |address| address.port());
        let host = || hostname::get().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Some(Settings {
            urls: list(&section.nats.0),
            node: text(section.node).unwrap_or_else(|| format!("{}:{port}", host())),
            replicas: section.replicas,
            user: text(section.user),
            password: section.password.map(|password| password.0),
            token: text(section.token),
            credentials_file: path(section.credentials_file),
            ca_file: path(section.ca_file),
            certificate: path(section.cert_file).zip(path(section.key_file)),
            snapshot_after: section.snapshot_after.map_or(DEFAULT_SNAPSHOT_BYTES, |size| size.0.0),
            name,
            sync,
            lease,
        }))
    }
}
