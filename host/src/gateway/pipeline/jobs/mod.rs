//! Jobs. Each is a row in its mod's state until it ends, so it starts with a commit and outlasts a crash.
//! `runs` keeps a task going for each row, and `link` is that task's way back.

mod link;
mod runs;

pub use link::JobLink;
pub use runs::Runs;
use serde::{Deserialize, Serialize};

use super::Host;
use super::calls::Carried;
use super::timers::{HOSTS_OWN, Timer};
use crate::event::{Json, Micros, Name, Refusal, Seq, check_label};
use crate::gateway::commit::{self, keys};
use crate::gateway::ports::JobRun;
use crate::limits;

const ENDED: &str = "system.notification.job_ended";

#[derive(Serialize, Deserialize)]
struct Job {
    key: Name,
    kind: Name,
    /// As text, since a mod's JSON may be deeper than a client's.
    input: String,
    run_once: bool,
    /// The time of the event that started it, which tells it from an earlier job with its key.
    started: Micros,
    cause: Option<Seq>,
    agent: Option<Carried>,
    /// How often it has begun.
    attempts: u32,
}

#[derive(Clone, Serialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
enum Outcome {
    Done { output: Json },
    Failed { error: String },
    Interrupted,
}

#[derive(Serialize)]
struct Notice<'a> {
    key: &'a str,
    kind: &'a str,
    input: Json,
    #[serde(flatten)]
    outcome: Outcome,
}

impl Host {
    pub fn start_job(&mut self, key: &str, kind: &str, input: &Json, run_once: bool) -> Result<(), Refusal> {
        check_label("a job's key", key)?;
        check_label("a job's kind", kind)?;
        // History must not be acted on again.
        if self.is_replaying() {
            return Ok(());
        }
        if self.runs.count(self.active().state_id) >= limits::JOBS_PER_MOD {
            return Err(Refusal::too_large(format!(
                "a mod has at most {} jobs that have not ended",
                limits::JOBS_PER_MOD
            )));
        }
        let job = Job {
            key: key.into(),
            kind: kind.into(),
            input: input.as_str().into(),
            run_once,
            started: self.call.time,
            cause: self.call.cause.as_ref().map(|(seq, _)| *seq),
            agent: self.causing_agent(),
            attempts: 0,
        };
        self.write_job(self.call.slot, key, Some(&job))
    }

    pub fn cancel_job(&mut self, key: &str) -> Result<(), Refusal> {
        if self.has_job(key)? { self.write_job(self.call.slot, key, None) } else { Ok(()) }
    }

    pub fn has_job(&self, key: &str) -> Result<bool, Refusal> {
        let stored = || self.transaction.size_of(&keys::job(self.active().state_id, key)).map_err(Refusal::storage);
        Ok(key.len() <= limits::NAME_BYTES && stored()?.is_some())
    }

    fn write_job(&mut self, slot: usize, key: &str, job: Option<&Job>) -> Result<(), Refusal> {
        let owner = self.slots[slot].state_id;
        self.write_counted(slot, keys::job(owner, key), job.map(commit::encode))?;
        self.runs.touch(owner, key);
        Ok(())
    }

    fn job(&self, slot: usize, key: &str) -> Result<Job, Refusal> {
        let job = self.transaction.load(&keys::job(self.slots[slot].state_id, key))?;
        job.ok_or_else(|| Refusal::conflict("the job has ended"))
    }

    /// Records that it begins, before it does anything. None if it has ended instead.
    fn begin_job(&mut self, slot: usize, key: &str) -> Result<Option<JobRun>, Refusal> {
        let mut job = self.job(slot, key)?;
        if job.run_once && job.attempts > 0 {
            return self.end_job(slot, key, Outcome::Interrupted).map(|()| None);
        }
        job.attempts += 1;
        self.transact(|host| host.past_quota(|host| host.write_job(slot, key, Some(&job))))?;
        let config = self.slots[slot].running.config.clone();
        Ok(Some(JobRun { key: job.key, kind: job.kind, input: job.input, config, attempt: job.attempts }))
    }

    /// The notice is a timer, so it is set with the job's end.
    fn end_job(&mut self, slot: usize, key: &str, outcome: Outcome) -> Result<(), Refusal> {
        let job = self.job(slot, key)?;
        let is_wanted = self.slots[slot].running.subscriptions().iter().any(|each| each.pattern.matches(ENDED));
        let input = Json::from_mod(job.input).map_err(Refusal::storage)?;
        let notice = Json::of(&Notice { key, kind: &job.kind, input, outcome });
        let (timer_key, now) = (format!("{HOSTS_OWN}job {} {key}", job.started), self.transaction.now());
        let timer = Timer::new(&timer_key, now, ENDED, &notice, job.agent, job.cause);
        self.transact(|host| {
            host.write_job(slot, key, None)?;
            if is_wanted { host.past_quota(|host| host.store_timer(slot, &timer)) } else { Ok(()) }
        })
    }
}
