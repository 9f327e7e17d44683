//! Posts, replies and direct messages: each is stored, unless it is unsaved, then its readers are told.

use modhost_sdk::json::{self, Any, Object, Whole};
use modhost_sdk::{
    Audience, Emit, Error, Event, Manifest, Result, Target, Verdict, Visibility, bare_agent_id, directory,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::messages::{Content, Location, Message, Place, quote};
use crate::request::{given, required};
use crate::threads::Slot;
use crate::{Messaging, channels, conversations};

const POSTED: &str = "channel.message.posted";
const REPLIED: &str = "channel.message.replied";
const POST_NOTIFICATION: &str = "thread.channel_message.notification";
const REPLY_NOTIFICATION: &str = "thread.reply.notification";
const DIRECT_NOTIFICATION: &str = "thread.direct_message.notification";

pub fn describe(manifest: &mut Manifest<Messaging>) {
    manifest.answer("thread.channel_message.post", post);
    manifest.answer("thread.reply.post", reply);
    manifest.answer("thread.reply.sent", reply);
    manifest.answer("thread.direct_message.send", send_direct);
    manifest.intercept("agent.message", agent_message);
    manifest.intercept(POSTED, posted);
    for name in [POSTED, POST_NOTIFICATION] {
        manifest.emits::<Post>(name);
    }
    for name in [REPLIED, REPLY_NOTIFICATION] {
        manifest.emits::<Reply>(name);
    }
    manifest.emits::<Direct>(DIRECT_NOTIFICATION);
}

/// Further keys are kept and passed on.
#[derive(Deserialize, JsonSchema)]
#[expect(dead_code, reason = "parsing is what checks the types of the fields that are only passed on")]
struct Post {
    channel: Option<String>,
    content: Option<Content>,
    message_type: Option<String>,
    mentioned_agent_id: Option<String>,
    reply_to_id: Option<String>,
    quoted_message_id: Option<String>,
    quoted_text: Option<String>,
}

/// Further keys are kept and passed on.
#[derive(Deserialize, JsonSchema)]
#[expect(dead_code, reason = "parsing is what checks the types of the fields that are only passed on")]
struct Reply {
    reply_to_id: String,
    channel: Option<String>,
    /// For a direct reply, in place of `channel`.
    target_agent_id: Option<String>,
    content: Option<Content>,
    message_type: Option<String>,
    thread_level: Option<Whole>,
    quoted_message_id: Option<String>,
    quoted_text: Option<String>,
}

/// Further keys are kept and passed on.
#[derive(Deserialize, JsonSchema)]
#[expect(dead_code, reason = "parsing is what checks the types of the fields that are only passed on")]
struct Direct {
    target_agent_id: Option<String>,
    content: Option<Content>,
    quoted_message_id: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Stored {
    event_name: String,
    /// The message's id: that of the request, unless another message has it.
    event_id: String,
}

impl From<Message> for Stored {
    fn from(message: Message) -> Self {
        Self { event_name: message.event_name, event_id: message.event_id }
    }
}

fn post(_: &Messaging, event: &Event, post: Post) -> Result<Stored> {
    let channel = required("channel", &post.channel)?;
    check_channel_may_see(event, channel)?;
    let (message, news) = store_post(event, channel, &post)?;
    announce(event, POSTED, &message, channel, news)?;
    Ok(message.into())
}

/// The documented way to post. Addressed to a channel, the event is its own announcement.
fn posted(_: &Messaging, event: &Event, _: Any) -> Result<Verdict> {
    if !is_for_a_whole_channel(event) {
        return Ok(Verdict::pass());
    }
    let post: Post = json::parse(event.payload())?;
    match (event.target(), given(&post.channel)) {
        (Target::Channel(channel), _) => {
            store_post(event, channel, &post)?;
            Ok(Verdict::pass().quiet())
        }
        (Target::None | Target::Everyone | Target::Mod(_), Some(channel)) => {
            let (message, news) = store_post(event, channel, &post)?;
            announce(event, POSTED, &message, channel, news)?;
            Verdict::answer(&Stored::from(message))
        }
        _ => Ok(Verdict::pass()),
    }
}

fn agent_message(_: &Messaging, event: &Event, _: Any) -> Result<Verdict> {
    let payload: Object = json::parse(event.payload())?;
    let text_of = |key| payload.get(key).and_then(|value| json::parse::<String>(value.get()).ok());
    match (event.target(), given(&text_of("channel")), given(&text_of("target_agent_id"))) {
        (Target::Everyone, Some(channel), _) if is_for_a_whole_channel(event) => {
            let (message, news) = store_post(event, channel, &json::parse(event.payload())?)?;
            announce(event, POSTED, &message, channel, news)?;
            Verdict::answer(&serde_json::json!({ "channel": channel, "message_id": message.event_id }))
        }
        (Target::Agent(addressee), _, Some(recipient)) if addressee == bare_agent_id(recipient) => {
            let recipient_may_see = event.visibility() != Visibility::ModOnly && may_be_told(event, addressee);
            if let (true, Ok(place)) = (recipient_may_see && event.saved(), Place::pair(event.source(), recipient)) {
                let message = Message::new(event, event.payload())?;
                message.store(&conversations::add(place, &message)?)?;
            }
            Ok(Verdict::pass())
        }
        _ => Ok(Verdict::pass()),
    }
}

/// History is open to all and lasts, so an event that is narrower or unsaved must stay out of it.
fn is_for_a_whole_channel(event: &Event) -> bool {
    event.saved() && matches!(event.visibility(), Visibility::Public | Visibility::Network | Visibility::Channel)
}

fn check_channel_may_see(event: &Event, channel: &str) -> Result {
    match (event.visibility(), event.target()) {
        (Visibility::Restricted | Visibility::Direct, _) => Err(Error::invalid(
            "visibility: a channel's history is open to every agent, so it cannot be restricted or direct",
        )),
        (Visibility::Channel, Target::Channel(addressed)) if addressed != channel => {
            Err(Error::invalid("visibility: keeps the message to another channel than the one it is posted in"))
        }
        _ => Ok(()),
    }
}

/// A mod is not shown whom a restricted event allows, so it must assume nobody.
fn may_be_told(event: &Event, agent: &str) -> bool {
    match (event.visibility(), event.target()) {
        (Visibility::Public | Visibility::Network | Visibility::ModOnly, _) => true,
        (Visibility::Direct, Target::Agent(addressee)) => addressee == agent,
        (Visibility::Channel, Target::Channel(channel)) => directory::is_member(channel, agent),
        _ => false,
    }
}

/// Stores a post and notifies the channel. Also gives the payload that the members were sent.
fn store_post(event: &Event, channel: &str, post: &Post) -> Result<(Message, String)> {
    let mut payload = event.payload().to_owned();
    if given(&post.channel) != Some(channel) {
        json::set(&mut payload, "channel", channel)?;
    }
    if post.message_type.is_none() {
        json::set(&mut payload, "message_type", "channel_message")?;
    }
    fill_quote(&mut payload, event, &post.quoted_message_id, &post.quoted_text)?;
    let message = Message::new(event, &payload)?;
    if event.saved() {
        message.store(&channels::add_post(channel)?)?;
    } else {
        channels::create(channel, None)?;
    }

    json::set(&mut payload, "original_event_id", &message.event_id)?;
    notify(
        event,
        POST_NOTIFICATION,
        &message,
        Audience::default().channel(channel).except(event.source()),
        payload.clone(),
    )?;
    Ok((message, payload))
}

fn reply(messaging: &Messaging, event: &Event, reply: Reply) -> Result<Stored> {
    if reply.reply_to_id.is_empty() {
        return Err(Error::invalid("reply_to_id: must not be empty"));
    }
    if reply.thread_level.is_some_and(|level| !(1..=5).contains(&level.0)) {
        return Err(Error::invalid("thread_level: must be from 1 to 5"));
    }
    let mut payload = event.payload().to_owned();
    let (place, mut audience) = match (given(&reply.channel), given(&reply.target_agent_id), event.target()) {
        (Some(channel), ..) | (None, None, Target::Channel(channel)) => {
            check_channel_may_see(event, channel)?;
            json::set(&mut payload, "channel", channel)?;
            (Place::checked_channel(channel)?, Audience::default().channel(channel))
        }
        _ => {
            let recipient = recipient(event, &reply.target_agent_id)?;
            (Place::pair(event.source(), recipient)?, Audience::default().agent(recipient))
        }
    };
    if reply.message_type.is_none() {
        json::set(&mut payload, "message_type", "reply_message")?;
    }
    fill_quote(&mut payload, event, &reply.quoted_message_id, &reply.quoted_text)?;

    let mut message = Message::new(event, &payload)?;

    // A reply may point at what its own readers can read. It joins the thread only if the reverse holds too.
    let parent = Location::find(&reply.reply_to_id, event.source())?;
    let parent = parent.filter(|parent| parent.0.channel_name().is_some() || parent.0 == place);
    let mut slot = None;
    let mut original_sender = None;
    if let Some(parent) = &parent {
        let original = parent.message()?;
        if parent.0.has_readers_of(&place) {
            slot = Slot::below(parent, original.bytes(), message.bytes(), messaging.thread_depth())?;
            audience = audience.agent(&original.source_id);
        }
        original_sender = Some(original.source_id);
    }
    let level = slot.as_ref().map(Slot::level).or(reply.thread_level.map(|level| level.0)).unwrap_or(1);
    json::set(&mut payload, "thread_level", &level)?;

    if event.saved() {
        message.payload = json::parse(&payload)?;
        let location = match place.channel_name() {
            Some(channel) => channels::add_reply(channel)?,
            None => conversations::add(place.clone(), &message)?,
        };
        message.store(&location)?;
        slot.map(|slot| slot.fill(&location)).transpose()?;
    }

    let name = if let Some(original_sender) = original_sender {
        json::set(&mut payload, "original_message_id", &reply.reply_to_id)?;
        json::set(&mut payload, "original_sender", &original_sender)?;
        json::set(&mut payload, "reply_event_id", &message.event_id)?;
        REPLY_NOTIFICATION
    } else {
        json::set(&mut payload, "original_event_id", &message.event_id)?;
        POST_NOTIFICATION
    };
    notify(event, name, &message, audience.except(event.source()), payload.clone())?;
    if let Some(channel) = place.channel_name() {
        announce(event, REPLIED, &message, channel, payload)?;
    }
    Ok(message.into())
}

fn send_direct(_: &Messaging, event: &Event, direct: Direct) -> Result<Stored> {
    let recipient = recipient(event, &direct.target_agent_id)?;
    let place = Place::pair(event.source(), recipient)?;
    let mut payload = event.payload().to_owned();
    if given(&direct.target_agent_id).is_none() {
        json::set(&mut payload, "target_agent_id", recipient)?;
    }
    let mut message = Message::new(event, &payload)?;
    if event.saved() {
        message.quote = given(&direct.quoted_message_id).map(|id| quote(id, event.source())).transpose()?;
        message.store(&conversations::add(place, &message)?)?;
    }

    json::set(&mut payload, "sender_id", event.source())?;
    notify(event, DIRECT_NOTIFICATION, &message, Audience::default().agent(recipient), payload)?;
    Ok(message.into())
}

fn recipient<'a>(event: &'a Event, named: &'a Option<String>) -> Result<&'a str> {
    let id = match (given(named), event.target()) {
        (Some(id), _) | (None, Target::Agent(id)) => bare_agent_id(id),
        _ => return Err(Error::invalid("target_agent_id: is required unless the event is addressed to one agent")),
    };
    if Target::parse(id) != Target::Agent(id) || matches!(id, "agent" | "channel") {
        return Err(Error::invalid("target_agent_id: is reserved, and names no one agent"));
    }
    if !may_be_told(event, id) {
        return Err(Error::invalid("visibility: may hide the message from its recipient; use direct, addressed to it"));
    }
    Ok(id)
}

fn fill_quote(payload: &mut String, event: &Event, id: &Option<String>, text: &Option<String>) -> Result {
    match (given(id), given(text)) {
        (Some(id), None) => json::set(payload, "quoted_text", &quote(id, event.source())?),
        _ => Ok(()),
    }
}

/// Lasts no longer than the event that it repeats.
fn news_of(event: &Event, name: &str, message: &Message, payload: String) -> Emit {
    let news = Emit::from_json(name, payload).id(&message.event_id).as_sender();
    if event.saved() { news } else { news.unsaved() }
}

/// In the form that OpenAgents clients know.
fn notify(event: &Event, name: &str, message: &Message, audience: Audience, payload: String) -> Result {
    news_of(event, name, message, payload).audience(audience.each_as_target()).send()
}

/// In the documented form, for mods and for agents that subscribe.
fn announce(event: &Event, name: &str, message: &Message, channel: &str, payload: String) -> Result {
    let audience = Audience::default().channel(channel).agent(&message.source_id);
    let announcement = news_of(event, name, message, payload).to_channel(channel);
    announcement.audience(audience).quiet().send()
}
