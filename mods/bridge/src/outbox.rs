//! Messages on their way out. Each chat has a queue, and one job at a time that sends the first part in it.

use std::time::Duration;

use modhost_sdk::jobs::{Backoff, Ended, Job, Kind};
use modhost_sdk::limit::Limit;
use modhost_sdk::{Cell, Error, Event, Level, Manifest, Principal, Result, Table, directory, log, now};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Bridge, Config, Link, Service, Trouble, event, status};

const PARTS: Table<(String, u64), Part> = Table::new("part");
const LAST_PART: Cell<u64> = Cell::new("last_part");
/// By chat, in Unix microseconds.
const QUIET_UNTIL: Table<String, u64> = Table::new("quiet_until");
/// From a part and the time that it may go, to the time that the next may.
const DELIVER: Kind<(Part, u64), u64> = Kind::new("deliver");
const WAITING: Limit = Limit::of(1_000);
pub const SAY: &str = "job.say";

/// Where a message goes.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Address {
    pub chat: String,
    /// In a group, the message that is being answered.
    pub message_id: Option<String>,
    /// In a forum, the topic.
    pub thread_id: Option<String>,
}

/// As much of a message as the service takes at once.
#[derive(Serialize, Deserialize)]
pub struct Part {
    /// No other part of this network has it.
    pub number: u64,
    pub to: Address,
    pub text: String,
}

#[derive(Serialize, Deserialize)]
pub struct Say {
    pub to: Address,
    pub text: String,
}

#[derive(Deserialize, JsonSchema)]
struct LastEvent {
    reply: Option<String>,
    reply_to: Option<serde_json::Value>,
}

#[derive(Serialize, JsonSchema)]
struct Queued {
    /// How many messages it takes.
    parts: u64,
}

pub fn describe<S: Service>(manifest: &mut Manifest<Bridge<S>>) {
    manifest.listen("assistant.turn.done", Bridge::pass_on);
    manifest.listen("assistant.turn.failed", Bridge::pass_on);
    manifest.on_report(&event::<S>(SAY), |_, _, Say { to, text }| queue::<S>(to, &text).map(drop));
    manifest.answer(&event::<S>("send"), Bridge::send);
    let description = format!("Send a message on {}: to the user's own chat, or for an admin to any.", S::NAME);
    manifest.request_tool::<S::Send>(&format!("{}_send", S::NAME), &event::<S>("send"), &description);
    manifest.job(DELIVER, deliver::<S>);
    manifest.on_job_end(DELIVER, |_, _, ended| delivered(ended));
}

impl<S: Service> Bridge<S> {
    /// The listed user that an agent of this bridge stands for.
    fn user_of<'a>(&self, agent: &'a str) -> Option<&'a str> {
        agent.strip_prefix(&format!("via:{}:", S::NAME)).filter(|user| self.config.users.contains_key(*user))
    }

    /// Any agent can choose a `reply_to`, so it counts only in the turns of this bridge's own.
    fn pass_on(&self, event: &Event, last: LastEvent) -> Result {
        let is_genuine = *event.principal() == Principal::Mod("assistant".into())
            && event.target_id().and_then(|agent| self.user_of(agent)).is_some();
        let Some(to) = last.reply_to.filter(|_| is_genuine).and_then(|to| Address::deserialize(to).ok()) else {
            return Ok(());
        };
        queue::<S>(to, &last.reply.unwrap_or_default()).map(drop)
    }

    fn send(&self, event: &Event, request: S::Send) -> Result<Queued> {
        let (chat, text) = request.into();
        if chat.len() > 32 || chat.trim_start_matches('-').parse::<u64>().is_err() {
            return Err(Error::invalid("the id of a chat is a number"));
        }
        if self.user_of(event.agent()?) != Some(&chat) && !directory::sender_is_admin() {
            return Err(Error::forbidden("only an admin may write to a chat that is not the sender's own"));
        }
        queue::<S>(Address { chat, message_id: None, thread_id: None }, &Limit::of(100_000).trimmed("message", &text)?)
    }
}

fn queue<S: Service>(mut to: Address, text: &str) -> Result<Queued> {
    let parts = split(text, S::MESSAGE_UNITS);
    WAITING.check("messages waiting for the chat", (PARTS.under((&to.chat,)).count() + parts.len()) as u64)?;
    for text in &parts {
        let number = LAST_PART.increment()?;
        PARTS.put((&to.chat, number), &Part { number, to: to.clone(), text: (*text).into() })?;
        to.message_id = None;
    }
    // The job of the part before starts the next one's as it ends, and its row is there until then.
    if PARTS.under((&to.chat,)).take(parts.len() + 1).count() == parts.len() {
        send_next(&to.chat)?;
    }
    Ok(Queued { parts: parts.len() as u64 })
}

/// At a paragraph, a line or a word, if there is one in the second half of a part.
fn split(mut text: &str, most_units: usize) -> Vec<&str> {
    let mut parts = Vec::new();
    while !text.trim().is_empty() {
        let mut units = 0;
        let overflow = text.char_indices().find(|(_, each)| {
            units += each.len_utf16();
            units > most_units
        });
        let end = overflow.map_or(text.len(), |(end, _)| {
            let gap = ["\n\n", "\n", " "]
                .into_iter()
                .find_map(|gap| text[..end].rfind(gap).filter(|at| *at >= end / 2).map(|at| at + gap.len()));
            gap.unwrap_or(end)
        });
        parts.extend(Some(text[..end].trim_end()).filter(|part| !part.is_empty()));
        text = &text[end..];
    }
    parts
}

fn send_next(chat: &str) -> Result {
    let Some((_, part)) = PARTS.under((chat,)).next().transpose()? else { return Ok(()) };
    DELIVER.start(&format!("chat {chat}"), &(part, QUIET_UNTIL.get(chat)?.unwrap_or(0)))
}

/// Goes on trying for as long as the trouble may pass.
fn deliver<S: Service>(config: &Config, job: &Job, (part, not_before): (Part, u64)) -> Result<u64> {
    let (link, mut backoff) =
        (Link::new(config, job), Backoff::new(Duration::from_millis(500), Duration::from_secs(60)));
    std::thread::sleep(Duration::from_micros(not_before.saturating_sub(now())));
    loop {
        match S::deliver(&link, &part) {
            Ok(pause) => return Ok(now() + pause.as_micros() as u64),
            Err(Trouble::Lasting(cause)) => return Err(Error::invalid(link.without_token(&cause))),
            Err(Trouble::Passing(cause, wait)) => {
                log(Level::Warn, format!("a message will be sent again: {}", link.without_token(&cause)));
                wait.map_or_else(|| backoff.wait(), std::thread::sleep);
            }
        }
    }
}

fn delivered(Ended { input: (part, _), outcome, .. }: Ended<(Part, u64), u64>) -> Result {
    match outcome {
        Ok(quiet_until) => {
            QUIET_UNTIL.put(&part.to.chat, &quiet_until)?;
            status::change(|status| status.last_outbound_at = Some(now() / 1_000_000))?;
        }
        Err(failure) => {
            status::change(|status| status.last_error = Some(format!("a message was not sent: {failure}")))?
        }
    }
    PARTS.delete((&part.to.chat, part.number))?;
    send_next(&part.to.chat)
}
