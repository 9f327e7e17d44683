//! Calls into a mod that may change nothing: another mod's question, and a tool's arguments.

use std::time::Instant;

use super::calls::check_from_mod;
use super::slot::Call;
use super::{Decision, Host};
use crate::event::{self, Answer, Code, Draft, Event, Json, Polling, Principal, Refusal, Visibility, check_event_name};
use crate::gateway::identity::Caller;

impl Host {
    pub fn ask(&mut self, mod_name: &str, event_name: &str, payload: Json) -> Result<Answer, Refusal> {
        check_event_name(event_name)?;
        if self.call.time_left.is_some() {
            return Err(Refusal::forbidden("a mod that is answering a question may not ask one"));
        }
        if self.lineup.position(mod_name).is_some_and(|slot| self.slots[slot].is_busy) {
            return Err(Refusal::forbidden("a mod may not ask itself, nor one that has yet to load"));
        }
        let (cause, asker) = (self.call.cause.clone(), self.running());
        let mut event = Event {
            seq: cause.as_ref().map_or(0, |(seq, _)| *seq),
            time: self.call.time,
            id: event::new_uuid(),
            name: event_name.into(),
            source: cause.as_ref().map_or(&asker.source, |(_, origin)| &origin.source).clone(),
            source_group: cause.as_ref().and_then(|(_, origin)| origin.group.clone()),
            target: Some(format!("mod:{mod_name}").into()),
            payload,
            metadata: None,
            visibility: Visibility::ModOnly,
            cause: cause.as_ref().map(|(seq, _)| *seq),
            principal: cause
                .as_ref()
                .map_or(Principal::Mod(asker.spec.name.clone()), |(_, origin)| origin.principal.clone()),
            saved: false,
        };
        let time_left = self.call.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let question = Call { time: event.time, cause, time_left, ..Call::default() };
        let (asking, savepoint) = (std::mem::replace(&mut self.call, question), self.transaction.savepoint());
        let answered = self.visit_mods(&mut event, &mut Polling::default(), &mut Vec::new());
        self.call = asking;

        if self.transaction.savepoint() != savepoint {
            self.roll_back(savepoint);
            return Err(Refusal::forbidden(format!("{event_name} writes or emits, so it cannot be asked")));
        }
        let answer = answered?.ok_or_else(|| {
            Refusal::new(Code::Unanswered, format!("the mod {mod_name} does not answer {event_name}"))
        })?;
        Ok(Answer { attachment: None, ..answer })
    }

    /// The mod only words the event. It is then the caller's own, and meets every check that any other does.
    pub(in crate::gateway) fn call_entry(
        &mut self,
        acting_slot: Option<usize>,
        caller: &Caller,
        owner: Option<&str>,
        name: &str,
        input: &Json,
    ) -> Result<Decision, Refusal> {
        let offers = || self.lineup.tools().find(|(_, tool)| tool.name == name).map(|(owner, _)| owner.as_str());
        let slot = owner.or_else(offers).and_then(|owner| self.lineup.position(owner));
        let slot = slot.ok_or_else(|| Refusal::not_found(format!("there is no tool {name:?}")))?;
        let draft = self.transact(|host| {
            host.begin_lifecycle();
            let draft = host.on_entry(slot, name, input);
            host.roll_back(Default::default());
            draft
        })?;
        check_from_mod(&draft)?;
        self.accept_through(acting_slot, caller, Draft { recipients: None, for_subscribers: false, ..draft })
    }
}
