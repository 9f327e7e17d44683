//! The `modhost` command.

mod author;
mod backup;
mod chat;
mod client;
mod mods;
mod operator;
mod run;
mod send;
mod status;
mod tail;
mod trace;
mod types;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use client::{OutputClosed, Refused, print_line};
use serde_json::json;

/// Runs a network of AI agents whose features are sandboxed WebAssembly mods.
#[derive(Parser)]
#[command(name = "modhost", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Start a network
    Run(run::Run),
    /// Check a network.yaml and load its mods, without starting it or touching its data
    Check(run::Check),
    /// Send an event to a running network
    Send(send::Send),
    /// Print a running network's events as they happen
    Tail(tail::Tail),
    /// Talk to a running network's assistant
    Chat(chat::Chat),
    /// Write TypeScript declarations for a running network's events
    Types(types::Types),
    /// Show a running network's health and mods
    Status(status::Plain),
    /// Print a link that signs the operator in to the web console, once
    Console(status::Plain),
    /// Write, load, compare, roll back and look into mods
    Mod(mods::Mods),
    /// Apply what has changed in network.yaml and the .wasm files that it names
    Reload(status::Plain),
    /// Show which mods saw an event, what each decided, and what it caused
    Trace(trace::Trace),
    /// Free an agent id that is bound to a group, and unregister its holder
    Release(status::Release),
    /// Write a running network's data, as of one moment, to a file
    Backup(backup::Backup),
    /// Make a data folder from a backup
    Restore(backup::Restore),
    /// Read a backup or a network's data through, and check that it is sound
    Verify(backup::Verify),
    /// Print the completions for a shell
    #[command(after_help = "Example:\n  source <(modhost completions bash)")]
    Completions { shell: clap_complete::Shell },
}

/// A failure whose details are in the command's output.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct AlreadyPrinted(&'static str);

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "modhost", &mut script);
    print_line(String::from_utf8(script)?)
}

pub fn main() -> ExitCode {
    let (as_json, result) = match Arguments::parse().command {
        Command::Run(command) => (false, command.execute()),
        Command::Check(command) => (false, command.execute()),
        Command::Send(command) => (command.json, command.execute()),
        Command::Tail(command) => (false, command.execute()),
        Command::Chat(command) => (false, command.execute()),
        Command::Types(command) => (false, command.execute()),
        Command::Status(command) => (command.output.json, command.status()),
        Command::Console(command) => (command.output.json, command.console()),
        Command::Mod(command) => (command.output.json, command.execute()),
        Command::Reload(command) => (command.output.json, command.reload()),
        Command::Trace(command) => (command.output.json, command.execute()),
        Command::Release(command) => (command.plain.output.json, command.execute()),
        Command::Backup(command) => (command.output.json, command.execute()),
        Command::Restore(command) => (command.output.json, command.execute()),
        Command::Verify(command) => (command.output.json, command.execute()),
        Command::Completions { shell } => (false, print_completions(shell)),
    };
    // Whatever reads the output may have had enough, as `head` does.
    let Some(error) = result.err().filter(|error| !error.is::<OutputClosed>()) else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    if as_json && !error.is::<AlreadyPrinted>() {
        let problem = error
            .downcast_ref()
            .map_or(json!({ "detail": format!("{error:#}") }), |refused: &Refused| refused.problem.clone());
        print_line(json!({ "success": false, "error": problem })).ok();
    }
    ExitCode::FAILURE
}
