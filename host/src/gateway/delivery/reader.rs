use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::hub::{Interest, Tap};
use crate::event::{self, Audience, Code, Event, Json, Name, Pattern, Principal, Record, Refusal, Seq, Visibility};
use crate::gateway::commit::log;
use crate::gateway::identity::{Agent, Caller, Directory};
use crate::gateway::{Gateway, Shared};
use crate::limits;

const GAP: &str = "system.gap";

/// How long one step of catching up keeps a blocking thread.
const STEP_TIME: Duration = Duration::from_millis(20);

/// Which of the events that it may see a reader asks for.
#[derive(Debug, Clone)]
pub struct Selector {
    /// The reader's own name for it.
    pub label: Name,
    pub patterns: Vec<Pattern>,
    pub source: Option<Name>,
    pub after: Seq,
}

impl Selector {
    pub fn matches(&self, event: &Event) -> bool {
        let is_named = self.patterns.iter().any(|pattern| pattern.matches(&event.name));
        let is_asked_for = is_named && self.source.as_ref().is_none_or(|source| *source == event.source);
        event.seq > self.after && (is_asked_for || event.name == GAP)
    }
}

/// Gives each saved event once and in order, from the log and then live, with no seam between them.
/// Unsaved events come in their place as long as the reader keeps up.
pub struct Reader {
    shared: Arc<Shared>,
    tap: Arc<Tap>,
    cursor: Seq,
    holder: Option<Arc<Agent>>,
}

impl Gateway {
    /// With no caller it reads what is public. It gives nothing until it has a selector.
    pub fn reader(&self, caller: Option<&Caller>) -> Reader {
        let interest =
            Interest::Selected { reader: caller.map(|caller| Arc::clone(&caller.agent)), selectors: Arc::new([]) };
        Reader::new(&self.shared, interest, self.head())
    }
}

impl Reader {
    pub(super) fn new(shared: &Arc<Shared>, interest: Interest, cursor: Seq) -> Self {
        let tap = Tap::new(interest);
        shared.hub.attach(&tap, |_| {});
        Self { shared: Arc::clone(shared), tap, cursor, holder: None }
    }

    /// Counts the agent as present for as long as this reader lasts.
    pub fn count_as_present(&mut self) {
        if self.holder.is_none() {
            self.holder = self.tap.queue.lock().interest.agent().cloned();
            self.holder.iter().for_each(|agent| agent.presence.open_stream());
        }
    }

    /// Every saved event up to here has been given. Reading can resume from it.
    pub fn cursor(&self) -> Seq {
        self.cursor
    }

    /// Passes over what another node has given.
    pub(super) fn skip_to(&mut self, seq: Seq) {
        if seq > self.cursor {
            self.cursor = seq;
            while self.tap.queue.lock().pop_up_to(seq).is_some() {}
        }
    }

    pub fn selectors(&self) -> Arc<[Selector]> {
        match &self.tap.queue.lock().interest {
            Interest::Selected { selectors, .. } => Arc::clone(selectors),
            Interest::Inbox(_) => Arc::new([]),
        }
    }

    /// Adds a selector, going back in the log if need be without repeating anything for the others.
    pub fn select(&mut self, selector: Selector) {
        let after = selector.after;
        let others = self.selectors();
        let others = others.iter().map(|other| Selector { after: other.after.max(self.cursor), ..other.clone() });
        self.set_selectors(others.chain([selector]).collect());
        self.cursor = self.cursor.min(after);
    }

    pub fn deselect(&mut self, label: &str) {
        self.set_selectors(self.selectors().iter().filter(|selector| selector.label != label).cloned().collect());
    }

    fn set_selectors(&self, new: Arc<[Selector]>) {
        self.shared.hub.attach(&self.tap, |queue| {
            if let Interest::Selected { selectors, .. } = &mut queue.interest {
                *selectors = new;
            }
        });
    }

    /// Waits for at least one record, and gives up to `limit`. Nothing is lost if it is cancelled.
    pub async fn next(&mut self, limit: usize) -> Result<Vec<Arc<Record>>, Refusal> {
        loop {
            let mut taken = Taken::new(limit);
            let is_caught_up = self.step(&mut taken).await?;
            if !taken.records.is_empty() {
                return Ok(taken.records);
            }
            if self.shared.readers_end.is_cancelled() {
                return Err(Refusal::new(Code::Stopping, "the server is stopping"));
            }
            if is_caught_up {
                self.tap.wake.notified().await;
            }
        }
    }

    /// Gives up to `limit` of the records that are there now, and whether that is all of them.
    pub async fn available(&mut self, limit: usize) -> Result<(Vec<Arc<Record>>, bool), Refusal> {
        let (mut taken, deadline) = (Taken::new(limit), Instant::now() + limits::CATCH_UP_TIME);
        loop {
            let is_caught_up = self.step(&mut taken).await?;
            if is_caught_up || taken.is_full() || Instant::now() >= deadline {
                return Ok((taken.records, is_caught_up));
            }
        }
    }

    /// True if nothing is left to take.
    async fn step(&mut self, taken: &mut Taken) -> Result<bool, Refusal> {
        // Read before the queue is, so that the queue holds all that the head covers.
        let head = self.shared.hub.head();
        let (interest, complete_after) = {
            let directory = self.shared.hub.directory();
            let mut queue = self.tap.queue.lock();
            check(&queue.interest, &directory)?;
            queue.last_read = Instant::now();
            if queue.complete_after.is_some_and(|after| after <= self.cursor) {
                while !taken.is_full()
                    && let Some(record) = queue.pop_up_to(Seq::MAX)
                {
                    if !record.event.saved {
                        taken.push(record);
                    } else if record.event.seq > self.cursor {
                        self.cursor = record.event.seq;
                        taken.push(record);
                    }
                }
                if queue.records.is_empty() {
                    queue.records.shrink_to(8);
                    self.cursor = self.cursor.max(head);
                }
                return Ok(queue.records.is_empty());
            }
            (queue.interest.clone(), queue.complete_after)
        };
        let until = complete_after.unwrap_or_else(|| self.shared.hub.attach(&self.tap, |_| {}));
        if until > self.cursor {
            self.catch_up(interest, until, taken).await?;
        }
        Ok(false)
    }

    async fn catch_up(&mut self, interest: Interest, until: Seq, taken: &mut Taken) -> Result<(), Refusal> {
        let (shared, after, room) = (Arc::clone(&self.shared), self.cursor, taken.room());
        let read = tokio::task::spawn_blocking(move || read_log(&shared, &interest, after, until, room));
        let (logged, reached) = read.await.map_err(Refusal::storage)??;

        // Unsaved events that were queued meanwhile take their places among the saved ones.
        let mut queue = self.tap.queue.lock();
        for next in logged.into_iter().map(Some).chain([None]) {
            let seq = next.as_ref().map_or(reached, |record| record.event.seq);
            while !taken.is_full()
                && let Some(queued) = queue.pop_up_to(seq)
            {
                if !queued.event.saved {
                    taken.push(queued);
                }
            }
            if taken.is_full() && next.is_some() {
                break;
            }
            next.into_iter().for_each(|record| taken.push(record));
            self.cursor = seq;
        }
        Ok(())
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.shared.hub.detach(&self.tap);
        self.holder.iter().for_each(|agent| agent.presence.close_stream());
    }
}

fn check(interest: &Interest, directory: &Directory) -> Result<(), Refusal> {
    if interest.is_valid(directory) { Ok(()) } else { Err(Refusal::ended()) }
}

/// Also gives the `seq` up to which it has looked.
fn read_log(
    shared: &Shared,
    interest: &Interest,
    after: Seq,
    until: Seq,
    mut taken: Taken,
) -> Result<(Vec<Arc<Record>>, Seq), Refusal> {
    let deadline = Instant::now() + STEP_TIME;
    let mut outcome = Ok(until);
    let visit = |block: Vec<Record>| {
        // Under one lock with the check, since an agent's past memberships go when it does.
        let directory = shared.hub.directory();
        if let Err(refusal) = check(interest, &directory) {
            outcome = Err(refusal);
            return ControlFlow::Break(());
        }
        let last = block.last().map(|record| record.event.seq);
        for record in block {
            let seq = record.event.seq;
            if interest.wants(&record, &directory) {
                taken.push(Arc::new(record));
            }
            if taken.is_full() || (Some(seq) == last && Instant::now() >= deadline) {
                outcome = Ok(seq);
                return ControlFlow::Break(());
            }
        }
        ControlFlow::Continue(())
    };
    // An agent has missed nothing of its own from before it registered.
    let start = interest.agent().map_or(after, |agent| after.max(agent.since - 1));
    let floor = shared.hub.floor();
    if floor <= start {
        let joined = interest.agent().map_or(Seq::MAX, |agent| agent.since);
        log::read_as_newcomer(&*shared.ports.store, joined, after.max(floor), until, visit)
            .map_err(Refusal::storage)?;
    }
    // Looked at again, since retention may have overtaken the read itself.
    if let floor = shared.hub.floor().min(until)
        && floor > start
    {
        return Ok((vec![Arc::new(gap(start, floor))], floor));
    }
    outcome.map(|reached| (taken.records, reached))
}

/// Stands in for the events that the log no longer has.
fn gap(after: Seq, until: Seq) -> Record {
    let event = Event {
        seq: until,
        time: event::now(),
        id: event::new_uuid(),
        name: GAP.into(),
        source: "system".into(),
        source_group: None,
        target: None,
        payload: Json::of(&serde_json::json!({ "after": after, "until": until })),
        metadata: None,
        visibility: Visibility::Public,
        cause: None,
        principal: Principal::Host,
        saved: true,
    };
    Record { event, audience: Audience::default(), answer: None, steps: Vec::new(), rendered: Default::default() }
}

struct Taken {
    records: Vec<Arc<Record>>,
    limit: usize,
    bytes_left: usize,
}

impl Taken {
    fn new(limit: usize) -> Self {
        Self { records: Vec::new(), limit, bytes_left: limits::READ_BYTES }
    }

    fn room(&self) -> Self {
        Self { records: Vec::new(), limit: self.limit - self.records.len(), bytes_left: self.bytes_left }
    }

    fn push(&mut self, record: Arc<Record>) {
        self.bytes_left = self.bytes_left.saturating_sub(record.weight());
        self.records.push(record);
    }

    fn is_full(&self) -> bool {
        self.records.len() >= self.limit || self.bytes_left == 0
    }
}
