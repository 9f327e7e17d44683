//! Keeps one task going for each job's row. The pipeline thread alone starts and fences them, so no event
//! can come between a job's cancellation and its fence.

use std::ops::ControlFlow;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::Result;
use foldhash::HashMap;
use futures_util::FutureExt;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Semaphore;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Job, JobLink, Outcome};
use crate::event::{Micros, Name};
use crate::gateway::Host;
use crate::gateway::commit::keys::StateId;
use crate::gateway::commit::{self, keys};
use crate::gateway::mods::{Level, RunningMod};
use crate::gateway::ports::{Direction, Fault, KeyRange};

/// Jobs give way to the threads that serve events.
const NICENESS: i32 = 10;
const SHUTDOWN_TIME: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Runs {
    by_mod: HashMap<StateId, ModRuns>,
    /// The rows that this transaction has written, whether or not that was undone.
    touched: Vec<(StateId, Name)>,
    pub has_new_lineup: bool,
    is_stopped: bool,
    /// Started for the first job, and apart from the one that serves agents, which a busy job would hold up.
    runtime: Option<Runtime>,
}

struct ModRuns {
    running: Arc<RunningMod>,
    turns: Arc<Semaphore>,
    /// A permit for each byte that its jobs may still take.
    memory: Arc<Semaphore>,
    /// With each job's `started`.
    by_key: HashMap<Name, (Micros, DropGuard)>,
}

impl ModRuns {
    fn new(running: &Arc<RunningMod>) -> Self {
        let limits = running.spec.limits;
        let memory = (limits.jobs_memory_mb.get() as usize) << 20;
        // So that jobs of a large runtime wait for memory rather than fail for lack of it.
        let fitting = memory / (2 * running.program.start_bytes()).max(1);
        let turns = Semaphore::new(fitting.clamp(1, limits.jobs.get() as usize));
        Self {
            running: Arc::clone(running),
            turns: turns.into(),
            memory: Semaphore::new(memory).into(),
            by_key: HashMap::default(),
        }
    }
}

impl Drop for ModRuns {
    fn drop(&mut self) {
        self.running.telemetry.jobs.store(0, Relaxed);
    }
}

impl Runs {
    pub(super) fn touch(&mut self, owner: StateId, key: &str) {
        self.touched.push((owner, key.into()));
    }

    /// At least as many as the mod has.
    pub(super) fn count(&self, owner: StateId) -> usize {
        self.by_mod.get(&owner).map_or(0, |runs| runs.by_key.len()) + self.touched.len()
    }

    /// Their rows stay for the next start.
    pub fn stop(&mut self) {
        self.is_stopped = true;
        self.by_mod.clear();
    }

    fn runtime(&mut self) -> Result<&Runtime> {
        let runtime = self.runtime.take().map_or_else(
            || {
                let mut builder = Builder::new_multi_thread();
                builder.worker_threads(std::thread::available_parallelism()?.get().div_ceil(2)).thread_name("job");
                builder.on_thread_start(|| _ = rustix::process::nice(NICENESS)).enable_all().build()
            },
            Ok,
        );
        Ok(self.runtime.insert(runtime?))
    }
}

impl Drop for Runs {
    fn drop(&mut self) {
        self.stop();
        self.runtime.take().into_iter().for_each(|runtime| runtime.shutdown_timeout(SHUTDOWN_TIME));
    }
}

impl Host {
    /// After each transaction: fences the runs whose rows have gone or changed, and starts those that are due.
    pub(in crate::gateway::pipeline) fn update_runs(&mut self) {
        if (self.runs.has_new_lineup || !self.runs.touched.is_empty())
            && let Err(error) = self.try_update_runs()
        {
            tracing::error!("some jobs will not run until their mod is loaded again: {error:#}");
        }
    }

    fn try_update_runs(&mut self) -> Result<()> {
        let (has_new_lineup, mut touched) =
            (std::mem::take(&mut self.runs.has_new_lineup), std::mem::take(&mut self.runs.touched));
        if self.runs.is_stopped || !self.shared.options.runs_jobs {
            return Ok(());
        }
        if has_new_lineup {
            self.follow_lineup(&mut touched)?;
        }
        for (owner, key) in touched {
            let job: Option<Job> = self.transaction.load(&keys::job(owner, &key))?;
            let shared = Arc::clone(&self.shared);
            let runtime = self.runs.runtime()?.handle().clone();
            let Some(runs) = self.runs.by_mod.get_mut(&owner) else { continue };
            match job {
                Some(job) if runs.by_key.get(&key).is_some_and(|(started, _)| *started == job.started) => {}
                Some(job) => {
                    let fence = CancellationToken::new();
                    runs.by_key.insert(key, (job.started, fence.clone().drop_guard()));
                    let link =
                        JobLink::new(shared, Arc::clone(&runs.running), Arc::clone(&runs.memory), fence.clone(), job);
                    runtime.spawn(fence.run_until_cancelled_owned(run(link, Arc::clone(&runs.turns))));
                }
                None => _ = runs.by_key.remove(&key),
            }
            runs.running.telemetry.jobs.store(runs.by_key.len() as u64, Relaxed);
        }
        Ok(())
    }

    /// Ends the runs of versions that have gone, and adds the rows of those that have come.
    fn follow_lineup(&mut self, rows: &mut Vec<(StateId, Name)>) -> Result<()> {
        let pipeline = &mut **self;
        let slots = &pipeline.slots[..pipeline.lineup.mods.len()];
        pipeline.runs.by_mod.retain(|_, runs| slots.iter().any(|slot| Arc::ptr_eq(&slot.running, &runs.running)));
        for slot in slots {
            if pipeline.runs.by_mod.contains_key(&slot.state_id) {
                continue;
            }
            pipeline.runs.by_mod.insert(slot.state_id, ModRuns::new(&slot.running));
            let mut jobs = Vec::new();
            pipeline.transaction.scan(
                &KeyRange::prefixed(keys::job(slot.state_id, "")),
                Direction::Ascending,
                &mut |_, row| {
                    let job: Job = commit::decode(row)?;
                    jobs.push((job.started, job.key));
                    Ok(ControlFlow::Continue(()))
                },
            )?;
            jobs.sort_unstable();
            rows.extend(jobs.into_iter().map(|(_, key)| (slot.state_id, key)));
        }
        Ok(())
    }
}

async fn run(link: JobLink, turns: Arc<Semaphore>) {
    let (_turn, running, key) = (turns.acquire().await, link.running(), link.key());
    // This resolves once the job's own start is on disk too.
    let Some(run) = link.record(Host::begin_job).await.flatten() else { return };
    // A job that the host's own code broke down in must still end.
    let result = AssertUnwindSafe(running.program.run_job(link.clone(), run)).catch_unwind().await;
    let outcome = match result.unwrap_or_else(|_| Err(Fault::Crash { detail: "the server panicked".into() })) {
        Ok(Ok(output)) => Outcome::Done { output },
        Ok(Err(refusal)) => {
            running.log(Level::Warn, &format!("its job {key:?} failed: {refusal}"));
            Outcome::Failed { error: running.hide_secrets(refusal.message) }
        }
        Err(fault) => {
            running.telemetry.traps.fetch_add(1, Relaxed);
            running.log(Level::Error, &format!("its job {key:?} {}", fault.in_full()));
            Outcome::Failed { error: running.hide_secrets(format!("the job {fault}")) }
        }
    };
    running.telemetry.errors.fetch_add(u64::from(matches!(outcome, Outcome::Failed { .. })), Relaxed);
    link.record(|host, slot, key| host.end_job(slot, key, outcome)).await;
}
