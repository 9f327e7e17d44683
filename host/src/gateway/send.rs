//! The way in for events from agents.

use std::num::NonZeroU32;
use std::sync::Arc;

use futures_util::future::Either;
use schemars::JsonSchema;
use serde::Deserialize;

use super::cluster::Call;
use super::commit::log;
use super::identity::Caller;
use super::pipeline::{Accepted, Decision, Weight};

use super::{Gateway, Shared};
use crate::event::{Code, Draft, Json, Name, Polling, Record, Refusal};
use crate::limits;

pub type Outcome = Result<Accepted, Refusal>;

/// How fast one agent may send.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RateLimit {
    pub events_per_second: NonZeroU32,
    /// How many may come at once. One second's worth if absent.
    pub burst: Option<NonZeroU32>,
}

impl Gateway {
    /// Queues events at once and in order, each as a transaction of its own. It resolves when they
    /// are on disk. An error in place of the list means that none was taken, or that nobody knows.
    pub fn send_all(
        &self,
        caller: &Caller,
        drafts: Vec<Draft>,
    ) -> impl Future<Output = Result<Vec<Outcome>, Refusal>> + use<> {
        match self.leader() {
            Some(leader) => Either::Left(leader.call(Call::SendAll(caller.into(), drafts))),
            None => Either::Right(self.queue_all(caller, drafts)),
        }
    }

    fn queue_all(
        &self,
        caller: &Caller,
        drafts: Vec<Draft>,
    ) -> impl Future<Output = Result<Vec<Outcome>, Refusal>> + use<> {
        let weight = Weight { events: drafts.len(), bytes: drafts.iter().map(Draft::weight).sum() };
        let queued = self.spend(caller, drafts.len()).map(|()| {
            self.run_for(caller, weight, move |host, caller| {
                let mut answered = 0;
                let decide = |draft| {
                    if answered >= limits::BATCH_ANSWER_BYTES {
                        return Err(Self::too_many_answers());
                    }
                    let decision = host.accept(caller, draft);
                    answered += match &decision {
                        Ok(Decision::New(accepted)) => accepted.answer_bytes(),
                        Ok(Decision::Repeat { .. }) => 0,
                        Err(refusal) => refusal.data.as_ref().map_or(0, |data| data.as_str().len()),
                    };
                    decision
                };
                drafts.into_iter().map(decide).collect::<Vec<_>>()
            })
        });
        let shared = Arc::clone(&self.shared);
        async move {
            let decisions = queued?.await?;
            let reads_log = decisions.iter().any(|decision| matches!(decision, Ok(Decision::Repeat { .. })));
            let resolve = move || {
                let mut read = 0;
                decisions.into_iter().map(|decision| shared.outcome(decision, &mut read)).collect()
            };
            if reads_log { tokio::task::spawn_blocking(resolve).await.map_err(Refusal::storage) } else { Ok(resolve()) }
        }
    }

    pub fn too_many_answers() -> Refusal {
        Refusal::new(Code::Overloaded, "the answers to the events before this one fill a reply; send it again")
    }

    pub async fn send(&self, caller: &Caller, draft: Draft) -> Outcome {
        if let Some(leader) = self.leader() {
            return self.with_download(leader.call(Call::Send(caller.into(), draft)).await?).await;
        }
        self.spend(caller, 1)?;
        let decided = self.run_for(caller, Weight { events: 1, bytes: draft.weight() }, move |host, caller| {
            let mut decision = host.accept(caller, draft)?;
            if let Decision::New(Accepted { answer: Some(answer), download, .. }) = &mut decision {
                *download = host.open_attachment(answer)?;
            }
            Ok(decision)
        });
        self.shared.outcome(decided.await?, &mut 0)
    }

    /// Sends the event that the first mod with this tool makes of the arguments.
    pub async fn call_tool(&self, caller: &Caller, name: &str, input: Json) -> Outcome {
        self.call_entry(caller, None, name, input).await
    }

    /// As [`Gateway::call_tool`], or if a mod is named, for one of its routes.
    pub async fn call_entry(&self, caller: &Caller, owner: Option<Name>, name: &str, input: Json) -> Outcome {
        let (weight, name) = (Weight { events: 1, bytes: input.as_str().len() }, name.to_owned());
        if let Some(leader) = self.leader() {
            return leader.call(Call::Entry(caller.into(), owner, name, input)).await;
        }
        self.spend(caller, 1)?;
        let decided = self.run_for(caller, weight, move |host, caller| {
            host.call_entry(None, caller, owner.as_deref(), &name, &input)
        });
        self.shared.outcome(decided.await?, &mut 0)
    }

    /// Refuses while the disk is nearly full.
    pub fn require_room(&self) -> Result<(), Refusal> {
        self.shared.require_room()
    }

    /// Tells those who ask for `system.heartbeat` that the network, or an agent in it, is alive.
    pub fn announce_heartbeat(&self, payload: Json) {
        if let Some(leader) = self.leader() {
            return drop(leader.call::<()>(Call::Heartbeat(payload)));
        }
        let draft = Draft::new("system.heartbeat", payload);
        let draft = Draft { unsaved: true, for_subscribers: true, polling: Polling::ExactName, ..draft };
        // Under overload a beat is skipped.
        drop(self.transact(|host| {
            host.transaction.announce("system", draft);
            Ok(())
        }));
    }

    /// Charges events to the caller's allowance, all or none.
    pub fn spend(&self, caller: &Caller, events: usize) -> Result<(), Refusal> {
        let Some(limit) = self.options().rate_limit else { return Ok(()) };
        let (rate, burst) = (limit.events_per_second.get(), limit.burst.unwrap_or(limit.events_per_second).get());
        if events > burst as usize {
            return Err(Refusal::too_large(format!(
                "{events} events are more than the {burst} that an agent may send at once"
            )));
        }
        if caller.presence.allowance.spend(events as u64, rate, burst, false) {
            Ok(())
        } else {
            Err(Refusal::new(Code::RateLimited, format!("an agent may send {rate} events a second; retry later")))
        }
    }
}

impl Shared {
    pub(super) fn require_room(&self) -> Result<(), Refusal> {
        if self.vitals.is_disk_full.load(std::sync::atomic::Ordering::Relaxed) {
            return Err(Refusal::new(Code::StorageFull, "the server's disk is nearly full, so nothing was stored"));
        }
        Ok(())
    }

    /// `read` counts the bytes that one batch's repeats have fetched from the log.
    pub(super) fn outcome(&self, decision: Result<Decision, Refusal>, read: &mut usize) -> Outcome {
        match decision? {
            Decision::New(accepted) => Ok(accepted),
            Decision::Repeat { .. } if *read >= limits::BATCH_ANSWER_BYTES => Err(Gateway::too_many_answers()),
            Decision::Repeat { id, first } => {
                let record = log::find(&*self.ports.store, first).map_err(Refusal::storage)?;
                *read += record.as_ref().map_or(0, Record::weight);
                Ok(Accepted { id, seq: Some(first), answer: record.and_then(|record| record.answer), download: None })
            }
        }
    }
}
