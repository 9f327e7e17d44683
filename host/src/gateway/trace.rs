//! What became of a logged event: the mods that saw it, and the events that it led to.

use std::ops::ControlFlow;

use foldhash::HashSet;
use serde::Serialize;

use super::commit::log;
use super::{Gateway, Progress};
use crate::event::{Name, Record, Refusal, Seq, Step};
use crate::limits;

/// Progress is reported each time the search has gone back this far.
const REPORT_EVERY: Seq = 100_000;

#[derive(Serialize)]
pub struct Trace {
    /// The event itself, and then what it caused, in the log's order.
    events: Vec<Traced>,
    has_more: bool,
}

#[derive(Serialize)]
struct Traced {
    seq: Seq,
    event_id: Name,
    event_name: Name,
    source_id: Name,
    target_id: Option<Name>,
    cause: Option<Seq>,
    steps: Vec<Step>,
}

impl From<Record> for Traced {
    fn from(Record { event, steps, .. }: Record) -> Self {
        let (seq, cause, source_id, target_id) = (event.seq, event.cause, event.source, event.target);
        Self { seq, event_id: event.id, event_name: event.name, source_id, target_id, cause, steps }
    }
}

impl Gateway {
    /// Of the newest event with this id. Ids have no index, which every post would pay for, so it blocks
    /// for as long as the event is old.
    pub fn trace(&self, id: &str, progress: &Progress) -> Result<Trace, Refusal> {
        let store = &*self.shared.ports.store;
        let found = log::find_last(store, |Record { event, .. }| {
            if event.seq % REPORT_EVERY == 0 {
                progress.report(format!("searched back to seq {}", event.seq));
            }
            event.id == id
        });
        let first = found.map_err(Refusal::storage)?.ok_or_else(|| {
            Refusal::not_found(format!(
                "the log has no event {id:?}; it keeps none that was refused, unsaved, only a read, or past retention"
            ))
        })?;
        self.trace_from(first)
    }

    pub fn logged(&self, seq: Seq) -> Result<Record, Refusal> {
        let found = (1..=self.head()).contains(&seq).then(|| log::find(&*self.shared.ports.store, seq)).transpose();
        found
            .map_err(Refusal::storage)?
            .flatten()
            .ok_or_else(|| Refusal::not_found(format!("the log has no event #{seq}")))
    }

    /// It blocks for as long as the event is old.
    pub fn trace_from(&self, first: Record) -> Result<Trace, Refusal> {
        let (store, after) = (&*self.shared.ports.store, first.event.seq);
        let (mut causes, mut events) = (HashSet::from_iter([after]), vec![Traced::from(first)]);
        // A timer may fire long after its cause, so the whole rest of the log is read.
        let read = log::read(store, after, self.head(), |records| {
            for record in records {
                if record.event.cause.is_some_and(|cause| causes.contains(&cause)) {
                    causes.insert(record.event.seq);
                    events.push(record.into());
                }
            }
            if events.len() > limits::TRACED_EVENTS { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        read.map_err(Refusal::storage)?;
        let has_more = events.len() > limits::TRACED_EVENTS;
        events.truncate(limits::TRACED_EVENTS);
        Ok(Trace { events, has_more })
    }
}
