//! Finds the component that a mod's entry names.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::file::ModEntry;
use crate::event::is_same_mod;
use crate::gateway::identity::Digest;
use crate::gateway::mods::{Component, Grants, ModSpec, canonical_name};
use crate::gateway::ports::Sandbox;
use crate::limits;

/// OpenAgents has these and modhost does not. A network that lists one still starts.
const ABSENT: [&str; 2] = ["games.agentworld", "integrations.n8n"];

impl ModEntry {
    pub fn is_enabled(&self) -> bool {
        self.enabled.is_none_or(|enabled| enabled.0.0)
    }

    pub(super) fn is_absent(&self) -> bool {
        self.path.is_none() && ABSENT.iter().any(|absent| is_same_mod(absent, &self.name))
    }

    /// Where its component is looked for. `folder` is that of `network.yaml`.
    pub(super) fn file(&self, folder: &Path) -> PathBuf {
        match &self.path {
            Some(path) => folder.join(&path.0),
            None => self
                .bare_name()
                .split('.')
                .fold(folder.join("mods"), |path, part| path.join(part))
                .with_extension("wasm"),
        }
    }

    fn bare_name(&self) -> &str {
        self.name.strip_prefix("./").unwrap_or(&self.name)
    }

    /// Also gives the component, if it is not built in.
    pub fn resolve(&self, folder: &Path, sandbox: &dyn Sandbox) -> Result<(ModSpec, Option<Vec<u8>>)> {
        let name = canonical_name(self.bare_name(), sandbox)?;
        let path = self.file(folder);
        let (code, wasm) = match read_component(&path) {
            Ok(wasm) => (Component::Stored(Digest::of(&wasm)), Some(wasm)),
            Err(_) if self.path.is_none() && !path.exists() && sandbox.built_in(&name).is_some() => {
                (Component::BuiltIn, None)
            }
            Err(error) => {
                let cause = self.explain(&error, &path, sandbox);
                if self.is_enabled() {
                    bail!("the mod {name} cannot load: {cause}");
                }
                (Component::Missing(cause), None)
            }
        };
        let default_grants = if code == Component::BuiltIn { Grants::of_built_in() } else { Grants::default() };
        let spec = ModSpec {
            name,
            enabled: self.is_enabled(),
            code,
            config: self.config.clone().unwrap_or_default(),
            grants: self.grants.clone().unwrap_or(default_grants),
            limits: self.limits.unwrap_or_default(),
        };
        Ok((spec, wasm))
    }

    fn explain(&self, error: &anyhow::Error, path: &Path, sandbox: &dyn Sandbox) -> String {
        let is_missing = error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::NotFound);
        if !is_missing || self.path.is_some() {
            return format!("{error:#}");
        }
        let short = |name: &'static str| name.strip_prefix("openagents.mods.").unwrap_or(name);
        let built_in: Vec<_> = sandbox.built_in_names().into_iter().map(short).collect();
        format!("there is no {}, and it is not built in (those are {})", path.display(), built_in.join(", "))
    }
}

pub fn read_component(path: &Path) -> Result<Vec<u8>> {
    let mut wasm = Vec::new();
    let read = File::open(path).and_then(|file| file.take(limits::MOD_FILE_BYTES as u64 + 1).read_to_end(&mut wasm));
    read.with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(wasm.len() <= limits::MOD_FILE_BYTES, "{} is over {} MiB", path.display(), limits::MOD_FILE_BYTES >> 20);
    Ok(wasm)
}
