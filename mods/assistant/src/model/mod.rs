//! One streamed request to an OpenAI-compatible server, in either of its two wire formats.

mod chat;
mod message;
mod responses;
mod sse;

use std::time::{Duration, Instant};

pub use message::{BYTES_PER_TOKEN, Call, Message, Role, Usage};
use modhost_sdk::RefusalKind;
use modhost_sdk::jobs::http::{Request, Response};
use serde_json::Value;
use sse::Next;

use crate::config::{Api, Model};
use crate::text::clipped;

const MOST_CALLS: usize = 64;
/// Each showing is an event in the pipeline that everyone shares, so after the first token they come in groups.
const SHOWING_INTERVAL: Duration = Duration::from_millis(100);

pub struct Question<'a> {
    pub model: &'a str,
    pub instructions: &'a str,
    pub messages: &'a [Message],
    /// Each with its `name`, `description` and `parameters`.
    pub tools: &'a [Value],
    pub max_tokens: u64,
}

/// What has come so far.
#[derive(Default)]
pub struct Answer {
    pub text: String,
    pub reasoning: String,
    /// Each with the index that the server knows it by.
    calls: Vec<(u64, Call)>,
    usage: Option<Usage>,
    is_complete: bool,
    /// It stopped at the limit on tokens, or at a filter.
    pub is_cut: bool,
}

pub enum Trouble {
    /// Another attempt may succeed, after this long if the server says.
    Passing(String, Option<Duration>),
    /// The request is too long for the model.
    TooLong(String),
    Lasting(String),
}

impl Answer {
    pub fn take_calls(&mut self) -> Vec<Call> {
        // A server may leave ids out.
        let with_id = |(_, call): (u64, Call)| Call {
            id: if call.id.is_empty() { format!("call_{:016x}", modhost_sdk::random()) } else { call.id },
            ..call
        };
        self.calls.drain(..).map(with_id).collect()
    }

    /// As the server counted it, or else a guess.
    pub fn usage(&self) -> Usage {
        self.usage.unwrap_or(Usage { input_tokens: 0, output_tokens: self.bytes().div_ceil(BYTES_PER_TOKEN) as u64 })
    }

    fn bytes(&self) -> usize {
        self.text.len() + self.reasoning.len() + self.calls.iter().map(|(_, call)| call.bytes()).sum::<usize>()
    }

    fn call(&mut self, index: u64) -> &mut Call {
        let known = self.calls.iter().position(|(each, _)| *each == index);
        let at = known.unwrap_or_else(|| {
            self.calls.push((index, Call::default()));
            self.calls.len() - 1
        });
        &mut self.calls[at].1
    }
}

/// Fills the answer in, and shows it to `watch` as it grows.
pub fn ask(
    model: &Model,
    question: &Question,
    timeout: Duration,
    answer: &mut Answer,
    watch: &mut dyn FnMut(&Answer) -> Result<(), Trouble>,
) -> Result<(), Trouble> {
    let mut events = sse::Events::new(open(model, question, timeout)?);
    let broke = |cause: &dyn std::fmt::Display| Trouble::Passing(format!("the model's stream broke: {cause}"), None);
    let (mut next_showing, mut has_news) = (Instant::now(), false);
    loop {
        if has_news && Instant::now() >= next_showing {
            watch(answer)?;
            has_news = false;
            if answer.bytes() > 0 {
                next_showing = Instant::now() + SHOWING_INTERVAL;
            }
        }
        let data = match events.next(has_news.then_some(next_showing)) {
            Ok(Next::Data(data)) if data != "[DONE]" => data,
            Ok(Next::Data(_)) => break,
            Ok(Next::NotYet) => continue,
            // Servers differ in what they send after the answer's end.
            _ if answer.is_complete => break,
            Ok(Next::End) => return Err(broke(&"it ended early")),
            Err(error) => return Err(broke(&error)),
        };
        let event: Value = serde_json::from_str(&data).map_err(|error| broke(&error))?;
        let error = [&event["error"], &event["response"]["error"]].into_iter().find(|error| !error.is_null());
        if let Some(error) = error.or((event["type"] == "error").then_some(&event)) {
            return Err(trouble(model, None, error, None));
        }
        match model.api {
            Api::Chat => chat::take(&event, answer),
            Api::Responses => responses::take(&event, answer),
        }
        // For a server that ignores the limit. No token is this long on average.
        if answer.bytes() as u64 > 4 * BYTES_PER_TOKEN as u64 * question.max_tokens.max(100)
            || answer.calls.len() > MOST_CALLS
        {
            answer.is_cut = true;
            break;
        }
        has_news = true;
    }
    watch(answer)
}

fn open(model: &Model, question: &Question, timeout: Duration) -> Result<Response, Trouble> {
    let (path, mut body) = match model.api {
        Api::Chat => ("chat/completions", chat::request(question)),
        Api::Responses => ("responses", responses::request(question)),
    };
    model.parameters.iter().for_each(|(name, value)| body[name] = value.clone());
    let request = Request::post(&format!("{}/{path}", model.base_url.trim().trim_end_matches('/'))).json(&body);
    let request = model
        .api_key
        .iter()
        .fold(request, |request, key| request.header("authorization", format!("Bearer {}", key.trim())));
    let sent = request.header("accept", "text/event-stream").timeout(timeout).send();
    let response = sent.map_err(|error| match error.kind() {
        RefusalKind::Internal => Trouble::Passing(error.to_string(), None),
        _ => Trouble::Lasting(error.to_string()),
    })?;
    if response.is_success() {
        return Ok(response);
    }
    let (status, wait, text) = (response.status(), response.retry_after(), response.text().unwrap_or_default());
    let body: Value = serde_json::from_str(&text).unwrap_or(Value::String(text));
    Err(trouble(model, Some(status), body.get("error").unwrap_or(&body), wait))
}

fn trouble(model: &Model, status: Option<u16>, error: &Value, wait: Option<Duration>) -> Trouble {
    let said = error["message"].as_str().or(error.as_str()).map_or_else(|| error.to_string(), String::from);
    let said = model
        .api_key
        .iter()
        .filter(|key| key.trim().len() > 3)
        .fold(said, |said, key| said.replace(key.trim(), "[the key]"));
    let message = format!(
        "the model's server answered {}: {}",
        status.map_or("with an error".into(), |status| status.to_string()),
        clipped(&said, 500)
    );
    let is_coded = |code: &str| error["code"] == code || error["type"] == code;
    match status {
        _ if is_coded("context_length_exceeded") || is_coded("exceed_context_size_error") => Trouble::TooLong(message),
        _ if is_coded("insufficient_quota") => Trouble::Lasting(message),
        None | Some(408 | 409 | 429 | 500..) => Trouble::Passing(message, wait),
        _ => Trouble::Lasting(message),
    }
}
