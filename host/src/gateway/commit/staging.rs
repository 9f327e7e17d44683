use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use super::{Commit, Writes};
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
    committing: Option<Arc<Commit>>,
    /// Replies to reads that saw the commit in progress, and nothing later.
    committing_replies: Vec<Reply>,
    closed: bool,
}

impl Staging {
    /// Moves a transaction's effects in, leaving it empty. Waits while the disk is too far behind.
    pub fn add(&self, effects: &mut Commit, bytes: usize) {
        let mut state = self.state.lock();
        while state.open_bytes >= limits::UNCOMMITTED_BYTES && !state.closed {
            self.has_work.notify_one();
            self.has_room.wait(&mut state);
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
        } else if state.committing.is_some() {
            state.committing_replies.push(reply);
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
        let state = self.state.lock();
        let written = state.open.writes.get(key).or_else(|| state.committing.as_ref()?.writes.get(key));
        written.map(|value| read(value.as_deref()))
    }

    /// Reads the uncommitted writes, newest first.
    pub fn with_layers<T>(&self, read: impl FnOnce(&Writes, Option<&Writes>) -> T) -> T {
        let state = self.state.lock();
        read(&state.open.writes, state.committing.as_ref().map(|commit| &commit.writes))
    }

    /// For the commit thread: waits for the next commit, or gives `None` once there will be no more.
    pub(super) fn next(&self) -> Option<(Arc<Commit>, Vec<Reply>)> {
        let mut state = self.state.lock();
        while state.open.is_empty() {
            if state.closed {
                return None;
            }
            self.has_work.wait(&mut state);
        }
        let commit = Arc::new(std::mem::take(&mut state.open));
        state.committing = Some(Arc::clone(&commit));
        state.open_bytes = 0;
        self.has_room.notify_one();
        Some((commit, std::mem::take(&mut state.open_replies)))
    }

    pub(super) fn finish(&self) -> Vec<Reply> {
        let mut state = self.state.lock();
        state.committing = None;
        std::mem::take(&mut state.committing_replies)
    }

    /// Lets the commit thread end once it has committed what is here.
    pub fn close(&self) {
        self.state.lock().closed = true;
        self.has_work.notify_all();
        self.has_room.notify_all();
    }

    /// After a failure: closes, and tells all who wait that their outcome is unknown.
    pub fn abandon(&self) {
        self.close();
        let mut state = self.state.lock();
        state.open_replies.clear();
        state.committing_replies.clear();
    }
}
