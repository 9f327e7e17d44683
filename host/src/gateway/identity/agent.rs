use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use serde::{Deserialize, Serialize};

use super::{ADMIN_GROUP, Allowance, Digest};
use crate::event::{self, Json, Micros, Name, Refusal, Seq};

/// One registration. Registering the id again makes another.
#[derive(Debug, Serialize, Deserialize)]
pub struct Agent {
    pub id: Name,
    pub group: Name,
    pub secret: Digest,
    pub metadata: Json,
    pub transport: Name,
    /// Nothing earlier is this agent's to see. A registration that inherits the inbox inherits this.
    pub since: Seq,
    pub registered_at: Micros,
    #[serde(skip)]
    pub presence: Presence,
}

impl Agent {
    pub fn is_admin(&self) -> bool {
        self.group == ADMIN_GROUP
    }

    pub fn require_admin(&self) -> Result<(), Refusal> {
        if self.is_admin() { Ok(()) } else { Err(Refusal::forbidden("only the group admin may do this")) }
    }

    pub fn last_seen(&self) -> Micros {
        self.presence.seen.load(Relaxed).max(self.registered_at)
    }
}

/// An agent that has shown its secret. Only the gateway makes one.
#[derive(Debug, Clone)]
pub struct Caller {
    pub(in crate::gateway) agent: Arc<Agent>,
    /// False for a sender that never registered, on a network that does not check secrets.
    pub(in crate::gateway) registered: bool,
}

impl std::ops::Deref for Caller {
    type Target = Agent;

    fn deref(&self) -> &Agent {
        &self.agent
    }
}

/// Signs of life since the server started. None of it is stored.
#[derive(Debug, Default)]
pub struct Presence {
    seen: AtomicU64,
    polled: AtomicU64,
    streams: AtomicUsize,
    /// Of events.
    pub(in crate::gateway) allowance: Allowance,
}

impl Presence {
    pub fn mark_seen(&self) {
        self.seen.store(event::now(), Relaxed);
    }

    pub fn mark_polled(&self) {
        self.polled.store(event::now(), Relaxed);
    }

    pub fn mark_seen_at(&self, time: Micros) {
        self.seen.fetch_max(time, Relaxed);
    }

    pub fn signs(&self) -> Signs {
        Signs {
            seen: self.seen.load(Relaxed),
            polled: self.polled.load(Relaxed),
            holds_stream: self.streams.load(Relaxed) > 0,
        }
    }

    pub fn open_stream(&self) {
        self.streams.fetch_add(1, Relaxed);
    }

    pub fn close_stream(&self) {
        self.streams.fetch_sub(1, Relaxed);
    }
}

/// A [`Presence`] at one moment. A time of 0 is never.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Signs {
    pub seen: Micros,
    pub polled: Micros,
    pub holds_stream: bool,
}

impl Signs {
    pub fn and(self, other: Self) -> Self {
        Self {
            seen: self.seen.max(other.seen),
            polled: self.polled.max(other.polled),
            holds_stream: self.holds_stream || other.holds_stream,
        }
    }
}
