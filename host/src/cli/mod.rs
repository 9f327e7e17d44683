//! The `modhost` command.

mod client;
mod run;
mod send;
mod tail;
mod types;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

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
    /// Write TypeScript declarations for a running network's events
    Types(types::Types),
}

pub fn main() -> ExitCode {
    let result = match Arguments::parse().command {
        Command::Run(command) => command.execute(),
        Command::Check(command) => command.execute(),
        Command::Send(command) => command.execute(),
        Command::Tail(command) => command.execute(),
        Command::Types(command) => command.execute(),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        // Whatever reads the output has had enough, as `head` does.
        Err(error) if error.is::<client::OutputClosed>() => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
