use std::sync::Arc;
use std::time::{Duration, Instant};

use wasmtime::component::ResourceTable;
use wasmtime::{Engine, Result, Store};
use wasmtime_wasi::WasiCtx;

use super::EPOCH;
use super::job::Job;
use super::memory::MemoryBudget;
use super::wasi::Output;
use crate::gateway::Host;
use crate::gateway::mods::RunningMod;
use crate::gateway::ports::Fault;
use crate::limits;

const CALLS_PER_LOOK_AT_THE_CLOCK: u8 = 8;

/// What a store keeps for its guest.
pub struct Guest {
    /// Present only for the length of a call from the pipeline.
    pub host: Host,
    /// Present only in a job's instance.
    pub job: Option<Box<Job>>,
    pub wasi: WasiCtx,
    pub resources: ResourceTable,
    pub output: Arc<Output>,
    pub memory: MemoryBudget,
    /// When the call in progress began, and the time that it has.
    pub allowance: (Instant, Duration),
    host_calls: u8,
}

impl Guest {
    pub fn new(wasi: WasiCtx, output: Arc<Output>, memory: MemoryBudget, job: Option<Box<Job>>) -> Self {
        Self {
            host: Host::default(),
            job,
            wasi,
            resources: ResourceTable::new(),
            output,
            memory,
            allowance: (Instant::now(), Duration::ZERO),
            host_calls: 0,
        }
    }

    /// `resources` is how many streams, pollables and the like it may hold.
    pub fn into_store(mut self, engine: &Engine, resources: usize) -> Store<Self> {
        self.resources.set_max_capacity(resources);
        let mut store = Store::new(engine, self);
        store.limiter(|guest| &mut guest.memory);
        store.set_hostcall_fuel(limits::CROSSING_BYTES);
        store
    }

    pub fn host(&mut self) -> Result<&mut Host> {
        if !self.host.is_present() {
            let breach = match self.job {
                Some(_) => "made a call that is only for handlers: a job reaches its mod's state by sending it events",
                None => "called the host before it was loaded",
            };
            return Err(Fault::Breach(breach.into()).into());
        }
        // Epochs interrupt only at loops and function entries, which a run of host calls need not have.
        let (began, time) = self.allowance;
        self.host_calls = self.host_calls.wrapping_add(1);
        if self.host_calls.is_multiple_of(CALLS_PER_LOOK_AT_THE_CLOCK) && began.elapsed() > time + EPOCH {
            return Err(Fault::Time(time).into());
        }
        Ok(&mut self.host)
    }

    pub fn running(&mut self) -> Result<Arc<RunningMod>> {
        match &self.job {
            Some(job) => Ok(Arc::clone(job.link.running())),
            None => Ok(Arc::clone(self.host()?.running())),
        }
    }
}
