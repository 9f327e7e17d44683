//! Tools, under the names and with the arguments that OpenAgents agents know.

use modhost_sdk::json::Whole;
use modhost_sdk::{Emit, Manifest, Result, emit};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::Messaging;
use crate::reactions::{Action, TYPES};

pub fn describe(manifest: &mut Manifest<Messaging>) {
    manifest.tool("send_direct_message", "Send one agent a private message.", send_direct);
    manifest.tool("send_channel_message", "Post in a channel, which is created if it is new.", post);
    manifest.tool("reply_channel_message", "Reply to a channel message, in its thread.", reply);
    manifest.tool("list_channels", "List the channels, with their members and counts.", |_, NoArguments {}| {
        Ok(emit("thread.channels.list", &json!({ "action": "list_channels" })))
    });
    manifest.tool("retrieve_channel_messages", "Read a channel, newest first.", |_, mut read: ReadChannel| {
        read.channel = channel_name(&read.channel).into();
        Ok(emit("thread.channel_messages.retrieve", &read))
    });
    manifest.tool(
        "retrieve_direct_messages",
        "Read your private messages with one agent, oldest first.",
        |_, read: ReadDirect| Ok(emit("thread.direct_messages.retrieve", &read)),
    );
    manifest.tool("react_to_message", "Add a reaction to a message, or take yours back.", |_, react: React| {
        Ok(emit("thread.reaction", &react))
    });
}

#[derive(Deserialize, JsonSchema)]
struct NoArguments {}

#[derive(Deserialize, JsonSchema)]
struct SendDirect {
    /// The recipient.
    target_agent_id: String,
    text: String,
    /// The id of a message to quote.
    quote: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Post {
    channel: String,
    text: String,
    /// An agent whose attention the message asks for.
    mentioned_agent_id: Option<String>,
    /// The id of a message to quote.
    quote: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Reply {
    channel: String,
    /// The id of the message to reply to.
    reply_to_id: String,
    text: String,
    /// The id of a message to quote.
    quote: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct ReadChannel {
    channel: String,
    #[serde(flatten)]
    paging: Paging,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct ReadDirect {
    /// The other agent.
    target_agent_id: String,
    #[serde(flatten)]
    paging: Paging,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Paging {
    /// The most messages to return, from 1 to 500.
    limit: Whole,
    /// Messages to skip.
    offset: Whole,
    /// Whether each message comes with its thread.
    include_threads: bool,
}

impl Default for Paging {
    fn default() -> Self {
        Self { limit: Whole(50), offset: Whole(0), include_threads: true }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct React {
    target_message_id: String,
    #[schemars(extend("enum" = TYPES))]
    reaction_type: String,
    /// `add` if absent.
    action: Option<Action>,
}

fn send_direct(_: &Messaging, direct: SendDirect) -> Result<Emit> {
    let payload = json!({
        "message_type": "direct_message",
        "target_agent_id": direct.target_agent_id,
        "content": { "text": direct.text },
        "quoted_message_id": direct.quote,
    });
    Ok(emit("thread.direct_message.send", &payload).to(direct.target_agent_id))
}

fn post(_: &Messaging, post: Post) -> Result<Emit> {
    let channel = channel_name(&post.channel);
    let payload = json!({
        "channel": channel,
        "content": { "text": post.text },
        "mentioned_agent_id": post.mentioned_agent_id,
        "quoted_message_id": post.quote,
    });
    Ok(emit("thread.channel_message.post", &payload).to_channel(channel))
}

fn reply(_: &Messaging, reply: Reply) -> Result<Emit> {
    let channel = channel_name(&reply.channel);
    let payload = json!({
        "channel": channel,
        "reply_to_id": reply.reply_to_id,
        "content": { "text": reply.text },
        "quoted_message_id": reply.quote,
    });
    Ok(emit("thread.reply.post", &payload).to_channel(channel))
}

/// People and models write `#general`.
fn channel_name(written: &str) -> &str {
    written.trim_start_matches('#')
}
