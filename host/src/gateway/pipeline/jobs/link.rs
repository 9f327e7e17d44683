//! A running job's way into the network.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::Job;
use crate::event::{Answer, Code, Draft, Json, Name, Principal, Refusal, Seq};
use crate::gateway::identity::{Caller, Digest};
use crate::gateway::mods::{Level, Lineup, RunningMod};
use crate::gateway::pipeline::calls::{Carried, check_from_mod};
use crate::gateway::pipeline::dispatch::{Origin, Pending};
use crate::gateway::pipeline::{Decision, Weight};
use crate::gateway::ports::{Grant, ShownSource};
use crate::gateway::{Host, Shared};

const OVERLOAD_PAUSE: Duration = Duration::from_millis(20);
const RECORDING_PAUSE: Duration = Duration::from_secs(5);

/// Its public methods are a job's host calls.
#[derive(Clone)]
pub struct JobLink {
    shared: Arc<Shared>,
    running: Arc<RunningMod>,
    memory: Arc<Semaphore>,
    fence: CancellationToken,
    key: Name,
    cause: Option<Seq>,
    agent: Option<Carried>,
    /// The agent is one that the mod itself stands for.
    represents: bool,
}

type Sent = Result<Option<Answer>, Refusal>;

impl JobLink {
    pub(super) fn new(
        shared: Arc<Shared>,
        running: Arc<RunningMod>,
        memory: Arc<Semaphore>,
        fence: CancellationToken,
        job: Job,
    ) -> Self {
        Self { shared, running, memory, fence, key: job.key, cause: job.cause, agent: job.agent, represents: false }
    }

    pub fn running(&self) -> &Arc<RunningMod> {
        &self.running
    }

    /// A permit for each byte that the mod's jobs may still take.
    pub fn memory(&self) -> &Arc<Semaphore> {
        &self.memory
    }

    pub fn lineup(&self) -> Arc<Lineup> {
        Arc::clone(&self.shared.lineup.borrow())
    }

    pub(super) fn key(&self) -> &str {
        &self.key
    }

    pub async fn send(&self, draft: Draft, shown: ShownSource) -> Sent {
        check_from_mod(&draft)?;
        if shown != ShownSource::Mod {
            self.running.require(&Grant::ShowSource)?;
        }
        self.decide(draft.weight(), move |host, link| {
            let (source, group) = match (shown, host.still_registered(link.agent.as_ref())) {
                (ShownSource::Sender, Some(agent)) => (agent.id.clone(), Some(agent.group.clone())),
                (ShownSource::Network, _) => (host.shared.options.network_id.clone(), None),
                _ => (link.running.source.clone(), None),
            };
            let origin = Origin {
                cause: link.cause,
                ..Origin::new(source, group, Principal::Mod(link.running.spec.name.clone()))
            };
            host.accept_from(origin, &Digest::of(&link.running.source), draft)
        })
        .await
    }

    pub async fn report(&self, draft: Draft) -> Sent {
        check_from_mod(&draft)?;
        self.decide(draft.weight(), move |host, link| {
            let Pending { draft, origin } = host.to_self(&link.running, link.agent.as_ref(), link.cause, draft);
            host.accept_from(origin, &Digest::of(&link.running.source), draft)
        })
        .await
    }

    pub async fn send_as_agent(&self, draft: Draft) -> Sent {
        check_from_mod(&draft)?;
        let draft = Draft { recipients: None, ..draft };
        self.decide(draft.weight(), move |host, link| {
            host.accept_through(link.acting_slot(host), &link.caller(host)?, draft)
        })
        .await
    }

    pub async fn call_tool(&self, name: String, input: Json) -> Sent {
        self.decide(input.as_str().len(), move |host, link| {
            host.call_entry(link.acting_slot(host), &link.caller(host)?, None, &name, &input)
        })
        .await
    }

    pub async fn represent(&mut self, user: &str, group: &str) -> Result<Name, Refusal> {
        let (user, group) = (user.to_owned(), Name::from(group));
        let register = self.in_pipeline(user.len(), move |host, _, link| {
            let access = host.directory().access();
            let group = if group.is_empty() { access.default_group.clone() } else { group };
            link.running.require(&Grant::Group(group.to_string()))?;
            if access.group(&group).is_none() && access.default_group != group {
                return Err(Refusal::not_found(format!("the network has no group {group:?}")));
            }
            host.transact(|host| host.agent_of_mod(&link.running, &user, group))
        });
        let caller = register.await?;
        (self.agent, self.represents) = (Some(Carried::of(&caller)), true);
        Ok(caller.id.clone())
    }

    /// An agent that the mod stands for has no rights but the mod's own.
    fn acting_slot(&self, host: &Host) -> Option<usize> {
        host.lineup.position(&self.running.spec.name).filter(|_| !self.represents)
    }

    fn caller(&self, host: &Host) -> Result<Caller, Refusal> {
        if !self.represents {
            self.running.require(&Grant::ActAsSender)?;
        }
        let agent = host.still_registered(self.agent.as_ref());
        let caller = agent.map(|agent| Caller { agent: Arc::clone(agent), registered: true });
        caller.ok_or_else(|| Refusal::forbidden("no agent caused this job, or that agent has left"))
    }

    async fn decide(
        &self,
        bytes: usize,
        work: impl FnOnce(&mut Host, &Self) -> Result<Decision, Refusal> + Send + 'static,
    ) -> Sent {
        let decision = self.in_pipeline(bytes, |host, _, link| work(host, link)).await;
        self.shared.outcome(decision, &mut 0).map(|accepted| accepted.answer)
    }

    /// Runs work with the mod's slot, unless the job has been fenced off by then. It waits out an overload,
    /// which is safe because a job has one call outstanding.
    pub(super) async fn in_pipeline<T: Send + 'static>(
        &self,
        bytes: usize,
        work: impl FnOnce(&mut Host, usize, &Self) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        while self.shared.queue.is_full() {
            tokio::time::sleep(OVERLOAD_PAUSE).await;
        }
        let link = self.clone();
        let done = self.shared.run(&self.running.source, Weight::admitted(bytes), move |host| {
            let slot = host.lineup.position(&link.running.spec.name).filter(|_| !link.fence.is_cancelled());
            work(host, slot.ok_or_else(|| Refusal::new(Code::Stopping, "the job has been cancelled"))?, &link)
        });
        done.await?
    }

    /// Records the job's start or end, trying until that is done or the job is no longer this run's.
    pub(super) async fn record<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Host, usize, &str) -> Result<T, Refusal> + Clone + Send + 'static,
    ) -> Option<T> {
        loop {
            let work = work.clone();
            match self.in_pipeline(0, |host, slot, link| work(host, slot, &link.key)).await {
                Ok(value) => return Some(value),
                Err(refusal) if matches!(refusal.code, Code::Stopping | Code::OutcomeUnknown) => return None,
                Err(refusal) => self.running.log(
                    Level::Error,
                    &format!("the start or end of its job {:?} is not recorded yet: {refusal}", self.key),
                ),
            }
            tokio::time::sleep(RECORDING_PAUSE).await;
        }
    }
}
