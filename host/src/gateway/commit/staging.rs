use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use super::{Commit, Head, Writes};
use crate::gateway::ports::Key;
use crate::limits;

/// Called once what it reports is on disk. Dropping it instead tells the sender "outcome unknown".
pub type Reply = Box<dyn FnOnce() + Send>;

/// Where finished transactions gather while the commit before them is being synced.
#[derive(Default)]
pub struct Staging {
    state: Mutex<State>,
    has_work: Condvar,
    has_room: Condvar,
}

#[derive(Default)]
struct State {
    open: Commit,
    open_bytes: usize,
    open_replies: Vec<Reply>,
    is_commit_demanded: bool,
    /// Oldest first, each with the replies that saw it and nothing later.
    committing: VecDeque<(Arc<Commit>, Vec<Reply>)>,
    closed: bool,
    is_abandoned: bool,
}

impl State {
    /// Newest first.
    fn layers(&self) -> impl Iterator<Item = &Writes> {
        [&self.open.writes].into_iter().chain(self.committing.iter().rev().map(|(commit, _)| &commit.writes))
    }
}

impl Staging {
    /// Starts afresh from what is stored.
    pub fn open(&self, head: Head) {
        *self.state.lock() = State { open: Commit { head, ..Commit::default() }, ..State::default() };
    }

    pub fn demand_commit(&self) {
        let mut state = self.state.lock();
        state.is_commit_demanded = !state.closed;
        self.flush();
    }

    /// Moves a transaction's effects in, leaving it empty. Waits while the disk is too far behind.
    pub fn add(&self, effects: &mut Commit, bytes: usize) {
        let mut state = self.state.lock();
        while state.open_bytes >= limits::UNCOMMITTED_BYTES && !state.closed {
            self.has_work.notify_one();
            self.has_room.wait(&mut state);
        }
        if state.is_abandoned {
            *effects = Commit::default();
            return;
        }
        state.open_bytes += bytes;
        let open = &mut state.open;
        while let Some((key, value)) = effects.writes.pop_first() {
            open.writes.insert(key, value);
        }
        while let Some((owner, usage)) = effects.usage.pop_first() {
            open.usage.insert(owner, usage);
        }
        open.records.append(&mut effects.records);
        open.receipts.append(&mut effects.receipts);
        open.changes.append(&mut effects.changes);
        open.new_blobs.append(&mut effects.new_blobs);
        open.dead_blobs.append(&mut effects.dead_blobs);
        open.head = effects.head;
    }

    /// Sends a reply once everything added so far has been committed.
    pub fn reply(&self, reply: Reply) {
        let mut state = self.state.lock();
        if state.closed {
            drop(reply);
        } else if !state.open.is_empty() {
            state.open_replies.push(reply);
        } else if let Some((_, replies)) = state.committing.back_mut() {
            replies.push(reply);
        } else {
            drop(state);
            reply();
        }
    }

    /// For the pipeline thread, before it reads its own last events from the log.
    pub fn wait_until_committed(&self) {
        let (done, wait) = std::sync::mpsc::channel();
        self.reply(Box::new(move || _ = done.send(())));
        self.flush();
        wait.recv().ok();
    }

    /// Wakes the commit thread. Not doing so for every transaction saves wake-ups and syncs.
    pub fn flush(&self) {
        self.has_work.notify_one();
    }

    /// What an uncommitted write has done to this key, if one has.
    pub fn get<T>(&self, key: &Key, read: impl FnOnce(Option<&[u8]>) -> T) -> Option<T> {
        self.state.lock().layers().find_map(|writes| writes.get(key)).map(|value| read(value.as_deref()))
    }

    /// Reads the uncommitted writes, newest first.
    pub fn with_layers<T>(&self, read: impl FnOnce(Vec<&Writes>) -> T) -> T {
        read(self.state.lock().layers().collect())
    }

    /// For the commit thread: waits for the next commit, and for fewer than `in_flight` to be unfinished.
    /// It gives `None` once there will be no more.
    pub(super) fn next(&self, in_flight: usize) -> Option<Arc<Commit>> {
        let mut state = self.state.lock();
        while (state.open.is_empty() && !state.is_commit_demanded) || state.committing.len() >= in_flight {
            if state.closed && state.open.is_empty() {
                return None;
            }
            self.has_work.wait(&mut state);
        }
        let next = Commit { head: state.open.head, ..Commit::default() };
        let (commit, replies) =
            (Arc::new(std::mem::replace(&mut state.open, next)), std::mem::take(&mut state.open_replies));
        state.committing.push_back((Arc::clone(&commit), replies));
        (state.open_bytes, state.is_commit_demanded) = (0, false);
        self.has_room.notify_one();
        Some(commit)
    }

    /// Sends the replies that waited for the oldest commit.
    pub(super) fn finish(&self) {
        let finished = self.state.lock().committing.pop_front();
        self.flush();
        finished.into_iter().flat_map(|(_, replies)| replies).for_each(|reply| reply());
    }

    /// Lets the commit thread end once it has committed what is here.
    pub fn close(&self) {
        self.state.lock().closed = true;
        self.has_work.notify_all();
        self.has_room.notify_all();
    }

    /// Closes, drops what has gathered, and tells all who wait that their outcome is unknown.
    pub fn abandon(&self) {
        *self.state.lock() = State { closed: true, is_abandoned: true, ..State::default() };
        self.close();
    }
}
