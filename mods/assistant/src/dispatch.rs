//! Takes a message from a request, a mention or a direct message to a turn, and the reply back to where it
//! came from. In the network the assistant is an agent, so it is mentioned and written to as any other.

use modhost_sdk::jobs::{Job, Kind};
use modhost_sdk::json::{self, Any};
use modhost_sdk::limit::Limit;
use modhost_sdk::{Cell, Error, Event, Manifest, Result, Target, Visibility, bare_agent_id, directory, emit};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::Assistant;
use crate::conversations::DEFAULT_NAME;
use crate::turns::{self, Ending, Input, LAST_EVENTS, Origin, Submitted, Ticket};

pub const SEND: &str = "assistant.message.send";
const JOIN: Kind<(), String> = Kind::new("join");
const REPLY: Kind<Reply> = Kind::new("reply");
/// The id of the assistant's agent, once it has one.
const AGENT: Cell<String> = Cell::new("agent");

pub fn describe(manifest: &mut Manifest<Assistant>) {
    manifest.answer(SEND, send);
    manifest
        .route::<Send>(
            "POST",
            "chat",
            SEND,
            "Say something, and get the turn's last event, or all of them as a stream.",
        )
        .follows("assistant.*", "turnId", &LAST_EVENTS);
    manifest.listen("channel.message.*", hear_post);
    for name in ["thread.direct_message.notification", "thread.reply.notification", "agent.message"] {
        manifest.listen(name, hear_direct);
    }
    manifest.job(JOIN, |_, job, ()| job.represent("", ""));
    manifest.on_job_end(JOIN, |_, _, ended| AGENT.set(&ended.outcome.unwrap_or_default()));
    manifest.job(REPLY, deliver);
}

pub fn join_network() -> Result {
    JOIN.start("join", &())
}

/// Says something to the assistant.
#[derive(Serialize, Deserialize, JsonSchema, Default)]
pub struct Send {
    /// Up to 100,000 characters.
    pub message: String,
    /// Any name of the sender's choosing: `default` if absent.
    pub conversation: Option<String>,
    /// The persona to answer as, from now on.
    pub persona: Option<String>,
    /// If a turn is running, wait for a turn of its own rather than join that one.
    pub queue: Option<bool>,
    /// For a bridge: up to 1,000 bytes, which the turn's last event repeats.
    pub reply_to: Option<Map<String, Value>>,
}

fn send(this: &Assistant, _: &Event, request: Send) -> Result<Submitted> {
    if directory::acting_mod().is_some() {
        return Err(Error::forbidden("a tool cannot start a turn"));
    }
    Limit::of(1_000).check("reply_to", json::to_string(&request.reply_to)?.len() as u64)?;
    let input = Input {
        text: request.message,
        conversation: request.conversation.unwrap_or(DEFAULT_NAME.into()),
        persona: request.persona,
        tools: None,
        origin: request.reply_to.map_or(Origin::Request, |address| Origin::ReplyTo(address.into())),
        queue: request.queue == Some(true),
    };
    turns::submit(this, &this.user()?, input)
}

/// Senders put what they like in these fields.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Said {
    content: Value,
    text: Value,
    target_agent_id: Value,
    mentioned_agent_id: Value,
}

impl Said {
    fn text(&self) -> &str {
        [&self.content["text"], &self.content, &self.text].into_iter().find_map(Value::as_str).unwrap_or_default()
    }

    fn mentions(&self, me: &str) -> bool {
        let (text, is_in_word) =
            (self.text().to_lowercase(), |each: char| each.is_alphanumeric() || "_-".contains(each));
        let mention = format!("@{}", me.to_lowercase());
        let mut places = text.match_indices(&mention).map(|(at, _)| (&text[..at], &text[at + mention.len()..]));
        self.mentioned_agent_id.as_str().map(bare_agent_id) == Some(me)
            || places.any(|(before, after)| !before.ends_with(is_in_word) && !after.starts_with(is_in_word))
    }
}

fn hear_post(this: &Assistant, event: &Event, _: Any) -> Result {
    // Most posts are not for it, and cost only this.
    if !event.payload().contains('@') && !event.payload().contains("mentioned_agent_id") {
        return Ok(());
    }
    let (Target::Channel(channel), Some(me)) = (event.target(), agent()?) else { return Ok(()) };
    let is_open =
        matches!(event.visibility(), Visibility::Public | Visibility::Network | Visibility::Channel) && event.saved();
    let said: Said = json::parse(event.payload())?;
    if !is_open || !said.mentions(&me) || !directory::is_member(channel, &me) || event.source() == me {
        return Ok(());
    }
    take_in(
        this,
        event,
        &said,
        format!("channel:{channel}"),
        Origin::Channel { name: channel.into(), message_id: event.id().into() },
    )
}

fn hear_direct(this: &Assistant, event: &Event, _: Any) -> Result {
    let Some(me) = agent()? else { return Ok(()) };
    let said: Said = json::parse(event.payload())?;
    let (addressee, origin) = match (event.name(), event.target()) {
        ("agent.message", Target::Agent(id)) => (Some(id), Origin::AgentMessage),
        ("agent.message", _) => return Ok(()),
        _ => (said.target_agent_id.as_str().map(bare_agent_id), Origin::DirectMessage),
    };
    if addressee != Some(&me) || event.source() == me {
        return Ok(());
    }
    take_in(this, event, &said, "direct".into(), origin)
}

fn agent() -> Result<Option<String>> {
    Ok(AGENT.get()?.filter(|id| !id.is_empty()))
}

/// The source is the agent that sent it, unless a mod that the operator trusts to show sources has lied.
fn take_in(this: &Assistant, event: &Event, said: &Said, conversation: String, origin: Origin) -> Result {
    // A turn that wrote to the assistant would get a new one, free of its own limits.
    let sender = directory::find_agent(event.source()).filter(|_| directory::acting_mod().is_none());
    let Some(Ok(user)) = sender.map(|agent| this.admit(agent.into())) else {
        return Ok(());
    };
    let input = Input {
        text: said.text().into(),
        conversation,
        persona: None,
        tools: None,
        origin: origin.clone(),
        queue: false,
    };
    match turns::submit(this, &user, input) {
        Ok(_) => Ok(()),
        Err(error) => REPLY.start(
            &format!("reply {}", event.seq()),
            &Reply { to: user.id, origin, text: format!("I cannot take that message. {error}") },
        ),
    }
}

#[derive(Serialize, Deserialize)]
struct Reply {
    to: String,
    origin: Origin,
    text: String,
}

pub fn reply(ticket: &Ticket, origin: &Origin, ending: &Ending) -> Result {
    let is_awaited = !matches!(origin, Origin::Request | Origin::ReplyTo(_)) && ticket.user.is_sender();
    let Some(text) = ending.reply().filter(|_| is_awaited) else { return Ok(()) };
    REPLY.start(
        &format!("reply {}", ticket.turn_id),
        &Reply { to: ticket.user.id.clone(), origin: origin.clone(), text },
    )
}

fn deliver(_: &Assistant, job: &Job, Reply { to, origin, text }: Reply) -> Result {
    let (name, mut payload, target) = match origin {
        Origin::Channel { name, message_id } => {
            ("thread.reply.sent", json!({ "channel": name, "reply_to_id": message_id }), format!("channel:{name}"))
        }
        Origin::AgentMessage => ("agent.message", json!({ "target_agent_id": to }), to),
        _ => ("thread.direct_message.send", json!({ "target_agent_id": to }), to),
    };
    payload["content"] = json!({ "text": text });
    job.represent("", "")?;
    job.send_as_agent::<Value>(emit(name, &payload).to(target).id(job.key().replace(' ', "-"))).map(drop)
}
