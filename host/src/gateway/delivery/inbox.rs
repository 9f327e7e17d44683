//! Polling. An inbox is a reader that the server keeps for an agent, with a stored cursor.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::Reader;
use super::hub::Interest;
use crate::event::{Name, Record, Refusal, Seq};
use crate::gateway::Gateway;
use crate::gateway::commit::{self, keys};
use crate::gateway::identity::Caller;
use crate::gateway::pipeline::Transaction;
use crate::limits;

/// A cursor that has only skipped other agents' events is stored once it is this far ahead.
const IDLE_CURSOR_STEP: Seq = 10_000;

/// By agent id, each with the `since` of the registrations that it serves.
#[derive(Default)]
pub struct Inboxes(Mutex<HashMap<Name, (Seq, SharedInbox)>>);

type SharedInbox = Arc<tokio::sync::Mutex<Inbox>>;

struct Inbox {
    reader: Reader,
    stored: Seq,
    gave_events: bool,
}

impl Gateway {
    /// Takes what has arrived since the last poll, oldest first.
    pub async fn poll(&self, caller: &Caller) -> Result<Vec<Arc<Record>>, Refusal> {
        caller.presence.mark_polled();
        let inbox = self.inbox(caller)?;
        let mut inbox = inbox.lock().await;

        // Only this poll shows that the last one arrived, so the stored cursor trails by one.
        let cursor = inbox.reader.cursor();
        let has_ended_subscriptions = self.directory().subscriptions(&caller.id).any(|(_, each)| each.ended_by(cursor));
        if inbox.gave_events || has_ended_subscriptions || cursor - inbox.stored >= IDLE_CURSOR_STEP {
            let (agent, since) = (caller.id.clone(), caller.since);
            // Nobody waits for this. If it is lost, some events come twice after a crash.
            drop(self.transact(move |host| {
                store_cursor(&mut host.transaction, &agent, since, cursor);
                Ok(())
            }));
            inbox.stored = cursor;
        }
        let (records, _) = inbox.reader.available(limits::POLL_EVENTS).await?;
        inbox.gave_events = !records.is_empty();
        Ok(records)
    }

    /// Starts queueing for an agent that is going to poll, so that it gets unsaved events too.
    pub fn open_inbox(&self, caller: &Caller) -> Result<(), Refusal> {
        self.inbox(caller).map(drop)
    }

    fn inbox(&self, caller: &Caller) -> Result<SharedInbox, Refusal> {
        if !caller.registered {
            return Err(Refusal::unauthenticated("only a registered agent has an inbox"));
        }
        let mut inboxes = self.inboxes.0.lock();
        if let Some((_, inbox)) = inboxes.get(&caller.id).filter(|(since, _)| *since == caller.since) {
            return Ok(Arc::clone(inbox));
        }
        let directory = self.directory();
        if !directory.is_current(caller) {
            return Err(Refusal::unauthenticated("this registration has ended"));
        }
        // Those of departed agents are swept here, often enough that they never outnumber the rest.
        if inboxes.len() >= 2 * directory.agent_count() {
            inboxes.retain(|id, (since, _)| directory.agent(id).is_some_and(|agent| agent.since == *since));
        }
        drop(directory);
        let stored = commit::load(&*self.shared.ports.store, &keys::cursor(&caller.id)).map_err(Refusal::storage)?;
        let stored = stored.unwrap_or(0).max(caller.since - 1);
        let reader = Reader::new(&self.shared, Interest::Inbox(Arc::clone(&caller.agent)), stored);
        let inbox = Arc::new(tokio::sync::Mutex::new(Inbox { reader, stored, gave_events: false }));
        inboxes.insert(caller.id.clone(), (caller.since, Arc::clone(&inbox)));
        Ok(inbox)
    }
}

impl Inboxes {
    /// At a clean stop the last polls are known to have been answered, so nothing need come twice.
    pub fn store_cursors(&self, transaction: &mut Transaction) {
        for (agent, (since, inbox)) in self.0.lock().drain() {
            if let Some(inbox) = inbox.try_lock().ok().filter(|inbox| inbox.reader.cursor() > inbox.stored) {
                store_cursor(transaction, &agent, since, inbox.reader.cursor());
            }
        }
    }
}

fn store_cursor(transaction: &mut Transaction, agent: &Name, since: Seq, cursor: Seq) {
    if transaction.directory.agent(agent).is_some_and(|current| current.since == since) {
        transaction.write(keys::cursor(agent), Some(commit::encode(&cursor)));
        transaction.drop_ended_subscriptions(agent, cursor);
    }
}
