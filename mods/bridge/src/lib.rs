//! What the `telegram` and `discord` mods have in common. One job keeps the connection, and forwards each
//! message to the assistant as an agent that stands for its sender. Replies wait in a durable outbox.

mod inbound;
mod outbox;
mod status;

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::time::Duration;

pub use inbound::Inbound;
use modhost_sdk::grants::{self, Grant};
use modhost_sdk::jobs::{Job, Kind};
use modhost_sdk::json::Any;
use modhost_sdk::{Cell, Error, Level, Load, Manifest, Mod, Result, directory, log, now, timers};
pub use outbox::{Address, Part};
use schemars::JsonSchema;
use serde::Deserialize;

/// Its output is why it has stopped for good.
const CONNECT: Kind<(), String> = Kind::new("connect");
/// As they were at the last load.
const USERS: Cell<BTreeMap<String, Option<String>>> = Cell::new("users");
const RESTART_MICROS: u64 = 60_000_000;

/// A chat service.
pub trait Service: 'static {
    /// The mod's name, and the first word of its events.
    const NAME: &'static str;
    const API_URL: &'static str;
    /// Hosts that it needs besides that of `API_URL`, unless another URL is configured.
    const FURTHER_HOSTS: &'static [&'static str];
    /// The longest message, in UTF-16 code units.
    const MESSAGE_UNITS: usize;
    /// The arguments of its tool, `NAME_send`.
    type Send: modhost_sdk::json::Payload + Into<(String, String)>;

    /// Connects, and connects again, for as long as that can help. Gives why it cannot.
    fn listen(link: &Link<Self>) -> Result<String>;

    /// Tries once. Gives how long the chat must then be left alone.
    fn deliver(link: &Link<Self>, part: &Part) -> Result<Duration, Trouble>;
}

pub enum Trouble {
    /// Another attempt may succeed, after this long if the service says.
    Passing(String, Option<Duration>),
    Lasting(String),
}

impl From<Error> for Trouble {
    fn from(error: Error) -> Self {
        match error.kind() {
            modhost_sdk::RefusalKind::Internal => Self::Passing(error.to_string(), None),
            _ => Self::Lasting(error.to_string()),
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// The bot's token. Write it as `${NAME}`, so that it is never stored.
    token: String,
    /// Each user's id on the service, with the group whose rights that user has, or null for the default
    /// group. Everyone else is ignored.
    users: BTreeMap<String, Option<String>>,
    /// In place of the service's own address. Its host must be granted.
    api_url: Option<String>,
}

/// What one of the bridge's jobs has to hand.
pub struct Link<'a, S: ?Sized> {
    config: &'a Config,
    job: &'a Job,
    service: PhantomData<S>,
}

impl<'a, S: Service + ?Sized> Link<'a, S> {
    fn new(config: &'a Config, job: &'a Job) -> Self {
        Self { config, job, service: PhantomData }
    }

    pub fn token(&self) -> &str {
        self.config.token.trim()
    }

    pub fn api_url(&self) -> &str {
        self.config.api_url.as_deref().unwrap_or(S::API_URL).trim_end_matches('/')
    }

    pub fn is_listed(&self, user: &str) -> bool {
        self.config.users.contains_key(user)
    }

    /// A service may quote the request in its error.
    fn without_token(&self, text: &str) -> String {
        text.replace(self.token(), "[the token]")
    }
}

pub struct Bridge<S> {
    config: Config,
    service: PhantomData<S>,
}

fn event<S: Service + ?Sized>(rest: &str) -> String {
    format!("{}.{rest}", S::NAME)
}

impl<S: Service> Mod for Bridge<S> {
    type Config = Config;

    fn describe(manifest: &mut Manifest<Self>) {
        manifest.job(CONNECT, |config, job, ()| {
            let link = Link::new(config, job);
            S::listen(&link).map(|cause| link.without_token(&cause))
        });
        manifest.on_job_end(CONNECT, |_, _, ended| {
            if ended.outcome.is_err() {
                timers::set("connect", now() + RESTART_MICROS, &event::<S>("connection.due"), &serde_json::json!({}))?;
            }
            let cause = ended.outcome.unwrap_or_else(|failure| failure.to_string());
            log(Level::Error, format!("it has stopped listening: {cause}"));
            status::change(|status| (status.connected, status.last_error) = (false, Some(cause)))
        });
        manifest.on_timer(&event::<S>("connection.due"), |_, _, Any| CONNECT.start("connect", &()));
        status::describe(manifest);
        outbox::describe(manifest);
    }

    fn load(config: Config, _: Load) -> Result<Self> {
        if config.token.trim().is_empty() {
            return Err(Error::invalid("config: token: must not be blank"));
        }
        let hosts = config.api_url.as_deref().map_or([&[S::API_URL], S::FURTHER_HOSTS].concat(), |url| vec![url]);
        hosts.into_iter().try_for_each(|host| grants::require(Grant::Host(host.into())))?;
        // Or what such a user has scheduled would go on with the old rights.
        let changed = USERS.get()?.into_iter().flatten().filter(|(user, group)| config.users.get(user) != Some(group));
        changed.for_each(|(user, _)| directory::dismiss(&user));
        USERS.set(&config.users)?;
        timers::cancel("connect")?;
        status::change(|status| status.connected = false)?;
        CONNECT.start("connect", &()).map(|()| Self { config, service: PhantomData })
    }
}
