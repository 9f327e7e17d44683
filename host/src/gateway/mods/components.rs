//! Mods' components, kept by digest so that a live change outlasts a restart and can be rolled back.

use std::io::{Read, Write};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::{Component, ModSpec};
use crate::gateway::identity::Digest;
use crate::gateway::ports::{Ports, Program};
use crate::gateway::settings::StoredSettings;

pub fn file_name(digest: &Digest) -> String {
    format!("{digest}.wasm")
}

pub fn read_component(ports: &Ports, digest: &Digest) -> Result<Vec<u8>> {
    let (name, mut wasm) = (file_name(digest), Vec::new());
    let read = ports.code.open(&name).and_then(|mut file| file.read_to_end(&mut wasm));
    read.with_context(|| format!("cannot read the stored component {name}"))?;
    ensure!(Digest::of(&wasm) == *digest, "the stored component {name} is damaged");
    Ok(wasm)
}

pub(super) fn store(ports: &Ports, wasm: &[u8]) -> Result<()> {
    let digest = Digest::of(wasm);
    let name = file_name(&digest);
    if !ports.code.is_here(&name) || read_component(ports, &digest).is_err() {
        ports.code.remove(&name)?;
        ports.code.append(&name)?.write_all(wasm)?;
    }
    Ok(ports.code.sync(&[&name])?)
}

pub(super) fn compile(spec: &ModSpec, ports: &Ports) -> Result<Arc<dyn Program>> {
    match &spec.code {
        Component::BuiltIn => {
            ports.sandbox.compile(ports.sandbox.built_in(&spec.name).context("this modhost does not embed it")?)
        }
        Component::Stored(digest) => ports.sandbox.compile(&read_component(ports, digest)?),
        Component::Missing(reason) => bail!("{reason}"),
    }
}

/// Deletes those that no setting and no earlier version names.
pub(super) fn remove_unused(ports: &Ports, settings: &StoredSettings) -> Result<()> {
    let used: Vec<_> = settings.components().iter().map(file_name).collect();
    Ok(ports.code.list()?.iter().filter(|name| !used.contains(name)).try_for_each(|name| ports.code.remove(name))?)
}
