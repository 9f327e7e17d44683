use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use tokio::sync::Notify;

use super::Selector;
use crate::event::{Name, Polling, Record, Seq};
use crate::gateway::commit::Commit;
use crate::gateway::identity::{Agent, Change, Directory};
use crate::gateway::visibility;
use crate::limits;

/// The network as committed, and the readers that are keeping up with it.
pub struct Hub {
    directory: RwLock<Directory>,
    /// Every saved event up to here is in the log, and has been offered to the attached readers.
    head: AtomicU64,
    /// Retention has dropped, or is about to drop, every event up to here.
    floor: AtomicU64,
    attached: Mutex<Attached>,
}

/// By agent id, with readers that have no credentials under the empty name.
type Taps = HashMap<Name, Vec<Arc<Tap>>>;

/// Kept apart, since many events that every stream may see are in no inbox.
#[derive(Default)]
struct Attached {
    streams: Taps,
    inboxes: Taps,
}

impl Attached {
    fn of(&mut self, tap: &Tap) -> &mut Taps {
        if tap.is_inbox { &mut self.inboxes } else { &mut self.streams }
    }
}

/// The hub's end of one reader.
pub(super) struct Tap {
    pub queue: Mutex<Queue>,
    pub wake: Notify,
    owner: Name,
    is_inbox: bool,
}

pub(super) struct Queue {
    pub interest: Interest,
    pub records: VecDeque<Arc<Record>>,
    pub bytes: usize,
    /// While it is attached, it has been given every record of interest above this.
    pub complete_after: Option<Seq>,
    pub last_read: Instant,
}

#[derive(Clone)]
pub(super) enum Interest {
    Inbox(Arc<Agent>),
    Selected { reader: Option<Arc<Agent>>, selectors: Arc<[Selector]> },
}

impl Interest {
    pub fn wants(&self, record: &Record, directory: &Directory) -> bool {
        match self {
            Self::Inbox(agent) => visibility::is_in_inbox(agent, record, directory),
            Self::Selected { reader, selectors } => {
                selectors.iter().any(|selector| selector.matches(&record.event))
                    && visibility::may_see(reader.as_deref(), record, directory)
            }
        }
    }

    /// An inbox passes to the registration that inherits it. A stream ends with its secret.
    pub fn is_valid(&self, directory: &Directory) -> bool {
        match self {
            Self::Inbox(agent) => directory.agent(&agent.id).is_some_and(|current| current.since == agent.since),
            Self::Selected { reader, .. } => reader.as_ref().is_none_or(|agent| directory.is_current(agent)),
        }
    }

    pub fn agent(&self) -> Option<&Arc<Agent>> {
        match self {
            Self::Inbox(agent) => Some(agent),
            Self::Selected { reader, .. } => reader.as_ref(),
        }
    }
}

impl Tap {
    pub fn new(interest: Interest) -> Arc<Self> {
        let owner = interest.agent().map(|agent| agent.id.clone()).unwrap_or_default();
        let is_inbox = matches!(interest, Interest::Inbox(_));
        let queue =
            Queue { last_read: Instant::now(), interest, records: VecDeque::new(), bytes: 0, complete_after: None };
        Arc::new(Self { queue: Mutex::new(queue), wake: Notify::new(), owner, is_inbox })
    }

    /// Queues the records that the reader wants. False if it has fallen behind and must be detached.
    fn offer<'a>(&self, records: impl Iterator<Item = &'a Arc<Record>>, directory: &Directory, now: Instant) -> bool {
        let mut queue = self.queue.lock();
        if self.is_inbox && now.duration_since(queue.last_read) > limits::POLLER_ABSENCE {
            queue.fall_behind();
            return false;
        }
        let mut has_news = false;
        for record in records {
            if !queue.interest.wants(record, directory) {
                continue;
            }
            has_news = true;
            if queue.is_full() && queue.complete_after.is_some() {
                queue.fall_behind();
            }
            if !queue.is_full() && (queue.complete_after.is_some() || !record.event.saved) {
                queue.bytes += record.weight();
                queue.records.push_back(Arc::clone(record));
            }
        }
        let keeps_up = queue.complete_after.is_some();
        drop(queue);
        if has_news {
            self.wake.notify_one();
        }
        keeps_up
    }
}

impl Queue {
    /// The log has the saved records, so a reader that never returns holds next to nothing.
    fn fall_behind(&mut self) {
        self.records.retain(|record| !record.event.saved);
        self.records.shrink_to_fit();
        self.bytes = self.records.iter().map(|record| record.weight()).sum();
        self.complete_after = None;
    }

    fn is_full(&self) -> bool {
        self.records.len() >= limits::READER_QUEUE_EVENTS || self.bytes >= limits::READER_QUEUE_BYTES
    }

    pub fn pop_up_to(&mut self, seq: Seq) -> Option<Arc<Record>> {
        let record = self.records.pop_front_if(|record| record.event.seq <= seq)?;
        self.bytes -= record.weight();
        Some(record)
    }
}

impl Hub {
    pub fn new(directory: Directory, head: Seq, floor: Seq) -> Self {
        Self { directory: RwLock::new(directory), head: head.into(), floor: floor.into(), attached: Mutex::default() }
    }

    pub fn directory(&self) -> RwLockReadGuard<'_, Directory> {
        self.directory.read()
    }

    pub fn head(&self) -> Seq {
        self.head.load(Ordering::Acquire)
    }

    pub fn floor(&self) -> Seq {
        self.floor.load(Ordering::SeqCst)
    }

    pub fn raise_floor(&self, floor: Seq) {
        self.floor.store(floor, Ordering::SeqCst);
    }

    /// For the commit thread, once the commit is on disk.
    pub fn publish(&self, commit: &Commit, is_durable: bool) {
        if !commit.changes.is_empty() {
            let mut directory = self.directory.write();
            commit.changes.iter().for_each(|change| _ = directory.apply(change.clone()));
        }
        let directory = self.directory.read();
        let mut attached = self.attached.lock();
        let Attached { streams, inboxes } = &mut *attached;
        for (taps, are_inboxes) in [(streams, false), (inboxes, true)] {
            for change in &commit.changes {
                if let Change::Agent(id, _) = change {
                    retain(taps, id, |tap| {
                        let is_valid = tap.queue.lock().interest.is_valid(&directory);
                        tap.wake.notify_one();
                        is_valid
                    });
                }
            }
            if !taps.is_empty() {
                fan_out(&commit.records, taps, are_inboxes, &directory);
            }
        }
        if is_durable {
            self.head.store(commit.head.seq, Ordering::Release);
        }
    }

    /// Starts offering records to a reader, or with `change` starts afresh. Gives the head at that moment.
    pub(super) fn attach(&self, tap: &Arc<Tap>, change: impl FnOnce(&mut Queue)) -> Seq {
        let mut attached = self.attached.lock();
        let (mut queue, head) = (tap.queue.lock(), self.head());
        change(&mut queue);
        if queue.complete_after.replace(head).is_none() {
            attached.of(tap).entry(tap.owner.clone()).or_default().push(Arc::clone(tap));
        }
        head
    }

    pub(super) fn detach(&self, tap: &Arc<Tap>) {
        retain(self.attached.lock().of(tap), &tap.owner, |other| !Arc::ptr_eq(other, tap));
    }

    pub fn wake_all(&self) {
        self.attached.lock().streams.values().flatten().for_each(|tap| tap.wake.notify_one());
    }
}

fn retain(attached: &mut Taps, owner: &str, keep: impl FnMut(&Arc<Tap>) -> bool) {
    if let Some(taps) = attached.get_mut(owner) {
        taps.retain(keep);
        if taps.is_empty() {
            attached.remove(owner);
        }
    }
}

/// An event for a few agents costs nothing for the other readers, however many they are.
fn fan_out(records: &[Arc<Record>], attached: &mut Taps, are_inboxes: bool, directory: &Directory) {
    let (mut wide, now) = (Vec::new(), Instant::now());
    let mut narrow: HashMap<&Name, Vec<usize>> = HashMap::default();
    for (index, record) in records.iter().enumerate() {
        let add = |id| {
            if attached.contains_key(id) {
                narrow.entry(id).or_default().push(index);
            }
        };
        match visibility::candidates(record, directory) {
            Some(ids) => ids.for_each(add),
            None if are_inboxes && record.audience.polling != Polling::Unfiltered => {
                directory.subscribers().for_each(add)
            }
            None => wide.push(index),
        }
    }
    for indexes in narrow.values_mut() {
        indexes.extend(&wide);
        indexes.sort();
        indexes.dedup();
    }
    let offer =
        |tap: &Arc<Tap>, indexes: &[usize]| tap.offer(indexes.iter().map(|&index| &records[index]), directory, now);
    if wide.is_empty() {
        narrow.iter().for_each(|(id, indexes)| retain(attached, id, |tap| offer(tap, indexes)));
    } else {
        attached.retain(|id, taps| {
            let indexes = narrow.get(id).unwrap_or(&wide);
            taps.retain(|tap| offer(tap, indexes));
            !taps.is_empty()
        });
    }
}
