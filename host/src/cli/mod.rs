//! The `modhost` command.

mod run;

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
}

pub fn main() -> ExitCode {
    let result = match Arguments::parse().command {
        Command::Run(command) => command.execute(),
        Command::Check(command) => command.execute(),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
