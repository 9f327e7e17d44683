//! The sandbox, on wasmtime. A mod gets the host calls of `wit/`, and a WASI that leads only where a job is granted.

mod convert;
mod guest;
mod imports;
mod instance;
mod job;
mod memory;
mod wasi;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use guest::Guest;
use instance::WasmProgram;
use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Component, Linker};
use wasmtime::{Cache, CacheConfig, Config, Engine};

use crate::gateway::ports::{Program, Sandbox};

mod bindings {
    wasmtime::component::bindgen!({
        path: "../wit",
        world: "mod",
        imports: {
            "modhost:gateway/network": async | trappable,
            "modhost:gateway/websockets": async | trappable,
            "modhost:gateway/commands": async | trappable,
            default: trappable,
        },
        exports: { "modhost:gateway/guest.run-job": async },
        with: { "modhost:gateway/websockets.socket": super::job::Socket },
        ownership: Borrowing { duplicate_if_necessary: false },
    });
}

/// By name. `build.rs` compiles them from `mods/`.
const BUILT_IN: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/built_in.rs"));

/// How finely time limits are kept.
const EPOCH: Duration = Duration::from_millis(10);

const WIT_PACKAGE: &str = "modhost:gateway/";
const WIT_VERSION: &str = "0.1";

pub struct Wasmtime {
    linker: Linker<Guest>,
    /// Apart, since one async import makes every sync call into a store fail.
    job_linker: Linker<Guest>,
}

impl Wasmtime {
    /// Compiled code is kept under the user's cache folder.
    pub fn for_user() -> Result<Self> {
        use etcetera::BaseStrategy;
        let cache_folder = etcetera::choose_base_strategy().map(|folders| folders.cache_dir().join("modhost/compiled"));
        Self::new(cache_folder.ok().as_deref())
    }

    /// The cache folder must hold nothing else: every hour, wasmtime deletes what it does not know there.
    pub fn new(cache_folder: Option<&Path>) -> Result<Self> {
        let mut config = Config::new();
        config.epoch_interruption(true).concurrency_support(false);
        if std::env::var_os("MODHOST_PERF_MAP").is_some() {
            config.profiler(wasmtime::ProfilingStrategy::PerfMap);
        }
        if let Some(folder) = cache_folder {
            let mut cache = CacheConfig::new();
            cache.with_directory(folder);
            match Cache::new(cache) {
                Ok(cache) => _ = config.cache(Some(cache)),
                Err(error) => tracing::warn!(
                    "mods will be compiled at every start, since {} is unusable: {error}",
                    folder.display()
                ),
            }
        }
        let engine = Engine::new(&config)?;
        let ticking = engine.weak();
        std::thread::Builder::new().name("epoch".into()).spawn(move || {
            while let Some(engine) = ticking.upgrade() {
                engine.increment_epoch();
                drop(engine);
                std::thread::sleep(EPOCH);
            }
        })?;

        let mut linker = Linker::new(&engine);
        wasi::link(&mut linker)?;
        imports::link(&mut linker)?;
        Ok(Self { linker, job_linker: job::linker(&engine)? })
    }
}

impl Sandbox for Wasmtime {
    fn built_in_names(&self) -> Vec<&'static str> {
        BUILT_IN.iter().map(|(name, _)| *name).collect()
    }

    fn built_in(&self, name: &str) -> Option<&'static [u8]> {
        BUILT_IN.iter().find(|(built_in, _)| *built_in == name).map(|(_, wasm)| *wasm)
    }

    fn compile(&self, wasm: &[u8]) -> Result<Arc<dyn Program>> {
        match wasm {
            [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => {
                bail!("it is a core Wasm module, not a component: build it for the target wasm32-wasip2")
            }
            [0, b'a', b's', b'm', ..] => {}
            _ => bail!("it is not a WebAssembly file"),
        }
        let component = Component::from_binary(self.linker.engine(), wasm).map_err(anyhow::Error::from);
        let component = component.context("it is damaged or cut short")?;
        let unmet = unmet_contract(&component);
        let describe = || {
            let link = |linker: &Linker<Guest>| {
                let linked =
                    linker.instantiate_pre(&component).and_then(bindings::ModPre::new).map_err(anyhow::Error::from);
                linked.context("it was built against another wit/ than this modhost's")
            };
            let for_handlers = link(&*job::with_traps(&self.linker, &component)?)?;
            // One that will not load is still described, so that the grants which it lacks can be listed too.
            let for_jobs = if unmet.is_empty() { link(&self.job_linker)? } else { for_handlers.clone() };
            WasmProgram::describe(for_handlers, for_jobs, unmet.clone())
        };
        Ok(Arc::new(describe().map_err(|error| if unmet.is_empty() { error } else { anyhow!(unmet.join("\n")) })?))
    }
}

/// The linker stops at the first import that it lacks. An author wants them all.
fn unmet_contract(component: &Component) -> Vec<String> {
    let (engine, shape) = (component.engine(), component.component_type());
    let split = |name: &str| {
        name.split_once('@').map_or((name.to_owned(), String::new()), |(name, version)| (name.into(), version.into()))
    };
    let is_series =
        |version: &str, series: &str| version.strip_prefix(series).is_some_and(|rest| rest.starts_with('.'));
    let mut problems = Vec::new();
    let mut other_version = None;

    let guest = shape
        .exports(engine)
        .map(|(name, _)| split(name))
        .find(|(name, _)| name.strip_prefix(WIT_PACKAGE) == Some("guest"));
    match guest {
        None => problems.push(format!(
            "it does not export {WIT_PACKAGE}guest, so it is not a mod: in Rust, add modhost_sdk::export!"
        )),
        Some((_, version)) => other_version = Some(version).filter(|version| !is_series(version, WIT_VERSION)),
    }
    for (name, version) in
        shape.imports(engine).filter(|(_, import)| needs_a_host(engine, &import.ty)).map(|(name, _)| split(name))
    {
        match name.strip_prefix(WIT_PACKAGE) {
            Some(_) if !is_series(&version, WIT_VERSION) => other_version = Some(version),
            Some(interface) if imports::FOR_HANDLERS.contains(&interface) || job::INTERFACES.contains(&interface) => {}
            None if wasi::serves(&name) && is_series(&version, "0.2") => {}
            None if wasi::serves(&name) => problems.push(format!("it imports {name}@{version}: build it for WASI 0.2")),
            _ => {
                problems.push(format!("it imports {name}, which this modhost does not provide: build it without that"))
            }
        }
    }
    problems.extend(other_version.map(|version| {
        format!("it was built for modhost:gateway@{version}, and this modhost serves {WIT_VERSION}: rebuild it with this release's SDK")
    }));
    problems
}

/// Toolchains leave imports that only declare types.
fn needs_a_host(engine: &Engine, item: &ComponentItem) -> bool {
    match item {
        ComponentItem::Type(_) => false,
        ComponentItem::ComponentInstance(instance) => {
            instance.exports(engine).any(|(_, export)| needs_a_host(engine, &export.ty))
        }
        _ => true,
    }
}
