//! The gateway connection. Its session is kept in the mod's state, so even a restart resumes and misses nothing.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use bridge::{Address, Inbound, Link, Trouble};
use modhost_sdk::jobs::{Backoff, Incoming, WebSocket};
use modhost_sdk::{Result, random};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Discord, call};

const DISPATCH: u64 = 0;
const HEARTBEAT: u64 = 1;
const IDENTIFY: u64 = 2;
const RESUME: u64 = 6;
const RECONNECT: u64 = 7;
const INVALID_SESSION: u64 = 9;
const HEARTBEAT_ACK: u64 = 11;

/// Guilds, their messages, and direct messages. Without the privileged intent for content, Discord still gives
/// the text of direct messages and of mentions, which is all that is read.
const INTENTS: u64 = 1 | 1 << 9 | 1 << 12;
/// 1000 and 1001 would end the session.
const CLOSE_TO_RESUME: u16 = 4000;
const HELLO_TIME: Duration = Duration::from_secs(30);
/// A connection that lasts this long has been a success.
const STABLE: Duration = Duration::from_secs(120);

#[derive(Serialize, Deserialize)]
struct Session {
    id: String,
    url: String,
    bot: String,
    seq: u64,
}

pub fn listen(link: &Link<Discord>) -> Result<String> {
    // At its longest this stays under the 1,000 identifies a day at which Discord resets the token.
    let mut backoff = Backoff::new(Duration::from_millis(500), STABLE);
    let mut session = Session::deserialize(link.kept_session()?).ok();
    loop {
        let began = Instant::now();
        let Err(trouble) = connect(link, &mut session);
        link.keep_session(&session)?;
        if began.elapsed() >= STABLE {
            backoff.reset();
        }
        match trouble {
            Trouble::Passing(cause, wait) => link.wait_out(&cause, wait, &mut backoff)?,
            Trouble::Lasting(cause) => return Ok(cause),
        }
    }
}

fn passing(cause: &str) -> Trouble {
    Trouble::Passing(cause.into(), None)
}

fn connect(link: &Link<Discord>, session: &mut Option<Session>) -> Result<Infallible, Trouble> {
    let open = |url: &str| WebSocket::connect(&format!("{}/?v=10&encoding=json", url.trim_end_matches('/')), &[]);
    let socket = match session.as_ref().and_then(|session| open(&session.url).ok()) {
        Some(socket) => socket,
        None => open(call(link, "gateway/bot", None)?.0["url"].as_str().unwrap_or_default())?,
    };
    let ended = converse(link, &socket, session);
    socket.close(CLOSE_TO_RESUME);
    ended
}

fn converse(link: &Link<Discord>, socket: &WebSocket, session: &mut Option<Session>) -> Result<Infallible, Trouble> {
    let send = |op: u64, data: Value| socket.send(&json!({ "op": op, "d": data }).to_string());
    let hello = receive(socket, HELLO_TIME, session)?.and_then(|frame| frame["d"]["heartbeat_interval"].as_u64());
    let interval = Duration::from_millis(hello.ok_or_else(|| passing("the gateway did not say hello"))?.max(1));
    match session {
        Some(Session { id, seq, .. }) => send(RESUME, json!({ "token": link.token(), "session_id": id, "seq": seq }))?,
        None => send(
            IDENTIFY,
            json!({ "token": link.token(), "intents": INTENTS, "properties": { "os": "linux", "browser": "modhost", "device": "modhost" } }),
        )?,
    }
    let (mut next_beat, mut is_acknowledged) =
        (Instant::now() + interval.mul_f64((random() % 1_000) as f64 / 1e3), true);
    loop {
        let beat = |session: &Option<Session>| send(HEARTBEAT, json!(session.as_ref().map(|session| session.seq)));
        if Instant::now() >= next_beat {
            if !std::mem::take(&mut is_acknowledged) {
                return Err(passing("the gateway missed a heartbeat"));
            }
            beat(session)?;
            next_beat = Instant::now() + interval;
        }
        let Some(frame) = receive(socket, next_beat.saturating_duration_since(Instant::now()), session)? else {
            continue;
        };
        match frame["op"].as_u64() {
            Some(DISPATCH) => dispatch(link, &frame, session)?,
            Some(HEARTBEAT) => beat(session)?,
            Some(HEARTBEAT_ACK) => is_acknowledged = true,
            Some(RECONNECT) => return Err(passing("the gateway asked for a new connection")),
            Some(INVALID_SESSION) => {
                session.take_if(|_| frame["d"] != true);
                return Err(passing("the gateway ended the session"));
            }
            _ => {}
        }
    }
}

fn receive(socket: &WebSocket, wait: Duration, session: &mut Option<Session>) -> Result<Option<Value>, Trouble> {
    match socket.receive(wait) {
        Incoming::Text(text) => Ok(serde_json::from_str(&text).ok()),
        Incoming::Binary(_) | Incoming::Silence => Ok(None),
        Incoming::Closed(Some(code @ (4004 | 4010..=4014))) => {
            session.take();
            Err(Trouble::Lasting(format!(
                "Discord closed the gateway with {code}: check the token and the bot's settings"
            )))
        }
        Incoming::Closed(code) => {
            session.take_if(|_| matches!(code, Some(4001 | 4003 | 4005 | 4007 | 4009)));
            Err(passing(&format!("the gateway closed{}", code.map(|code| format!(" with {code}")).unwrap_or_default())))
        }
    }
}

fn dispatch(link: &Link<Discord>, frame: &Value, session: &mut Option<Session>) -> Result {
    let (data, text) = (&frame["d"], |value: &Value| value.as_str().unwrap_or_default().to_owned());
    if frame["t"] == "READY" {
        *session = Some(Session {
            id: text(&data["session_id"]),
            url: text(&data["resume_gateway_url"]),
            bot: text(&data["user"]["id"]),
            seq: 0,
        });
    }
    let Some(session) = session else { return Ok(()) };
    let inbound = inbound(data, &session.bot).filter(|_| frame["t"] == "MESSAGE_CREATE");
    // Before the position moves, so that a message which is not taken comes again.
    let is_forwarded = inbound.map(|inbound| link.forward(inbound)).transpose()?.is_some();
    session.seq = frame["s"].as_u64().unwrap_or(session.seq);
    match frame["t"].as_str() {
        Some("READY" | "RESUMED") => link.keep_session(session).and_then(|()| link.note_connected()),
        _ if is_forwarded => link.keep_session(session),
        _ => Ok(()),
    }
}

fn inbound(message: &Value, bot: &str) -> Option<Inbound> {
    let is_direct = message["guild_id"].is_null();
    let is_mentioned = message["mentions"].as_array().is_some_and(|users| users.iter().any(|user| user["id"] == bot));
    if !(is_direct || is_mentioned) || message["author"]["bot"] == true {
        return None;
    }
    let message_id = message["id"].as_str()?.to_owned();
    Some(Inbound {
        user: message["author"]["id"].as_str()?.into(),
        from: Address {
            chat: message["channel_id"].as_str()?.into(),
            message_id: (!is_direct).then(|| message_id.clone()),
            thread_id: None,
        },
        text: message["content"].as_str()?.replace(&format!("<@{bot}>"), "").replace(&format!("<@!{bot}>"), ""),
        is_direct,
        message_id,
    })
}
