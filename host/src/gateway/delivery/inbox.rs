//! Polling. An inbox is a reader that the server keeps for an agent, with a stored cursor.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use futures_util::future::Either;
use parking_lot::Mutex;

use super::Reader;
use super::hub::Interest;
use crate::event::{Name, Record, Refusal, Seq};
use crate::gateway::Gateway;
use crate::gateway::cluster::Call;
use crate::gateway::commit::{self, keys};
use crate::gateway::identity::{Agent, Caller};
use crate::gateway::pipeline::Transaction;
use crate::limits;

/// A cursor that has only skipped other agents' events is stored once it is this far ahead.
const IDLE_CURSOR_STEP: Seq = 10_000;

/// By agent id, each with the `since` of the registrations that it serves.
#[derive(Default)]
pub struct Inboxes(Mutex<HashMap<Name, (Seq, Arc<Inbox>)>>);

struct Inbox {
    reading: tokio::sync::Mutex<Reading>,
    /// The last event that a poll here gave, for other nodes to skip.
    given: AtomicU64,
}

struct Reading {
    reader: Reader,
    stored: Seq,
    gave_events: bool,
    /// Read and not yet given, so that a poll which is cancelled loses nothing.
    held: Vec<Arc<Record>>,
}

impl Gateway {
    /// Takes what has arrived since the last poll, oldest first.
    pub async fn poll(&self, caller: &Caller) -> Result<Vec<Arc<Record>>, Refusal> {
        caller.presence.mark_polled();
        let shared = self.inbox(caller)?;
        let mut inbox = shared.reading.lock().await;
        if self.shared.ports.cluster.is_some() {
            inbox.reader.skip_to(self.stored_cursor(caller)?);
        }

        // Only this poll shows that the last one arrived, so the stored cursor trails by one.
        let cursor = inbox.reader.cursor();
        let has_ended_subscriptions = self.directory().subscriptions(&caller.id).any(|(_, each)| each.ended_by(cursor));
        if inbox.held.is_empty()
            && (inbox.gave_events || has_ended_subscriptions || cursor - inbox.stored >= IDLE_CURSOR_STEP)
        {
            // Nobody waits for this. If it is lost, some events come twice after a crash.
            drop(self.store_cursors(vec![(caller.id.clone(), caller.since, cursor)]));
            inbox.stored = cursor;
        }
        if inbox.held.is_empty() {
            inbox.held = inbox.reader.available(limits::POLL_EVENTS).await?.0;
        }
        inbox.gave_events = !inbox.held.is_empty();
        if let Some(last) = inbox.held.last().map(|record| record.event.seq) {
            let given_elsewhere = self.sighting_elsewhere(caller).await.given;
            inbox.held.retain(|record| record.event.seq > given_elsewhere);
            shared.given.store(last, Relaxed);
        }
        Ok(std::mem::take(&mut inbox.held))
    }

    /// Before a clean stop. The last polls are known to have been answered, so nothing need come twice.
    pub async fn close_inboxes(&self) -> Result<(), Refusal> {
        let inboxes = std::mem::take(&mut *self.inboxes.0.lock());
        let moved = inboxes.into_iter().filter_map(|(agent, (since, inbox))| {
            let reading = inbox.reading.try_lock().ok()?;
            (reading.held.is_empty() && reading.reader.cursor() > reading.stored)
                .then(|| (agent, since, reading.reader.cursor()))
        });
        let moved: Vec<_> = moved.collect();
        if moved.is_empty() { Ok(()) } else { self.store_cursors(moved).await }
    }

    pub(in crate::gateway) fn store_cursors(
        &self,
        cursors: Vec<(Name, Seq, Seq)>,
    ) -> impl Future<Output = Result<(), Refusal>> + use<> {
        match self.leader() {
            Some(leader) => Either::Left(leader.call(Call::StoreCursors(cursors))),
            None => Either::Right(self.transact(move |host| {
                cursors
                    .iter()
                    .try_for_each(|(agent, since, cursor)| store_cursor(&mut host.transaction, agent, *since, *cursor))
            })),
        }
    }

    fn stored_cursor(&self, agent: &Agent) -> Result<Seq, Refusal> {
        let stored = commit::load(&*self.shared.ports.store, &keys::cursor(&agent.id)).map_err(Refusal::storage)?;
        Ok(stored.unwrap_or(0).max(agent.since - 1))
    }

    /// Starts queueing for an agent that is going to poll, so that it gets unsaved events too.
    pub fn open_inbox(&self, caller: &Caller) -> Result<(), Refusal> {
        self.inbox(caller).map(drop)
    }

    fn inbox(&self, caller: &Caller) -> Result<Arc<Inbox>, Refusal> {
        if !caller.registered {
            return Err(Refusal::unauthenticated("only a registered agent has an inbox"));
        }
        let mut inboxes = self.inboxes.0.lock();
        if let Some((_, inbox)) = inboxes.get(&caller.id).filter(|(since, _)| *since == caller.since) {
            return Ok(Arc::clone(inbox));
        }
        let directory = self.directory();
        if !directory.is_current(caller) {
            return Err(Refusal::ended());
        }
        // Those of departed agents are swept here, often enough that they never outnumber the rest.
        if inboxes.len() >= 2 * directory.agent_count() {
            inboxes.retain(|id, (since, _)| directory.agent(id).is_some_and(|agent| agent.since == *since));
        }
        drop(directory);
        let stored = self.stored_cursor(caller)?;
        let reader = Reader::new(&self.shared, Interest::Inbox(Arc::clone(&caller.agent)), stored);
        let inbox = Arc::new(Inbox {
            reading: Reading { reader, stored, gave_events: false, held: Vec::new() }.into(),
            given: 0.into(),
        });
        inboxes.insert(caller.id.clone(), (caller.since, Arc::clone(&inbox)));
        Ok(inbox)
    }
}

impl Inboxes {
    pub fn given(&self, agent: &Agent) -> Seq {
        let inboxes = self.0.lock();
        inboxes
            .get(&agent.id)
            .filter(|(since, _)| *since == agent.since)
            .map_or(0, |(_, inbox)| inbox.given.load(Relaxed))
    }
}

/// Another node may have stored a later one.
fn store_cursor(transaction: &mut Transaction, agent: &Name, since: Seq, cursor: Seq) -> Result<(), Refusal> {
    if transaction.directory.agent(agent).is_some_and(|current| current.since == since) {
        let cursor = cursor.max(transaction.load(&keys::cursor(agent))?.unwrap_or(0));
        transaction.write(keys::cursor(agent), Some(commit::encode(&cursor)));
        transaction.drop_ended_subscriptions(agent, cursor);
    }
    Ok(())
}
