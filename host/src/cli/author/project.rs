//! A mod's project, and how each language builds it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::scaffold::{SDK_FOLDER, write_if_changed, write_sdk};

const TARGET: &str = "wasm32-wasip2";

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Language {
    #[default]
    Rust,
    Python,
}

impl Language {
    pub fn name(self) -> &'static str {
        match self {
            Self::Rust => "rust",
            Self::Python => "python",
        }
    }

    pub fn test_command(self) -> &'static str {
        match self {
            Self::Rust => "cargo test",
            Self::Python => "python3 -m unittest",
        }
    }

    fn marker(self) -> &'static str {
        match self {
            Self::Rust => "Cargo.toml",
            Self::Python => "pyproject.toml",
        }
    }
}

#[derive(Clone)]
pub struct Project {
    pub root: PathBuf,
    pub language: Language,
}

impl Project {
    /// The one that the working folder is in.
    pub fn here() -> Result<Self> {
        let here = std::env::current_dir()?;
        let project = |root: &Path| {
            let language =
                [Language::Rust, Language::Python].into_iter().find(|each| root.join(each.marker()).is_file());
            language.map(|language| Self { root: root.into(), language })
        };
        here.ancestors()
            .find_map(project)
            .context("this folder is in no mod's project: `modhost mod new NAME` makes one")
    }

    /// Gives `mods/NAME.wasm`, where a `network.yaml` in the project finds it. The tools print to standard error.
    pub fn build(&self) -> Result<PathBuf> {
        write_sdk(self)?;
        let built = match self.language {
            Language::Rust => self.build_rust()?,
            Language::Python => self.build_python()?,
        };
        let path = self.root.join("mods").join(built.file_name().unwrap_or_default());
        write_if_changed(&path, &fs::read(&built).with_context(|| format!("cannot read {}", built.display()))?)
            .map(|()| path)
    }

    fn build_rust(&self) -> Result<PathBuf> {
        let advice = "install Rust from https://rustup.rs";
        let libraries =
            self.run(Command::new("rustc").args(["--print", "target-libdir", "--target", TARGET]), advice)?;
        ensure!(
            Path::new(libraries.trim()).is_dir(),
            "mods need the {TARGET} target: run `rustup target add {TARGET}`"
        );
        let arguments = ["build", "--release", "--lib", "--target", TARGET, "--message-format=json-render-diagnostics"];
        let messages = self.run(Command::new("cargo").args(arguments), advice)?;
        let messages = messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let mut components = messages.filter_map(|message| {
            message["filenames"][0].as_str().filter(|file| file.ends_with(".wasm")).map(PathBuf::from)
        });
        components.next_back().context("cargo built no .wasm: Cargo.toml needs `crate-type = [\"cdylib\"]` under [lib]")
    }

    fn build_python(&self) -> Result<PathBuf> {
        let script = self.root.join(SDK_FOLDER).join("sdk/python/build.py");
        let printed = self.run(Command::new("python3").arg(script), "install Python 3.11 or later")?;
        Ok(self.root.join(printed.lines().last().unwrap_or_default()))
    }

    /// Gives what it printed on standard output.
    fn run(&self, command: &mut Command, advice: &str) -> Result<String> {
        let program = command.get_program().display().to_string();
        let output = command.current_dir(&self.root).stdin(Stdio::null()).stderr(Stdio::inherit()).output();
        let output = output.with_context(|| format!("cannot run {program} ({advice})"))?;
        ensure!(output.status.success(), "the build failed");
        Ok(String::from_utf8_lossy(&output.stdout).into())
    }
}
