//! The heart of the host. An event's way is identity, the pipeline, visibility, commit, delivery.
//!
//! Transports call a [`Gateway`] from tokio. One thread runs the mods, and a second commits.

pub mod backup;
mod cluster;
pub mod commit;
pub mod delivery;
mod files;
pub mod identity;
pub mod mods;
mod pipeline;
pub mod ports;
mod progress;
mod send;
pub mod settings;
mod trace;
mod upkeep;
mod visibility;
mod vitals;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Result, anyhow};

pub use cluster::Bookmark;
use commit::{Disk, Extent, Retention, Staging, keys};
use delivery::{Hub, Inboxes, Watchers};
pub use files::Upload;
use identity::{Allowance, Caller, Digest, Directory};
use mods::{Lineup, Telemetry};
use parking_lot::{Mutex, RwLockReadGuard};
use pipeline::Queue;
pub use pipeline::{Accepted, Download, Host, JobLink};
use ports::Ports;
pub use progress::Progress;
pub use send::{Outcome, RateLimit};
use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;
pub use vitals::Vitals;

use crate::event::{Code, Micros, Name, Refusal, Seq};

/// Wasm runs on the pipeline thread's own stack.
const PIPELINE_STACK_BYTES: usize = 16 << 20;

/// What cannot change while the network runs.
#[derive(Debug, Clone, PartialEq)]
pub struct Options {
    pub network_id: Name,
    pub checks_secrets: bool,
    /// After this much silence an id may be registered again without force.
    pub agent_timeout: Duration,
    /// Credentials that no group may have, because anyone can look them up.
    pub published_credentials: Vec<Digest>,
    pub rate_limit: Option<RateLimit>,
    pub retention: Option<Retention>,
    /// That of `network.yaml`, where the paths of grants start.
    pub folder: PathBuf,
    /// No grant may reach it.
    pub data_dir: PathBuf,
    pub runs_jobs: bool,
    /// For tests: mods' time starts here, and moves only by [`Gateway::advance_clock`].
    pub frozen_clock: Option<Micros>,
}

/// A handle to a running network. Clones are cheap.
#[derive(Clone)]
pub struct Gateway {
    shared: Arc<Shared>,
    inboxes: Arc<Inboxes>,
    /// It does its work here, whichever node leads.
    is_direct: bool,
}

/// What the threads have in common.
struct Shared {
    options: Options,
    ports: Ports,
    queue: Queue,
    staging: Staging,
    hub: Hub,
    watchers: Watchers,
    disk: Mutex<Disk>,
    vitals: Vitals,
    wrong_passwords: Allowance,

    /// Of the last commit that was delivered here.
    bookmark: watch::Sender<Bookmark>,
    /// Why a follower's lineup is not the one in the settings.
    lineup_problem: Mutex<Option<Refusal>>,

    lineup: watch::Sender<Arc<Lineup>>,
    telemetry: Mutex<foldhash::HashMap<Name, Arc<Telemetry>>>,
    /// Held from reading the settings to committing their change.
    reconfiguring: tokio::sync::Mutex<()>,
    readers_end: CancellationToken,
    failed: CancellationToken,
    threads: Mutex<Vec<JoinHandle<Result<()>>>>,
}

impl Gateway {
    /// Recovers what is stored. No mod runs until [`Gateway::start_mods`], or in a cluster [`Gateway::lead`].
    pub fn open(ports: Ports, options: Options) -> Result<Self> {
        let directory = commit::load_directory(&*ports.store)?;
        let head: commit::Head = commit::load(&*ports.store, &keys::head())?.unwrap_or_default();
        let extent: Extent = commit::load(&*ports.store, &keys::log_extent())?.unwrap_or_default();
        pipeline::sweep(&ports)?;
        let shared = Arc::new(Shared {
            bookmark: watch::Sender::new(Bookmark::load(&*ports.store)?.unwrap_or_default()),
            lineup_problem: Mutex::default(),
            options,
            ports,
            queue: Queue::default(),
            staging: Staging::default(),
            hub: Hub::new(directory, head.seq, extent.floor),
            watchers: Watchers::default(),
            disk: Mutex::new(Disk::new(extent)),
            vitals: Vitals::default(),
            wrong_passwords: Allowance::default(),
            lineup: watch::Sender::default(),
            telemetry: Mutex::default(),
            reconfiguring: tokio::sync::Mutex::default(),
            readers_end: CancellationToken::new(),
            failed: CancellationToken::new(),
            threads: Mutex::default(),
        });
        if shared.ports.cluster.is_none() {
            shared.begin_term()?;
        }
        Ok(Self { shared, inboxes: Arc::default(), is_direct: false })
    }

    pub fn options(&self) -> &Options {
        &self.shared.options
    }

    /// As committed. Commits wait while it is held, so hold it briefly and never across an await.
    pub fn directory(&self) -> RwLockReadGuard<'_, Directory> {
        self.shared.hub.directory()
    }

    /// The mods that are running.
    pub fn lineup(&self) -> Arc<Lineup> {
        Arc::clone(&self.shared.lineup.borrow())
    }

    /// Changes whenever the mods may have.
    pub fn watch_lineup(&self) -> watch::Receiver<Arc<Lineup>> {
        self.shared.lineup.subscribe()
    }

    /// For a mod that has been loaded, or tried, since the start.
    pub fn telemetry(&self, name: &str) -> Option<Arc<Telemetry>> {
        self.shared.telemetry.lock().get(name).cloned()
    }

    pub fn log_extent(&self) -> Option<Extent> {
        commit::load(&*self.shared.ports.store, &keys::log_extent()).ok().flatten()
    }

    /// Every later event has a higher `seq` than this.
    pub fn head(&self) -> Seq {
        self.shared.hub.head()
    }

    /// Resolves if a thread has failed, after which the gateway refuses everything.
    pub fn failed(&self) -> impl Future<Output = ()> + use<> {
        self.shared.failed.clone().cancelled_owned()
    }

    /// Moves a frozen clock on, firing each timer at its time. Gives the new time.
    pub async fn advance_clock(&self, by: Duration) -> Result<Micros, Refusal> {
        self.run(pipeline::Weight::OPERATOR, move |host| host.advance_clock(by)).await?
    }

    /// Ends streams and long polls, so that their connections can close.
    pub fn end_readers(&self) {
        self.shared.readers_end.cancel();
        self.shared.hub.wake_all();
    }

    /// Finishes and commits what is queued, unloads the mods and ends the threads.
    /// The error is what stopped a thread, now or earlier.
    pub fn stop(&self) -> Result<()> {
        self.end_readers();

        self.shared.queue.close_with(Box::new(move |host| {
            let unloaded = host.transact(|host| {
                host.unload_all();
                Ok(())
            });
            if let Err(refusal) = unloaded {
                tracing::warn!("what the mods did while unloading was undone: {refusal}");
            }
        }));
        self.shared.join_threads()
    }

    /// See [`Shared::run`].
    fn run<T: Send + 'static, F: FnOnce(&mut Host) -> T + Send + 'static>(
        &self,
        weight: pipeline::Weight,
        work: F,
    ) -> impl Future<Output = Result<T, Refusal>> + use<T, F> {
        self.shared.run("", weight, work)
    }

    /// As [`Gateway::run`], in an agent's own lane of the queue.
    fn run_for<T: Send + 'static, F: FnOnce(&mut Host, &Caller) -> T + Send + 'static>(
        &self,
        caller: &Caller,
        weight: pipeline::Weight,
        work: F,
    ) -> impl Future<Output = Result<T, Refusal>> + use<T, F> {
        let own = caller.clone();
        self.shared.run(&caller.id, weight, move |host| work(host, &own))
    }

    /// As [`Gateway::run`], for work that is one transaction.
    fn transact<T: Send + 'static, F: FnOnce(&mut Host) -> Result<T, Refusal> + Send + 'static>(
        &self,
        work: F,
    ) -> impl Future<Output = Result<T, Refusal>> + use<T, F> {
        let done = self.run(pipeline::Weight::COMMAND, |host| host.transact(work));
        async { done.await? }
    }

    /// As [`Gateway::transact`], provided that the caller is still registered when its turn comes.
    async fn transact_as<T: Send + 'static>(
        &self,
        caller: &Caller,
        work: impl FnOnce(&mut Host, &Caller) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        self.spend(caller, 1)?;
        let work = |host: &mut Host, caller: &Caller| {
            host.confirm(caller).and_then(|()| host.transact(|host| work(host, caller)))
        };
        self.run_for(caller, pipeline::Weight::COMMAND, work).await?
    }
}

impl Shared {
    /// Starts the threads, on what is stored. A single node has one term, and a cluster's one for each time that it leads.
    fn begin_term(self: &Arc<Self>) -> Result<()> {
        let head = commit::load(&*self.ports.store, &keys::head())?.unwrap_or_default();
        self.staging.open(head);
        let host = Host::recover(self, head)?;
        self.queue.open();
        self.spawn("commit", 2 << 20, commit::run)?;
        self.spawn("pipeline", PIPELINE_STACK_BYTES, |shared| {
            pipeline::run(shared, host);
            Ok(())
        })
    }

    /// Drops all that is not committed, and so ends the threads.
    fn end_term(&self) {
        self.staging.abandon();
        self.queue.abandon();
    }

    fn fail(&self) {
        self.end_term();
        self.failed.cancel();
    }

    fn join_threads(&self) -> Result<()> {
        let threads = std::mem::take(&mut *self.threads.lock());
        let results =
            threads.into_iter().map(|thread| thread.join().unwrap_or_else(|_| Err(anyhow!("a thread panicked"))));
        results.collect::<Vec<_>>().into_iter().collect()
    }

    /// Queues work for the pipeline thread at once, and resolves when all that it did or saw is on disk.
    fn run<T: Send + 'static, F: FnOnce(&mut Host) -> T + Send + 'static>(
        &self,
        lane: &str,
        weight: pipeline::Weight,
        work: F,
    ) -> impl Future<Output = Result<T, Refusal>> + use<T, F> {
        let (sender, receiver) = oneshot::channel();
        let queued = move |host: &mut Host| {
            let result = work(host);
            match &host.shared.ports.cluster {
                // Another node may be leading, so what this one knows may be out of date.
                Some(cluster) if !cluster.holds_lease() => cluster.give_up_lead(),
                _ => host.shared.staging.reply(Box::new(move || _ = sender.send(result))),
            }
        };
        let queued = self.queue.push(lane, weight, Box::new(queued));
        async move {
            queued?;
            let unknown = "the server failed or lost the lead while this was being committed, so it may or may not have taken effect";
            receiver.await.map_err(|_| Refusal::new(Code::OutcomeUnknown, unknown))
        }
    }

    fn spawn(
        self: &Arc<Self>,
        name: &str,
        stack: usize,
        body: impl FnOnce(&Self) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let (shared, failure) = (Arc::clone(self), anyhow!("the {name} thread panicked"));
        let thread = std::thread::Builder::new().name(name.into()).stack_size(stack).spawn(move || {
            let result = catch_unwind(AssertUnwindSafe(|| body(&shared))).unwrap_or(Err(failure));
            if let Err(error) = &result {
                tracing::error!("stopping: {error:#}");
                shared.fail();
            }
            result
        })?;
        self.threads.lock().push(thread);
        Ok(())
    }
}
