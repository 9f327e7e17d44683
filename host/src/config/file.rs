//! The shape of `network.yaml`. A key that is not here has no effect, and is named in a warning.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::str::FromStr;

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use crate::env::Expander;
use crate::event::check_event_name;
use crate::gateway::RateLimit;
use crate::gateway::mods::{Grants, Limits, compile_schema};
use crate::store::Engine;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct File {
    pub network: NetworkSection,
    pub network_profile: Option<Map<String, Value>>,
    pub external_access: Option<ExternalAccess>,
    /// Counts as `network.mods`.
    pub mods: Option<Vec<ModEntry>>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct NetworkSection {
    pub name: String,
    pub mode: Option<Mode>,
    pub node_id: Option<String>,
    pub transports: Option<Vec<TransportEntry>>,
    pub manifest_transport: Option<TransportKind>,
    pub recommended_transport: Option<TransportKind>,
    pub mods: Option<Vec<ModEntry>>,
    #[schemars(with = "Option<BTreeMap<String, GroupEntry>>")]
    pub agent_groups: Option<IndexMap<String, Option<GroupEntry>>>,
    pub default_agent_group: Option<String>,
    pub requires_password: Option<Flag>,
    pub disable_agent_secret_verification: Option<Flag>,
    pub heartbeat_interval: Option<FromEnv<Seconds>>,
    pub connection_timeout: Option<FromEnv<Seconds>>,
    pub agent_timeout: Option<FromEnv<Seconds>>,
    pub max_connections: Option<u64>,
    pub initialized: Option<bool>,
    pub created_by_version: Option<String>,

    // These two count only if they are not beside `network` as well.
    pub network_profile: Option<Map<String, Value>>,
    pub external_access: Option<ExternalAccess>,

    // The old way to give one transport.
    pub transport: Option<TransportKind>,
    pub transport_config: Option<TransportConfig>,
    pub host: Option<FromEnv<String>>,
    pub port: Option<FromEnv<Port>>,

    pub storage: Option<Storage>,
    #[schemars(with = "Option<Map<String, Value>>")]
    pub events: Option<BTreeMap<EventName, EventSchema>>,
    pub rate_limit: Option<RateLimit>,
    pub cluster: Option<super::cluster::ClusterSection>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct ExternalAccess {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_agent_group: Option<String>,
    /// With `${NAME}` unread, as it is stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auth_token: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auth_token_env: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instruction: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exposed_tools: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub excluded_tools: Option<Vec<String>>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Centralized,
    Decentralized,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Storage {
    pub engine: Option<Engine>,
    pub retention: Option<RetentionEntry>,
}

#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RetentionEntry {
    pub max_age: Option<FromEnv<Age>>,
    pub max_size: Option<FromEnv<Size>>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct TlsEntry {
    /// True if absent.
    pub enabled: Option<Flag>,
    pub cert_file: Option<FromEnv<String>>,
    pub key_file: Option<FromEnv<String>>,
    pub ca_file: Option<FromEnv<String>>,
    pub require_client_cert: Option<Flag>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct TransportEntry {
    #[serde(rename = "type")]
    pub kind: TransportKind,
    pub config: Option<TransportConfig>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TransportKind {
    Http,
    Grpc,
    Websocket,
    Mcp,
    A2a,
    Libp2p,
    Webrtc,
}

impl Display for TransportKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
pub struct TransportConfig {
    pub host: Option<FromEnv<String>>,
    /// Null opens no listener, while no key at all means the default port.
    #[serde(default, deserialize_with = "present")]
    pub port: Option<Option<FromEnv<Port>>>,
    pub max_message_size: Option<usize>,
    /// The same, as a `websocket` transport spells it.
    pub max_size: Option<usize>,
    pub tls: Option<TlsEntry>,
    pub max_upload_size: Option<u64>,
    pub allowed_origins: Option<Vec<FromEnv<String>>>,
    pub allowed_hosts: Option<Vec<FromEnv<String>>>,

    pub serve_mcp: Option<Flag>,
    /// The path of an `mcp` transport.
    pub endpoint: Option<String>,

    pub serve_a2a: Option<Flag>,
    pub a2a_agent: Option<A2aCard>,
    pub a2a_auth: Option<A2aAuth>,
    pub a2a_allowed_urls: Option<Vec<String>>,
    // The same two, as an `a2a` transport spells them.
    pub agent: Option<A2aCard>,
    pub auth: Option<A2aAuth>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
pub struct A2aCard {
    pub name: Option<String>,
    pub description: Option<String>,
    pub version: Option<String>,
    pub url: Option<String>,
    pub provider: Option<Map<String, Value>>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct A2aAuth {
    #[serde(rename = "type")]
    _kind: Option<Bearer>,
    pub token: Option<FromEnv<String>>,
    pub token_env: Option<String>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Bearer {
    Bearer,
}

fn present<'de, T: Deserialize<'de>, D: Deserializer<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
pub struct ModEntry {
    pub name: String,
    pub enabled: Option<Flag>,
    pub config: Option<Map<String, Value>>,
    /// From the folder of `network.yaml`.
    pub path: Option<FromEnv<String>>,
    pub grants: Option<Grants>,
    pub limits: Option<Limits>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
pub struct GroupEntry {
    pub password_hash: Option<FromEnv<String>>,
    pub description: Option<String>,
    pub metadata: Option<Map<String, Value>>,
}

// The types below check themselves as they are read, so that an error has its line and column.

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct EventName(pub String);

impl TryFrom<String> for EventName {
    type Error = crate::event::Refusal;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        check_event_name(&name).map(|()| Self(name))
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "Value")]
pub struct EventSchema(pub Value);

impl TryFrom<Value> for EventSchema {
    type Error = String;

    fn try_from(schema: Value) -> Result<Self, String> {
        compile_schema(&schema).map(|_| Self(schema))
    }
}

/// A scalar in which `${NAME}` reads the environment.
#[derive(Debug, Clone, Copy)]
pub struct FromEnv<T>(pub T);

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for FromEnv<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let written = String::deserialize(deserializer)?;
        let expanded = Expander::default().text(&written).map_err(D::Error::custom)?;
        expanded.parse().map(Self).map_err(|expected| D::Error::custom(format!("{written:?} is not {expected}")))
    }
}

impl<T> JsonSchema for FromEnv<T> {
    fn schema_name() -> Cow<'static, str> {
        "Scalar".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        true.into()
    }
}

pub type Flag = FromEnv<Switch>;

#[derive(Debug, Clone, Copy)]
pub struct Switch(pub bool);

impl FromStr for Switch {
    type Err = &'static str;

    // OpenAgents reads YAML 1.1, and its settings library takes 0 and 1 as well.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Ok(Self(true)),
            "false" | "no" | "off" | "0" => Ok(Self(false)),
            _ => Err("true or false"),
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Port(pub u16);

impl FromStr for Port {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.trim().parse().map(Self).map_err(|_| "a port number, from 0 to 65535")
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Seconds(pub std::time::Duration);

impl FromStr for Seconds {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const TEN_YEARS: f64 = 3.2e8;
        let seconds = text.trim().parse().ok().filter(|seconds| (0.0..=TEN_YEARS).contains(seconds));
        seconds.map(|seconds| Self(std::time::Duration::from_secs_f64(seconds))).ok_or("a number of seconds")
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Age(pub std::time::Duration);

impl FromStr for Age {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        humantime::parse_duration(text)
            .ok()
            .filter(|age| !age.is_zero())
            .map(Self)
            .ok_or("a length of time with its unit, such as 30d or 12h")
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Size(pub u64);

impl FromStr for Size {
    type Err = &'static str;

    // A bare number is refused: meant as megabytes and read as bytes, it would delete the log.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let size = text
            .parse::<bytesize::ByteSize>()
            .ok()
            .filter(|size| size.0 > 0 && text.trim_end().ends_with(char::is_alphabetic));
        size.map(|size| Self(size.0)).ok_or("a size with its unit, such as 500MB or 10GiB")
    }
}
