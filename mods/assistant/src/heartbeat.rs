//! A turn at intervals, in which the model looks for anything that needs attention. It has an agent of its own.

use modhost_sdk::jobs::{Job, Kind};
use modhost_sdk::json::Any;
use modhost_sdk::{Cell, Error, Manifest, Result, emit, now, timers};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Assistant;
use crate::config::Heartbeat;
use crate::dispatch::{SEND, Send};
use crate::library::Library;
use crate::requests::{Nothing, serve};
use crate::roles::User;
use crate::turns::Ending;

const BEAT: Kind<String> = Kind::run_once("beat");
const STATUS: Cell<Status> = Cell::new("heartbeat");
const DUE: &str = "assistant.heartbeat.due";
const USER: &str = "heartbeat";
const ALL_IS_WELL: &str = "HEARTBEAT_OK";
/// A longer reply has something to say, whatever else is in it.
const LONGEST_ALL_IS_WELL: usize = 300;
const PROMPT: &str = "This is a scheduled check. Do what the notes below ask, if there are any.";

pub fn describe(manifest: &mut Manifest<Assistant>) {
    manifest
        .on_timer(DUE, |this, _, Any| this.heartbeat.iter().try_for_each(|heartbeat| beat(this, heartbeat).map(drop)));
    manifest.job(BEAT, send);
    manifest.emits::<Status>("assistant.heartbeat.ok");
    manifest.emits::<Status>("assistant.heartbeat.alert");
    serve(
        manifest,
        ("assistant.heartbeat.get", "GET heartbeat"),
        "Show the last heartbeat. For admins.",
        |this, user, Nothing {}| for_admin(this, user).and_then(|_| Ok(STATUS.get()?.unwrap_or_default())),
    );
    serve(
        manifest,
        ("assistant.heartbeat.run", "POST heartbeat/run"),
        "Start a heartbeat now. For admins.",
        |this, user, Nothing {}| beat(this, for_admin(this, user)?),
    );
}

/// Times are Unix seconds.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
struct Status {
    next_at: u64,
    last_at: Option<u64>,
    /// What the last beat said, unless all was well.
    alert: Option<String>,
}

fn for_admin<'a>(this: &'a Assistant, user: &User) -> Result<&'a Heartbeat> {
    if user.group != "admin" {
        return Err(Error::forbidden("only the group admin may see or run the heartbeat"));
    }
    this.heartbeat.as_ref().ok_or_else(|| Error::not_found("the assistant's config has no heartbeat"))
}

/// A start neither spends tokens nor puts the next beat off.
pub fn load(this: &Assistant) -> Result {
    let Some(heartbeat) = &this.heartbeat else { return timers::cancel(USER) };
    schedule(heartbeat, STATUS.get()?.map_or(u64::MAX, |status| status.next_at)).map(drop)
}

fn schedule(heartbeat: &Heartbeat, at_the_latest: u64) -> Result<Status> {
    let next_at = at_the_latest.min(now() / 1_000_000 + u64::from(heartbeat.interval_seconds.get()));
    let status = Status { next_at, ..STATUS.get()?.unwrap_or_default() };
    timers::set(USER, next_at * 1_000_000, DUE, &json!({}))?;
    STATUS.set(&status).map(|()| status)
}

fn beat(this: &Assistant, heartbeat: &Heartbeat) -> Result<Status> {
    let notes = Library::current(this).map(|library| library.heartbeat).unwrap_or_default();
    let prompt = heartbeat.prompt.as_deref().unwrap_or(PROMPT);
    BEAT.start(USER, &format!("{prompt}\nIf nothing needs attention, reply with {ALL_IS_WELL} alone.\n\n{notes}"))?;
    schedule(heartbeat, u64::MAX)
}

fn send(this: &Assistant, job: &Job, message: String) -> Result {
    job.represent(USER, this.heartbeat.as_ref().and_then(|heartbeat| heartbeat.group.as_deref()).unwrap_or_default())?;
    job.send_as_agent::<Value>(emit(SEND, &Send { message, conversation: Some(USER.into()), ..Send::default() }))
        .map(drop)
}

pub fn note_ending(this: &Assistant, user: &User, ending: &Ending) -> Result {
    let Some(heartbeat) = this.heartbeat.as_ref().filter(|_| user.id == format!("via:assistant:{USER}")) else {
        return Ok(());
    };
    let alert = match ending {
        Ending::Done { text, .. } if text.contains(ALL_IS_WELL) && text.chars().count() <= LONGEST_ALL_IS_WELL => None,
        Ending::Done { text, .. } | Ending::Failed { error: text } => Some(text.clone()),
        Ending::Aborted { .. } => return Ok(()),
    };
    let status = Status { last_at: Some(now() / 1_000_000), alert, ..STATUS.get()?.unwrap_or_default() };
    STATUS.set(&status)?;
    let name = if status.alert.is_some() { "assistant.heartbeat.alert" } else { "assistant.heartbeat.ok" };
    emit(name, &status).to(heartbeat.notify.as_deref().unwrap_or("group:admin")).send()
}
