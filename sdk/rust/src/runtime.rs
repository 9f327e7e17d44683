//! Connects the component's exports to a [`Mod`]. Only [`crate::export!`] names this.

use std::cell::OnceCell;

use crate::bindings::exports::modhost::gateway::guest::Guest;
use crate::bindings::modhost::gateway::types::{self, Draft, Refusal};
use crate::json::Payload;
use crate::{Error, Event, Load, Manifest, Mod};

pub struct Runtime<M> {
    manifest: Manifest<M>,
    loaded: OnceCell<M>,
}

impl<M: Mod> Runtime<M> {
    pub fn new(name: &str, version: &str, description: &str) -> Self {
        Self { manifest: Manifest::new(name, version, description), loaded: OnceCell::new() }
    }
}

pub(crate) fn config<M: Mod>(json: &str) -> crate::Result<M::Config> {
    Payload::parse(json).map_err(|error| Error::invalid(format!("config: {error}")))
}

pub trait Exported {
    type Mod: Mod;

    fn with<R>(run: impl FnOnce(&Runtime<Self::Mod>) -> R) -> R;
}

impl<E: Exported> Guest for E {
    fn describe() -> types::Manifest {
        E::with(|runtime| runtime.manifest.for_host())
    }

    fn on_load(load: types::Load) -> Result<(), Refusal> {
        let config = config::<E::Mod>(&load.config).map_err(|error| error.0)?;
        let load = Load { reason: load.reason, state_version: load.state_version };
        let loaded = E::Mod::load(config, load).map_err(|error| error.0)?;
        E::with(|runtime| runtime.loaded.set(loaded)).map_err(|_| Error::internal("already loaded").0)
    }

    fn on_event(handler: u32, event: types::Event) -> types::Verdict {
        let verdict = E::with(|runtime| match (runtime.loaded.get(), runtime.manifest.handler(handler)) {
            (Some(loaded), Some(handler)) => {
                let event = Event(event);
                handler(loaded, &event).map_err(|error| (runtime.manifest.shape_refusal)(&event, error))
            }
            _ => Err(Error::internal(format!("handler {handler} is not loaded"))),
        });
        verdict.map_or_else(|error| types::Verdict::Reject(error.0), |verdict| verdict.0)
    }

    fn on_entry(name: String, input: String) -> Result<Draft, Refusal> {
        let event = E::with(|runtime| {
            match (runtime.loaded.get(), runtime.manifest.entry_points.iter().find(|entry| entry.name == name)) {
                (Some(loaded), Some(entry)) => (entry.to_event)(loaded, &input)?.0,
                _ => Err(Error::not_found(format!("the manifest has no entry point {name}"))),
            }
        });
        event.map_err(|error| error.0)
    }

    fn on_unload() {
        E::with(|runtime| runtime.loaded.get().map(Mod::unload));
    }

    fn run_job(run: types::JobRun) -> Result<String, Refusal> {
        let output = E::with(|runtime| match runtime.manifest.jobs.iter().find(|(kind, _)| *kind == run.kind) {
            Some((_, work)) => work(run),
            None => Err(Error::not_found(format!("the manifest has no job of the kind {}", run.kind))),
        });
        output.map_err(|error| error.0)
    }
}
