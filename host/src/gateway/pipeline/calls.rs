//! The host calls that concern the event being handled: emit, the directory, the log, time and chance.

use std::sync::Arc;

use rand::SeedableRng;
use rand::rngs::StdRng;
use serde::{Deserialize, Serialize};

use super::Host;
use super::dispatch::{Origin, Pending};
use crate::event::{Draft, Json, Micros, Name, Principal, Refusal, Seq, Visibility};
use crate::gateway::identity::{Agent, Digest, Directory};
use crate::gateway::mods::RunningMod;
use crate::gateway::ports::{Grant, ShownSource};

pub(super) fn check_from_mod(draft: &Draft) -> Result<(), Refusal> {
    draft.check()?;
    if draft.name.starts_with("system.") {
        Err(Refusal::forbidden("only the server sends system.* events"))
    } else {
        Ok(())
    }
}

/// The agent that a timer or a job carries: its id, and the `since` of its registration.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Carried(Name, Seq);

impl Carried {
    pub(super) fn of(agent: &Agent) -> Self {
        Self(agent.id.clone(), agent.since)
    }
}

impl Host {
    pub fn emit(&mut self, draft: Draft, shown: ShownSource) -> Result<(), Refusal> {
        check_from_mod(&draft)?;
        let (spec, source) = (&self.running().spec, &self.running().source);
        if self.call.emits >= spec.limits.emits {
            return Err(Refusal::too_large(format!(
                "the limits.emits of the mod {} is {} a call",
                spec.name, spec.limits.emits
            )));
        }
        if shown != ShownSource::Mod {
            self.running().require(&Grant::ShowSource)?;
        }
        self.transaction.reserve(draft.weight())?;

        let cause = self.call.cause.as_ref();
        let (source, group) = match (shown, cause) {
            (ShownSource::Sender, Some((_, sender))) => (sender.source.clone(), sender.group.clone()),
            (ShownSource::Network, _) => (self.shared.options.network_id.clone(), None),
            _ => (source.clone(), None),
        };
        let mut origin = Origin::new(source, group, Principal::Mod(spec.name.clone()));
        if let Some((seq, parent)) = cause {
            (origin.cause, origin.depth, origin.emitters) = (Some(*seq), parent.depth + 1, parent.emitters);
            origin.acting_slot = parent.acting_slot;
        }
        origin.emitters[self.call.slot / 64] |= 1 << (self.call.slot % 64);
        self.call.emits += 1;
        self.transaction.emit(Pending { draft, origin });
        Ok(())
    }

    /// The mod that is being called.
    pub fn running(&self) -> &Arc<RunningMod> {
        &self.active().running
    }

    pub fn directory(&self) -> &Directory {
        &self.transaction.directory
    }

    /// The id, group and metadata of the agent that is the event's principal.
    pub fn sender(&self) -> Option<(&Name, &Name, Option<&Json>)> {
        let (_, Origin { principal: Principal::Agent(id), group: Some(group), .. }) = self.call.cause.as_ref()? else {
            return None;
        };
        Some((id, group, self.directory().agent(id).map(|agent| &agent.metadata)))
    }

    /// If a mod acts with the sender's rights, whether it is the one that is being called.
    pub fn is_acting_mod(&self) -> Option<bool> {
        let by_job = || Some(self.call.cause.as_ref()?.1.acting_slot? == self.call.slot);
        self.call.time_left.map(|_| false).or_else(by_job)
    }

    /// The event's principal, or if that is a mod which showed its own sender as the source, that sender.
    pub(super) fn causing_agent(&self) -> Option<Carried> {
        let (_, origin) = self.call.cause.as_ref()?;
        let id = if let Principal::Agent(id) = &origin.principal { id } else { &origin.source };
        self.directory()
            .agent(id)
            .filter(|agent| Some(&agent.group) == origin.group.as_ref())
            .map(|agent| Carried::of(agent))
    }

    /// None once that registration has ended.
    pub(super) fn still_registered(&self, carried: Option<&Carried>) -> Option<&Arc<Agent>> {
        carried.and_then(|Carried(id, since)| self.directory().agent(id).filter(|agent| agent.since == *since))
    }

    /// An event that a mod's timer or job brings to that mod.
    pub(super) fn to_self(
        &self,
        running: &RunningMod,
        carried: Option<&Carried>,
        cause: Option<Seq>,
        draft: Draft,
    ) -> Pending {
        let (agent, source) = (self.still_registered(carried), running.source.clone());
        let principal = agent.map_or(Principal::Host, |agent| Principal::Agent(agent.id.clone()));
        Pending {
            draft: Draft { target: Some(source.clone()), visibility: Visibility::ModOnly, ..draft },
            origin: Origin { cause, ..Origin::new(source, agent.map(|agent| agent.group.clone()), principal) },
        }
    }

    /// Whether the mod is being given recorded events, outside the pipeline.
    pub(super) fn is_replaying(&self) -> bool {
        self.call.slot >= self.lineup.mods.len()
    }

    pub fn open_channel(&mut self, name: &str) -> Result<(), Refusal> {
        self.transaction.open_channel(name)
    }

    pub fn now(&self) -> Micros {
        self.call.time
    }

    /// The same for the same event, mod and handler, whichever version of the mod asks.
    pub fn random(&mut self) -> &mut StdRng {
        let pipeline = &mut **self;
        let (call, name) = (&mut pipeline.call, &pipeline.slots);
        let name = name[call.slot].running.spec.name.as_bytes();
        let seed = [&pipeline.secret[..], &call.time.to_le_bytes(), &call.handler.to_le_bytes(), name];
        call.random.get_or_insert_with(|| StdRng::from_seed(Digest::of(seed.concat()).0).into())
    }
}
