use std::collections::BTreeMap;
use std::num::NonZeroU32;

use modhost_sdk::grants::{self, Grant};
use modhost_sdk::jobs::http::Request;
use modhost_sdk::{Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::library::{Persona, Subagent};

/// The names under `grants` that switch tools on.
pub const WORKSPACE: &str = "workspace";
pub const LIBRARY: &str = "library";
pub const SHELL: &str = "shell";

// A misspelt `groups` or `roles` must not leave the assistant open in silence.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Assistant {
    /// The model, and where it is served. That host must be granted.
    pub model: Model,
    /// The groups whose agents may use it: all if absent.
    pub groups: Option<Vec<String>>,
    /// The groups that may use a tool, in place of its default. A key is a tool's name or `mod:NAME`, or a
    /// prefix of either and `*`. The group `*` is every one.
    #[serde(default)]
    pub roles: BTreeMap<String, Vec<String>>,
    /// Besides those in the library.
    #[serde(default)]
    pub personas: Vec<Persona>,
    /// Besides the three that are built in, and those in the library.
    #[serde(default)]
    pub subagents: Vec<Subagent>,
    /// For cron and the prompt, such as `Europe/Paris`: UTC if absent.
    pub timezone: Option<String>,
    /// Switches the browser tools on.
    pub browser: Option<Browser>,
    /// Switches the heartbeat on. Each beat spends tokens.
    pub heartbeat: Option<Heartbeat>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Model {
    /// Such as `https://api.openai.com/v1`.
    pub base_url: String,
    /// Sent as a bearer token.
    pub api_key: Option<String>,
    /// As the server knows it.
    pub name: String,
    #[serde(default)]
    pub api: Api,
    /// What the model can read at once. Longer histories are trimmed.
    #[serde(default = "number::<64_000>")]
    pub context_tokens: NonZeroU32,
    /// What the model may write in one turn, its subagents included.
    #[serde(default = "number::<8_000>")]
    pub max_tokens: NonZeroU32,
    /// Requests to the model in one turn.
    #[serde(default = "number::<25>")]
    pub max_steps: NonZeroU32,
    /// Of each request, the first included.
    #[serde(default = "number::<4>")]
    pub attempts: NonZeroU32,
    /// The longest silence of the server.
    #[serde(default = "number::<300>")]
    pub timeout_seconds: NonZeroU32,
    /// Added to each request, such as `{temperature: 0}`.
    #[serde(default)]
    pub parameters: Map<String, Value>,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Api {
    /// Chat Completions.
    #[default]
    Chat,
    Responses,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Browser {
    /// Such as `http://127.0.0.1:9515`. That host must be granted.
    pub webdriver_url: String,
    /// For each new session, in place of those of a headless Chromium.
    pub capabilities: Option<Map<String, Value>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Heartbeat {
    #[serde(default = "number::<1_800>")]
    pub interval_seconds: NonZeroU32,
    /// Whose tools it has: the network's default group if absent.
    pub group: Option<String>,
    /// What the library's `HEARTBEAT.md` is added to.
    pub prompt: Option<String>,
    /// Who hears of an alert: `group:admin` if absent.
    pub notify: Option<String>,
}

pub fn number<const N: u32>() -> NonZeroU32 {
    const { NonZeroU32::new(N).expect("a default is not zero") }
}

impl Assistant {
    pub fn check(&self) -> Result {
        for url in self.own_services() {
            Request::get(url).host().map_err(|error| Error::invalid(format!("config: {error}")))?;
            grants::require(Grant::Host(url.into()))?;
        }
        self.zone().map(drop)
    }

    /// The URLs that are granted for the assistant itself, and that no tool may fetch.
    pub fn own_services(&self) -> impl Iterator<Item = &str> {
        [self.model.base_url.as_str()].into_iter().chain(self.browser.as_ref().map(|browser| &*browser.webdriver_url))
    }

    pub fn zone(&self) -> Result<jiff::tz::TimeZone> {
        let Some(name) = &self.timezone else { return Ok(jiff::tz::TimeZone::UTC) };
        jiff::tz::TimeZone::get(name).map_err(|_| Error::invalid(format!("config: timezone: {name:?} is not known")))
    }

    pub fn now(&self) -> Result<jiff::ZonedDateTime> {
        let now = jiff::Timestamp::from_microsecond(modhost_sdk::now() as i64);
        Ok(now.map_err(|error| Error::internal(error.to_string()))?.to_zoned_datetime(self.zone()?))
    }
}

pub fn is_granted(grant: Grant) -> bool {
    grants::require(grant).is_ok()
}
