//! Gives recorded events to a mod that is outside the pipeline. Its writes are kept, and what it emits
//! goes nowhere.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value, json};

use super::Host;
use super::dispatch::{Origin, Pending};
use super::slot::Slot;
use crate::event::{Json, Micros, Record, Refusal};
use crate::gateway::commit::keys::{self, StateId};
use crate::gateway::mods::{RunningMod, Seat};
use crate::gateway::ports::{LoadReason, Mode, Space, Verdict};

/// What a mod did with one event. JSON is compared as values, so its spacing and key order do not count.
#[derive(Default)]
pub struct Observed {
    pub reply: Value,
    pub emits: Value,
    pub writes: Value,
    pub time: Duration,
    pub trap: Option<Refusal>,
}

impl Host {
    /// Loads the mod that events will be replayed to, at this time or else now.
    pub(in crate::gateway) fn begin_replay(
        &mut self,
        running: Arc<RunningMod>,
        state_id: StateId,
        reason: LoadReason,
        state_version: Option<u32>,
        time: Option<Micros>,
    ) -> Result<(), Refusal> {
        running.check_state_version(state_version)?;
        let instance = running.instantiate()?;
        self.replaying = Some(Slot::new(running, state_id, Some(instance)));
        self.with_replayed(|host, slot| {
            host.begin_lifecycle();
            host.call.time = time.unwrap_or(host.call.time);
            host.on_load(slot, reason, state_version)
        })
    }

    pub(in crate::gateway) fn end_replay(&mut self) {
        self.replaying = None;
    }

    /// Without `describe`, only the time and any trap are filled in.
    pub(in crate::gateway) fn replay(&mut self, seat: &Seat, record: &Record, describe: bool) -> Observed {
        let (mut observed, mut event) = (Observed::default(), record.event.clone());
        let replayed = self.with_replayed(|host, slot| {
            let origin = Origin::new(event.source.clone(), event.source_group.clone(), event.principal.clone());
            (host.call.time, host.call.cause, host.call.attachment) = (event.time, Some((event.seq, origin)), None);
            for subscription in seat.subscriptions(record) {
                let savepoint = host.transaction.savepoint();
                let verdict = host.on_event(slot, subscription.handler, &event);
                observed.trap = verdict.as_ref().err().cloned();
                let is_listener = subscription.mode == Mode::Listen;
                observed.reply = match verdict {
                    Ok(Verdict::Pass) => continue,
                    Ok(Verdict::Rewrite { payload, metadata, quiet }) if !is_listener => {
                        observed.reply = json!({ "rewrite": { "payload": value(&payload), "metadata": value(&metadata), "quiet": quiet } });
                        (event.payload, event.metadata) = (payload.unwrap_or(event.payload.clone()), metadata.or(event.metadata.take()));
                        continue;
                    }
                    Ok(Verdict::Answer(answer)) if !is_listener => {
                        observed.reply = json!({ "answer": { "message": answer.message, "data": value(&answer.data) } });
                        break;
                    }
                    Ok(Verdict::Reject(refusal)) | Err(refusal) => {
                        json!({ "refusal": { "code": refusal.code, "message": seat.running.hide_secrets(refusal.message) } })
                    }
                    Ok(_) => json!({ "refusal": "a listener may only pass" }),
                };
                host.roll_back(if is_listener { savepoint } else { Default::default() });
                if !is_listener || observed.trap.is_some() {
                    break;
                }
            }
            observed.time = host.call.spent;
            if describe {
                observed.emits = host.transaction.pending.iter().flatten().map(describe_emit).collect();
                observed.writes = host.describe_writes();
            }
            Ok(())
        });
        Observed { trap: replayed.err().or(observed.trap), ..observed }
    }

    /// One transaction, with the replayed mod in a slot past those that events are routed to.
    fn with_replayed(&mut self, work: impl FnOnce(&mut Self, usize) -> Result<(), Refusal>) -> Result<(), Refusal> {
        let slot = self.replaying.take().ok_or_else(|| Refusal::conflict("no replay is in progress"))?;
        self.slots.push(slot);
        let result = self.transact(|host| {
            let result = work(host, host.slots.len() - 1);
            host.transaction.pending.clear();
            result
        });
        self.replaying = self.slots.pop();
        result
    }

    fn describe_writes(&self) -> Value {
        let writes = self.transaction.effects.writes.iter().filter_map(|(key, written)| {
            let name = match keys::blob_id(key.as_bytes()) {
                Some(id) => format!("(blob {id})"),
                None if key.space() == Space::State => String::from_utf8_lossy(keys::state_key(key.as_bytes())).into(),
                None => return None,
            };
            let parsed = |bytes: &Vec<u8>| {
                serde_json::from_slice(bytes).unwrap_or_else(|_| String::from_utf8_lossy(bytes).into())
            };
            Some((name, written.as_ref().map_or(json!("(deleted)"), parsed)))
        });
        Value::Object(writes.collect::<Map<_, _>>())
    }
}

fn value(json: &Option<Json>) -> Value {
    json.as_ref().map_or(Value::Null, |json| json.to_value().unwrap_or_else(|_| json.as_str().into()))
}

fn describe_emit(Pending { draft, origin }: &Pending) -> Value {
    let mut emit = json!({
        "event_name": draft.name,
        "event_id": draft.id,
        "source_id": origin.source,
        "target_id": draft.target,
        "audience": draft.recipients,
        "visibility": draft.visibility,
        "polling": draft.polling,
        "save": !draft.unsaved,
        "payload": value(&Some(draft.payload.clone())),
        "metadata": value(&draft.metadata),
    });
    if let Some(fields) = emit.as_object_mut() {
        fields.retain(|_, field| !field.is_null());
    }
    emit
}
