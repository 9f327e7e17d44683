//! The conventions that OpenAgents clients expect of the wiki's answers and notifications.

use modhost_sdk::json::{self, Payload};
use modhost_sdk::{Audience, Error, Event, Manifest, Result, emit, uuid};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Wiki;

const MAX_REQUEST_ID_BYTES: usize = 1 << 10;

#[derive(Serialize, JsonSchema)]
struct Reply<A> {
    #[serde(flatten)]
    answer: A,
    /// The `event_id` in the request's payload, if that is text of at most 1 KiB, or else a new UUID.
    request_id: String,
}

/// Answers a request, adding `request_id`. The handler is given the sender's id.
pub fn answer<P: Payload + 'static, A: Serialize + JsonSchema + 'static>(
    manifest: &mut Manifest<Wiki>,
    name: &str,
    handler: fn(&Wiki, &str, P) -> Result<A>,
) {
    manifest.answer(name, move |wiki, event, request| {
        Ok(Reply { answer: handler(wiki, event.agent()?, request)?, request_id: request_id(event) })
    });
}

pub fn refusal(event: &Event, error: Error) -> Error {
    let answer = serde_json::json!({"error": error.to_string()});
    error.with_data(&Reply { answer, request_id: request_id(event) })
}

fn request_id(event: &Event) -> String {
    #[derive(Deserialize)]
    struct Request {
        event_id: String,
    }

    let given = json::parse(event.payload()).ok().map(|request: Request| request.event_id);
    given.filter(|id| (1..=MAX_REQUEST_ID_BYTES).contains(&id.len())).unwrap_or_else(uuid)
}

/// Tells every agent. The channel is only a label: nobody has to join it.
pub fn announce(name: &str, channel: &str, news: &impl Serialize) -> Result {
    emit(name, news).to_channel(channel).audience(Audience::default().everyone()).as_network().send()
}
