//! The logged events that a mod would have been given.

use std::ops::ControlFlow;
use std::sync::Arc;

use super::{Lineup, RunningMod};
use crate::event::{Principal, Record, Refusal, Seq, Target, is_same_mod};
use crate::gateway::commit::log;
use crate::gateway::ports::{ModSubscription, Mode, Store};
use crate::limits;

/// Events looked at in one read.
const CHUNK_EVENTS: usize = 4_096;

/// A version of a mod, at its place in a pipeline.
#[derive(Clone)]
pub struct Seat {
    pub running: Arc<RunningMod>,
    pub lineup: Arc<Lineup>,
    pub only_listens: bool,
}

impl Seat {
    /// The handlers that the event would have reached, by the same rules as a live one.
    pub fn subscriptions<'a>(&'a self, record: &'a Record) -> impl Iterator<Item = ModSubscription> {
        let (event, name) = (&record.event, &self.running.spec.name);
        // A mod that has gone is taken to have stood in front, which shows this one the least.
        let is_later = |other: &str| self.lineup.position(other) > self.lineup.position(name);
        let is_own = matches!(&event.principal, Principal::Mod(emitter) if emitter == name);
        let got_here = record.answered_by().is_none_or(|other| other == name || is_later(other));
        let all = self.running.subscriptions();
        (0..all.len()).filter_map(move |at| {
            let each = &all[at];
            let is_on_path = || match event.target() {
                Target::Mod(addressee) => {
                    is_same_mod(addressee, name) || (each.mode == Mode::Guard && is_later(addressee))
                }
                _ => true,
            };
            let is_reached = each.pattern.matches(&event.name)
                && each.source_filter.as_ref().is_none_or(|source| *source == event.source)
                && (each.mode == Mode::Listen || !self.only_listens)
                && got_here
                && !is_own
                && is_on_path();
            is_reached.then(|| each.clone())
        })
    }

    pub fn is_reached_by(&self, record: &Record) -> bool {
        self.subscriptions(record).next().is_some()
    }
}

/// The next wanted records after the cursor, which it moves on. It blocks.
pub fn next_chunk(
    store: &dyn Store,
    cursor: &mut Seq,
    until: Seq,
    wanted: impl Fn(&Record) -> bool,
) -> Result<Vec<Record>, Refusal> {
    let (mut records, mut seen, mut bytes, mut reached) = (Vec::new(), 0, 0, until);
    let read = log::read(store, *cursor, until, |block| {
        let last = block.last().map(|record| record.event.seq);
        seen += block.len();
        records.extend(block.into_iter().filter(&wanted).inspect(|record| bytes += record.weight()));
        match last.filter(|_| seen >= CHUNK_EVENTS || bytes >= limits::READ_BYTES) {
            Some(last) => {
                reached = last;
                ControlFlow::Break(())
            }
            None => ControlFlow::Continue(()),
        }
    });
    read.map_err(Refusal::storage)?;
    *cursor = reached;
    Ok(records)
}
