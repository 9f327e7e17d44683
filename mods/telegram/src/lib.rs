//! Telegram's Bot API, by long polling.

use std::convert::Infallible;
use std::time::Duration;

use bridge::{Address, Bridge, Inbound, Link, Part, Service, Trouble};
use modhost_sdk::Result;
use modhost_sdk::jobs::Backoff;
use modhost_sdk::jobs::http::Request;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

modhost_sdk::export!(Bridge<Telegram>);

const POLL_SECONDS: u64 = 50;
// Telegram's guidance: a message a second to one chat, and twenty a minute to a group.
const CHAT_PAUSE: Duration = Duration::from_secs(1);
const GROUP_PAUSE: Duration = Duration::from_secs(3);

struct Telegram;

#[derive(Deserialize, JsonSchema)]
struct Send {
    /// A user's own chat has that user's id.
    chat_id: String,
    message: String,
}

impl From<Send> for (String, String) {
    fn from(send: Send) -> Self {
        (send.chat_id, send.message)
    }
}

impl Service for Telegram {
    const NAME: &'static str = "telegram";
    const API_URL: &'static str = "https://api.telegram.org";
    const FURTHER_HOSTS: &'static [&'static str] = &[];
    const MESSAGE_UNITS: usize = 4_096;
    type Send = Send;

    fn listen(link: &Link<Self>) -> Result<String> {
        let mut backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(60));
        loop {
            let Err(trouble) = poll(link, &mut backoff);
            match trouble {
                Trouble::Passing(cause, wait) => link.wait_out(&cause, wait, &mut backoff)?,
                Trouble::Lasting(cause) => return Ok(cause),
            }
        }
    }

    fn deliver(link: &Link<Self>, Part { to, text, .. }: &Part) -> Result<Duration, Trouble> {
        let number = |id: &Option<String>| id.as_ref().and_then(|id| id.parse::<i64>().ok());
        // With no `parse_mode` the text stays text, and no markup in it can be malformed.
        let mut message = json!({ "chat_id": to.chat, "text": text });
        if let Some(id) = number(&to.message_id) {
            message["reply_parameters"] = json!({ "message_id": id, "allow_sending_without_reply": true });
        }
        if let Some(id) = number(&to.thread_id) {
            message["message_thread_id"] = id.into();
        }
        call(link, "sendMessage", &message)?;
        Ok(if to.chat.starts_with('-') { GROUP_PAUSE } else { CHAT_PAUSE })
    }
}

fn call(link: &Link<Telegram>, method: &str, parameters: &Value) -> Result<Value, Trouble> {
    let request = Request::post(&format!("{}/bot{}/{method}", link.api_url(), link.token())).json(parameters);
    let response = request.timeout(Duration::from_secs(POLL_SECONDS + 20)).send()?;
    let (status, mut reply) = (response.status(), response.json::<Value>()?);
    let cause = format!("Telegram answered {status}: {}", reply["description"].as_str().unwrap_or_default());
    match (status, reply["parameters"]["migrate_to_chat_id"].as_i64()) {
        _ if reply["ok"] == true => Ok(reply["result"].take()),
        // The group has become a supergroup, which has another id.
        (_, Some(chat)) if !parameters["chat_id"].is_i64() => {
            call(link, method, &json!({ "chat_id": chat, "text": parameters["text"] }))
        }
        // 409 is another poller, or a webhook.
        (409 | 429 | 500.., _) => {
            Err(Trouble::Passing(cause, reply["parameters"]["retry_after"].as_u64().map(Duration::from_secs)))
        }
        _ => Err(Trouble::Lasting(cause)),
    }
}

fn poll(link: &Link<Telegram>, backoff: &mut Backoff) -> Result<Infallible, Trouble> {
    let (bot, mut offset) = (call(link, "getMe", &json!({}))?, None);
    link.note_connected()?;
    loop {
        let mut parameters = json!({ "timeout": POLL_SECONDS, "allowed_updates": ["message"] });
        // It confirms what came before, so it is sent only once those are on disk. It is not kept after that,
        // since Telegram numbers updates afresh after a quiet week.
        if let Some(offset) = offset.take() {
            parameters["offset"] = offset;
        }
        let updates = call(link, "getUpdates", &parameters)?;
        backoff.reset();
        for update in updates.as_array().into_iter().flatten() {
            inbound(&update["message"], &bot).map_or(Ok(()), |inbound| link.forward(inbound))?;
            offset = update["update_id"].as_i64().map(|id| (id + 1).into());
        }
    }
}

fn inbound(message: &Value, bot: &Value) -> Option<Inbound> {
    let id = |value: &Value| value.as_i64().map(|id| id.to_string());
    let (text, mention) = (message["text"].as_str()?, format!("@{}", bot["username"].as_str()?).to_ascii_lowercase());
    let is_in_word = |each: char| each.is_ascii_alphanumeric() || each == '_';
    let mentioned_at = text.to_ascii_lowercase().match_indices(&mention).map(|(at, _)| at).find(|at| {
        // A command carries it as in /reset@name.
        (text.starts_with('/') || !text[..*at].ends_with(is_in_word))
            && !text[at + mention.len()..].starts_with(is_in_word)
    });
    let is_direct = message["chat"]["type"] == "private";
    let is_for_bot = is_direct || mentioned_at.is_some() || message["reply_to_message"]["from"]["id"] == bot["id"];
    if !is_for_bot || message["from"]["is_bot"] == true {
        return None;
    }
    let message_id = id(&message["message_id"])?;
    Some(Inbound {
        user: id(&message["from"]["id"])?,
        from: Address {
            chat: id(&message["chat"]["id"])?,
            message_id: (!is_direct).then(|| message_id.clone()),
            thread_id: id(&message["message_thread_id"]).filter(|_| message["is_topic_message"] == true),
        },
        text: mentioned_at.map_or(text.into(), |at| [&text[..at], &text[at + mention.len()..]].concat()),
        is_direct,
        message_id,
    })
}
