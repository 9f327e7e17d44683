use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde::Serialize;

use crate::event::{Answer, Draft, Event, Json, Name, Pattern, Refusal};
use crate::gateway::{Host, JobLink};

/// Turns components into programs that can do nothing but call the [`Host`] that they are lent.
pub trait Sandbox: Send + Sync {
    fn built_in_names(&self) -> Vec<&'static str>;

    /// The component of the built-in mod with this name.
    fn built_in(&self, name: &str) -> Option<&'static [u8]>;

    /// Slow, so never called on the pipeline's thread. The error lists all that is wrong.
    fn compile(&self, wasm: &[u8]) -> anyhow::Result<Arc<dyn Program>>;
}

pub trait Program: Send + Sync {
    fn manifest(&self) -> &Manifest;
    fn instantiate(&self, memory_bytes: usize) -> Result<Box<dyn Instance>, Fault>;
    /// The memory that a fresh instance has.
    fn start_bytes(&self) -> usize;
    /// Runs a job in an instance of its own, and gives its output. Dropping the future stops it.
    fn run_job(&self, link: JobLink, run: JobRun) -> BoxFuture<'static, Result<Result<Json, Refusal>, Fault>>;
}

/// After any [`Fault`] the instance must be dropped.
pub trait Instance: Send {
    fn on_load(&mut self, host: &mut Host, time: Duration, load: &Load) -> Result<Result<(), Refusal>, Fault>;
    fn on_event(&mut self, host: &mut Host, time: Duration, handler: u32, event: &Event) -> Result<Verdict, Fault>;
    fn on_entry(
        &mut self,
        host: &mut Host,
        time: Duration,
        name: &str,
        input: &Json,
    ) -> Result<Result<Draft, Refusal>, Fault>;
    fn on_unload(&mut self, host: &mut Host, time: Duration) -> Result<(), Fault>;
    fn memory_bytes(&self) -> usize;
}

/// How a call into a mod broke down. Its text finishes a sentence that starts with the mod's name.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("ran past its time limit of {0:?}")]
    Time(Duration),
    #[error("ran past its memory limit of {} MiB", .0 >> 20)]
    Memory(usize),
    /// It did what the contract forbids.
    #[error("{0}")]
    Breach(String),
    /// The detail can hold the mod's data, so only the operator sees it.
    #[error("crashed")]
    Crash { detail: String },
}

impl Fault {
    /// For the operator.
    pub fn in_full(&self) -> String {
        match self {
            Self::Crash { detail } => format!("{self}: {detail}"),
            _ => self.to_string(),
        }
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Manifest {
    pub name: String,
    pub version: String,
    pub description: String,
    pub state_version: u32,
    pub requires_adapter: bool,
    pub subscriptions: Vec<ModSubscription>,
    pub events: Vec<EventSchema>,
    pub config_schema: Option<serde_json::Value>,
    pub grants: Vec<Grant>,
    pub tools: Vec<Tool>,
    pub routes: Vec<Route>,
    /// What it needs that this host does not have, each with what would mend it. It loads only with none.
    #[serde(skip)]
    pub unmet: Vec<String>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Tool {
    pub name: String,
    pub description: String,
    /// A JSON Schema for its arguments.
    pub input: serde_json::Value,
}

/// See `wit/types.wit`.
#[derive(Debug, Clone, Serialize)]
pub struct Route {
    pub method: String,
    pub path: String,
    pub follow: Option<Follow>,
    #[serde(flatten)]
    pub entry: Tool,
}

#[derive(Debug, Clone, Serialize)]
pub struct Follow {
    pub pattern: Pattern,
    pub field: String,
    pub until: Vec<String>,
}

pub struct JobRun {
    pub key: Name,
    pub kind: Name,
    pub input: String,
    pub config: Json,
    pub attempt: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ModSubscription {
    pub pattern: Pattern,
    pub source_filter: Option<Name>,
    pub mode: Mode,
    #[serde(skip)]
    pub handler: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Listen,
    Intercept,
    Guard,
}

#[derive(Debug, Clone, Serialize)]
pub struct EventSchema {
    pub name: Name,
    pub role: SchemaRole,
    pub payload: serde_json::Value,
    pub answer: Option<serde_json::Value>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SchemaRole {
    /// The host refuses a payload that does not fit.
    Declared,
    /// A mod answers it, and checks it by parsing.
    Request,
    /// A mod emits it.
    Emitted,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Grant {
    ShowSource,
    ActAsSender,
    Group(String),
    Host(String),
    Folder(String),
    Command(String),
}

pub struct Load<'a> {
    pub reason: LoadReason,
    pub state_version: Option<u32>,
    pub config: &'a Json,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LoadReason {
    Start,
    HotLoad,
    Recover,
}

#[derive(Debug)]
pub enum Verdict {
    Pass,
    Rewrite { payload: Option<Json>, metadata: Option<Json>, quiet: bool },
    Answer(Answer),
    Reject(Refusal),
}

/// Whom a mod wants shown as the source of what it emits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ShownSource {
    Mod,
    Sender,
    Network,
}
