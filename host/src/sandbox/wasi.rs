//! WASI for handlers. Guest languages import it whether they use it or not, so it is all linked, but
//! it has no files, sockets or environment, its clock and chance are the event's, and it never waits.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use parking_lot::Mutex;
use rand::Rng;
use wasmtime::Result;
use wasmtime::component::{HasSelf, Linker, Resource};
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::bindings::clocks::{monotonic_clock, wall_clock};
use wasmtime_wasi::p2::bindings::random::{insecure, insecure_seed, random};
use wasmtime_wasi::p2::{DynPollable, OutputStream, Pollable, StreamResult};
use wasmtime_wasi::{WasiCtx, WasiCtxBuilder, WasiCtxView, WasiView};

use super::guest::Guest;
use crate::gateway::mods::{Level, RunningMod};
use crate::gateway::ports::Fault;

const RANDOM_BYTES: u64 = 1 << 20;
/// What one call prints is kept up to this much, from the end, where a panic's message is.
const OUTPUT_BYTES: usize = 16 << 10;

pub fn serves(interface: &str) -> bool {
    let package = interface.strip_prefix("wasi:").and_then(|name| name.split_once('/'));
    matches!(package, Some(("cli" | "clocks" | "filesystem" | "http" | "io" | "random" | "sockets", _)))
}

pub fn link(linker: &mut Linker<Guest>) -> Result<()> {
    wasmtime_wasi::p2::add_to_linker_sync(linker)?;
    linker.allow_shadowing(true);
    wall_clock::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)?;
    monotonic_clock::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)?;
    random::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)?;
    insecure::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)?;
    insecure_seed::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)?;
    linker.allow_shadowing(false);
    Ok(())
}

/// A job adds its folders to this.
pub fn context(output: &Arc<Output>) -> WasiCtxBuilder {
    let mut context = WasiCtx::builder();
    context.stdout(Printer(Arc::clone(output))).stderr(Printer(Arc::clone(output)));
    context.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false).max_random_size(RANDOM_BYTES);
    context
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.resources }
    }
}

// A language's runtime may read the clock or seed a hash table as it starts, before any event.
impl Guest {
    fn micros(&self) -> u64 {
        if self.host.is_present() { self.host.now() } else { 0 }
    }

    fn random_u64(&mut self) -> u64 {
        if self.host.is_present() { self.host.random().next_u64() } else { rand::random() }
    }

    fn random_bytes(&mut self, length: u64) -> Result<Vec<u8>> {
        if length > RANDOM_BYTES {
            return Err(Fault::Breach(format!("asked for more than {RANDOM_BYTES} random bytes at once")).into());
        }
        Ok(std::iter::repeat_with(|| self.random_u64().to_le_bytes()).flatten().take(length as usize).collect())
    }
}

impl wall_clock::Host for Guest {
    fn now(&mut self) -> Result<wall_clock::Datetime> {
        Ok(wall_clock::Datetime {
            seconds: self.micros() / 1_000_000,
            nanoseconds: (self.micros() % 1_000_000) as u32 * 1_000,
        })
    }

    fn resolution(&mut self) -> Result<wall_clock::Datetime> {
        Ok(wall_clock::Datetime { seconds: 0, nanoseconds: 1_000 })
    }
}

impl monotonic_clock::Host for Guest {
    fn now(&mut self) -> Result<u64> {
        Ok(self.micros() * 1_000)
    }

    fn resolution(&mut self) -> Result<u64> {
        Ok(1_000)
    }

    fn subscribe_instant(&mut self, _: u64) -> Result<Resource<DynPollable>> {
        Err(waited())
    }

    fn subscribe_duration(&mut self, _: u64) -> Result<Resource<DynPollable>> {
        Err(waited())
    }
}

/// An epoch cannot interrupt a sleep, so none may start.
fn waited() -> wasmtime::Error {
    Fault::Breach("tried to sleep, and a handler may never wait".into()).into()
}

impl random::Host for Guest {
    fn get_random_bytes(&mut self, length: u64) -> Result<Vec<u8>> {
        self.random_bytes(length)
    }

    fn get_random_u64(&mut self) -> Result<u64> {
        Ok(self.random_u64())
    }
}

impl insecure::Host for Guest {
    fn get_insecure_random_bytes(&mut self, length: u64) -> Result<Vec<u8>> {
        self.random_bytes(length)
    }

    fn get_insecure_random_u64(&mut self) -> Result<u64> {
        Ok(self.random_u64())
    }
}

impl insecure_seed::Host for Guest {
    // Asked for once in an instance's life, so it must not shift the numbers that the event draws.
    fn insecure_seed(&mut self) -> Result<(u64, u64)> {
        Ok(rand::random())
    }
}

/// What a guest has printed: a handler during the current call, and a job since its last whole line.
#[derive(Default)]
pub struct Output {
    /// Spares the calls that print nothing a lock.
    has_any: AtomicBool,
    bytes: Mutex<Vec<u8>>,
    /// For a job, which may print for days: the log that each line goes to at once.
    live: Option<Arc<RunningMod>>,
}

impl Output {
    pub fn live(running: Arc<RunningMod>) -> Self {
        Self { live: Some(running), ..Self::default() }
    }

    pub fn take(&self) -> Option<String> {
        self.has_any.load(Ordering::Relaxed).then(|| {
            self.has_any.store(false, Ordering::Relaxed);
            String::from_utf8_lossy(&std::mem::take(&mut *self.bytes.lock())).into_owned()
        })
    }

    fn add(&self, printed: &[u8]) {
        let mut bytes = self.bytes.lock();
        bytes.extend_from_slice(printed);
        if let Some(running) = &self.live
            && let Some(end) = bytes.iter().rposition(|byte| *byte == b'\n')
        {
            let lines = String::from_utf8_lossy(bytes.drain(..=end).as_slice()).into_owned();
            lines.lines().filter(|line| !is_noise(line)).for_each(|line| running.log(Level::Info, line));
        }
        if bytes.len() > 2 * OUTPUT_BYTES {
            let excess = bytes.len() - OUTPUT_BYTES;
            bytes.drain(..excess);
        }
        self.has_any.store(true, Ordering::Relaxed);
    }
}

#[derive(Clone)]
struct Printer(Arc<Output>);

impl IsTerminal for Printer {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Printer {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    fn async_stream(&self) -> Box<dyn tokio::io::AsyncWrite + Send + Sync> {
        // Only WASI 0.3 asks for this, and it is not linked.
        Box::new(tokio::io::sink())
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for Printer {
    async fn ready(&mut self) {}
}

impl OutputStream for Printer {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.0.add(&bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(OUTPUT_BYTES)
    }
}

pub fn is_noise(line: &str) -> bool {
    line.is_empty() || line.starts_with("note: run with `RUST_BACKTRACE")
}
