//! A job's instance: the same component, linked to calls that may wait.

mod commands;
mod connect;
mod http;
mod network;
mod websockets;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Component, HasSelf, Linker, ResourceType};
use wasmtime::{Engine, Result};
use wasmtime_wasi::FsPerms;
use wasmtime_wasi_http::WasiHttpCtx;
pub use websockets::Socket;

use super::bindings::ModPre;
use super::bindings::modhost::gateway as wit;
use super::guest::Guest;
use super::instance::fault;
use super::memory::MemoryBudget;
use super::wasi::{self, Output};
use super::{WIT_PACKAGE, convert, imports};
use crate::event::{Json, Refusal};
use crate::gateway::JobLink;
use crate::gateway::mods::Level;
use crate::gateway::ports::{Fault, JobRun};
use crate::limits;

/// Those of `wit/job.wit`.
pub const INTERFACES: [&str; 3] = ["network", "websockets", "commands"];

pub struct Job {
    pub link: JobLink,
    http: WasiHttpCtx,
    sender: http::Sender,
}

impl Guest {
    fn job(&mut self) -> &mut Job {
        self.job.as_mut().expect("only a job's instance is linked to this")
    }
}

pub fn linker(engine: &Engine) -> Result<Linker<Guest>> {
    let mut linker = Linker::new(engine);
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
    imports::link(&mut linker)?;
    wit::network::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest| guest)?;
    wit::websockets::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest| guest)?;
    wit::commands::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest| guest)?;
    Ok(linker)
}

/// The handlers' linker, with a trap for each call of the component's that only a job may make, or that nothing serves.
pub fn with_traps<'a>(linker: &'a Linker<Guest>, component: &Component) -> Result<Cow<'a, Linker<Guest>>> {
    // `wasi:http` names these, and `wasi:io` defines them.
    const BORROWED: [&str; 4] = ["pollable", "input-stream", "output-stream", "io-error"];
    let (engine, shape, mut linker) = (component.engine(), component.component_type(), Cow::Borrowed(linker));
    for (interface, import) in shape.imports(engine) {
        let own = interface.strip_prefix(WIT_PACKAGE).and_then(|name| name.split('@').next());
        let is_for_jobs = interface.starts_with("wasi:http/") || own.is_some_and(|name| INTERFACES.contains(&name));
        let is_served = own.is_some() || wasi::serves(interface.split('@').next().unwrap_or_default());
        let (true, ComponentItem::ComponentInstance(items)) = (is_for_jobs || !is_served, import.ty) else { continue };
        let linker = linker.to_mut().allow_shadowing(true);
        let mut instance = linker.instance(interface)?;
        for (name, item) in items.exports(engine) {
            let breach = format!("used {interface} in a handler, which may never wait: do that in a job");
            match item.ty {
                ComponentItem::ComponentFunc(_) => {
                    instance.func_new(name, move |_, _, _, _| Err(Fault::Breach(breach.clone()).into()))?
                }
                ComponentItem::Resource(_) if !BORROWED.contains(&name) => {
                    instance.resource(name, ResourceType::host::<()>(), |_, _| Ok(()))?
                }
                _ => {}
            }
        }
    }
    Ok(linker)
}

pub async fn run(linked: ModPre<Guest>, link: JobLink, run: JobRun) -> Result<Result<Json, Refusal>, Fault> {
    let running = Arc::clone(link.running());
    let output = Arc::new(Output::live(Arc::clone(&running)));
    let mut context = wasi::context(&output);
    for (name, folder) in &running.reach.folders {
        let rights = if folder.read_only { FsPerms::ReadOnly } else { FsPerms::ReadWrite };
        if let Err(error) = context.preopened_dir(&folder.path, format!("/{name}"), rights) {
            return Ok(Err(Refusal::not_found(format!("the granted folder {name} cannot be opened: {error}"))));
        }
    }
    let limits = running.spec.limits;
    let shared = (Arc::clone(link.memory()), (limits.jobs_memory_mb.get() as usize) << 20);
    let job = Job { link, http: WasiHttpCtx::new(), sender: http::Sender(Arc::clone(&running)) };
    let guest = Guest::new(
        context.build(),
        Arc::clone(&output),
        MemoryBudget::new(limits.memory_bytes(), Some(shared)),
        Some(job.into()),
    );
    let mut store = guest.into_store(linked.engine(), limits::JOB_RESOURCES);
    // A job that computes lets the others run, and can be cancelled, at every epoch.
    store.set_epoch_deadline(1);
    store.epoch_deadline_async_yield_and_update(1);

    let JobRun { key, kind, input, config, attempt } = &run;
    let run = wit::types::JobRun { key, kind, input, config: config.as_string(), attempt: *attempt };
    let call = async {
        linked.instantiate_async(&mut store).await?.modhost_gateway_guest().call_run_job(&mut store, run).await
    };
    let result = call.await;
    output.take().iter().filter(|rest| !rest.is_empty()).for_each(|rest| running.log(Level::Info, rest));
    match result.map_err(|error| fault(error, Duration::ZERO, None))? {
        Ok(output) => Ok(Ok(convert::returned("an output", Some(output))?.unwrap_or_default())),
        Err(refusal) => convert::refusal_from_mod(refusal).map(Err),
    }
}
