//! The commands for whoever writes a mod: `mod new`, `mod build`, `mod dev`, and the server of the test kits.

mod dev;
mod harness;
mod project;
mod scaffold;

use std::path::PathBuf;

use anyhow::Result;
use project::{Language, Project};
use serde_json::json;

use super::operator::{Output, text};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a project for a new mod, with a test
    New {
        /// The mod's name, such as task_board, or the path of a folder that ends in it
        name: PathBuf,
        #[arg(long = "lang", value_enum, default_value_t)]
        language: Language,
    },
    /// Build the project in this folder, and print the path of its .wasm
    Build,
    /// Run the project in this folder in a scratch network, and swap it in again whenever it is saved
    Dev {
        /// The HTTP port, in place of the one in the project's network.yaml; 0 takes any that is free
        #[arg(long, value_name = "N")]
        port: Option<u16>,
    },
    /// Serve one test of a test kit, over standard input and output
    #[command(hide = true)]
    Harness,
}

impl Command {
    pub fn execute(self, output: Output) -> Result<()> {
        match self {
            Self::New { name, language } => {
                let project = scaffold::create(&name, language)?;
                output.print(&json!({ "path": project.root }), |_| {
                    let (folder, test) = (name.display(), language.test_command());
                    format!("Made {folder}. In that folder:\n  {test:21}runs its test\n  modhost mod dev      runs it in a scratch network, again at each save\n  modhost mod build    builds its .wasm, for `modhost mod load`")
                })
            }
            Self::Build => output.print(&json!({ "path": Project::here()?.build()? }), |built| text(&built["path"])),
            Self::Dev { port } => dev::run(Project::here()?, port),
            Self::Harness => harness::serve(),
        }
    }
}
