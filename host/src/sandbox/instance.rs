use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::BoxFuture;
use wasmtime::{Store, Trap};

use super::bindings::{Mod, ModPre};
use super::guest::Guest;
use super::memory::MemoryBudget;
use super::wasi::Output;
use super::{EPOCH, convert, job, wasi};
use crate::event::{Draft, Event, Json, Refusal};
use crate::gateway::mods::Level;
use crate::gateway::ports::{Fault, Instance, JobRun, Load, Manifest, Program, Verdict};
use crate::gateway::{Host, JobLink};

// For starting an instance and for `describe`, before the operator's limits are known to apply.
const START_TIME: Duration = Duration::from_secs(10);
const DESCRIBE_MEMORY_BYTES: usize = 512 << 20;

const RESOURCES: usize = 1_024;

pub struct WasmProgram {
    linked: ModPre<Guest>,
    linked_for_jobs: ModPre<Guest>,
    manifest: Manifest,
    start_bytes: usize,
}

impl WasmProgram {
    pub fn describe(linked: ModPre<Guest>, linked_for_jobs: ModPre<Guest>, unmet: Vec<String>) -> Result<Self> {
        let described = WasmInstance::start(&linked, DESCRIBE_MEMORY_BYTES).and_then(|mut instance| {
            let start_bytes = instance.memory_bytes();
            let manifest = instance.call(&mut Host::default(), START_TIME, |exports, store| {
                exports.modhost_gateway_guest().call_describe(store)
            });
            Ok((manifest?, start_bytes))
        });
        let (manifest, start_bytes) = described.map_err(|fault| match fault {
            Fault::Crash { detail } => {
                anyhow::anyhow!("it crashed while describing itself: {}", detail.replace('\n', " "))
            }
            fault => anyhow::anyhow!("while describing itself it {fault}"),
        })?;
        Ok(Self { linked, linked_for_jobs, start_bytes, manifest: convert::manifest(manifest, unmet)? })
    }
}

impl Program for WasmProgram {
    fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    fn instantiate(&self, memory_bytes: usize) -> Result<Box<dyn Instance>, Fault> {
        Ok(Box::new(WasmInstance::start(&self.linked, memory_bytes)?))
    }

    fn start_bytes(&self) -> usize {
        self.start_bytes
    }

    fn run_job(&self, link: JobLink, run: JobRun) -> BoxFuture<'static, Result<Result<Json, Refusal>, Fault>> {
        Box::pin(job::run(self.linked_for_jobs.clone(), link, run))
    }
}

struct WasmInstance {
    store: Store<Guest>,
    exports: Mod,
}

impl WasmInstance {
    fn start(linked: &ModPre<Guest>, memory_bytes: usize) -> Result<Self, Fault> {
        let output = Arc::new(Output::default());
        let guest = Guest::new(wasi::context(&output).build(), output, MemoryBudget::new(memory_bytes, None), None);
        let mut store = guest.into_store(linked.engine(), RESOURCES);
        store.data_mut().allowance = (Instant::now(), START_TIME);
        store.set_epoch_deadline(epochs(START_TIME));
        match linked.instantiate(&mut store) {
            Ok(exports) => Ok(Self { store, exports }),
            Err(error) => Err(fault(error, START_TIME, store.data().output.take())),
        }
    }

    fn call<T>(
        &mut self,
        host: &mut Host,
        time: Duration,
        call: impl FnOnce(&Mod, &mut Store<Guest>) -> wasmtime::Result<T>,
    ) -> Result<T, Fault> {
        self.store.set_epoch_deadline(epochs(time));
        self.store.data_mut().allowance = (Instant::now(), time);
        std::mem::swap(&mut self.store.data_mut().host, host);
        let result = call(&self.exports, &mut self.store);
        std::mem::swap(&mut self.store.data_mut().host, host);

        let printed = self.store.data().output.take();
        let value = match result {
            Ok(value) => value,
            Err(error) => return Err(fault(error, time, printed)),
        };
        if let Some(printed) = printed.filter(|_| host.is_present()) {
            printed.lines().for_each(|line| host.running().log(Level::Info, line));
        }
        Ok(value)
    }
}

impl Instance for WasmInstance {
    fn on_load(&mut self, host: &mut Host, time: Duration, load: &Load) -> Result<Result<(), Refusal>, Fault> {
        let loaded = self.call(host, time, |exports, store| {
            exports.modhost_gateway_guest().call_on_load(store, convert::load(load))
        })?;
        loaded.map_or_else(|refusal| convert::refusal_from_mod(refusal).map(Err), |()| Ok(Ok(())))
    }

    fn on_event(&mut self, host: &mut Host, time: Duration, handler: u32, event: &Event) -> Result<Verdict, Fault> {
        let event = convert::event(event);
        convert::verdict(
            self.call(host, time, |exports, store| {
                exports.modhost_gateway_guest().call_on_event(store, handler, event)
            })?,
        )
    }

    fn on_entry(
        &mut self,
        host: &mut Host,
        time: Duration,
        name: &str,
        input: &Json,
    ) -> Result<Result<Draft, Refusal>, Fault> {
        match self.call(host, time, |exports, store| {
            exports.modhost_gateway_guest().call_on_entry(store, name, input.as_string())
        })? {
            Ok(draft) => Ok(convert::draft(draft).map(|(draft, _)| draft)),
            Err(refusal) => convert::refusal_from_mod(refusal).map(Err),
        }
    }

    fn on_unload(&mut self, host: &mut Host, time: Duration) -> Result<(), Fault> {
        self.call(host, time, |exports, store| exports.modhost_gateway_guest().call_on_unload(store))
    }

    fn memory_bytes(&self) -> usize {
        self.store.data().memory.used
    }
}

/// One more than the time needs, since the current epoch may be nearly over.
fn epochs(time: Duration) -> u64 {
    (time.as_millis() as u64).div_ceil(EPOCH.as_millis() as u64) + 1
}

/// Guests say why they panic only on standard error.
pub fn fault(error: wasmtime::Error, time: Duration, printed: Option<String>) -> Fault {
    if error.downcast_ref::<Trap>() == Some(&Trap::Interrupt) {
        return Fault::Time(time);
    }
    error.downcast().unwrap_or_else(|error: wasmtime::Error| {
        let lines: Vec<_> = printed.iter().flat_map(|text| text.lines()).filter(|line| !wasi::is_noise(line)).collect();
        Fault::Crash { detail: if lines.is_empty() { error.root_cause().to_string() } else { lines.join("\n") } }
    })
}
