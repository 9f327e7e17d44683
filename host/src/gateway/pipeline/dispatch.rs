//! One event's path through the mods, and the transaction around it.

use std::sync::OnceLock;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::slot::Routes;
use super::transaction::Savepoint;
use super::{Download, Host, Receipt};
use crate::event::{
    self, Answer, Audience, Code, Decided, Draft, Event, Name, Polling, Principal, Record, Refusal, Seq, Step, Target,
};
use crate::gateway::commit::keys;
use crate::gateway::identity::{Caller, Digest};
use crate::gateway::mods::Level;
use crate::gateway::ports::{Mode, Verdict};
use crate::gateway::visibility::{self, Addressing};
use crate::limits;

#[derive(Debug, Serialize, Deserialize)]
pub struct Accepted {
    pub id: Name,
    /// None if it was not logged.
    pub seq: Option<Seq>,
    pub answer: Option<Answer>,
    /// Only for an event that was sent by itself.
    #[serde(skip)]
    pub download: Option<Download>,
}

impl Accepted {
    pub fn answer_bytes(&self) -> usize {
        self.answer.as_ref().and_then(|answer| answer.data.as_ref()).map_or(0, |data| data.as_str().len())
    }
}

pub enum Decision {
    New(Accepted),
    /// Its answer is in the log, under the `seq` of its first coming.
    Repeat {
        id: Name,
        first: Seq,
    },
}

pub struct Pending {
    pub draft: Draft,
    pub origin: Origin,
}

/// Where an event comes from.
#[derive(Clone)]
pub struct Origin {
    pub source: Name,
    pub group: Option<Name>,
    pub principal: Principal,
    pub cause: Option<Seq>,
    /// The slot of the mod that acts with an agent's rights in it, or in the event that led to it.
    pub acting_slot: Option<usize>,
    /// How many emits lie between it and the transaction's first event.
    pub depth: u32,
    /// A bit for the slot of each mod that made one of those emits.
    pub emitters: [u64; limits::MODS / 64],
}

impl Origin {
    pub fn new(source: Name, group: Option<Name>, principal: Principal) -> Self {
        Self { source, group, principal, cause: None, acting_slot: None, depth: 0, emitters: Default::default() }
    }
}

impl Host {
    /// Runs some work and the events that it emits, then stages all of it or undoes all of it.
    pub(in crate::gateway) fn transact<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let head = self.transaction.effects.head;
        self.call.spent = Duration::ZERO;
        self.shared.vitals.pipeline.begin(event::now());
        self.transaction.failed_read.take();
        let mut result = work(self).and_then(|value| self.run_emitted().map(|()| value));
        if let Some(cause) = self.transaction.failed_read.take() {
            result = Err(Refusal::storage(cause));
            self.roll_back(Savepoint::default());
            // Storing a row again as it is stops the server if the engine has failed for good.
            let secret = self.secret.into();
            self.transaction.write(keys::secret(), Some(secret));
        } else if result.is_err() {
            self.roll_back(Savepoint::default());
        }
        if self.transaction.effects.is_empty() {
            self.transaction.effects.head.seq = head.seq;
        }
        self.transaction.stage();
        self.update_runs();
        result
    }

    pub(in crate::gateway) fn confirm(&self, caller: &Caller) -> Result<(), Refusal> {
        if caller.registered && !self.transaction.directory.is_current(caller) {
            return Err(Refusal::ended());
        }
        Ok(())
    }

    /// An event from an agent, as one transaction.
    pub(in crate::gateway) fn accept(&mut self, caller: &Caller, draft: Draft) -> Result<Decision, Refusal> {
        self.accept_through(None, caller, draft)
    }

    pub(super) fn accept_through(
        &mut self,
        acting_slot: Option<usize>,
        caller: &Caller,
        draft: Draft,
    ) -> Result<Decision, Refusal> {
        self.confirm(caller)?;
        let origin = Origin::new(caller.id.clone(), Some(caller.group.clone()), Principal::Agent(caller.id.clone()));
        self.accept_from(Origin { acting_slot, ..origin }, &caller.secret, draft)
    }

    /// Repeats are recognised among the events of one `sender`.
    pub(super) fn accept_from(&mut self, origin: Origin, sender: &Digest, draft: Draft) -> Result<Decision, Refusal> {
        draft.check()?;
        let unix_seconds = event::now() / 1_000_000;
        let mut fingerprint = None;
        if let Some(id) = &draft.id {
            let made = self.receipts.fingerprint(sender, id, draft.target.as_deref().unwrap_or_default());
            if let Some(first) = self.receipts.find(&made, unix_seconds) {
                return Ok(Decision::Repeat { id: id.clone(), first });
            }
            fingerprint = Some(made);
        }
        self.transact(|host| {
            let record = host.dispatch(Pending { draft, origin })?;
            host.run_emitted()?;

            let is_read = record.answer.is_some() && !host.transaction.effects.is_durable();
            let seq = (record.event.saved && !is_read).then_some(record.event.seq);
            let accepted = Accepted { id: record.event.id.clone(), seq, answer: None, download: None };
            if is_read {
                return Ok(Decision::New(Accepted { answer: record.answer, ..accepted }));
            }
            if seq.is_some() || host.transaction.effects.is_durable() {
                host.shared.require_room()?;
            }
            if let (Some(fingerprint), Some(seq)) = (fingerprint, seq) {
                let receipt = Receipt { fingerprint, seq, unix_seconds };
                host.receipts.add(receipt);
                host.transaction.effects.receipts.push(receipt);
            }
            let answer = record.answer.clone();
            host.transaction.add_bytes(record.weight());
            host.transaction.effects.records.insert(0, record.into());
            Ok(Decision::New(Accepted { answer, ..accepted }))
        })
    }

    pub(super) fn run_emitted(&mut self) -> Result<(), Refusal> {
        let mut next = 0;
        while let Some(pending) = self.transaction.pending.get_mut(next).map(Option::take) {
            next += 1;
            let Some(pending) = pending else { continue };
            self.check_for_runaway(&pending.origin)?;
            let (savepoint, name) = (self.transaction.savepoint(), pending.draft.name.clone());
            let (emitter, counted) = (pending.origin.principal.clone(), pending.draft.weight());
            if let Err(refusal) = self.dispatch(pending).and_then(|record| self.transaction.record(record, counted)) {
                self.roll_back(savepoint);
                let message = format!("the {name} that it emitted was dropped: {refusal}");
                match self.slot_of(&emitter) {
                    Some(slot) => self.slots[slot].running.log(Level::Warn, &message),
                    None => tracing::debug!("host: {message}"),
                }
            }
        }
        self.transaction.pending.clear();
        Ok(())
    }

    fn check_for_runaway(&self, origin: &Origin) -> Result<(), Refusal> {
        let excess = if origin.depth > limits::CAUSE_DEPTH {
            format!("a chain of more than {} events", limits::CAUSE_DEPTH)
        } else if self.transaction.pending.len() > limits::CAUSED_EVENTS {
            format!("more than {} events", limits::CAUSED_EVENTS)
        } else if self.call.spent > limits::TRANSACTION_TIME {
            format!("more than {:?} of work", limits::TRANSACTION_TIME)
        } else {
            return Ok(());
        };
        let in_chain = |slot: &usize| origin.emitters[slot / 64] >> (slot % 64) & 1 == 1;
        let mods: Vec<_> = (0..self.slots.len()).filter(in_chain).map(|slot| &self.slots[slot].running).collect();
        let names: Vec<_> = mods.iter().map(|running| running.spec.name.as_str()).collect();
        let message = format!("the event was undone: it caused {excess}, emitted by {}", names.join(" and "));
        mods.iter().for_each(|running| running.log(Level::Error, &message));
        Err(Refusal::new(Code::EmitLoop, message))
    }

    fn slot_of(&self, principal: &Principal) -> Option<usize> {
        let Principal::Mod(name) = principal else { return None };
        self.slots.iter().position(|slot| slot.running.spec.name == *name)
    }

    /// After an error the caller rolls back.
    pub(super) fn dispatch(&mut self, Pending { mut draft, origin }: Pending) -> Result<Record, Refusal> {
        let mut addressing = Addressing::take_from(&mut draft);
        let mut event = Event {
            seq: self.transaction.skip_seq(),
            time: self.transaction.tick(),
            id: draft.id.unwrap_or_else(event::new_uuid),
            name: draft.name,
            source: origin.source.clone(),
            source_group: origin.group.clone(),
            target: draft.target,
            payload: draft.payload,
            metadata: draft.metadata,
            visibility: draft.visibility,
            cause: origin.cause,
            principal: origin.principal.clone(),
            saved: !draft.unsaved,
        };
        (self.call.time, self.call.cause, self.call.attachment) =
            (event.time, Some((event.seq, origin)), draft.attachment);
        let mut steps = Vec::new();
        let answer = self.visit_mods(&mut event, &mut addressing.polling, &mut steps)?;
        let audience = match answer {
            Some(_) => Audience::default(),
            None => visibility::settle(&event, addressing, &self.transaction.directory),
        };
        Ok(Record { event, audience, answer, steps, rendered: OnceLock::new() })
    }

    /// Gives the answer, if a mod has one.
    pub(super) fn visit_mods(
        &mut self,
        event: &mut Event,
        polling: &mut Polling,
        steps: &mut Vec<Step>,
    ) -> Result<Option<Answer>, Refusal> {
        self.lineup.schemas.check(event)?;
        let addressee = match event.target() {
            Target::Mod(name) => {
                let unknown = || Refusal::not_found(format!("no mod named {name:?} is running"));
                Some(self.lineup.position(name).ok_or_else(unknown)?)
            }
            _ => None,
        };
        let pipeline = &mut **self;
        if std::mem::take(&mut pipeline.transaction.has_changed_routes) {
            pipeline.routes = Routes::default();
        }
        for route in &*pipeline.routes.matching(&event.name, &pipeline.lineup) {
            let (name, is_question) = (self.slots[route.slot].running.spec.name.clone(), self.call.time_left.is_some());
            let is_own = !is_question && matches!(&event.principal, Principal::Mod(emitter) if *emitter == name);
            let is_on_path =
                addressee.is_none_or(|slot| route.slot == slot || (route.slot < slot && route.mode == Mode::Guard));
            // A question is no event: it passes by its asker and by every listener.
            let is_spared = self.slots[route.slot].is_busy || (is_question && route.mode == Mode::Listen);
            if is_own || is_spared || !is_on_path || route.source.as_ref().is_some_and(|source| *source != event.source)
            {
                continue;
            }
            let savepoint = self.transaction.savepoint();
            let decided = match (route.mode, self.on_event(route.slot, route.handler, event)) {
                (Mode::Listen, Ok(Verdict::Pass)) => Decided::Listened,
                (_, Ok(Verdict::Pass)) => Decided::Passed,
                (Mode::Listen, failure) => {
                    failure.into_iter().for_each(|verdict| self.report_listener(route.slot, event, verdict));
                    self.roll_back(savepoint);
                    Decided::Failed
                }
                (_, Err(fault)) => return Err(fault),
                (_, Ok(Verdict::Reject(refusal))) => return Err(self.slots[route.slot].running.pass_on(refusal)),
                (_, Ok(Verdict::Answer(answer))) => {
                    steps.push(Step { by: name, decided: Decided::Answered });
                    return self.check_attachment(answer).map(Some);
                }
                (_, Ok(Verdict::Rewrite { payload, metadata, quiet })) => {
                    if let Some(payload) = payload {
                        event.payload = payload;
                        self.lineup.schemas.check(event)?;
                    }
                    if let Some(metadata) = metadata {
                        event.metadata = metadata.non_empty();
                    }
                    if quiet && *polling != Polling::ExactName {
                        *polling = Polling::NarrowPattern;
                    }
                    Decided::Rewrote
                }
            };
            steps.push(Step { by: name, decided });
        }
        match (addressee, &event.principal) {
            (Some(slot), Principal::Agent(id)) if *id == event.source => {
                let name = &self.slots[slot].running.spec.name;
                Err(Refusal::new(Code::Unanswered, format!("the mod {name} does not answer {}", event.name)))
            }
            _ => Ok(None),
        }
    }
}
