use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Output, Tool};
use crate::bindings::modhost::gateway::{commands, network};
use crate::grants::{self, Grant};
use crate::{Emit, Result, json, parse_answer};

/// The job that is running, and its way into the network. Each call waits for its event's commit.
///
/// The job's **agent** is the one whose event started it, for as long as that stays registered.
pub struct Job {
    key: String,
    attempt: u32,
}

impl Job {
    pub(super) fn new(key: String, attempt: u32) -> Self {
        Self { key, attempt }
    }

    /// As it was started with.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// 1, and one more each time that a restart or a reload has cut it short.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// Sends an event as the mod. Give it an [`Emit::id`], and a job that runs again does not repeat it.
    pub fn send(&self, event: Emit) -> Result {
        Ok(network::send(&event.0?).map(drop)?)
    }

    /// Sends the mod's [`crate::Manifest::on_report`] an event, under the job's agent, and parses its answer.
    /// What the handler writes is kept, and the event itself is not logged.
    pub fn report<A: DeserializeOwned>(&self, event_name: &str, payload: &impl Serialize) -> Result<A> {
        parse_answer(event_name, network::report(event_name, &json::to_string(payload)?, false)?)
    }

    /// Sends an event as the job's agent would, and parses the answer, if there is one.
    /// Needs [`Grant::ActAsSender`], or [`Job::represent`].
    pub fn send_as_agent<A: DeserializeOwned>(&self, event: Emit) -> Result<A> {
        let draft = event.0?;
        parse_answer(&draft.name, network::send_as_agent(&draft)?)
    }

    /// The tools of every running mod.
    pub fn tools(&self) -> Vec<Tool> {
        network::tools()
    }

    /// Calls a tool as the job's agent would. Needs what [`Job::send_as_agent`] needs.
    pub fn call_tool<A: DeserializeOwned>(&self, name: &str, arguments: &impl Serialize) -> Result<A> {
        parse_answer(name, network::call_tool(name, &json::to_string(arguments)?)?)
    }

    /// Makes the job's agent one that stands for a user outside the network, and gives its id.
    /// An empty `user` is the mod itself, under its name, and an empty `group` the default one.
    /// Needs [`Grant::Group`].
    pub fn represent(&self, user: &str, group: &str) -> Result<String> {
        Ok(network::represent(user, group)?)
    }

    /// The path of a granted folder, for `std::fs`. No path or link leads out of it.
    pub fn folder(&self, name: &str) -> Result<PathBuf> {
        grants::require(Grant::Folder(name.into())).map(|()| format!("/{name}").into())
    }

    /// A granted command.
    pub fn command(&self, name: &str) -> Command {
        Command(commands::Command { name: name.into(), arguments: Vec::new(), input: String::new(), directory: None })
    }
}

/// A command being put together.
#[must_use = "nothing runs until `run` is called"]
pub struct Command(commands::Command);

impl Command {
    /// Adds an argument after the grant's own. No shell reads it.
    pub fn argument(mut self, argument: impl Into<String>) -> Self {
        self.0.arguments.push(argument.into());
        self
    }

    /// Sets its standard input.
    pub fn input(mut self, input: impl Into<String>) -> Self {
        self.0.input = input.into();
        self
    }

    /// Runs it here, from the folder of its grant.
    pub fn directory(mut self, path: impl Into<String>) -> Self {
        self.0.directory = Some(path.into());
        self
    }

    /// Waits for it to end, or for its time limit. A status other than 0 is no error.
    pub fn run(self) -> Result<Output> {
        Ok(commands::run(&self.0)?)
    }
}
