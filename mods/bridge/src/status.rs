//! How the connection is doing, and what a later run needs to resume it.

use std::time::Duration;

use modhost_sdk::jobs::Backoff;
use modhost_sdk::json::Any;
use modhost_sdk::{Cell, Level, Manifest, Result, directory, log, now};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Bridge, Link, Service, event};

const STATUS: Cell<Status> = Cell::new("status");
const SESSION: Cell<Value> = Cell::new("session");
const NOTE: &str = "job.note";

/// Times are Unix seconds.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Status {
    pub connected: bool,
    last_inbound_at: Option<u64>,
    pub last_outbound_at: Option<u64>,
    /// Only an admin is told.
    pub last_error: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", content = "value")]
enum Note {
    Connected,
    Lost(String),
    Inbound,
    KeepSession(Value),
    WantSession,
}

pub fn describe<S: Service>(manifest: &mut Manifest<Bridge<S>>) {
    manifest.answer(&event::<S>("status"), |_, _, Any| {
        let status = STATUS.get()?.unwrap_or_default();
        Ok(Status { last_error: status.last_error.filter(|_| directory::sender_is_admin()), ..status })
    });
    manifest.on_report(&event::<S>(NOTE), |_, _, note| {
        match note {
            Note::Connected => change(|status| status.connected = true)?,
            Note::Lost(cause) => change(|status| (status.connected, status.last_error) = (false, Some(cause)))?,
            Note::Inbound => change(|status| status.last_inbound_at = Some(now() / 1_000_000))?,
            Note::KeepSession(session) => SESSION.set(&session)?,
            Note::WantSession => return Ok(json!({ "session": SESSION.get()? })),
        }
        Ok(json!({}))
    });
}

pub fn change(edit: impl FnOnce(&mut Status)) -> Result {
    let mut status = STATUS.get()?.unwrap_or_default();
    edit(&mut status);
    STATUS.set(&status)
}

impl<S: Service + ?Sized> Link<'_, S> {
    pub fn note_connected(&self) -> Result {
        self.note(&Note::Connected).map(drop)
    }

    /// Logs why the connection is down, and waits for as long as the service asks, or else the backoff.
    pub fn wait_out(&self, cause: &str, asked_for: Option<Duration>, backoff: &mut Backoff) -> Result {
        let cause = self.without_token(cause);
        log(Level::Warn, format!("it will try again: {cause}"));
        self.note(&Note::Lost(cause))?;
        asked_for.map_or_else(|| backoff.wait(), std::thread::sleep);
        Ok(())
    }

    pub fn keep_session(&self, session: &impl Serialize) -> Result {
        self.note(&Note::KeepSession(json!(session))).map(drop)
    }

    pub fn kept_session(&self) -> Result<Value> {
        Ok(self.note(&Note::WantSession)?["session"].take())
    }

    pub(crate) fn note_inbound(&self) -> Result {
        self.note(&Note::Inbound).map(drop)
    }

    fn note(&self, note: &Note) -> Result<Value> {
        self.job.report(&event::<S>(NOTE), note)
    }
}
