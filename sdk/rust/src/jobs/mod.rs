//! Work that waits: a request to a web service, a connection, a file, a command.
//!
//! A handler starts a job, and the job begins once that event has committed. It is ordinary blocking code
//! in an instance of its own, with the mod's config and none of its state. It reaches outside as far as
//! the mod's [grants](crate::grants) allow, and it changes the network only by sending events.
//!
//! ```no_run
//! use modhost_sdk::jobs::{Job, Kind, http::Request};
//! use modhost_sdk::{Event, Load, Manifest, Mod, Result, emit, json::Any};
//!
//! const FETCH: Kind<String, u16> = Kind::new("fetch");
//!
//! struct Watcher;
//!
//! impl Mod for Watcher {
//!     type Config = Any;
//!
//!     fn describe(manifest: &mut Manifest<Self>) {
//!         manifest.listen("site.check", |_, _, Any| FETCH.start("home", &"https://example.com".into()));
//!         manifest.job(FETCH, |_, _: &Job, url| Ok(Request::get(&url).send()?.status()));
//!         manifest.on_job_end(FETCH, |_, _, ended| emit("site.checked", &serde_json::json!({"status": ended.outcome.ok()})).send());
//!     }
//!
//!     fn load(_: Any, _: Load) -> Result<Self> {
//!         Ok(Self)
//!     }
//! }
//! ```

mod backoff;
pub mod http;
mod job;
mod websocket;

use std::fmt;
use std::marker::PhantomData;

pub use backoff::Backoff;
pub use job::{Command, Job};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
pub use websocket::WebSocket;

pub use crate::bindings::modhost::gateway::commands::Output;
pub use crate::bindings::modhost::gateway::jobs::is_running;
pub use crate::bindings::modhost::gateway::network::Tool;
pub use crate::bindings::modhost::gateway::websockets::Incoming;
use crate::bindings::modhost::gateway::{jobs, types};
use crate::json::{self, Any};
use crate::{Error, Event, Manifest, Mod, Result, Verdict};

const ENDED: &str = "system.notification.job_ended";

pub(crate) type Work = Box<dyn Fn(types::JobRun) -> Result<String>>;

/// A kind of job, with the types of its input and its output. Declare one as a constant.
pub struct Kind<I, O = ()> {
    name: &'static str,
    run_once: bool,
    types: PhantomData<fn(I) -> O>,
}

/// The host takes only objects, and an input or an output may be any value.
#[derive(Serialize, Deserialize)]
struct Wrapped<T> {
    value: T,
}

impl<I: Serialize, O> Kind<I, O> {
    /// A job of this kind that a restart or a reload cuts short runs again from its beginning.
    pub const fn new(name: &'static str) -> Self {
        Self { name, run_once: false, types: PhantomData }
    }

    /// A job of this kind never begins twice. If it is cut short, it ends as [`Failure::Interrupted`].
    pub const fn run_once(name: &'static str) -> Self {
        Self { name, run_once: true, types: PhantomData }
    }

    /// Starts a job when the current event commits. Any job of the mod with the same key is cancelled.
    pub fn start(&self, key: &str, input: &I) -> Result {
        let input = json::to_string(&Wrapped { value: input })?;
        Ok(jobs::start(&jobs::Job { key: key.into(), kind: self.name.into(), input, run_once: self.run_once })?)
    }
}

/// Stops a job wherever it is. Nothing that it sends from now on has any effect, and no end is reported.
pub fn cancel(key: &str) -> Result {
    Ok(jobs::cancel(key)?)
}

/// A job that has ended by itself.
pub struct Ended<I, O> {
    /// As it was started with.
    pub key: String,
    /// As it was started with.
    pub input: I,
    /// What it returned, or why it returned nothing.
    pub outcome: Result<O, Failure>,
}

/// Why a job has no output.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Failure {
    /// It returned this error, crashed, or ran past a limit.
    Failed(String),
    /// It may run only once, and a restart or a reload cut it short.
    Interrupted,
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Failed(error) => error,
            Self::Interrupted => "it was cut short by a restart or a reload",
        })
    }
}

#[derive(Deserialize)]
struct Notice<'a> {
    key: String,
    kind: String,
    #[serde(borrow)]
    input: &'a RawValue,
    #[serde(borrow)]
    output: Option<&'a RawValue>,
    error: Option<String>,
}

fn unwrap<T: DeserializeOwned>(what: &str, wrapped: &str) -> Result<T> {
    let parsed = json::parse::<Wrapped<T>>(wrapped).map(|wrapped| wrapped.value);
    parsed.map_err(|error| Error::internal(format!("the job's {what} does not fit its type: {error}")))
}

impl<M: Mod> Manifest<M> {
    /// Gives a kind of job its work. [`Mod::load`] is not called for a job, so the work gets the config.
    pub fn job<I: DeserializeOwned, O: Serialize>(
        &mut self,
        kind: Kind<I, O>,
        work: impl Fn(&M::Config, &Job, I) -> Result<O> + 'static,
    ) {
        let work = move |run: types::JobRun| {
            let (config, input) = (crate::runtime::config::<M>(&run.config)?, unwrap("input", &run.input)?);
            json::to_string(&Wrapped { value: work(&config, &Job::new(run.key, run.attempt), input)? })
        };
        self.jobs.push((kind.name, Box::new(work)));
    }

    /// Handles the end of each job of a kind. It is handled once, whatever crashes meanwhile.
    pub fn on_job_end<I: DeserializeOwned, O: DeserializeOwned>(
        &mut self,
        kind: Kind<I, O>,
        handler: impl Fn(&M, &Event, Ended<I, O>) -> Result + 'static,
    ) {
        let name = kind.name;
        self.on_timer(ENDED, move |this, event, Any| {
            let Notice { key, kind, input, output, error } = json::parse(event.payload())?;
            if kind != name {
                return Ok(());
            }
            let outcome = match output {
                Some(output) => Ok(unwrap("output", output.get())?),
                None => Err(error.map_or(Failure::Interrupted, Failure::Failed)),
            };
            handler(this, event, Ended { key, input: unwrap("input", input.get())?, outcome })
        });
    }

    /// Answers what the mod's own jobs send with [`Job::report`]. The same name from anyone else is refused.
    pub fn on_report<P: DeserializeOwned, A: Serialize>(
        &mut self,
        name: &str,
        handler: impl Fn(&M, &Event, P) -> Result<A> + 'static,
    ) {
        self.intercept(name, move |this, event, Any| {
            if !event.is_from_self() {
                return Err(Error::forbidden(format!("only the mod's own jobs send {}", event.name())));
            }
            Verdict::answer(&handler(this, event, json::parse(event.payload())?)?)
        });
    }
}
