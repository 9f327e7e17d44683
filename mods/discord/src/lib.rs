//! Discord: messages come over its gateway, and go out through its REST API.

mod gateway;

use std::time::Duration;

use bridge::{Bridge, Link, Part, Service, Trouble};
use modhost_sdk::Result;
use modhost_sdk::jobs::http::{Request, escape};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

modhost_sdk::export!(Bridge<Discord>);

const USER_AGENT: &str = concat!("DiscordBot (modhost, ", env!("CARGO_PKG_VERSION"), ")");

struct Discord;

#[derive(Deserialize, JsonSchema)]
struct Send {
    /// A channel's id, or a listed user's for a direct message.
    channel_id: String,
    message: String,
}

impl From<Send> for (String, String) {
    fn from(send: Send) -> Self {
        (send.channel_id, send.message)
    }
}

impl Service for Discord {
    const NAME: &'static str = "discord";
    const API_URL: &'static str = "https://discord.com/api/v10";
    const FURTHER_HOSTS: &'static [&'static str] = &["*.discord.gg"];
    const MESSAGE_UNITS: usize = 2_000;
    type Send = Send;

    fn listen(link: &Link<Self>) -> Result<String> {
        gateway::listen(link)
    }

    fn deliver(link: &Link<Self>, Part { number, to, text }: &Part) -> Result<Duration, Trouble> {
        let mut channel = to.chat.clone();
        if link.is_listed(&to.chat) {
            let (direct, _) = call(link, "users/@me/channels", Some(json!({ "recipient_id": to.chat })))?;
            channel = direct["id"].as_str().unwrap_or_default().into();
        }
        // The model's text pings nobody, and Discord drops a repeat of the nonce.
        let mut message = json!({ "content": text, "allowed_mentions": { "parse": [] }, "nonce": format!("modhost-{number}"), "enforce_nonce": true });
        if let Some(id) = &to.message_id {
            message["message_reference"] = json!({ "message_id": id, "fail_if_not_exists": false });
        }
        call(link, &format!("channels/{}/messages", escape(&channel)), Some(message)).map(|(_, pause)| pause)
    }
}

/// A `POST` if there is a body. Also gives how long the route must be left alone.
fn call(link: &Link<Discord>, path: &str, body: Option<Value>) -> Result<(Value, Duration), Trouble> {
    let url = format!("{}/{path}", link.api_url());
    let request = body.map_or_else(|| Request::get(&url), |body| Request::post(&url).json(&body));
    let response =
        request.header("authorization", format!("Bot {}", link.token())).header("user-agent", USER_AGENT).send()?;
    let seconds = |seconds: Option<f64>| seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let until_reset =
        response.header("x-ratelimit-reset-after").filter(|_| response.header("x-ratelimit-remaining") == Some("0"));
    let (status, pause, wait) =
        (response.status(), seconds(until_reset.and_then(|text| text.parse().ok())), response.retry_after());
    let reply: Value = serde_json::from_str(&response.text()?).unwrap_or_default();
    let cause = format!("Discord answered {status}: {}", reply["message"].as_str().unwrap_or_default());
    match status {
        200..300 => Ok((reply, pause.unwrap_or_default())),
        429 | 500.. => Err(Trouble::Passing(cause, seconds(reply["retry_after"].as_f64()).or(wait))),
        _ => Err(Trouble::Lasting(cause)),
    }
}
