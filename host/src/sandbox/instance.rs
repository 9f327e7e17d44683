use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use wasmtime::component::ResourceTable;
use wasmtime::{Store, Trap};
use wasmtime_wasi::WasiCtx;

use super::bindings::{Mod, ModPre};
use super::memory::MemoryBudget;
use super::wasi::Output;
use super::{EPOCH, convert, wasi};
use crate::event::{Draft, Event, Json, Refusal};
use crate::gateway::Host;
use crate::gateway::mods::Level;
use crate::gateway::ports::{Fault, Instance, Load, Manifest, Program, Verdict};
use crate::limits;

// For starting an instance and for `describe`, before the operator's limits are known to apply.
const START_TIME: Duration = Duration::from_secs(10);
const DESCRIBE_MEMORY_BYTES: usize = 512 << 20;
/// Streams, pollables and the like that one instance may hold.
const RESOURCES: usize = 1_024;

/// What a store keeps for its guest.
pub struct Guest {
    /// Present only for the length of a call from the pipeline.
    pub host: Host,
    pub wasi: WasiCtx,
    pub resources: ResourceTable,
    output: Arc<Output>,
    memory: MemoryBudget,
    /// When the call in progress began, and the time that it has.
    allowance: (Instant, Duration),
}

impl Guest {
    pub fn host(&mut self) -> wasmtime::Result<&mut Host> {
        if !self.host.is_present() {
            return Err(Fault::Breach("called the host before it was loaded".into()).into());
        }
        // Epochs interrupt only at loops and function entries, which a run of host calls need not have.
        let (began, time) = self.allowance;
        if began.elapsed() > time + EPOCH {
            return Err(Fault::Time(time).into());
        }
        Ok(&mut self.host)
    }
}

pub struct WasmProgram {
    linked: ModPre<Guest>,
    manifest: Manifest,
}

impl WasmProgram {
    pub fn describe(linked: ModPre<Guest>, unmet: Vec<String>) -> Result<Self> {
        let described = WasmInstance::start(&linked, DESCRIBE_MEMORY_BYTES).and_then(|mut instance| {
            instance.call(&mut Host::default(), START_TIME, |exports, store| {
                exports.modhost_gateway_guest().call_describe(store)
            })
        });
        let manifest = described.map_err(|fault| match fault {
            Fault::Crash { detail } => {
                anyhow::anyhow!("it crashed while describing itself: {}", detail.replace('\n', " "))
            }
            fault => anyhow::anyhow!("while describing itself it {fault}"),
        })?;
        Ok(Self { linked, manifest: convert::manifest(manifest, unmet)? })
    }
}

impl Program for WasmProgram {
    fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    fn instantiate(&self, memory_bytes: usize) -> Result<Box<dyn Instance>, Fault> {
        Ok(Box::new(WasmInstance::start(&self.linked, memory_bytes)?))
    }
}

struct WasmInstance {
    store: Store<Guest>,
    exports: Mod,
}

impl WasmInstance {
    fn start(linked: &ModPre<Guest>, memory_bytes: usize) -> Result<Self, Fault> {
        let (output, mut resources) = (Arc::new(Output::default()), ResourceTable::new());
        resources.set_max_capacity(RESOURCES);
        let memory = MemoryBudget { limit: memory_bytes, used: 0 };
        let guest = Guest {
            host: Host::default(),
            wasi: wasi::context(&output),
            resources,
            output,
            memory,
            allowance: (Instant::now(), START_TIME),
        };
        let mut store = Store::new(linked.engine(), guest);
        store.limiter(|guest| &mut guest.memory);
        store.set_hostcall_fuel(limits::CROSSING_BYTES);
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
fn fault(error: wasmtime::Error, time: Duration, printed: Option<String>) -> Fault {
    if error.downcast_ref::<Trap>() == Some(&Trap::Interrupt) {
        return Fault::Time(time);
    }
    error.downcast().unwrap_or_else(|error: wasmtime::Error| {
        let is_advice = |line: &&str| line.is_empty() || line.starts_with("note: run with `RUST_BACKTRACE");
        let lines: Vec<_> = printed.iter().flat_map(|text| text.lines()).filter(|line| !is_advice(line)).collect();
        Fault::Crash { detail: if lines.is_empty() { error.root_cause().to_string() } else { lines.join("\n") } }
    })
}
